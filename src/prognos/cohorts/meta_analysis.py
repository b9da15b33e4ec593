"""`meta_analyse`: one measure of performance, pooled over cohorts by random effects."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
from scipy.special import stdtrit

from prognos.cohorts.published_estimates import check_measure, published_estimates
from prognos.measures.catalogue import scale_of
from prognos.measures.intervals import SCALES, Scale
from prognos.numerics.arrays import Floats
from prognos.numerics.random_effects import random_effects
from prognos.options.cohorts import MetaAnalyse
from prognos.options.declaration import verb
from prognos.results.estimate import Estimate

FEWEST_TO_PREDICT = 5

# Of a mean over cohorts.
INTERVALS = {
    "hartung_knapp": "Hartung-Knapp interval, its standard error never below the ordinary one",
    "hksj": "Hartung-Knapp-Sidik-Jonkman interval",
}


@verb(MetaAnalyse)
def meta_analyse(call: MetaAnalyse) -> Estimate:
    name = check_measure(call.measure)
    estimates = published_estimates(
        call.estimates, call.ses, call.lower, call.upper, name, call.se_scale
    )
    return pool_cohorts(estimates, scale_of(name), call.interval)[0]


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
    values, ses = np.array(
        [(estimate.value, estimate.se) for estimate in estimates.values()], dtype=float
    ).T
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
