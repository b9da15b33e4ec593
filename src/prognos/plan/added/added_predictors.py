"""What would new predictors add to a base model? (Schummers 2016)"""

from collections.abc import Sequence
from dataclasses import replace
from itertools import product
from math import prod
from typing import Any

import numpy as np

from prognos.errors import PrognosError, check_count
from prognos.internal_validation.corrections import MOST_UNDEFINED
from prognos.parallel.workers import Progress
from prognos.plan.added import results as added_results
from prognos.plan.added.baseline import Base, Baseline
from prognos.plan.added.exact import exact_values
from prognos.plan.added.new_predictors import NewPredictors
from prognos.plan.added.scenario_measures import (
    CUTS,
    DISTINCT,
    INFORMATIVE,
    Scoring,
    Values,
)
from prognos.plan.added.simulation import Simulated, simulate
from prognos.plan.repeats import Summary
from prognos.plan.requests import (
    DEFAULT_PATIENTS,
    MOST_REPEATS,
    as_list,
    check_events,
    check_simulation,
    forbid,
    require,
)
from prognos.results.result import Result

MOST_SCENARIOS, MOST_FITS = 5000, 50_000_000
# Small cohorts vary more and cost less, so they get more resamples.
_RESAMPLED_PATIENTS, _FEWEST_RESAMPLES, _MOST_RESAMPLES = 1_000_000, 10, 200


def added_predictors(
    base: Baseline | Result,
    *,
    odds_ratio: Any,
    count: Any = 1,
    prevalence: Any = None,
    continuous: bool = False,
    correlation: Any = 0,
    repeats: int | None = None,
    patients: int | None = None,
    resamples: int | None = None,
    distinct: Any = DISTINCT,
    cuts: Any = CUTS,
    informative: Any = INFORMATIVE,
    thresholds: Any = None,
    measures: Any = None,
    seed: int = 0,
    jobs: int | None = None,
    progress: Progress | bool | None = None,
) -> Result:
    """The performance of a logistic model after adding `count` new predictors.

    `base` is a `Baseline` or the result of `develop`. Each new predictor is binary with this
    overall `prevalence` and univariable `odds_ratio`, or `continuous` with that odds ratio per
    SD. Given the outcome, they are independent of the base model and share one `correlation`.
    Lists make a grid, found in `result.table("scenarios")`; one scenario gives `result[measure]`.

    Without `repeats` the figures are exact, for a very large cohort. With them, cohorts of
    `patients` are simulated and refitted, and corrected for optimism by scoring `resamples` such
    fits in new cohorts (0 skips that). A development's own patients serve without `patients`.

    Risks below `distinct[0]` or from `distinct[1]` up are clinically distinct. A stratum between
    `cuts` is informative if its likelihood ratio lies outside `informative`.
    """
    check_simulation(repeats, patients, seed)
    model = as_base(base)
    scenarios = grid(model, count, prevalence, odds_ratio, correlation, continuous)
    scoring = Scoring.checked(model.event_rate, measures, distinct, cuts, informative, thresholds)
    everything = [without_new(scenarios[0]), *scenarios]
    if repeats is None:
        forbid("The exact route", resamples=resamples)
        rows = _exact_rows(exact_values(model, everything, scoring))
        return added_results.result(model, everything, scoring, rows)
    if model.outcome is None:
        patients = patients or DEFAULT_PATIENTS
    size = patients or len(model.linear)
    terms = 1 if model.terms is None else model.terms.shape[1]
    check_events(size, model.event_rate, terms + max(added.count for added in scenarios))
    if resamples is None:
        resamples = min(max(_RESAMPLED_PATIENTS // size, _FEWEST_RESAMPLES), _MOST_RESAMPLES)
    most = min(MOST_REPEATS, MOST_FITS // len(scenarios))
    check_count("resamples", resamples, 0, most)
    check_count("For a grid of this size, repeats", repeats, 1, most)
    settings = {"repeats": int(repeats), "resamples": int(resamples), "seed": int(seed)}
    runs = list(
        simulate(
            model, everything, scoring, patients=patients, jobs=jobs, progress=progress, **settings
        )
    )
    rows = [_corrected(run) for run in runs]
    if patients is None and resamples:
        rows = _anchored(rows, model.corrected)
    facts = settings | {
        "cohort_size": int(size),
        "own_patients": patients is None,
        "separated": max(run.separated for run in runs),
    }
    return added_results.result(model, everything, scoring, rows, facts)


def as_base(base: object) -> Base:
    """What either route needs of a base model."""
    if isinstance(base, Baseline):
        return Base.normal(base)
    from prognos.plan.added.developed_base import developed_base

    return developed_base(base)


def without_new(added: NewPredictors) -> NewPredictors:
    """The scenario that leaves the base model as it is."""
    return replace(added, count=0, prevalence=None, odds_ratio=1.0, correlation=0.0)


def grid(
    base: Base, count: Any, prevalence: Any, odds_ratio: Any, correlation: Any, continuous: bool
) -> list[NewPredictors]:
    """Every combination of the values, checked."""
    if continuous:
        forbid("A continuous predictor", prevalence=prevalence)
    else:
        require("A binary predictor (continuous is not set)", prevalence=prevalence)
    options = {"count": count, "prevalence": prevalence, "correlation": correlation}
    axes = [
        as_list(name, values) for name, values in (options | {"odds_ratio": odds_ratio}).items()
    ]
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
