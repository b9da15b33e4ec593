"""Likelihoods of an outcome of several classes, which are numbered from 0."""

from abc import abstractmethod

import numpy as np

from prognos.numerics.arrays import Floats, Ints
from prognos.numerics.fitting.design import (
    ELEMENTS_IN_CACHE,
    Design,
    InEitherPrecision,
    Shared,
    Stacked,
    blocks,
)
from prognos.numerics.fitting.likelihoods import Derivatives, Likelihood

_LARGEST_LOGIT = 80.0  # keeps exp() finite in single precision


class ClassLikelihood(Likelihood):
    """Its coefficients begin with an intercept for each class but the first."""

    works_in_single_precision = True

    def __init__(self, codes: Ints, classes: int) -> None:
        self.intercepts = classes - 1
        self.members = InEitherPrecision((codes == np.arange(classes)[:, None]).astype(float))

    @abstractmethod
    def patient_scores(self, matrix: Floats, coefficients: Floats) -> Floats:
        """What one copy of each patient adds to the score, for a batch of one."""

    def curvatures(self, linear: Floats, counts: Floats) -> Floats:
        """Roughly, which serves to place a grid of penalties."""
        return np.full_like(linear, 0.25) * counts


class CumulativeLogits(ClassLikelihood):
    """Proportional odds: logit P(class k or higher) = intercept k + X b.

    The design's columns for the intercepts are 0. A class's chance is a product of three factors:
    that of reaching its own threshold, that of not reaching the next, and 1 - exp(-gap between
    them), which is the same for all its patients.
    """

    def __init__(self, codes: Ints, classes: int) -> None:
        super().__init__(codes, classes)
        self.sides = [
            InEitherPrecision(self.members.array[1:] * 1),
            InEitherPrecision(self.members.array[:-1] * 1),
        ]
        self.has_side = [InEitherPrecision(side.array.sum(axis=0)) for side in self.sides]

    def derivatives(
        self, design: Design, counts: Floats, coefficients: Floats, loglik: bool, information: bool
    ) -> Derivatives:
        fits, own = max(len(counts), len(coefficients)), slice(self.intercepts)
        values, score, curvature = Derivatives.zeros(fits, coefficients.shape[1], information)
        working, diagonal = coefficients.astype(counts.dtype), np.arange(self.intercepts)
        for patients in blocks(design.size, fits * counts.itemsize, 8 * ELEMENTS_IN_CACHE):
            linear = design.linear(working, patients)
            for side, has_side, sign in zip(self.sides, self.has_side, (1, -1), strict=True):
                members = side.like(counts)[:, patients]
                copies = counts[:, patients] * has_side.like(counts)[patients]
                missed = _chance_against(linear + working[:, own] @ members, sign)
                pull = missed * copies
                score += sign * design.cross(pull, patients)
                score[:, own] += sign * (pull @ members.T)
                if loglik:
                    reached = _chance_against(linear + working[:, own] @ members, -sign)
                    values += np.vecdot(np.log(reached), copies)
                if information:
                    variance = pull * (1 - missed)
                    curvature += design.gram(variance, patients)
                    curvature[:, diagonal, diagonal] += variance @ members.T
                    for place, flags in enumerate(members):
                        mixed = design.cross(variance * flags, patients)
                        curvature[:, place] += mixed
                        curvature[:, :, place] += mixed
        sizes = counts @ self.members.like(counts)[1:-1].T
        odds, gaps = self._gap_odds(coefficients), self._gaps
        values -= np.vecdot(sizes, np.log1p(odds))
        score[:, own] += (sizes * odds) @ gaps
        if information:
            curvature[:, own, own] += (gaps.T * (sizes * odds * (1 + odds))[:, None]) @ gaps
        return Derivatives(values, score, curvature)

    @property
    def _gaps(self) -> Floats:
        """Rows that take each intercept from the one before it."""
        return -np.diff(np.eye(self.intercepts), axis=0)

    def _gap_odds(self, coefficients: Floats) -> Floats:
        """1 / (exp(gap) - 1) for each inner class; NaN where the intercepts are out of order."""
        gaps = coefficients[:, : self.intercepts] @ self._gaps.T
        return 1 / np.expm1(np.where(gaps > 0, gaps, np.nan))

    def patient_scores(self, matrix: Floats, coefficients: Floats) -> Floats:
        [point], own = coefficients, slice(self.intercepts)
        scores = np.zeros_like(matrix)
        for side, has_side, sign in zip(self.sides, self.has_side, (1, -1), strict=True):
            missed = _chance_against(matrix @ point + point[own] @ side.array, sign)
            scores += matrix * (sign * missed * has_side.array)[:, None]
            scores[:, own] += (sign * missed * side.array).T
        scores[:, own] += (self.members.array[1:-1].T * self._gap_odds(coefficients)) @ self._gaps
        return scores


def _chance_against(logits: Floats, sign: int) -> Floats:
    """1 / (1 + exp(sign * logits)), in place."""
    logits *= sign
    np.exp(np.minimum(logits, _LARGEST_LOGIT, out=logits), out=logits)
    logits += 1
    return np.reciprocal(logits, out=logits)


class BaselineLogits(ClassLikelihood):
    """Multinomial regression: each class has its own log odds against the first.

    The design has each column once for each of those classes, side by side, so that whatever
    keeps or drops a term's columns does so for all the classes.
    """

    def derivatives(
        self, design: Design, counts: Floats, coefficients: Floats, loglik: bool, information: bool
    ) -> Derivatives:
        fits, step = max(len(counts), len(coefficients)), self.intercepts
        values, score, curvature = Derivatives.zeros(fits, coefficients.shape[1], information)
        design, working = distinct_columns(design, step), coefficients.astype(counts.dtype)
        for patients in blocks(design.size, fits * step * counts.itemsize, 8 * ELEMENTS_IN_CACHE):
            logits = class_logits(design, working, step, patients)
            members, copies = self.members.like(counts)[1:, None, patients], counts[:, patients]
            risks = np.exp(logits)
            total = 1 + risks.sum(axis=0)
            risks /= total
            if loglik:
                values += np.vecdot((logits * members).sum(axis=0) - np.log(total), copies)
            for first in range(step):
                residuals = (members[first] - risks[first]) * copies
                score[:, first::step] += design.cross(residuals, patients)
                for second in range(first + 1 if information else 0):
                    others = 1 - risks[first] if first == second else -risks[second]
                    gram = design.gram(risks[first] * others * copies, patients)
                    curvature[:, first::step, second::step] += gram
                    if first != second:
                        curvature[:, second::step, first::step] += gram
        return Derivatives(values, score, curvature)

    def patient_scores(self, matrix: Floats, coefficients: Floats) -> Floats:
        step = self.intercepts
        odds = np.exp(class_logits(distinct_columns(Shared(matrix), step), coefficients, step))[
            :, 0
        ]
        residuals = self.members.array[1:] - odds / (1 + odds.sum(axis=0))
        return matrix * np.tile(residuals.T, matrix.shape[1] // step)


def distinct_columns(design: Design, step: int) -> Design:
    """A design that has each of its columns `step` times, with each once."""
    matrices = np.ascontiguousarray(design.matrices[..., ::step])
    return Shared(matrices[0]) if len(matrices) == 1 else Stacked(matrices)


def class_logits(
    distinct: Design, coefficients: Floats, step: int, patients: slice = slice(None)
) -> Floats:
    """Against the first class, by (other class, fit, patient)."""
    each = (np.ascontiguousarray(coefficients[:, place::step]) for place in range(step))
    logits = np.array([distinct.linear(own, patients) for own in each])
    return np.minimum(logits, _LARGEST_LOGIT, out=logits) if logits.itemsize == 4 else logits
