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
class _Ridge:
    likelihood: Likelihood
    weights: Floats

    def evaluate(
        self,
        design: Design,
        counts: Floats,
        coefficients: Floats,
        *,
        loglik: bool = False,
        information: bool = False,
    ) -> Derivatives:
        assert isinstance(design, Numbered)
        values, score, curvature = self.likelihood.evaluate(
            design.shared, counts, coefficients, loglik=loglik, information=information
        )
        weights = self.weights[design.fits]
        pull = weights * coefficients
        if information:
            curvature = curvature + _diagonal_matrices(weights)
        return Derivatives(values - np.vecdot(pull, coefficients) / 2, score - pull, curvature)


@dataclass(frozen=True)
class _Lasso:
    """Gives a score and a diagonal information whose Newton step is the proximal Newton step."""

    likelihood: Likelihood
    weights: Floats
    nearby: Nearby
    tolerance: float

    def evaluate(
        self,
        design: Design,
        counts: Floats,
        coefficients: Floats,
        *,
        loglik: bool = False,
        information: bool = False,
    ) -> Derivatives:
        assert isinstance(design, Numbered)
        values, score, curvature = self.likelihood.evaluate(
            design.shared, counts, coefficients, loglik=loglik, information=information
        )
        local = Nearby(self.nearby.information, self.nearby.owners[design.fits])
        if information:
            local = Nearby(curvature, np.arange(len(curvature)))
        weights, diagonal = self.weights[design.fits], _diagonals(local)
        step = _proximal(local, weights, score, coefficients, self.tolerance) - coefficients
        return Derivatives(
            values - np.vecdot(_finite(weights), np.abs(coefficients)),
            step * diagonal,
            _diagonal_matrices(diagonal) if information else curvature,
        )


def fit_ridge(
    likelihood: Likelihood,
    design: Shared,
    counts: Floats,
    start: Floats,
    weights: Floats,
    nearby: Nearby,
    tolerance: float,
) -> Solution:
    """Maximise the log-likelihood less sum(weights * b²) / 2."""
    in_model, weights = np.isfinite(weights), _finite(weights)
    one_of_each = np.zeros(len(nearby.information), dtype=np.intp)
    one_of_each[nearby.owners] = np.arange(len(weights))
    penalised = nearby.information + _diagonal_matrices(weights[one_of_each])
    return maximise(
        _Ridge(likelihood, weights),
        Numbered(design, np.arange(len(counts))),
        counts,
        start * in_model,
        in_model=in_model,
        covariance=invert(penalised, in_model[one_of_each])[nearby.owners],
        tolerance=tolerance,
    )


def fit_lasso(
    likelihood: Likelihood,
    design: Shared,
    counts: Floats,
    start: Floats,
    weights: Floats,
    nearby: Nearby,
    tolerance: float,
) -> Solution:
    """Maximise the log-likelihood less sum(weights * |b|). The solution has no covariance."""
    lasso = _Lasso(likelihood, weights, nearby, tolerance * 1e-4)
    coefficients, drift = start * np.isfinite(weights), np.zeros(start.shape)
    working = ((coefficients != 0) | (weights == 0)).any(axis=0) | (design.width <= _NARROW)
    working |= _entering(lasso, design, counts, coefficients, working)
    while working.any():
        fit = _fit_columns(lasso, design, counts, coefficients, working, tolerance)
        coefficients[:, working], drift[:, working] = fit.coefficients, fit.drift
        if not (entering := _entering(lasso, design, counts, coefficients, working)).any():
            break
        working |= entering
    return Solution(
        coefficients, np.empty((len(counts), 0, 0)), np.full(len(counts), np.nan), drift
    )


def with_exact_zeros(
    likelihood: Likelihood, design: Shared, counts: Floats, coefficients: Floats, weights: Floats
) -> Floats:
    """One more proximal step from a lasso fit, as the solver's own leave zeros only nearly 0."""
    _, score, curvature = likelihood.evaluate(design, counts, coefficients, information=True)
    local = Nearby(curvature, np.arange(len(counts)))
    exact = _proximal(local, weights, score, coefficients, 1e-18)
    return np.where(np.abs(exact) > _ROUNDING, exact, 0)


def _fit_columns(
    lasso: _Lasso, design: Shared, counts: Floats, start: Floats, columns: Flags, tolerance: float
) -> Solution:
    if not columns.all():
        design, information = Shared(design.matrix[:, columns]), lasso.nearby.information
        nearby = Nearby(information[:, columns][:, :, columns], lasso.nearby.owners)
        lasso = replace(lasso, weights=lasso.weights[:, columns], nearby=nearby)
    fit = maximise(
        lasso,
        Numbered(design, np.arange(len(counts))),
        counts,
        start[:, columns],
        covariance=_diagonal_matrices(1 / _diagonals(lasso.nearby)),
        tolerance=tolerance,
    )
    fit.coefficients[np.abs(fit.coefficients) < _ROUNDING] = 0
    return fit


def _entering(
    lasso: _Lasso, design: Shared, counts: Floats, coefficients: Floats, working: Flags
) -> Flags:
    """The columns left out whose score, in any fit, outweighs their penalty."""
    if working.all():
        return ~working
    score = lasso.likelihood.evaluate(design, counts, coefficients).score
    return (np.abs(score) > lasso.weights).any(axis=0) & ~working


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
