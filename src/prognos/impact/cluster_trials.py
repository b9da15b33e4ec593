"""Parallel and stepped-wedge cluster randomised trials."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from prognos.data.cohort import Cohort
from prognos.data.columns import as_frame, read_columns
from prognos.data.outcomes import Outcome
from prognos.errors import check_choice
from prognos.expressions.formula import Formula, parse_formula
from prognos.impact.between_clusters import cluster_level_difference, intracluster_correlations
from prognos.impact.checks import check_roles, refuse_time_to_event
from prognos.impact.completed import over_completions
from prognos.impact.marginal_effects import Variance, marginal_effects
from prognos.impact.trial import (
    Layout,
    check_parallel,
    check_stepped,
    make_trial,
    read_layout,
    summary,
)
from prognos.missing.rules import Missing
from prognos.parallel.workers import Progress
from prognos.results.result import Result

_ERRORS = {
    "bias_reduced": "bias-reduced sandwich errors (Kauermann and Carroll 2001) and t tests on "
    "Satterthwaite degrees of freedom (Bell and McCaffrey 2002)",
    "mancl_derouen": "the corrected sandwich errors of Mancl and DeRouen 2001 and t tests",
    "sandwich": "uncorrected sandwich errors and t tests",
}


@dataclass(frozen=True)
class _TrialOptions:
    arm: str
    cluster: str
    period: str | None
    treated: object
    formula: Formula | None
    correlation: str
    errors: str

    def layout(self, cohort: Cohort) -> Layout:
        return read_layout(cohort, self.arm, self.treated, self.cluster, self.period)


def cluster_trial(
    data: Any,
    outcome: Outcome,
    *,
    arm: str,
    cluster: str,
    covariates: str | Sequence[str] | None = None,
    treated: object = None,
    correlation: str = "exchangeable",
    errors: str = "bias_reduced",
    missing: Missing = "refuse",
    seed: int = 0,
    jobs: int | None = None,
    progress: Progress | bool | None = None,
) -> Result:
    """The effect of an intervention given to whole clusters, with one row for each patient.

    Gives `odds_ratio`, `risk_difference` and `risk_ratio`, or `mean_difference`, all averaged over
    clusters (not specific to one); `icc` and, for few clusters, `icc_corrected`; and
    `cluster_level_difference`, from the clusters' means alone. `covariates` is a formula or a list
    of columns. `treated` is the value of `arm` that marks the intervention, unless that is 1, yes,
    or the one not called control.
    """
    request = _TrialOptions(
        arm, cluster, None, treated, _formula(covariates, data), correlation, errors
    )
    return _run(_parallel, request, data, outcome, missing, seed, jobs, progress)


def stepped_wedge(
    data: Any,
    outcome: Outcome,
    *,
    arm: str,
    cluster: str,
    period: str,
    covariates: str | Sequence[str] | None = None,
    treated: object = None,
    correlation: str = "exchangeable",
    errors: str = "bias_reduced",
    missing: Missing = "refuse",
    seed: int = 0,
    jobs: int | None = None,
    progress: Progress | bool | None = None,
) -> Result:
    """The effect of an intervention that clusters took up in turn, adjusted for `period`.

    `arm` says whether the patient's cluster had begun. Each period has its own level, and the
    effect is taken to be immediate and lasting. All else is as in `cluster_trial`.
    """
    formula = _formula(covariates, data)
    check_roles(outcome, period=period)
    request = _TrialOptions(arm, cluster, period, treated, formula, correlation, errors)
    return _run(_stepped, request, data, outcome, missing, seed, jobs, progress)


def _formula(covariates: str | Sequence[str] | None, data: Any) -> Formula | None:
    if isinstance(covariates, Iterable) and not isinstance(covariates, str):
        covariates = " + ".join(map(str, covariates)) or None
    return None if covariates is None else parse_formula(covariates, as_frame(data).columns)


def _run(
    analyse: Callable[[Cohort, _TrialOptions], Result],
    request: _TrialOptions,
    data: Any,
    outcome: Outcome,
    missing: Missing,
    *shared: Any,
) -> Result:
    refuse_time_to_event(outcome, "A cluster trial")
    check_choice("correlation", request.correlation, ("exchangeable", "independence"))
    check_choice("errors", request.errors, _ERRORS)
    roles = {"arm": request.arm, "cluster": request.cluster}
    roles |= {} if request.period is None else {"period": request.period}
    check_roles(outcome, request.formula.predictors if request.formula else (), **roles)
    if missing == "indicator" and request.formula:
        data, formula = _with_indicators(data, request.formula)
        request, missing = replace(request, formula=formula), "mean"
    sources = [request.formula] if request.formula else []
    result = over_completions(
        lambda cohort: analyse(cohort, request),
        data,
        outcome,
        sources,
        [*roles.values()],
        missing,
        *shared,
    )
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


def _parallel(cohort: Cohort, request: _TrialOptions) -> Result:
    layout = request.layout(cohort)
    cautions = check_parallel(layout)
    result = _fitted(cohort, request, layout, "Cluster randomised trial", cautions)
    clusters = summary(cohort, layout, "cluster")
    # Clusters of one or two patients are as good as patients' rows, which are never saved.
    tables = result.tables if clusters["patients"].median() > 2 else result.patient_tables
    tables["clusters"] = clusters
    result.methods.append(
        "As a check, the clusters' means were compared by a t test (Hayes and Moulton 2009)."
    )
    return result


def _stepped(cohort: Cohort, request: _TrialOptions) -> Result:
    layout = request.layout(cohort)
    cautions = check_stepped(layout)
    result = _fitted(cohort, request, layout, "Stepped-wedge trial", cautions)
    result.tables["periods"] = summary(cohort, layout, "period")
    roll_out = summary(cohort, layout, "cluster", "period")
    result.tables["roll_out"] = roll_out.loc[:, :"patients"]
    result.facts |= {"period": request.period, "periods": len(layout.periods.levels)}
    return result


def _fitted(
    cohort: Cohort, request: _TrialOptions, layout: Layout, title: str, cautions: list[str]
) -> Result:
    trial, notes = make_trial(cohort, layout, request.formula)
    effects = marginal_effects(trial, Variance(request.correlation, request.errors))
    effects.estimates.update(intracluster_correlations(effects))
    if request.period is None:
        effects.estimates["cluster_level_difference"] = cluster_level_difference(trial)
    if request.errors == "sandwich" and len(trial.sizes) < 40:
        notes.append("With fewer than 40 clusters, uncorrected sandwich errors are too small.")
    adjusted = [] if request.period is None else ["period (as categories)"]
    adjusted += [request.formula.text] if request.formula else []
    adjustment = f", adjusted for {' and '.join(adjusted)}" if adjusted else ""
    methods = [
        f"The effect was estimated by {'logistic' if trial.binary else 'linear'} generalised "
        f"estimating equations (Liang and Zeger 1986) with an {effects.correlation} working "
        f"correlation{adjustment}, with {_ERRORS[request.errors]}."
    ]
    if trial.binary and adjusted:
        methods.append("Risks, their difference and ratio were standardised to all patients.")
    control, treated = layout.arm_names
    return Result(
        "impact_trial",
        f"{title}: {request.arm} = {treated} against {control}",
        effects.estimates,
        tables={
            "arms": summary(cohort, layout),
            "coefficients": effects.coefficients,
        },
        notes=[*cohort.notes, *cautions, *notes, *effects.notes],
        methods=methods,
        facts=cohort.facts()
        | {"arm": request.arm, "arm_names": [control, treated], "cluster": request.cluster}
        | {"clusters": len(trial.sizes), "scale": effects.scale}
        | {"log_odds": trial.binary and effects.estimates["odds_ratio"].value is not None},
    )
