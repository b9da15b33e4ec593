"""95% intervals from a standard error, on the scale that suits the measure."""

from collections.abc import Callable
from typing import Any, Literal

import numpy as np
from scipy.special import chdtrc, expit, logit, stdtrit

from prognos.numerics.arrays import Floats
from prognos.numerics.rubin import LARGE_SAMPLE
from prognos.results.estimate import Estimate

Scale = Literal["identity", "logit", "log"]
Z = 1.959963984540054
TOO_UNIFORM = "These data are too few or too uniform for it."

_Function = Callable[[Any], Any]
# For each scale: to it, back from it, and the slope of the way there.
SCALES: dict[str, tuple[_Function, _Function, _Function]] = {
    "identity": (np.positive, np.positive, np.ones_like),
    "logit": (logit, expit, lambda value: 1 / (value * (1 - value))),
    "log": (np.log, np.exp, np.reciprocal),
}


def wald_interval(
    value: float, se: float, scale: Scale, method: str, df: float = LARGE_SAMPLE
) -> Estimate:
    """The estimate with limits that are symmetric on `scale`. `se` is on the value's own scale."""
    at_bound = scale != "identity" and (value <= 0 or (scale == "logit" and value >= 1))
    if at_bound or not 1e-12 * abs(value) < se < np.inf or df < 1:
        note = "No interval: these data are too few or too uniform to estimate its error."
        return Estimate(value, method=method, note=note)
    margin = np.array([-se, se]) * stdtrit(df, 0.975)
    there, back, slope = SCALES[scale]
    lower, upper = back(there(value) + margin * slope(float(value)))
    on_scale = "" if scale == "identity" else f"; interval on the {scale} scale"
    return Estimate(value, se, lower, upper, method=method + on_scale)


def risk_limits(risk: Floats, variance: Floats, patients: Floats) -> tuple[Floats, Floats]:
    """Wilson's limits for risks, at the number of patients that would give their variance.

    Without censoring that is the actual number; it stands in, too, where the variance is 0.
    """
    with np.errstate(divide="ignore", invalid="ignore"):
        size = np.where(variance > 1e-15, risk * (1 - risk) / variance, patients)
        pull = Z**2 / size
        centre, margin = risk + pull / 2, np.sqrt(pull * risk * (1 - risk) + pull**2 / 4)
        lower, upper = (centre - margin) / (1 + pull), (centre + margin) / (1 + pull)
    return np.clip(lower, 0, risk), np.clip(upper, risk, 1)


def chi_square_test(statistic: float, df: int, method: str, note: str = "") -> Estimate:
    """A statistic with its chi-square P value."""
    return Estimate(statistic, p=float(chdtrc(df, statistic)), df=df, method=method, note=note)
