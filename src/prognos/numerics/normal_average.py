"""A logistic risk, averaged over a normal intercept."""

import numpy as np

from prognos.numerics.arrays import Floats

_REACH = 6.0  # standard deviations


def normal_points(sd: float) -> tuple[Floats, Floats]:
    """Values of the intercept and their weights, which give the mean risk to within 1e-8.

    Even steps suit a large `sd`, for which Gauss-Hermite points would lie too far apart.
    """
    if not sd:
        return np.zeros(1), np.ones(1)
    step = 0.9 / max(sd * 1.1, 1)
    steps = int(np.ceil(_REACH / step))
    standard = step * np.arange(-steps, steps + 1)
    weights = np.exp(-(standard**2) / 2)
    return sd * standard, weights / weights.sum()


def average_logit(linear: Floats, sd: float) -> Floats:
    """The logit of the mean risk."""
    # By symmetry only risks below a half are needed, which keeps the digits in both tails.
    odds, risk = np.exp(-np.minimum(np.abs(linear), 300)), np.zeros(linear.shape)
    for shift, weight in zip(*normal_points(sd), strict=True):
        risk += weight * odds / (odds + np.exp(shift))
    return np.copysign(np.log1p(-risk) - np.log(risk), linear)
