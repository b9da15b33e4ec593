"""What would new predictors add to a model, and how strong must they be? (Schummers 2016)"""

from collections.abc import Sequence
from dataclasses import replace
from itertools import product
from math import prod
from typing import Any

import numpy as np

from prognos.errors import PrognosError, check_count
from prognos.internal_validation.corrections import MOST_UNDEFINED
from prognos.options import plan
from prognos.options.declaration import verb
from prognos.plan import requests
from prognos.plan.added import results as added_results
from prognos.plan.added.baseline import Base, as_base
from prognos.plan.added.exact import exact_values
from prognos.plan.added.scenario_measures import NewPredictors, Scoring, Values
from prognos.plan.added.simulation import Simulated, simulate
from prognos.plan.repeats import Summary
from prognos.results.estimate import Estimate
from prognos.results.facts import Facts
from prognos.results.result import Estimates, Result

MOST_SCENARIOS, MOST_FITS = 5000, 50_000_000
# Small cohorts vary more and cost less, so they get more resamples.
_RESAMPLED_PATIENTS, _FEWEST_RESAMPLES, _MOST_RESAMPLES = 1_000_000, 10, 200
STRONGEST = 10_000.0
_FIRST_SCAN, _HALVINGS = 93, 17


@verb(plan.AddedPredictors)
def added_predictors(call: plan.AddedPredictors) -> Result:
    repeats, patients, resamples = call.repeats, call.patients, call.resamples
    requests.check_simulation(repeats, patients)
    model = as_base(call.base)
    scenarios = _grid(call, model, requests.declared_list(call, "odds_ratio"))
    thresholds = None if call.thresholds is None else requests.declared_list(call, "thresholds")
    scoring = Scoring.checked(call, model.event_rate, call.measures, thresholds)
    unchanged = replace(scenarios[0], count=0, prevalence=None, odds_ratio=1.0, correlation=0.0)
    everything = [unchanged, *scenarios]
    if repeats is None:
        requests.forbid("The exact route", resamples=resamples)
        rows = _exact_rows(exact_values(model, everything, scoring))
        return added_results.result(model, everything, scoring, rows)
    if model.outcome is None:
        patients = patients or plan.DEFAULT_PATIENTS
    size = patients or len(model.linear)
    terms = 1 if model.terms is None else model.terms.shape[1]
    requests.check_events(size, model.event_rate, terms + max(added.count for added in scenarios))
    if resamples is None:
        resamples = min(max(_RESAMPLED_PATIENTS // size, _FEWEST_RESAMPLES), _MOST_RESAMPLES)
    most = min(plan.MOST_REPEATS, MOST_FITS // len(scenarios))
    check_count("resamples", resamples, 0, most)
    check_count("For a grid of this size, repeats", repeats, 1, most)
    settings: Facts = {"repeats": int(repeats), "resamples": int(resamples), "seed": int(call.seed)}
    runs = list(simulate(model, everything, scoring, call, patients, resamples))
    rows = [_corrected(run) for run in runs]
    if patients is None and resamples:
        rows = _anchored(rows, model.corrected)
    facts: Facts = settings | {
        "cohort_size": int(size),
        "own_patients": patients is None,
        "separated": max(run.separated for run in runs),
    }
    return added_results.result(model, everything, scoring, rows, facts)


def _grid(call: plan.Scenarios, base: Base, odds_ratios: list[float]) -> list[NewPredictors]:
    """Every combination of the values, checked."""
    if call.continuous:
        requests.forbid("A continuous predictor", prevalence=call.prevalence)
    else:
        requests.require("A binary predictor (continuous is not set)", prevalence=call.prevalence)
    shares = [None] if call.continuous else requests.declared_list(call, "prevalence")
    counts, correlations = (
        requests.declared_list(call, "count"),
        requests.as_list("correlation", call.correlation),
    )
    axes: list[list[Any]] = [counts, shares, correlations, odds_ratios]
    if (size := prod(map(len, axes))) > MOST_SCENARIOS:
        raise PrognosError(
            f"This grid has {size:,} scenarios.", remedy=f"Give at most {MOST_SCENARIOS:,}."
        )
    scenarios = [
        NewPredictors(number, share, ratio, linked, base.event_rate)
        for number, share, linked, ratio in product(*axes)
    ]
    for added in scenarios:
        added.check()
    return list(dict.fromkeys(scenarios))


def _exact_rows(values: Values) -> list[dict[str, Summary]]:
    def known(value: Any) -> Summary:
        unknown = np.full_like(value, np.nan)
        return Summary(value, unknown, unknown, unknown, unknown, np.zeros_like(value))

    if "auc" in values:
        values = values | {"delta_auc": values["auc"] - values["auc"][0]}
    rows = zip(*values.values(), strict=True)
    return [dict(zip(values, map(known, row), strict=True)) for row in rows]


def _corrected(run: Simulated) -> dict[str, Summary]:
    row = dict(run.apparent)
    for name, optimism in run.optimism.items():
        shift = np.where(optimism.undefined > MOST_UNDEFINED, np.nan, -optimism.mean)
        row |= {name: row[name].moved(shift, optimism.se), f"{name}_apparent": row[name]}
    return row


def _anchored(
    rows: Sequence[dict[str, Summary]], corrected: dict[str, float]
) -> list[dict[str, Summary]]:
    """Shift all scenarios so that the base agrees with the development's own corrected figures.

    Those allow for selection and tuning too, which refitting the final terms cannot see.
    """
    shifts = {
        name: value - rows[0][name].mean for name, value in corrected.items() if name in rows[0]
    }
    usable = {name: shift for name, shift in shifts.items() if np.isfinite(shift)}
    return [row | {name: row[name].moved(shift) for name, shift in usable.items()} for row in rows]


@verb(plan.RequiredOddsRatio)
def required_odds_ratio(call: plan.RequiredOddsRatio) -> Result:
    measure, target = requests.only_one(
        **{name: getattr(call, name) for name in plan.ADDED_MEASURES}
    )
    model = as_base(call.base)
    scenarios = _grid(call, model, [1.0])
    scoring = Scoring.checked(call, model.event_rate, measure, call.threshold)
    found = [_search(model, added, scoring, target) for added in scenarios]
    if all(estimate.value is None for estimate in found):
        raise PrognosError(found[-1].note, remedy="Change the target, the count or the prevalence.")
    table = added_results.settings(scenarios).assign(
        odds_ratio=[np.nan if estimate.value is None else estimate.value for estimate in found],
        note=[estimate.note for estimate in found],
    )
    groups = {
        added.kind() + added.linked(): Estimates(odds_ratio=estimate)
        for added, estimate in zip(scenarios, found, strict=True)
    }
    facts: Facts = {"measure": measure, "target": float(target), "scenarios": list(groups)}
    answer = Result(
        "required_odds_ratio",
        "The odds ratio that new predictors need",
        tables={"scenarios": table},
        notes=list(model.notes),
        methods=[model.method, *added_results.methods(scenarios[0])],
        facts=model.facts | scoring.facts() | facts,
    )
    if len(found) == 1:
        answer.estimates = Estimates(odds_ratio=found[0])
    else:
        answer.groups, answer.facts["summary_table"] = groups, "scenarios"
    return answer


def _search(base: Base, added: NewPredictors, scoring: Scoring, target: float) -> Estimate:
    """Shares jump and can fall again, so scan for the first crossing before closing in on it."""
    (measure,) = scoring.measures
    tried = [replace(added, odds_ratio=ratio) for ratio in np.geomspace(1, STRONGEST, _FIRST_SCAN)]
    tried = [trial for trial in tried if trial.lowest_correlation() < trial.correlation]
    values = exact_values(base, tried, scoring)[measure]
    first = int(np.argmax(values >= target))
    if first == 0:
        verdict = (
            "The base model already reaches" if values[0] >= target else "No odds ratio reaches"
        )
        return Estimate.undefined(
            f"{verdict} {measure} = {target:g}. With {added.kind()}{added.linked()}, it runs from "
            f"{values[0]:.4f} to {values.max():.4f} at odds ratios from 1 to "
            f"{tried[-1].odds_ratio:,.5g}."
        )
    low, high = tried[first - 1].odds_ratio, tried[first].odds_ratio
    for _ in range(_HALVINGS):
        middle = (low + high) / 2
        value = exact_values(base, [replace(added, odds_ratio=middle)], scoring)[measure][0]
        low, high = (low, middle) if value >= target else (middle, high)
    return Estimate(high, method="exact")
