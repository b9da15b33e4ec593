"""Regression with first-order autoregressive errors, averaged over the unknown autocorrelation.

Plugging one estimate of the autocorrelation into generalised least squares (Prais-Winsten) rejects
far too often in short series. Here each autocorrelation from -1 to 1 is weighted by its restricted
likelihood (Harville 1974), so a contrast follows a mixture of t distributions. For each contrast
the weights are also divided by its standard error, the form of prior that Tibshirani 1989 gives
for intervals to have their stated coverage.

A short series cannot tell strong autocorrelation from a bend in its trend, and so understates it.
Its weights therefore lean towards strong autocorrelation, and the distributions there are widened,
each contrast's by as much as its standard error depends on the autocorrelation. Leaning alone would
hold the level too, at half the power in 24 independent points. The amounts were chosen in
simulations, so that tests keep their level from 24 points on, up to an autocorrelation of 0.9.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import softmax, stdtr, stdtrit

from prognos.numerics.arrays import Floats, Ints
from prognos.numerics.fitting.design import blocks

# By residual degrees of freedom: the power of 1 / (1 - autocorrelation) in the prior, and the power
# of a contrast's sensitivity by which it is widened at an autocorrelation of 1.
_LEANING = ((20, 44, 96), (0.24, 0.1, 0.0))
_WIDENING = ((16, 20, 44, 96, 200), (0.9, 0.64, 0.3, 0.12, 0.0))
_WIDENING_ONSET = 6  # the power of the autocorrelation with which the widening grows
_MODERATE_AND_STRONG = (0.6, 0.9)  # autocorrelations between which the sensitivity is measured


@dataclass(frozen=True)
class Mixture:
    """Weighted t distributions: one row for each autocorrelation, one column for each estimate."""

    weights: Floats
    centres: Floats
    scales: Floats
    df: int

    def se(self) -> Floats:
        mean = np.sum(self.weights * self.centres, axis=0)
        spread = self.scales**2 + (self.centres - mean) ** 2
        return np.sqrt(np.sum(self.weights * spread, axis=0))

    def below(self, value: Floats | float) -> Floats:
        return np.sum(self.weights * stdtr(self.df, (value - self.centres) / self.scales), axis=0)

    def p(self) -> Floats:
        """The two-sided P value for zero."""
        above = np.sum(self.weights * stdtr(self.df, self.centres / self.scales), axis=0)
        return 2 * np.minimum(self.below(0.0), above)

    def quantile(self, share: float) -> Floats:
        """By bisection between the components' own quantiles, and a last interpolation."""
        own = self.centres + stdtrit(self.df, share) * self.scales
        low, high = own.min(axis=0), own.max(axis=0)
        for _ in range(14):
            middle = (low + high) / 2
            short = self.below(middle) < share
            low, high = np.where(short, middle, low), np.where(short, high, middle)
        left, rise = share - self.below(low), self.below(high) - self.below(low)
        return low + (high - low) * np.clip(left / np.maximum(rise, 1e-300), 0, 1)


@dataclass(frozen=True)
class SerialFit:
    """Generalised least squares at each autocorrelation of a grid, for a batch of series."""

    edges: Floats  # of the grid's intervals, from -1 to 1
    weights: Floats  # (grid, series)
    coefficients: Floats  # (grid, columns, series)
    roots: Floats  # (grid, columns, columns): square roots of the unscaled covariances
    residual_sds: Floats  # (grid, series)
    df: int

    def mean_coefficients(self) -> Floats:
        """The coefficients of the first series, averaged over the autocorrelation."""
        return self.weights[:, 0] @ self.coefficients[:, :, 0]

    def contrasts(self, rows: Floats) -> Mixture:
        """The distributions of many combinations in one series, or of one in many series."""
        errors = np.linalg.norm(rows @ self.roots, axis=2)
        grid = (self.edges[1:, None] + self.edges[:-1, None]) / 2
        weights = self.weights / errors / (1 - grid) ** np.interp(self.df, *_LEANING)
        centres = (rows @ self.coefficients).reshape(weights.shape)
        scales = errors * self._widening(errors, grid) * self.residual_sds
        return Mixture(weights / weights.sum(axis=0), centres, scales, self.df)

    def _widening(self, errors: Floats, grid: Floats) -> Floats:
        """Near 1 for a change in level, which neighbouring points show at any autocorrelation."""
        per_innovation = errors / np.sqrt(1 - grid**2)
        moderate, strong = per_innovation[grid[:, 0].searchsorted(_MODERATE_AND_STRONG)]
        power = np.interp(self.df, *_WIDENING) * np.maximum(grid, 0) ** _WIDENING_ONSET
        return np.maximum(strong / moderate, 1) ** power

    def autocorrelation(self, shares: list[float]) -> Floats:
        """Quantiles of the autocorrelation of the first series."""
        return np.interp(shares, np.append(0, np.cumsum(self.weights[:, 0])), self.edges)


def fit_serial(design: Floats, series: Floats, positions: Ints) -> SerialFit:
    """Fit each column of `series`, observed at rising whole-number `positions`, even or not."""
    size, columns = design.shape
    edges = np.sin(np.linspace(-np.pi / 2, np.pi / 2, max(100, int(4 * np.sqrt(size))) + 1))
    both, lags, df = np.hstack([design, series]), np.diff(positions), size - columns
    grid = (edges[1:] + edges[:-1]) / 2
    parts = [_fit_at(grid[some], both, lags, columns) for some in blocks(len(grid), both.size)]
    determinants, squares, coefficients, roots = map(np.concatenate, zip(*parts, strict=True))
    likelihoods = -determinants[:, None] - df / 2 * np.log(squares)
    weights = softmax(likelihoods + np.log(np.diff(edges))[:, None], axis=0)
    return SerialFit(edges, weights, coefficients, roots, np.sqrt(squares / df), df)


def _fit_at(grid: Floats, both: Floats, lags: Ints, columns: int) -> tuple[Floats, ...]:
    """Least squares on what is new at each point. `both` is the design, then the series."""
    carried = (grid[:, None] ** lags)[:, :, None]
    fresh = np.sqrt(1 - carried**2)
    white = np.insert((both[1:] - carried * both[:-1]) / fresh, 0, both[0], axis=1)
    basis, triangle = np.linalg.qr(white[:, :, :columns])
    projected, roots = basis.mT @ white[:, :, columns:], np.linalg.inv(triangle)
    squares = np.sum((white[:, :, columns:] - basis @ projected) ** 2, axis=1)
    determinants = np.log(fresh).sum(axis=(1, 2)) + np.linalg.slogdet(triangle).logabsdet
    return determinants, squares, roots @ projected, roots


def draw_serial(generator: np.random.Generator, size: int, count: int, carried: float) -> Floats:
    """`count` stationary series of unit variance, as columns."""
    series = generator.standard_normal((size, count))
    for position in range(1, size):
        series[position] = (
            carried * series[position - 1] + np.sqrt(1 - carried**2) * series[position]
        )
    return series
