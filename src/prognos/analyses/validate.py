"""`validate`: how well a fixed model, or a column of risks, does in a table of patients."""

from dataclasses import dataclass, replace
from typing import Any

from prognos.analyses.case_control import CaseControl, Sampling
from prognos.analyses.description.case_mix import add_case_mix, add_membership
from prognos.analyses.description.characteristics import add_characteristics
from prognos.data.cohort import Cohort
from prognos.data.outcomes import Outcome, check_outcome
from prognos.errors import PrognosError, check_text
from prognos.missing.completed_data import CompletedData, complete
from prognos.missing.pooling import pool_results
from prognos.missing.rules import Missing
from prognos.models.digest import model_digest
from prognos.parallel.workers import Progress, run_tasks
from prognos.performance.evaluate import evaluate
from prognos.performance.options import Options
from prognos.performance.predictions import (
    Source,
    as_source,
    is_development_data,
    model_notes,
    predictions_of,
    spread_of,
)
from prognos.performance.subgroups import add_subgroups, too_few_events
from prognos.results.result import Result

_TITLES = {
    "development": "Apparent performance",
    "temporal": "Temporal validation",
    "geographical": "Geographical validation",
    "independent": "Independent validation",
    "external": "External validation",
}


def validate(
    data: Any,
    outcome: Outcome,
    model: Any,
    *,
    setting: str | None = None,
    by: str | None = None,
    development_data: Any = None,
    sampling: Sampling = "cohort",
    event_rate: float | None = None,
    percent: bool = False,
    missing: Missing = "refuse",
    measures: Any = None,
    risk_groups: int | None = None,
    cuts: Any = None,
    thresholds: Any = None,
    resamples: int = 500,
    seed: int = 0,
    jobs: int | None = None,
    progress: Progress | bool | None = None,
) -> Result:
    """Measure discrimination, calibration and net benefit of a model, which is never refitted.

    `model` is a model, the name of a column of predicted risks, or a Series of them; `percent`
    declares such risks to run from 0 to 100. A model is scored at the outcome's horizon.

    `setting` is "development", "temporal", "geographical" or "independent"; a model's own
    development data are recognised, whatever it says. `risk_groups` (10) is the number of groups
    for calibration, `cuts` are the risks that divide the strata, and `thresholds` those at which
    net benefit is wanted. `by` names a column of subgroups. `development_data` adds the membership
    model. `missing="fill_in"` measures the model as used with its own rule for missing values.
    `resamples=0` skips the intervals that need a bootstrap. With `sampling="case_control"`, the
    figures that rest on absolute risk need the population's `event_rate`.
    """
    options = Options(
        measures=measures,
        setting=setting,
        risk_groups=risk_groups,
        cuts=cuts,
        thresholds=thresholds,
        resamples=resamples,
        seed=seed,
        jobs=jobs,
        progress=progress,
    )
    frame, source = as_source(data, model, check_outcome(outcome))
    options.check_suits(outcome.kind)
    if sample := CaseControl.declared(sampling, event_rate, outcome, options):
        options, source = sample.options, sample.scorable(source)
    check_text("by", by, "the name of one column")
    development = _development_cohort(development_data, outcome, source)
    completed = complete(
        frame,
        outcome,
        [source],
        missing,
        also=[by] if by else [],
        seed=seed,
        jobs=jobs,
        progress=progress,
    )
    first = completed[0]
    recognised = is_development_data(source, first, frame)
    if recognised:
        options = replace(options, setting="development")
    if len(completed) > 1:
        options = options.for_each_of(len(completed))
    job = _Job(completed, source, options, by, percent, development)
    result = job.run(first)
    job = replace(job, options=options.pinned_to(result))
    others = run_tasks(
        _run_imputation,
        job,
        range(1, len(completed)),
        label="Imputations",
        jobs=jobs,
        progress=progress,
    )
    result = completed.annotate(pool_results([result, *others]))
    result.methods.insert(0, "The predictions were evaluated as they stood, without refitting.")
    if sample:
        sample.correct_validation(result, source, completed, percent)
    if measures is None and not isinstance(source, str):
        described = (source.predictors, source.inputs, first, completed, frame)
        add_characteristics(result, *described, case_control=bool(sample), seed=seed)
    if recognised:
        result.notes.insert(
            0,
            "These are the data that the model was developed on, so this is apparent performance, "
            "which flatters it. Its internal validation has figures corrected for optimism.",
        )
    return result


@dataclass(frozen=True)
class _Job:
    completed: CompletedData
    source: Source
    options: Options
    by: str | None
    percent: bool
    development: Cohort | None

    def run(self, cohort: Cohort) -> Result:
        source, options = self.source, self.options
        predictions = predictions_of(source, cohort, percent=self.percent)
        result = evaluate(cohort.observed, predictions, options)
        setting = options.setting or "external"
        name = source if isinstance(source, str) else source.name
        result.title = _TITLES[setting] + (f" of {name}" if name else "")
        result.facts |= cohort.facts()
        if not isinstance(source, str):
            own = {one.name: one.label for one in source.inputs if one.label and not one.source}
            result.facts["labels"] = own | result.facts["labels"]
        result.facts |= {"setting": setting, "apparent": setting == "development", "model": name}
        result.facts["model_digest"] = "" if isinstance(source, str) else model_digest(source)
        result.facts |= spread_of(predictions)
        outside = {} if isinstance(source, str) else source.outside_range(cohort.columns)
        result.facts["outside_range"] = outside
        cautions = [too_few_events(cohort.observed), *model_notes(source, cohort, outside)]
        result.notes[:0] = [*cohort.notes, *filter(None, cautions)]
        if options.measures is None:
            result.facts["checksum"] = cohort.checksum
            if not isinstance(source, str):
                add_case_mix(result, source, cohort, predictions)
        if self.development is not None and not isinstance(source, str):
            add_membership(result, source, cohort, self.development)
        if self.by:
            add_subgroups(result, cohort, predictions, self.by, options)
        return result


def _run_imputation(job: _Job, number: int) -> Result:
    return job.run(job.completed[number])


def _development_cohort(data: Any, outcome: Outcome, source: Source) -> Cohort | None:
    if data is None:
        return None
    if isinstance(source, str):
        raise PrognosError(
            "development_data compares a model's predictors between two data sets, and a column "
            "of risks has none.",
            remedy="Give the model, or leave it out.",
        )
    try:
        return complete(data, outcome, [source], "complete_cases")[0]
    except PrognosError as error:
        raise PrognosError(f"In development_data: {error}") from None
