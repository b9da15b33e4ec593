"""The random-effects mean of independent estimates, with the variance between them by REML."""

from typing import NamedTuple

import numpy as np

from prognos.numerics.arrays import Floats

_GRID = 200
_HALVINGS = 60


class RandomEffects(NamedTuple):
    """`se` takes `tau2` as known; `scatter_se` is Hartung and Knapp's, from the residuals."""

    mean: float
    se: float
    scatter_se: float
    tau2: float
    i2: float
    weights: Floats  # they sum to 1


def random_effects(values: Floats, variances: Floats) -> RandomEffects:
    """For two or more values."""
    tau2 = reml_variance(values, variances)
    precisions = 1 / (variances + tau2)
    weights = precisions / precisions.sum()
    mean = float(weights @ values)
    se, i2 = float(precisions.sum() ** -0.5), share_between(tau2, variances)
    return RandomEffects(mean, se, scatter_error(values, weights), tau2, i2, weights)


def share_between(tau2: float, variances: Floats) -> float:
    """I²: τ² over τ² plus the typical variance within a cohort (Higgins 2002)."""
    shares = variances.min() / variances
    pairs = 2 * shares[1:] @ shares.cumsum()[:-1]  # (Σu)² − Σu², without the cancellation
    typical = (len(variances) - 1) * variances.min() * shares.sum() / pairs
    return float(tau2 / (tau2 + typical))


def scatter_error(values: Floats, weights: Floats) -> float:
    """The standard error of a weighted mean, from the scatter around it. Weights sum to 1."""
    return float(np.sqrt(weights @ (values - weights @ values) ** 2 / (len(values) - 1)))


def reml_variance(values: Floats, variances: Floats) -> float:
    """The τ² of highest restricted likelihood.

    That likelihood can have several peaks, so each one that a grid brackets is found.
    """
    smallest, ceiling = variances.min(), 4 * (np.ptp(values) ** 2 + variances.max())
    grid = np.geomspace(smallest, smallest + ceiling, _GRID) - smallest
    rising = _profile(values, variances, grid)[1] > 0
    before_peak = np.flatnonzero(rising[:-1] & ~rising[1:])
    low, high = grid[before_peak], grid[before_peak + 1]
    for _ in range(_HALVINGS if len(low) else 0):
        middle = (low + high) / 2
        rising = _profile(values, variances, middle)[1] > 0
        low, high = np.where(rising, middle, low), np.where(rising, high, middle)
    peaks = np.append(0.0, low)
    return float(peaks[_profile(values, variances, peaks)[0].argmax()])


def _profile(values: Floats, variances: Floats, tau2: Floats) -> tuple[Floats, Floats]:
    """Twice the restricted log likelihood at each τ², and its slope over the total precision."""
    precisions = 1 / (variances + tau2[:, None])
    total = precisions.sum(axis=1)
    weights = precisions / total[:, None]
    misfit = precisions * (values - (weights @ values)[:, None]) ** 2
    likelihood = (np.log(precisions) - misfit).sum(axis=1) - np.log(total)
    return likelihood, (weights * (misfit + weights - 1)).sum(axis=1)
