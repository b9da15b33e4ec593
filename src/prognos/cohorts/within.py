"""All models in one cohort: one set of imputations, each model scored in each, Rubin's rules."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from prognos.cohorts.candidates import Candidate, why_excluded
from prognos.cohorts.cohort_result import CURVES, CohortResult, evaluate_in_cohort, has_own_plot
from prognos.cohorts.differences import ModelPair, Ranked, differences, pooled_differences
from prognos.cohorts.tables import Site, naming
from prognos.data.cohort import Cohort
from prognos.data.columns import is_missing
from prognos.data.missing_values import complete_rows
from prognos.data.outcomes import Outcome
from prognos.missing.completed_data import CompletedData, complete
from prognos.missing.imputer import FEWEST_OBSERVED
from prognos.missing.pooling import pool_results, pool_tables
from prognos.missing.report import MissingDataReport, report_missing_values
from prognos.missing.required_values import RequiredValues
from prognos.missing.rules import AssumeNormal, Impute, Missing
from prognos.models.inputs import check_codes, check_levels, check_possible, conformed
from prognos.parallel.workers import Progress, run_tasks
from prognos.performance.options import Options
from prognos.performance.predictions import is_development_data, model_notes, predictions_of
from prognos.results.estimate import Estimate
from prognos.results.result import Result

IMPUTATIONS_FOR_CURVES = 20


@dataclass
class Findings:
    """What one cohort contributes."""

    cells: dict[str, CohortResult]  # by model
    report: MissingDataReport = field(default_factory=MissingDataReport)
    differences: dict[ModelPair, Estimate] = field(default_factory=dict)
    notes: list[tuple[str, str]] = field(default_factory=list)  # each with its model
    methods: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Plan:
    """The models that a cohort can validate, and the cells of those that it cannot."""

    site: Site
    admitted: list[Candidate]
    excluded: dict[str, CohortResult]
    plotted: set[str]

    @property
    def needs(self) -> RequiredValues:
        outcomes = dict.fromkeys(one.outcome for one in self.admitted)
        return RequiredValues(list(outcomes), [one.source for one in self.admitted])


def plan_for(site: Site, candidates: Sequence[Candidate], missing: Missing) -> Plan:
    """Decide what can be validated, and refuse gaps that `missing` does not allow."""
    plan = Plan(site, [], {}, set())
    for one in candidates:
        with naming(f"cohort {site.name}, for {one.name}"):
            reason, observed = why_excluded(one, site, complete_cases=missing == "complete_cases")
            if not reason and not isinstance(one.source, str):  # before any time is spent
                columns = conformed(one.source.inputs, site.columns)
                check_levels(one.source.inputs, columns, site.rows)
                check_possible(one.source.inputs, columns, site.rows)
        patients = len(site.rows) if observed is None else observed.size
        events = None if observed is None or observed.kind == "continuous" else observed.events
        if reason:
            outcome = one.outcome.describe()
            plan.excluded[one.name] = CohortResult(
                one.name, site.name, outcome, patients, events, reason
            )
            continue
        plan.admitted.append(one)
        if has_own_plot(patients, events):
            plan.plotted.add(one.name)
    if missing == "refuse":
        in_source = {}
        for name, flags in plan.needs.missing_values(site.columns).items():
            in_source[name] = np.zeros(len(site.source), bool)
            in_source[name][site.rows] = flags
        with naming(f"cohort {site.name}"):
            complete_rows(in_source, missing, site.source, among=len(site.rows))
    return plan


def validate_site(plan: Plan, missing: Missing, options: Mapping[Outcome, Options]) -> Findings:
    """Score the admitted models. `options` are those of each outcome."""
    if not plan.admitted:
        return Findings(dict(plan.excluded))
    site, shared = plan.site, options[plan.admitted[0].outcome]
    workers: dict[str, Any] = {"jobs": shared.jobs, "progress": _labelled(shared.progress, site)}
    with naming(f"cohort {site.name}"):
        completed, report = _completions(plan, missing, shared.seed, workers)
        count = len(completed[plan.admitted[0].name])
        each = {
            outcome: one.for_each_of(count) if count > 1 else one
            for outcome, one in options.items()
        }
        job = _Job(plan, completed, each)
        first = job.score(0, plan.admitted)
        settled = {one.name: first[one.name] for one in plan.admitted if not job.varies(one)}
        findings = Findings(dict(plan.excluded), report, notes=job.cautions())
        rounds = [_round_of(first)]
        del first
        job = replace(job, settled=settled)
        numbers = range(1, count)
        rounds += run_tasks(_score, job, numbers, label="Scoring", prefer="processes", **workers)
    for one in plan.admitted:
        own = rounds[:1] if one.name in settled else rounds
        result = _pooled([results[one.name] for results, _ in own])
        findings.cells[one.name] = CohortResult.of(
            one.name, site.name, one.outcome.describe(), result
        )
        findings.methods += result.methods
    findings.differences = pooled_differences([pairs for _, pairs in rounds])
    return findings


_Scores = dict[str, tuple[Result, Ranked]]
_Round = tuple[dict[str, Result], dict[ModelPair, tuple[float, float]]]


@dataclass(frozen=True)
class _Job:
    plan: Plan
    completed: dict[str, CompletedData]  # by model; under imputation they share their cells
    options: Mapping[Outcome, Options]
    settled: _Scores = field(default_factory=dict)  # the models that meet no imputed value

    def varies(self, one: Candidate) -> bool:
        cells = self.completed[one.name].imputations
        return cells is not None and not cells.rows.keys().isdisjoint(one.needs.names)

    def score(self, number: int, candidates: Sequence[Candidate]) -> _Scores:
        cohorts: dict[int, Cohort] = {}
        scores = {}
        for one in candidates:
            completed, options = self.completed[one.name], self.options[one.outcome]
            if id(completed) not in cohorts:
                cohort = completed[number]
                cohorts[id(completed)] = replace(cohort, rows=self.plan.site.rows[cohort.rows])
            cohort = cohorts[id(completed)]
            with naming(f"the model {one.name}"):
                predictions = predictions_of(one.source, cohort, percent=one.percent)
            curves = one.name in self.plan.plotted and number < IMPUTATIONS_FOR_CURVES
            tables = ["net_benefit", *(CURVES if curves else ())]
            result = evaluate_in_cohort(cohort.observed, predictions, options, tables)
            scores[one.name] = result, Ranked(cohort, predictions, options.measures)
        return scores

    def cautions(self) -> list[tuple[str, str]]:
        site, notes = self.plan.site, []
        frame = site.frame()
        for one in self.plan.admitted:
            cohort, model = self.completed[one.name][0], one.source
            outside = {} if isinstance(model, str) else model.outside_range(cohort.columns)
            said = model_notes(model, cohort, outside)
            if is_development_data(model, cohort, frame):
                said.append("The model was developed on these patients, which flatters it.")
            if self.completed[one.name].fill_in:
                said += self.completed[one.name].report.notes
            notes += [(one.name, note) for note in said]
        return notes


def _score(job: _Job, number: int) -> _Round:
    admitted = job.plan.admitted
    scores = job.settled | job.score(number, [one for one in admitted if job.varies(one)])
    return _round_of({one.name: scores[one.name] for one in admitted})


def _round_of(scores: _Scores) -> _Round:
    results = {name: result for name, (result, _) in scores.items()}
    return results, differences({name: ranked for name, (_, ranked) in scores.items()})


def _pooled(results: Sequence[Result]) -> Result:
    pooled = pool_results(results)
    if len(results) > IMPUTATIONS_FOR_CURVES and CURVES[0] in results[0].tables:
        drawn = results[:IMPUTATIONS_FOR_CURVES]
        pooled.tables |= pool_tables(
            [{name: one.tables[name] for name in CURVES} for one in drawn]
        )[0]
        pooled.methods.append(f"Calibration plots pool the first {len(drawn)} imputations.")
    return pooled


def _completions(
    plan: Plan, missing: Missing, seed: int, workers: dict[str, Any]
) -> tuple[dict[str, CompletedData], MissingDataReport]:
    """Imputations are shared by all models. Under any other rule each model has its own rows."""
    frame, needs = plan.site.frame(), plan.needs
    for one in plan.admitted:
        check_codes(one.source, plan.site.columns, plan.site.source)
    if not isinstance(missing, Impute):
        completed = {
            one.name: complete(frame, one.outcome, [one.source], _rule_for(missing, one))
            for one in plan.admitted
        }
        columns = {name: plan.site.columns[name] for name in needs.names}
        report = report_missing_values(str(missing), columns, needs.missing_values(columns))
        report.methods = [text for one in completed.values() for text in one.report.methods]
        return completed, report
    first, *others = needs.outcomes
    rule = _imputation_for(missing, plan)
    shared = complete(
        frame, first, needs.sources, rule, other_outcomes=others, seed=seed, **workers
    )
    by_outcome = {
        outcome: replace(shared, outcome=outcome, imputer=None) for outcome in needs.outcomes
    }
    return {one.name: by_outcome[one.outcome] for one in plan.admitted}, shared.report


def _rule_for(missing: Missing, one: Candidate) -> Missing:
    if not isinstance(missing, AssumeNormal):
        return missing
    values = {name: value for name, value in missing.values.items() if name in one.needs.predictors}
    return AssumeNormal(values) if values else "refuse"


def _imputation_for(rule: Impute, plan: Plan) -> Impute:
    """Without the settings for columns that this cohort does not use."""
    columns = plan.site.columns
    auxiliary = [n for n in rule.auxiliary if (~is_missing(columns[n])).sum() >= FEWEST_OBSERVED]
    used = {*plan.needs.names, *auxiliary}

    def of_used(choices: Mapping[str, str]) -> dict[str, str]:
        return {name: choice for name, choice in choices.items() if name in used}

    methods = rule.methods if isinstance(rule.methods, str) else of_used(rule.methods)
    return replace(rule, auxiliary=auxiliary, methods=methods, scales=of_used(rule.scales))


def _labelled(progress: Progress | bool | None, site: Site) -> Progress | None:
    if not callable(progress):
        return None
    return lambda label, done, total: progress(f"{site.name}: {label.lower()}", done, total)
