"""The likelihood of a Royston-Parmar model, in which the log cumulative hazard is X b."""

import numpy as np

from prognos.numerics.arrays import Flags, Floats
from prognos.numerics.fitting.design import Design, Shared, Stacked, part_of
from prognos.numerics.fitting.likelihoods import (
    LARGEST_LINEAR,
    ByPatient,
    Derivatives,
    Likelihood,
    PatientTerms,
)

_LEAST_SLOPE, _STEEPNESS = 0.005, 200.0


class SplineLikelihood(ByPatient):
    """The design has an intercept, the spline, and then `varying` predictors times `log_time`.

    `slopes` are those of the spline's columns in log time. For a patient who `is_late`,
    `to_entry` is what takes the spline's columns, and then `log_time`, back to their entry.
    """

    def __init__(
        self,
        event: Flags,
        time: Floats,
        log_time: Floats,
        slopes: Floats,
        varying: int,
        offset: Floats | None = None,
        entry: tuple[Flags, Floats] | None = None,
    ) -> None:
        self.event, self.events = event.astype(float), np.flatnonzero(event)
        self.time, self.log_time, self.offset = time[self.events], log_time, offset
        self.slopes, self.entry = slopes[self.events], entry
        self.varying = slice(1 + slopes.shape[1], 1 + slopes.shape[1] + varying)
        self.timed = slice(1, self.varying.stop)  # the columns that change with time

    def terms(self, linear: Floats, rows: slice, loglik: bool, information: bool) -> PatientTerms:
        if self.offset is not None:
            linear += self.offset[rows]
        hazard = np.exp(np.minimum(linear, LARGEST_LINEAR))
        value = self.event[rows] * linear - hazard if loglik else None
        return value, self.event[rows] - hazard, hazard if information else None

    def derivatives(
        self, design: Design, counts: Floats, coefficients: Floats, loglik: bool, information: bool
    ) -> Derivatives:
        found = super().derivatives(design, counts, coefficients, loglik, information)
        values, score, curvature = found
        slopes, copies = self._slopes(design), counts[:, self.events]
        rises = np.where(copies > 0, slopes.linear(coefficients[:, self.timed]), 1)
        rises[rises <= 0] = np.nan  # an event where the hazard is not above 0 has no likelihood
        score[:, self.timed] += slopes.cross(copies / rises)
        if loglik:
            values += np.vecdot(np.log(rises / self.time), copies)
        if information:
            curvature[:, self.timed, self.timed] += slopes.gram(copies / rises**2)
        if self.entry is None:
            return found
        on_entry = self._on_entry(design)
        before = counts * self._hazard_on_entry(on_entry.linear(coefficients))
        values += before.sum(axis=1)
        score += on_entry.cross(before)
        if information:
            curvature -= on_entry.gram(before)
            self._make_concave(curvature)
        return found

    def fit_residuals(self, design: Shared, coefficients: Floats) -> Floats:
        """What one copy of each patient adds to the score of a batch of one."""
        everyone, slopes = np.ones(design.size), self._slopes(design)
        residuals = self.score_residuals(design.matrix, everyone, design.linear(coefficients)[0])
        rises = slopes.linear(coefficients[:, self.timed])
        residuals[self.events, self.timed] += slopes.matrices[0] / np.where(rises, rises, np.inf).T
        if self.entry is not None:
            on_entry = self._on_entry(design)
            before = self._hazard_on_entry(on_entry.linear(coefficients))
            residuals += on_entry.matrices[0] * before.T
        return residuals

    def _slopes(self, design: Design) -> Design:
        """Of the columns that change with time, in the patients who have an event."""
        if self.varying.start == self.varying.stop:
            return Shared(self.slopes)
        products = design.matrices[:, self.events, self.varying]
        spline = np.broadcast_to(self.slopes, (len(products), *self.slopes.shape))
        return _design(np.concatenate([spline, products / self.log_time[self.events, None]], 2))

    def _on_entry(self, design: Design) -> Design:
        assert self.entry is not None
        matrices, to_entry = design.matrices.copy(), self.entry[1]
        matrices[..., 1 : self.varying.start] += to_entry[:, :-1]
        matrices[..., self.varying] *= 1 + to_entry[:, -1:] / self.log_time[:, None]
        return _design(matrices)

    def _hazard_on_entry(self, linear: Floats) -> Floats:
        assert self.entry is not None
        return self.curvatures(linear, self.entry[0].astype(float))

    @staticmethod
    def _make_concave(curvature: Floats) -> None:
        """Under entry the likelihood can bend upwards, where a Newton step would go downhill."""
        finite = np.flatnonzero(np.isfinite(curvature).all(axis=(1, 2)))
        sizes, directions = np.linalg.eigh(curvature[finite])
        bent = sizes[:, 0] < -1e-9 * sizes[:, -1]
        mended = (directions * np.abs(sizes)[:, None]) @ directions.mT
        curvature[finite[bent]] = mended[bent]


class NeverFalling(Likelihood):
    """Less a steep penalty wherever a patient's slope at one of some times is all but below 0.

    The spline's columns have `slopes` at those times. Where no hazard comes near 0, as is usual,
    this is the likelihood itself. Otherwise its maximum is the best fit whose hazards stay above 0.
    """

    def __init__(self, free: SplineLikelihood, slopes: Floats) -> None:
        self.free, self.slopes = free, slopes

    def derivatives(
        self, design: Design, counts: Floats, coefficients: Floats, loglik: bool, information: bool
    ) -> Derivatives:
        free, found = (
            self.free,
            self.free.derivatives(design, counts, coefficients, loglik, information),
        )
        predictors = design.matrices[..., free.varying] / free.log_time[:, None]
        by_patient = (predictors @ coefficients[:, free.varying, None])[..., 0]
        by_time = coefficients[:, 1 : free.varying.start] @ self.slopes.T - _LEAST_SLOPE
        is_low = (by_patient + by_time.min(axis=1, keepdims=True) < 0) & (counts > 0)
        for fit in np.flatnonzero(is_low.any(axis=1)):
            some, steepness = slice(fit, fit + 1), _STEEPNESS * design.size
            low = np.unique(part_of(predictors, some)[0, is_low[fit]], axis=0)
            rises = (low @ part_of(coefficients, some)[0, free.varying])[:, None]
            rises = rises + part_of(by_time, some)
            patients, times = np.nonzero(rises < 0)
            rows, short = np.hstack([self.slopes[times], low[patients]]), rises[patients, times]
            found.loglik[fit] -= steepness * short @ short / 2
            found.score[fit, free.timed] -= steepness * short @ rows
            if information:
                found.information[fit, free.timed, free.timed] += steepness * rows.T @ rows
        return found

    def curvatures(self, linear: Floats, counts: Floats) -> Floats:
        return self.free.curvatures(linear, counts)


def _design(matrices: Floats) -> Design:
    return Shared(matrices[0]) if len(matrices) == 1 else Stacked(matrices)
