"""Comparing recipes: each is refitted in the same resamples, and the differences corrected."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from prognos.analyses.likelihood_ratio import likelihood_ratio
from prognos.errors import PrognosError
from prognos.expressions.formula import Formula
from prognos.internal_validation import corrections as internal
from prognos.internal_validation.prepared_data import PreparedData
from prognos.internal_validation.refits import Repeater, ResampleCounts, joined, report_fit_problems
from prognos.internal_validation.schemes import Bootstrap, CrossValidation, Split
from prognos.measures.catalogue import MEASURES, RANK_MEASURES, scale_of
from prognos.measures.paired import with_p
from prognos.measures.predictions import Predictions
from prognos.measures.scored import Scored
from prognos.measures.smooth import DISTANCES
from prognos.missing.pooling import pool_results
from prognos.numerics.arrays import Floats
from prognos.performance import paired as tables
from prognos.performance.paired import (
    GAIN_CURVE,
    PairedValues,
    Request,
    compare_scored,
    key,
    own_measures,
    scored_together,
)
from prognos.performance.paired_summary import assembled
from prognos.performance.predictions import predictions_of
from prognos.recipes.procedure import FinalModel, Recipe
from prognos.results.estimate import Estimate
from prognos.results.result import Estimates, Result

Scheme = Bootstrap | CrossValidation | Split

_UNSURE_RATIO = "With few events this ratio's interval is too narrow; that of the plain IDI is not."


@dataclass(frozen=True)
class _Statistics:
    """The paired values, and each model's `own` measures."""

    paired: PairedValues
    own: Sequence[str]

    def __call__(self, scored: Sequence[Scored]) -> dict[str, Floats]:
        own = {
            key(name, model): MEASURES[name].value(one)
            for model, one in enumerate(scored)
            for name in self.own
        }
        return self.paired(scored) | own


def compare_recipes(
    recipes: Sequence[Recipe],
    formulas: Sequence[Formula],
    names: Sequence[str],
    fitting: PreparedData,
    scheme: Scheme | None,
    request: Request,
) -> Result:
    """The differences that the final models can be expected to show in new patients."""
    _check_own(request)
    cohort = fitting.cohort
    procedures = [fitting.bind(*one) for one in zip(recipes, formulas, strict=True)]
    finals = [procedure.final() for procedure in procedures]
    scored = scored_together(cohort.observed, [one.predictions for one in finals], request)
    options = replace(request.options, threshold=scored[0].settings.threshold, resamples=0)
    request = replace(request, options=options)
    apparent = _apparent(scored, finals, fitting, request)
    repeater = Repeater(procedures, cohort.observed, scored[0].settings, options.seed, options.jobs)
    by_model, frequencies = apparent, ResampleCounts()
    if isinstance(scheme, Bootstrap):
        by_model, frequencies = _bootstrap(apparent, repeater, scheme, request)
    elif scheme is not None:
        by_model, frequencies = _held_out(repeater, scheme, fitting, request)
    for rival in range(1, len(recipes)):
        pair = (recipes[0], formulas[0]), (recipes[rival], formulas[rival])
        if request.is_whole and (test := likelihood_ratio(*pair, fitting)) is not None:
            by_model[rival].estimates["likelihood_ratio"] = test

    result = assembled(by_model, names, cohort, request)
    if len(recipes) == 2:
        result.apparent = Estimates({name: apparent[1][name] for name in request.paired})
    result.tables["optimism"] = _optimism_table(names, apparent, by_model)
    _describe(result, names, formulas, finals, scheme)
    report_fit_problems(result, frequencies)
    return fitting.annotate(result, validated=scheme is not None)


def _check_own(request: Request) -> None:
    for name in request.own or ():
        if name in DISTANCES or MEASURES[name].is_test:
            raise PrognosError(
                f"A comparison of recipes cannot correct '{name}' for optimism.",
                remedy="Give each recipe to develop for that.",
            )


def _compared(scored: Sequence[Scored], request: Request) -> list[Result]:
    edges = tables.bin_edges([one.predictions for one in scored]) if request.is_whole else None
    return compare_scored(scored, request, edges)


def _apparent(
    scored: Sequence[Scored], finals: Sequence[FinalModel], fitting: PreparedData, request: Request
) -> list[Result]:
    if not fitting.completed.imputations or fitting.as_used:
        return _compared(scored, request)
    edges = tables.bin_edges([one.predictions for one in scored]) if request.is_whole else None
    runs = []
    for cohort in fitting.completed:
        predictions = [predictions_of(one.summary.model, cohort) for one in finals]
        together = scored_together(cohort.observed, predictions, request)
        runs.append(compare_scored(together, request, edges))
    return [pool_results(results) for results in zip(*runs, strict=True)]


def _tested(name: str, estimate: Estimate) -> Estimate:
    return estimate if name in MEASURES else with_p(estimate)


def _bootstrap(
    apparent: Sequence[Result], repeater: Repeater, scheme: Bootstrap, request: Request
) -> tuple[list[Result], ResampleCounts]:
    options, has_curve = request.options, "net_benefit" in apparent[0].tables
    thresholds = options.decision_thresholds() if has_curve else None
    paired = PairedValues(request.paired, options.cuts, thresholds)
    statistics = _Statistics(paired, list(apparent[0].estimates))
    done = joined(list(repeater.bootstrap(scheme.resamples, statistics, options.progress)))
    optimism = {name: done.training[name] - done.test[name] for name in done.training}
    results = []
    for model, before in enumerate(apparent):
        result = replace(before, estimates=Estimates(), tables=dict(before.tables))
        for name, estimate in before.estimates.items():
            found = internal.corrected(estimate, optimism[key(name, model)], scale_of(name))
            if name.startswith("relative_") and found.se:
                found = replace(found, note=f"{_UNSURE_RATIO} {found.note}".strip())
            result.estimates[name] = _tested(name, found)
        if model and thresholds is not None:
            mean, sd = internal.mean_if_defined(optimism[key(GAIN_CURVE, model)])
            gain = before.tables["delta_net_benefit"]["delta_net_benefit"].to_numpy() - mean
            reason = "Undefined in these data, or in too many resamples."
            notes = [reason if np.isnan(one) else "" for one in gain]
            result.tables["delta_net_benefit"] = tables.gain_table(thresholds, gain, sd, notes)
        results.append(result)
    return results, done.frequencies


def _held_out(
    repeater: Repeater, scheme: CrossValidation | Split, fitting: PreparedData, request: Request
) -> tuple[list[Result], ResampleCounts]:
    """All the figures and tables are of held-out predictions."""
    observed, options = repeater.observed, request.options
    predictions: Sequence[Predictions]
    if isinstance(scheme, Split):
        held = internal.split_patients(fitting.cohort, scheme, repeater.seed)
        everyone, frequencies = internal.held_out_once(repeater, held - 1, options.progress)
        predictions = [one.take(np.flatnonzero(held)) for one in everyone]
        return _compared(
            scored_together(observed.take(held), predictions, request), request
        ), frequencies

    def statistics(paired: Sequence[str], own: Sequence[str]) -> _Statistics:
        return _Statistics(PairedValues(paired, options.cuts), own)

    own = own_measures(request, observed.kind)
    by_rank = statistics(
        [name for name in request.paired if name.removeprefix("delta_") in RANK_MEASURES],
        [name for name in own if name in RANK_MEASURES],
    )
    means, predictions, frequencies = internal.cross_validate(
        repeater, scheme, statistics(request.paired, own), by_rank, options.progress
    )
    results = _compared(scored_together(observed, predictions, request), request)
    for model, result in enumerate(results):
        for name, estimate in result.estimates.items():
            found = internal.recentred(estimate, means[key(name, model)], scale_of(name))
            result.estimates[name] = _tested(name, found)
    return results, frequencies


def _optimism_table(
    names: Sequence[str], apparent: Sequence[Result], validated: Sequence[Result]
) -> pd.DataFrame:
    rows = [
        (model, measure, one.value, one.value - corrected, corrected)
        for model, before, after in zip(names, apparent, validated, strict=True)
        for measure, one in before.estimates.items()
        if one.value is not None
        and (corrected := after[measure].value) is not None
        and measure != "likelihood_ratio"
    ]
    return pd.DataFrame(rows, columns=["model", "measure", "apparent", "optimism", "corrected"])


def _describe(
    result: Result,
    names: Sequence[str],
    formulas: Sequence[Formula],
    finals: Sequence[FinalModel],
    scheme: Scheme | None,
) -> None:
    recipes = [
        (name, final.summary.facts.get("recipe", ""), formula.text)
        for name, final, formula in zip(names, finals, formulas, strict=True)
    ]
    result.tables["recipes"] = pd.DataFrame(recipes, columns=["model", "method", "formula"])
    result.facts |= {"validation": scheme and scheme.describe(), "apparent": scheme is None}
    result.facts["apparent_curves"] = isinstance(scheme, Bootstrap | None)
    result.methods[:0] = [
        f"For {name}: {' '.join(final.summary.methods)}"
        for name, final in zip(names, finals, strict=True)
    ]
    if any("likelihood_ratio" in one for one in (result.estimates, *result.groups.values())):
        result.notes.append(
            "The formulas nest, so the likelihood-ratio test is the test of whether the further "
            "terms matter. The other figures say how much."
        )
    if scheme is None:
        del result.tables["optimism"]
        result.title = f"Apparent {result.title[0].lower()}{result.title[1:]}"
        result.notes.insert(0, "There was no internal validation, which favours the larger model.")
        return
    result.methods.append(
        f"Differences in new patients were estimated by internal validation ({scheme.describe()}), "
        "repeating every step of every recipe in the same resamples."
    )
    if isinstance(scheme, Bootstrap):
        result.methods.append(
            "Their intervals use the standard deviation of the optimism over the resamples or, if "
            "it is larger, the standard error of the apparent difference."
        )
