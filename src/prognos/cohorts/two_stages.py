"""Pooling each cohort's own estimate by its own standard error, which suits large cohorts."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
from scipy.special import stdtrit

from prognos.measures.intervals import SCALES, Scale
from prognos.numerics.arrays import Floats
from prognos.numerics.random_effects import RandomEffects, random_effects
from prognos.results.estimate import Estimate

FEWEST_TO_PREDICT = 5

# Of a mean over cohorts.
INTERVALS = {
    "hartung_knapp": "Hartung-Knapp interval, its standard error never below the ordinary one",
    "hksj": "Hartung-Knapp-Sidik-Jonkman interval",
}


def pool_cohorts(
    estimates: Mapping[str, Estimate], scale: Scale, interval: str
) -> tuple[Estimate, dict[str, float]]:
    """The pooled estimate and each cohort's weight. Every estimate must be fit to pool."""
    count = len(estimates)
    if not count:
        return Estimate.undefined("No cohort gives an estimate."), {}
    if count == 1:
        [(name, alone)] = estimates.items()
        return replace(alone, note=f"Not pooled: this is cohort {name} alone."), {name: 1.0}
    there, _, slope = SCALES[scale]
    values, ses = np.array([(own.value, own.se) for own in estimates.values()], dtype=float).T
    fit = random_effects(there(values), (ses * slope(values)) ** 2)
    pooled = pooled_estimate(fit, scale, interval, "REML")
    return pooled, dict(zip(estimates, fit.weights.tolist(), strict=True))


def pooled_estimate(fit: RandomEffects, scale: Scale, interval: str, method: str) -> Estimate:
    """From a fit on `scale`. The prediction interval is that of Higgins and others (2009)."""
    _, back, slope = SCALES[scale]
    count = len(fit.weights)
    se = fit.scatter_se if interval == "hksj" else max(fit.scatter_se, fit.se)

    def around(error: float, df: int) -> Floats:
        return back(fit.mean + np.array([-error, error]) * stdtrit(df, 0.975))

    with np.errstate(over="ignore"):
        lower, upper = around(se, count - 1)
        low, high = around(np.sqrt(fit.tau2 + se**2), count - 2).tolist()
    on_scale = "" if scale == "identity" else f" on the {scale} scale"
    return Estimate(
        back(fit.mean),
        se / slope(back(fit.mean)),
        lower,
        upper,
        method=f"{method} over {count} cohorts{on_scale}; {INTERVALS[interval]}",
        tau2=fit.tau2,
        i2=fit.i2,
        prediction_interval=(low, high) if count >= FEWEST_TO_PREDICT else None,
    )


def why_not_pooled(estimate: Estimate, scale: Scale) -> str:
    """Why a cohort's estimate cannot enter a meta-analysis, or ''."""
    if estimate.value is None:
        return estimate.note
    if scale != "identity" and not 0 < estimate.value < (1 if scale == "logit" else np.inf):
        return f"It is exactly {estimate.value:g}, which has no {scale}."
    if estimate.se is None or not 0 < estimate.se < np.inf:
        return "Its standard error cannot be estimated."
    return ""
