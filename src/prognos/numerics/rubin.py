"""Rubin's rules, and tests pooled over imputations. The first axis is always the imputation."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import special

from prognos.errors import PrognosError, Setting
from prognos.numerics.arrays import Floats

# Degrees of freedom past which t is normal and F is chi-square, to rounding error.
LARGE_SAMPLE = 1e12


def f_tail(df1: Any, df2: Any, f: Any) -> Any:
    """P of an F test. Near its limit, the chi-square is more exact than older scipy's F."""
    finite = special.fdtrc(df1, np.minimum(df2, LARGE_SAMPLE), f)
    return np.where(df2 > 1e9, special.chdtrc(df1, df1 * f), finite)[()]


@dataclass(frozen=True)
class Pooled:
    """Pooled estimates. `increase` is the relative increase in variance due to missing data."""

    estimate: Floats
    se: Floats
    within: Floats
    between: Floats
    increase: Floats
    df: Floats
    missing_information: Floats

    def interval(self) -> tuple[Floats, Floats]:
        """The 95% limits."""
        margin = special.stdtrit(np.minimum(self.df, LARGE_SAMPLE), 0.975) * self.se
        return self.estimate - margin, self.estimate + margin

    def p(self, null: float = 0.0) -> Floats:
        """The two-sided P value against `null`."""
        with np.errstate(divide="ignore", invalid="ignore"):
            distance = np.abs(self.estimate - null) / self.se
        return 2 * special.stdtr(np.minimum(self.df, LARGE_SAMPLE), -distance)


@dataclass(frozen=True)
class PooledTest:
    """An F statistic on `df1` and `df2` degrees of freedom."""

    f: Floats
    df1: float
    df2: Floats
    increase: Floats

    @property
    def p(self) -> Floats:
        return f_tail(self.df1, self.df2, self.f)

    @property
    def chi_square(self) -> Floats:
        """The chi-square on `df1` degrees of freedom that has this P value."""
        return np.where(self.p > 1e-300, special.chdtri(self.df1, self.p), self.df1 * self.f)


def pool(estimates: Floats, variances: Floats, complete_df: float = np.inf) -> Pooled:
    """The mean estimate, with variance W + (1 + 1/m)B (Rubin 1987).

    Degrees of freedom follow Barnard and Rubin (1999), from those that complete data would have.
    """
    m = check_poolable(len(estimates))
    within = np.mean(variances, axis=0)
    between = np.var(estimates - estimates[0], axis=0, ddof=1)
    added = (1 + 1 / m) * between
    total = within + added
    with np.errstate(divide="ignore", invalid="ignore"):
        share = np.where(added == 0, 0.0, added / total)
        increase = share / (1 - share)
        observed_df = np.inf
        if np.isfinite(complete_df):
            observed_df = (complete_df + 1) / (complete_df + 3) * complete_df * (1 - share)
        df = 1 / (share**2 / (m - 1) + 1 / observed_df)
    information = share + (1 - share) * 2 / (df + 3)
    mean = np.mean(estimates, axis=0)
    return Pooled(mean, np.sqrt(total), within, between, increase, df, information)


def pool_limits(
    estimates: Floats, lowers: Floats, uppers: Floats, complete_df: float = np.inf
) -> tuple[Floats, Floats, Floats]:
    """The mean estimate and its 95% limits, by Rubin's rules on each side of the intervals.

    Symmetric intervals give the usual result, and skewed ones keep their skew.
    """
    z = special.stdtrit(min(complete_df, LARGE_SAMPLE), 0.975)
    below = pool(estimates, (np.maximum(estimates - lowers, 0) / z) ** 2, complete_df)
    above = pool(estimates, (np.maximum(uppers - estimates, 0) / z) ** 2, complete_df)
    return below.estimate, below.interval()[0], above.interval()[1]


def pool_covariance(estimates: Floats, covariances: Floats) -> Floats:
    """The total covariance of estimates (m, ..., k) with covariances (m, ..., k, k)."""
    return covariances.mean(axis=0) + (1 + 1 / len(estimates)) * _between(estimates)


def wald_d1(estimates: Floats, covariances: Floats, complete_df: float = np.inf) -> PooledTest:
    """The test D1 that k coefficients (m, ..., k) are all zero (Li, Raghunathan and Rubin 1991).

    With finite `complete_df`, the denominator's degrees of freedom are Reiter's (2007).
    """
    m, k = check_poolable(len(estimates)), estimates.shape[-1]
    precision = np.linalg.inv(covariances.mean(axis=0))
    mean = estimates.mean(axis=0)
    increase = (1 + 1 / m) * np.sum(_between(estimates) * precision, axis=(-2, -1)) / k
    f = np.einsum("...i,...ij,...j->...", mean, precision, mean) / (k * (1 + increase))
    return PooledTest(f, k, _d1_df(increase, k, m, complete_df), increase)


def chi_square_d2(statistics: Floats, df: float) -> PooledTest:
    """The test D2, from chi-square statistics alone (Li, Meng, Raghunathan and Rubin 1991)."""
    m = check_poolable(len(statistics))
    roots = np.sqrt(np.maximum(statistics, 0))
    increase = (1 + 1 / m) * np.var(roots - roots[0], axis=0, ddof=1)
    f = (statistics.mean(axis=0) / df - (m + 1) / (m - 1) * increase) / (1 + increase)
    with np.errstate(divide="ignore", over="ignore"):
        df2 = df ** (-3 / m) * (m - 1) * (1 + 1 / increase) ** 2
    return PooledTest(np.maximum(f, 0), df, df2, increase)


def _d1_df(increase: Floats, k: int, m: int, complete_df: float) -> Floats:
    t = k * (m - 1)
    with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
        if t <= 4:
            return np.minimum(t * (1 + 1 / k) * (1 + 1 / increase) ** 2 / 2, complete_df)
        large = 4 + (t - 4) * (1 + (1 - 2 / t) / increase) ** 2
        if not np.isfinite(complete_df):
            return large
        a = increase * t / (t - 2)
        adjusted = (complete_df + 1) / (complete_df + 3) * complete_df
        c1, c2 = adjusted - 2 * (1 + a), adjusted - 4 * (1 + a)
        series = (
            c1 / ((1 + a) ** 2 * c2)
            + 8 * c1 / ((1 + a) * c2**2)
            + 4 / ((1 + a) * c2)
            + 4 / (c2 * c1)
            + 16 * c1 / c2**3
            + 8 / c2**2
        )
        small = 4 + 1 / (1 / c2 + a**2 * series / (t - 4))
    # Reiter's expansion needs more complete-data degrees of freedom than 4(1 + a).
    return np.where(c2 > 0, small, np.minimum(4, complete_df))


def _between(estimates: Floats) -> Floats:
    deviations = estimates - estimates.mean(axis=0)
    return np.einsum("m...i,m...j->...ij", deviations, deviations) / (len(estimates) - 1)


def check_poolable(m: int) -> int:
    """Refuse fewer than two imputations."""
    if m < 2:
        raise PrognosError(
            "One imputation cannot be pooled: it says nothing of the uncertainty that the missing "
            "values add.",
            remedy=("Set ", Setting("m"), " to at least 2, and usually 20 or more."),
        )
    return m


def chi_square_d3(own: Floats, at_mean: Floats, df: int) -> float:
    """From each imputation's likelihood ratio at its own fit and at the mean fit (Meng 1992)."""
    increase = (len(own) + 1) / (df * (len(own) - 1)) * max(own.mean() - at_mean.mean(), 0)
    return float(max(at_mean.mean(), 0) / (1 + increase))
