"""Comparing models that exist, or columns of risks, with any bootstrap of their intervals."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import repeat

import numpy as np
import pandas as pd

from prognos.data.cohort import Cohort
from prognos.errors import PrognosError, listed
from prognos.internal_validation.corrections import MOST_UNDEFINED
from prognos.measures.catalogue import MEASURES, RANK_MEASURES
from prognos.measures.paired import difference
from prognos.measures.predictions import Predictions
from prognos.measures.scored import Scored
from prognos.missing.completed_data import CompletedData
from prognos.missing.pooling import pool_results
from prognos.numerics.arrays import Floats
from prognos.numerics.draws import bootstrap_counts
from prognos.parallel.workers import chunks, run_tasks
from prognos.performance.paired import (
    PairedValues,
    Request,
    bin_edges,
    compare_scored,
    key,
    scored_together,
)
from prognos.performance.paired_summary import assembled
from prognos.performance.predictions import (
    Source,
    is_development_data,
    model_notes,
    predictions_of,
)
from prognos.results.estimate import Estimate
from prognos.results.result import Result


@dataclass(frozen=True)
class FixedModels:
    """The reference and its rivals, the patients, and how the intervals are to be found."""

    sources: Sequence[Source]
    names: Sequence[str]
    completed: CompletedData
    request: Request
    percent: bool
    recalibrate: bool
    percentile: bool
    filled: Sequence[Cohort]  # if any: the patients as each model's own rule fills their gaps
    edges: Floats | None = None

    def compare(self, frame: pd.DataFrame) -> Result:
        """The comparison, pooled over any imputations."""
        first, options = self.completed[0], self.request.options
        scored, lines = self._scored(first)
        pinned = replace(options, threshold=scored[0].settings.threshold)
        job = replace(
            self,
            request=replace(
                self.request,
                options=pinned.for_each_of(len(self.completed))
                if len(self.completed) > 1
                else pinned,
            ),
            edges=bin_edges([s.predictions for s in scored]) if self.request.is_whole else None,
        )
        others = run_tasks(
            _run_imputation,
            job,
            range(1, len(self.completed)),
            label="Imputations",
            jobs=options.jobs,
            progress=options.progress,
        )
        runs = [job.run(scored, lines), *others]
        by_model = [pool_results(results) for results in zip(*runs, strict=True)]
        result = assembled(by_model, self.names, first, job.request)
        job._describe(result, first, frame)
        return self.completed.annotate(result)

    def run(self, scored: Sequence[Scored], lines: Sequence[pd.DataFrame]) -> list[Result]:
        """Each model's result in one cohort."""
        results = compare_scored(scored, self.request, self.edges)
        for result, line in zip(results, lines, strict=False):
            result.tables["recalibration"] = line
        if names := self._bootstrapped():
            draws = self._bootstrap(scored, names)
            for rival, result in enumerate(results[1:], 1):
                for name in names:
                    found = self._from_draws(result.estimates[name], draws[key(name, rival)])
                    result.estimates[name] = found
        return results

    def _scored(self, cohort: Cohort) -> tuple[list[Scored], list[pd.DataFrame]]:
        predictions = [
            predictions_of(one, seen, percent=self.percent and isinstance(one, str))
            for one, seen in zip(self.sources, self.filled or repeat(cohort), strict=False)
        ]
        scored, lines = scored_together(cohort.observed, predictions, self.request), []
        if self.recalibrate:
            for place, name in enumerate(self.names):
                _check_slope(name, MEASURES["calibration_slope"].estimate(scored[place]))
                scored[place], intercept, slope = recalibrated(scored[place])
                lines.append(pd.DataFrame({"intercept": intercept, "slope": slope}))
        return scored, lines

    def _bootstrapped(self) -> list[str]:
        """The measures whose intervals come from resamples."""
        names = list(self.request.paired) if self.request.options.resamples else []
        if self.percentile:
            return names
        if self.recalibrate:
            return [name for name in names if name.removeprefix("delta_") not in RANK_MEASURES]
        followed = self.completed.outcome.kind in ("survival", "competing")
        return [name for name in names if followed and not name.startswith("delta_")]

    def _bootstrap(self, scored: Sequence[Scored], names: Sequence[str]) -> dict[str, Floats]:
        options = self.request.options
        tasks = run_tasks(
            _resample,
            (scored, PairedValues(names, options.cuts), self.recalibrate, options.seed),
            chunks(options.resamples, scored[0].observed.size),
            label="Bootstrap",
            jobs=options.jobs,
            progress=options.progress,
        )
        batches = list(tasks)
        return {name: np.concatenate([one[name] for one in batches]) for name in batches[0]}

    def _from_draws(self, analytic: Estimate, draws: Floats) -> Estimate:
        known = draws[np.isfinite(draws)]
        if analytic.value is None or analytic.se is None:
            return analytic
        if len(known) < (1 - MOST_UNDEFINED) * len(draws):
            note = f"It is undefined in over {MOST_UNDEFINED:.0%} of resamples, so none was used."
            return replace(analytic, note=note)
        estimate = difference(analytic.value, known.std(ddof=1), "bootstrap standard error")
        if not self.percentile or estimate.se is None:
            return estimate
        lower, upper = np.quantile(known, [0.025, 0.975], method="weibull")
        beyond = min((known <= 0).sum(), (known >= 0).sum())
        p = min(2 * (beyond + 1) / (len(known) + 1), 1)
        return replace(estimate, lower=lower, upper=upper, p=p, method="bootstrap percentiles")

    def _describe(self, result: Result, cohort: Cohort, frame: pd.DataFrame) -> None:
        models = list(zip(self.names, self.sources, strict=True))
        at_home = [name for name, one in models if is_development_data(one, cohort, frame)]
        result.facts |= {"apparent": bool(at_home), "recalibrated": self.recalibrate}
        result.facts["setting"] = "development" if at_home else "external"
        if at_home:
            result.title = f"Apparent {result.title[0].lower()}{result.title[1:]}"
            result.notes.insert(
                0,
                f"These are the development data of {listed(at_home)}, so the comparison is "
                "apparent, and flatters whichever model learned more from them. Compare the "
                "recipes instead, for differences corrected for optimism.",
            )
        for name, one in models:
            outside = {} if isinstance(one, str) else one.outside_range(cohort.columns)
            result.notes += [f"{name}: {note}" for note in model_notes(one, cohort, outside)]
        resamples, bootstrapped = self.request.options.resamples, self._bootstrapped()
        if self.recalibrate:
            told = "Each model's intercept and slope were first fitted to these patients"
            result.methods.append(f"{told}{', and again in each resample' * bool(bootstrapped)}.")
            result.notes.append(f"{told}, so their calibration here is apparent.")
            if not resamples:
                result.notes.append("Without resamples, the intervals take those fits as known.")
        if len(bootstrapped) < len(self.request.paired):
            result.methods.append(
                "Standard errors of differences came from each patient's influence on both models "
                "(DeLong 1988; Blanche 2013)."
            )
        if bootstrapped:
            which = "NRI and IDI" if not (self.percentile or self.recalibrate) else "differences"
            result.methods.append(
                f"Intervals of {which} came from the "
                f"{'percentiles' if self.percentile else 'standard deviation'} of {resamples:,} "
                "bootstrap resamples of patients, shared by all the models."
            )


def recalibrated(scored: Scored) -> tuple[Scored, Floats, Floats]:
    """Predictions with a slope of 1 and the right mean in each resample; intercepts; slopes."""
    kind = scored.observed.kind
    slope = MEASURES["calibration_slope"].value(scored)
    linear = np.nan_to_num(slope)[:, None] * scored.predictions.linear
    tilted = scored.with_predictions(Predictions(kind=kind, linear=linear))
    intercept = MEASURES["calibration_in_the_large"].value(tilted)
    linear = linear + np.nan_to_num(intercept)[:, None]
    intercept = np.where(np.isnan(slope), np.nan, intercept)
    return scored.with_predictions(Predictions(kind=kind, linear=linear)), intercept, slope


def _check_slope(name: str, slope: Estimate) -> None:
    if slope.value is None or slope.value <= 0:
        why = (
            slope.note if slope.value is None else "Its higher predictions go with lower outcomes."
        )
        raise PrognosError(f"{name} cannot be recalibrated. {why} Leave out recalibrate.")


def _run_imputation(job: FixedModels, number: int) -> list[Result]:
    return job.run(*job._scored(job.completed[number]))


def _resample(
    shared: tuple[Sequence[Scored], PairedValues, bool, int], numbers: range
) -> dict[str, Floats]:
    (whole, *rivals), statistics, recalibrate, seed = shared
    counts = bootstrap_counts(whole.observed.size, seed, numbers)
    first = Scored(whole.observed, whole.predictions, counts, whole.settings)
    scored = [first, *(first.with_predictions(one.predictions) for one in rivals)]
    if not recalibrate:
        return statistics(scored)
    again, intercepts, _ = zip(*map(recalibrated, scored), strict=True)
    failed = np.isnan(intercepts).any(axis=0)
    return {name: np.where(failed, np.nan, one) for name, one in statistics(again).items()}
