"""`meta_analyse`: one measure of performance, pooled over cohorts by random effects."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.special import stdtrit

from prognos.cohorts.published_estimates import check_measure, published_estimates
from prognos.errors import check_choice
from prognos.measures.catalogue import scale_of
from prognos.measures.intervals import SCALES, Scale
from prognos.numerics.arrays import Floats
from prognos.numerics.random_effects import random_effects
from prognos.results.estimate import Estimate

FEWEST_TO_PREDICT = 5

# Of a mean over cohorts.
INTERVALS = {
    "hartung_knapp": "Hartung-Knapp interval, its standard error never below the ordinary one",
    "hksj": "Hartung-Knapp-Sidik-Jonkman interval",
}


def meta_analyse(
    estimates: Any,
    ses: Any = None,
    measure: str | None = None,
    *,
    lower: Any = None,
    upper: Any = None,
    interval: str = "hartung_knapp",
    se_scale: str = "value",
) -> Estimate:
    """The mean of a measure over cohorts, with `tau2`, `i2` and a `prediction_interval`.

    `estimates` has one value for each cohort: a list, or a dict or Series that names them. Their
    precision is given by `ses`, or by the 95% limits `lower` and `upper`. A table with the columns
    cohort, value, and se or lower and upper, does for all of these.

    `measure` decides the scale of pooling: logit for C, log for O/E; "other" is pooled as it is.
    `ses` are on the value's own scale, unless `se_scale` is "logit", "log" or "pooling" (whichever
    of them applies). `tau2` is on the scale of pooling and `i2` is a share. `interval="hksj"` lets
    Hartung and Knapp's standard error fall below the ordinary one. One cohort is returned as it is,
    with a note.
    """
    check_choice("interval", interval, INTERVALS)
    name = check_measure(measure)
    given = published_estimates(estimates, ses, lower, upper, name, se_scale)
    return pool_cohorts(given, scale_of(name), interval)[0]


def pool_cohorts(
    estimates: Mapping[str, Estimate], scale: Scale, interval: str
) -> tuple[Estimate, dict[str, float]]:
    """The pooled estimate and each cohort's weight. Every estimate must be fit to pool.

    The prediction interval is that of Higgins, Thompson and Spiegelhalter (2009).
    """
    count = len(estimates)
    if not count:
        return Estimate.undefined("No cohort gives an estimate."), {}
    if count == 1:
        [(name, alone)] = estimates.items()
        return replace(alone, note=f"Not pooled: this is cohort {name} alone."), {name: 1.0}
    there, back, slope = SCALES[scale]
    values, ses = np.array([(one.value, one.se) for one in estimates.values()], dtype=float).T
    fit = random_effects(there(values), (ses * slope(values)) ** 2)
    se = fit.scatter_se if interval == "hksj" else max(fit.scatter_se, fit.se)

    def around(error: float, df: int) -> Floats:
        return back(fit.mean + np.array([-error, error]) * stdtrit(df, 0.975))

    with np.errstate(over="ignore"):
        lower, upper = around(se, count - 1)
        low, high = around(np.sqrt(fit.tau2 + se**2), count - 2).tolist()
    on_scale = "" if scale == "identity" else f" on the {scale} scale"
    pooled = Estimate(
        back(fit.mean),
        se / slope(back(fit.mean)),
        lower,
        upper,
        method=f"REML over {count} cohorts{on_scale}; {INTERVALS[interval]}",
        tau2=fit.tau2,
        i2=fit.i2,
        prediction_interval=(low, high) if count >= FEWEST_TO_PREDICT else None,
    )
    return pooled, dict(zip(estimates, fit.weights.tolist(), strict=True))


def why_not_pooled(estimate: Estimate, scale: Scale) -> str:
    """Why a cohort's estimate cannot enter a meta-analysis, or ''."""
    if estimate.value is None:
        return estimate.note
    if scale != "identity" and not 0 < estimate.value < (1 if scale == "logit" else np.inf):
        return f"It is exactly {estimate.value:g}, which has no {scale}."
    if estimate.se is None or not 0 < estimate.se < np.inf:
        return "Its standard error cannot be estimated."
    return ""


def describe_pooling(scales: set[Scale], interval: str) -> str:
    """The sentences for the methods."""
    words = {"logit": "C on the logit scale", "log": "ratios on the log scale"}
    on_scales = " and ".join(text for scale, text in words.items() if scale in scales)
    floor = "" if interval == "hksj" else ", the standard error never below the ordinary one"
    return (
        "Each measure was pooled over cohorts by random-effects meta-analysis with REML"
        f"{f', {on_scales} (Snell 2018)' if on_scales else ''}. Confidence intervals are Hartung-"
        f"Knapp's (Hartung 2001){floor}. Heterogeneity is given as τ² and I² (Higgins 2002) and, "
        f"from {FEWEST_TO_PREDICT} cohorts up, as a 95% prediction interval (Higgins 2009)."
    )
