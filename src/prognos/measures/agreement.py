"""Agreement between raters: kappa for categories, intraclass correlations for measurements.

Ratings are arrays of shape (patients, raters). `weights[a, b]` is the credit, from 0 to 1, for
one rater saying a where another says b.
"""

from dataclasses import dataclass, replace
from itertools import combinations

import numpy as np
from scipy.special import fdtrc, fdtri, ndtr, stdtrit

from prognos.numerics.arrays import Floats, Ints
from prognos.results.estimate import Estimate

_ONE_LEVEL = "every rating is the same, so agreement cannot be told from chance"
_NO_ERROR = "no interval, because the ratings show no error"
_ALIKE = "the patients' mean ratings do not differ, so there is no variance between patients"


def agreement_weights(scores: Floats, power: int) -> Floats:
    """Plain (power 0), linear (1) or quadratic (2) weights for levels at these scores."""
    if power == 0 or len(scores) == 1:
        return np.eye(len(scores))
    return 1 - (np.abs(scores[:, None] - scores) / np.ptp(scores)) ** power


def cross_table(first: Ints, second: Ints, levels: int) -> Ints:
    """How many patients got each pair of ratings."""
    return np.bincount(first * levels + second, minlength=levels**2).reshape(levels, levels)


def cohen_kappa(table: Ints, weights: Floats) -> Estimate:
    """Cohen's kappa (1960, 1968), with the two variances of Fleiss, Cohen and Everitt (1969)."""
    size = int(table.sum())
    shares = table / size
    first, second = shares.sum(axis=1), shares.sum(axis=0)
    chance = float(first @ weights @ second)
    if chance > 1 - 1e-12:
        return Estimate.undefined(_ONE_LEVEL)
    kappa = 1 - float((shares * (1 - weights)).sum()) / (1 - chance)
    margins = (weights @ second)[:, None] + first @ weights

    def error(influence: Floats, among: Floats) -> float:
        centred = influence - (influence * among).sum()
        return float(np.sqrt((among * centred**2).sum() / size)) / (1 - chance)

    se = error(weights - (1 - kappa) * margins, shares)
    return _kappa(kappa, se, error(weights - margins, np.outer(first, second)), size, "Cohen")


def fleiss_kappa(ratings: Ints, weights: Floats) -> Estimate:
    """Fleiss' kappa (1971), with the linearised variance of Gwet (2008).

    Only the plain kappa has a test, that of Fleiss, Nee and Landis (1979).
    """
    size, raters = ratings.shape
    shares = np.bincount(ratings.ravel(), minlength=len(weights)) / ratings.size
    chance = float(shares @ weights @ shares)
    if chance > 1 - 1e-12:
        return Estimate.undefined(_ONE_LEVEL)
    agreed = pairwise_agreement(ratings, weights)
    kappa = 1 - (1 - float(agreed.mean())) / (1 - chance)
    influence = agreed - 2 * (1 - kappa) * (weights @ shares)[ratings].mean(axis=1)
    se = float(influence.std(ddof=1) / np.sqrt(size)) / (1 - chance)
    null_se = 0.0
    if np.array_equal(weights, np.eye(len(weights))):
        spread = shares * (1 - shares)
        scale = 1 - (spread * (1 - 2 * shares)).sum() / spread.sum() ** 2
        null_se = float(np.sqrt(2 * scale / (ratings.size * (raters - 1))))
    return _kappa(kappa, se, null_se, size, "Fleiss")


def pairwise_agreement(ratings: Ints, weights: Floats) -> Floats:
    """For each patient, the mean credit over all pairs of raters."""
    pairs = list(combinations(ratings.T, 2))
    total = np.zeros(len(ratings))
    for first, second in pairs:
        total += weights[first, second]
    return total / len(pairs)


def _kappa(kappa: float, se: float, null_se: float, size: int, author: str) -> Estimate:
    p = 2 * ndtr(-abs(kappa) / null_se) if null_se > 1e-10 else None
    if se < 1e-10 or abs(kappa) >= 1:
        cause = "the raters always agree" if kappa > 0.5 else "its standard error is zero"
        return Estimate(kappa, p=p, method=author, note=f"no interval, because {cause}")
    half = stdtrit(size - 1, 0.975) * se / (1 - kappa**2)
    lower, upper = np.tanh(np.arctanh(kappa) + np.array([-half, half]))
    return Estimate(kappa, se, lower, upper, p, f"{author}; interval on Fisher's z scale")


@dataclass(frozen=True)
class MeanSquares:
    """The analysis of variance of complete ratings."""

    size: int
    raters: int
    patients: float
    within: float
    between_raters: float
    residual: float

    @classmethod
    def of(cls, ratings: Floats) -> "MeanSquares":
        """Patients and raters are crossed, and each rater rates each patient once."""
        size, raters = ratings.shape
        means = ratings.mean(axis=1)
        within = ratings - means[:, None]
        shifts = within.mean(axis=0)
        squares = np.array([
            raters * means.var(ddof=1),
            (within**2).sum() / (size * (raters - 1)),
            size * shifts.var(ddof=1),
            ((within - shifts) ** 2).sum() / ((size - 1) * (raters - 1)),
        ])  # fmt: skip
        squares[squares < (1e-14 * np.abs(ratings).max()) ** 2] = 0  # mere rounding error
        return cls(size, raters, *squares.tolist())


def intraclass_correlations(squares: MeanSquares) -> dict[str, Estimate]:
    """The six forms of Shrout and Fleiss (1979), with their F intervals and tests.

    1 is one-way, 2 absolute agreement and 3 consistency; k is for the mean of the raters.
    """
    names = ("icc1", "icc2", "icc3")
    if not squares.patients:
        return {name + k: Estimate.undefined(_ALIKE) for k in ("", "k") for name in names}
    size, raters = squares.size, squares.raters
    consistency = _from_ratio(squares, squares.residual, (size - 1) * (raters - 1))
    forms = (
        _from_ratio(squares, squares.within, size * (raters - 1)),
        replace(_absolute_agreement(squares), p=consistency.p),
        consistency,
    )
    single = dict(zip(names, forms, strict=True))
    return single | {f"{name}k": _of_the_mean(icc, raters) for name, icc in single.items()}


def _from_ratio(squares: MeanSquares, error: float, error_df: int) -> Estimate:
    if not error:
        return Estimate(1.0, note=_NO_ERROR)
    ratio, df = squares.patients / error, squares.size - 1
    ratios = ratio / np.array([1, fdtri(df, error_df, 0.975), fdtri(df, error_df, 0.025)])
    value, lower, upper = (ratios - 1) / (ratios + squares.raters - 1)
    return Estimate(value, None, lower, upper, float(fdtrc(df, error_df, ratio)), "F distribution")


def _absolute_agreement(squares: MeanSquares) -> Estimate:
    if not squares.within:
        return Estimate(1.0, note=_NO_ERROR)
    size, raters, residual = squares.size, squares.raters, squares.residual
    rest = (raters * squares.between_raters + (raters * size - raters - size) * residual) / size
    value = (squares.patients - residual) / (squares.patients + rest)
    of_raters = raters * value * squares.between_raters
    of_error = (size * (1 + (raters - 1) * value) - raters * value) * residual
    df = (raters - 1) * (of_raters + of_error) ** 2 / (of_raters**2 + of_error**2 / (size - 1))
    with np.errstate(all="ignore"):
        patients = squares.patients / fdtri(size - 1, df, np.array([0.975, 0.025]))
        lower, upper = (patients - residual) / (patients + rest)
    return Estimate(value, None, lower, upper, method="F distribution, Satterthwaite's df")


def _of_the_mean(single: Estimate, raters: int) -> Estimate:
    """The Spearman-Brown formula."""

    def stepped_up(icc: float | None) -> float | None:
        if icc is None:
            return None
        scale = 1 + (raters - 1) * icc
        return raters * icc / scale if scale > 0 else -np.inf

    value, lower, upper = map(stepped_up, (single.value, single.lower, single.upper))
    if value == -np.inf:
        return Estimate.undefined("the raters agree far less than they would by chance")
    return replace(single, value=value, lower=lower, upper=upper)
