"""Ridge and lasso fits: a likelihood wrapped in its penalty, and handed to the solver.

`weights` has a penalty for each fit and column: 0 for none, infinity to hold the column at 0.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from prognos.numerics.arrays import Flags, Floats, Ints
from prognos.numerics.fitting.design import Design, Numbered, Shared
from prognos.numerics.fitting.likelihoods import Derivatives, Likelihood
from prognos.numerics.fitting.solver import Solution, invert, maximise

_NARROW = 60  # columns; a wider lasso works on those that could be in the model
_ROUNDING = 1e-12


class Nearby(NamedTuple):
    """The information of nearby fits, for quick steps. Fit f takes `information[owners[f]]`."""

    information: Floats
    owners: Ints


@dataclass(frozen=True)
class _Penalised(Likelihood):
    likelihood: Likelihood
    weights: Floats
    nearby: Nearby
    tolerance: float


class RidgeLikelihood(_Penalised):
    """The log-likelihood less sum(weights * b²) / 2."""

    def derivatives(
        self, design: Design, counts: Floats, coefficients: Floats, loglik: bool, information: bool
    ) -> Derivatives:
        assert isinstance(design, Numbered)
        values, score, curvature = self.likelihood.derivatives(
            design.shared, counts, coefficients, loglik, information
        )
        weights = _finite(self.weights[design.fits])
        pull = weights * coefficients
        if information:
            curvature = curvature + _diagonal_matrices(weights)
        return Derivatives(values - np.vecdot(pull, coefficients) / 2, score - pull, curvature)

    def fit(self, design: Shared, counts: Floats, start: Floats) -> Solution:
        """The maximum for each row of counts."""
        in_model, (information, owners) = np.isfinite(self.weights), self.nearby
        one_of_each = np.zeros(len(information), dtype=np.intp)
        one_of_each[owners] = np.arange(len(owners))
        penalised = information + _diagonal_matrices(_finite(self.weights[one_of_each]))
        return maximise(
            self,
            Numbered(design, np.arange(len(counts))),
            counts,
            start * in_model,
            in_model=in_model,
            covariance=invert(penalised, in_model[one_of_each])[owners],
            tolerance=self.tolerance,
        )


class LassoLikelihood(_Penalised):
    """The log-likelihood less sum(weights * |b|).

    It gives a score and a diagonal information whose Newton step is the proximal Newton step.
    """

    def derivatives(
        self, design: Design, counts: Floats, coefficients: Floats, loglik: bool, information: bool
    ) -> Derivatives:
        assert isinstance(design, Numbered)
        values, score, curvature = self.likelihood.derivatives(
            design.shared, counts, coefficients, loglik, information
        )
        local = Nearby(self.nearby.information, self.nearby.owners[design.fits])
        if information:
            local = Nearby(curvature, np.arange(len(curvature)))
        weights, diagonal = self.weights[design.fits], _diagonals(local)
        step = _proximal(local, weights, score, coefficients, self.tolerance * 1e-4) - coefficients
        return Derivatives(
            values - np.vecdot(_finite(weights), np.abs(coefficients)),
            step * diagonal,
            _diagonal_matrices(diagonal) if information else curvature,
        )

    def fit(self, design: Shared, counts: Floats, start: Floats) -> Solution:
        """The maximum for each row of counts. The solution has no covariance."""
        coefficients, drift = start * np.isfinite(self.weights), np.zeros(start.shape)
        working = ((coefficients != 0) | (self.weights == 0)).any(axis=0)
        working |= design.width <= _NARROW
        working |= self._entering(design, counts, coefficients, working)
        while working.any():
            fit = self._fit_columns(design, counts, coefficients, working)
            coefficients[:, working], drift[:, working] = fit.coefficients, fit.drift
            if not (entering := self._entering(design, counts, coefficients, working)).any():
                break
            working |= entering
        return Solution.penalised(coefficients, drift)

    def with_exact_zeros(self, design: Shared, counts: Floats, fitted: Floats) -> Floats:
        """One more proximal step from a fit, as the solver's own leave zeros only nearly 0."""
        _, score, curvature = self.likelihood.evaluate(design, counts, fitted, information=True)
        local = Nearby(curvature, np.arange(len(counts)))
        exact = _proximal(local, self.weights, score, fitted, 1e-18)
        return np.where(np.abs(exact) > _ROUNDING, exact, 0)

    def _fit_columns(self, design: Shared, counts: Floats, start: Floats, used: Flags) -> Solution:
        lasso = self
        if not used.all():
            design = Shared(design.matrix[:, used])
            nearby = Nearby(self.nearby.information[:, used][:, :, used], self.nearby.owners)
            lasso = replace(self, weights=self.weights[:, used], nearby=nearby)
        fit = maximise(
            lasso,
            Numbered(design, np.arange(len(counts))),
            counts,
            start[:, used],
            covariance=_diagonal_matrices(1 / _diagonals(lasso.nearby)),
            tolerance=self.tolerance,
        )
        fit.coefficients[np.abs(fit.coefficients) < _ROUNDING] = 0
        return fit

    def _entering(self, design: Shared, counts: Floats, fitted: Floats, working: Flags) -> Flags:
        """The columns left out whose score, in any fit, outweighs their penalty."""
        if working.all():
            return ~working
        score = self.likelihood.evaluate(design, counts, fitted).score
        return (np.abs(score) > self.weights).any(axis=0) & ~working


def _proximal(
    local: Nearby, weights: Floats, score: Floats, coefficients: Floats, tolerance: float
) -> Floats:
    from prognos.numerics.kernels.lasso import descend_by_coordinates

    moved = np.array(coefficients, order="C")
    descend_by_coordinates(
        np.ascontiguousarray(local.information),
        local.owners,
        np.ascontiguousarray(weights),
        tolerance,
        np.array(score, order="C"),
        moved,
    )
    return moved


def _diagonals(local: Nearby) -> Floats:
    return np.maximum(np.einsum("fjj->fj", local.information), 1e-100)[local.owners]


def _diagonal_matrices(diagonals: Floats) -> Floats:
    return diagonals[:, :, None] * np.eye(diagonals.shape[1])


def _finite(weights: Floats) -> Floats:
    return np.where(np.isfinite(weights), weights, 0)
