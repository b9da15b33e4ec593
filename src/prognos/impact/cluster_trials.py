"""Parallel and stepped-wedge cluster randomised trials."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from prognos.data.cohort import Cohort
from prognos.data.columns import as_frame, read_columns
from prognos.expressions.formula import Formula, parse_formula
from prognos.impact.between_clusters import cluster_level_difference, intracluster_correlations
from prognos.impact.checks import check_roles, over_completions, refuse_time_to_event
from prognos.impact.marginal_effects import marginal_effects
from prognos.impact.trial import (
    Layout,
    check_parallel,
    check_stepped,
    make_trial,
    read_layout,
    summary,
)
from prognos.options.declaration import verb
from prognos.options.impact import ClusterTrial, SteppedWedge
from prognos.results.result import Result

_ERRORS = {
    "bias_reduced": "bias-reduced sandwich errors (Kauermann and Carroll 2001) and t tests on "
    "Satterthwaite degrees of freedom (Bell and McCaffrey 2002)",
    "mancl_derouen": "the corrected sandwich errors of Mancl and DeRouen 2001 and t tests",
    "sandwich": "uncorrected sandwich errors and t tests",
}


@verb(ClusterTrial)
def cluster_trial(call: ClusterTrial) -> Result:
    return _run(_parallel, call)


@verb(SteppedWedge)
def stepped_wedge(call: SteppedWedge) -> Result:
    return _run(_stepped, call, period=call.period)


def _formula(covariates: str | Sequence[str] | None, data: Any) -> Formula | None:
    if isinstance(covariates, Iterable) and not isinstance(covariates, str):
        covariates = " + ".join(map(str, covariates)) or None
    return None if covariates is None else parse_formula(covariates, as_frame(data).columns)


def _run(analyse: Callable[..., Result], call: ClusterTrial, **other_roles: str) -> Result:
    formula = _formula(call.covariates, call.data)
    refuse_time_to_event(call.outcome, "A cluster trial")
    roles = {"arm": call.arm, "cluster": call.cluster, **other_roles}
    check_roles(call.outcome, formula.predictors if formula else (), **roles)
    if call.missing == "indicator" and formula:
        data, formula = _with_indicators(call.data, formula)
        call = replace(call, data=data, missing="mean")
    analyse = partial(analyse, call=call, formula=formula)
    result = over_completions(analyse, call, [formula] if formula else [], [*roles.values()])
    for name in ("icc", "icc_corrected"):  # pooling imputations can widen an interval past 0
        if (result[name].lower or 0) < 0:
            result.estimates[name] = replace(result[name], lower=0.0)
    return result


def _with_indicators(data: Any, formula: Formula) -> tuple[Any, Formula]:
    """A covariate for each pattern of missing values, so that the value filled in is immaterial."""
    frame = as_frame(data).copy(deep=False)
    missing_values = formula.missing_values(read_columns(frame, formula.predictors))
    patterns = {flags.tobytes(): name for name, flags in missing_values.items() if flags.any()}
    terms = [formula.text]
    for name in patterns.values():
        frame[f"{name} missing"] = missing_values[name]
        terms.append(f"`{name} missing`")
    return frame, parse_formula(" + ".join(terms), frame.columns)


def _parallel(cohort: Cohort, call: ClusterTrial, formula: Formula | None) -> Result:
    layout = read_layout(cohort, call, None)
    result = _fitted(cohort, call, formula, layout)
    clusters = summary(cohort, layout, "cluster")
    # Clusters of one or two patients are as good as patients' rows, which are never saved.
    tables = result.tables if clusters["patients"].median() > 2 else result.patient_tables
    tables["clusters"] = clusters
    result.methods.append(
        "As a check, the clusters' means were compared by a t test (Hayes and Moulton 2009)."
    )
    return result


def _stepped(cohort: Cohort, call: SteppedWedge, formula: Formula | None) -> Result:
    layout = read_layout(cohort, call, call.period)
    result = _fitted(cohort, call, formula, layout)
    result.tables["periods"] = summary(cohort, layout, "period")
    roll_out = summary(cohort, layout, "cluster", "period")
    result.tables["roll_out"] = roll_out.loc[:, :"patients"]
    result.facts |= {"period": call.period, "periods": len(layout.periods.levels)}
    return result


def _fitted(cohort: Cohort, call: ClusterTrial, formula: Formula | None, layout: Layout) -> Result:
    parallel = layout.period is None
    cautions = check_parallel(layout) if parallel else check_stepped(layout)
    trial, notes = make_trial(cohort, layout, formula)
    effects = marginal_effects(trial, call)
    effects.estimates.update(intracluster_correlations(effects))
    if parallel:
        effects.estimates["cluster_level_difference"] = cluster_level_difference(trial)
    if call.errors == "sandwich" and len(trial.sizes) < 40:
        notes.append("With fewer than 40 clusters, uncorrected sandwich errors are too small.")
    adjusted = [] if parallel else ["period (as categories)"]
    adjusted += [formula.text] if formula else []
    adjustment = f", adjusted for {' and '.join(adjusted)}" if adjusted else ""
    methods = [
        f"The effect was estimated by {'logistic' if trial.binary else 'linear'} generalised "
        f"estimating equations (Liang and Zeger 1986) with an {effects.correlation} working "
        f"correlation{adjustment}, with {_ERRORS[call.errors]}."
    ]
    if trial.binary and adjusted:
        methods.append("Risks, their difference and ratio were standardised to all patients.")
    control, treated = layout.arm_names
    title = "Cluster randomised trial" if parallel else "Stepped-wedge trial"
    return Result(
        "impact_trial",
        f"{title}: {call.arm} = {treated} against {control}",
        effects.estimates,
        tables={"arms": summary(cohort, layout), "coefficients": effects.coefficients},
        notes=[*cohort.notes, *cautions, *notes, *effects.notes],
        methods=methods,
        facts=cohort.facts()
        | {"arm": call.arm, "arm_names": [control, treated], "cluster": call.cluster}
        | {"clusters": len(trial.sizes), "scale": effects.scale}
        | {"log_odds": trial.binary and effects.estimates["odds_ratio"].value is not None},
    )
