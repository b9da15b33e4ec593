"""The models to validate, each with its name and outcome, and the cohorts that cannot serve it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from prognos.cohorts.cohort_result import NO_PATIENTS, why_too_few
from prognos.cohorts.tables import Site
from prognos.data.columns import is_missing
from prognos.data.observed import Observed, follow_up_order
from prognos.data.outcomes import Binary, Continuous, NoEvents, Outcome, check_outcome
from prognos.errors import PrognosError, check_choice, listed
from prognos.missing.imputer import FEWEST_OBSERVED
from prognos.missing.required_values import RequiredValues
from prognos.models.equation import Equation
from prognos.performance.predictions import FixedModel, fixed_models
from prognos.performance.subgroups import short_follow_up

MOST_MODELS = 200


@dataclass(frozen=True, eq=False)
class Candidate:
    """A model, or a column of risks, and the outcome that it is to be scored against."""

    name: str
    model: FixedModel
    outcome: Outcome

    @property
    def required(self) -> RequiredValues:
        return RequiredValues([self.outcome], [self.model])


def candidates_of(
    models: Sequence[Any], outcome: Outcome, outcomes: Any, percent: bool
) -> list[Candidate]:
    """`models` holds models, columns of risks, and lists or {name: model} dicts of them."""
    check_outcome(outcome)
    named: dict[str, Any] = {}
    for given, model in (pair for entry in models for pair in _with_names(entry)):
        name = given or f"Model {len(named) + 1}"
        named[f"{name} ({len(named) + 1})" if name in named else name] = model
    if not 1 <= len(named) <= MOST_MODELS:
        raise PrognosError(f"Give from 1 to {MOST_MODELS} models, or columns of predicted risks.")
    outcomes = {} if outcomes is None else outcomes
    if not isinstance(outcomes, Mapping):
        raise PrognosError("Give outcomes by the model's name, as {'early': Binary('early_pe')}.")
    for name in outcomes:
        check_choice("The model named in outcomes", name, named)
    return [
        _candidate(name, model, outcomes.get(name, outcome), percent)
        for name, model in named.items()
    ]


def name_of(model: Any) -> str:
    """What a model or a column of risks calls itself; may be empty."""
    model = getattr(model, "model", None) or model
    return model if isinstance(model, str) else str(getattr(model, "name", "") or "")


def why_excluded(
    candidate: Candidate, site: Site, *, complete_cases: bool
) -> tuple[str, Observed | None]:
    """Why a cohort cannot validate a model, or ''; and the outcomes that are on record there."""
    if not len(site.rows):
        return NO_PATIENTS, None
    columns, outcome = site.columns, candidate.outcome
    if unseen := [name for name in outcome.columns if is_missing(columns[name]).all()]:
        return f"The outcome was not recorded: {listed(unseen)}.", None
    missing_values = candidate.required.missing_values(columns)
    known = np.ones(len(site.rows), bool)
    for name in missing_values.keys() & set(outcome.columns):
        known &= ~missing_values[name]
    measured = {name: np.count_nonzero(~is_missing(columns[name])) for name in missing_values}
    lacking = [name for name, count in measured.items() if count < FEWEST_OBSERVED]
    for flags in missing_values.values() if complete_cases and not lacking else ():
        known &= ~flags
    try:
        observed = _observed(outcome, site, known)
    except NoEvents as error:
        return str(error), None
    if lacking:
        once = (f"{name} (except in one patient)" if measured[name] else name for name in lacking)
        return f"Never measured: {listed(once, 30)}.", observed
    if not observed.size:
        return "No patient has all the values that it needs.", None
    reason = why_too_few(observed) or short_follow_up(observed)
    if reason and complete_cases and not why_excluded(candidate, site, complete_cases=False)[0]:
        reason += f" That is without the {np.sum(~known):,} patients who lack a value."
    return reason, observed


def _with_names(given: Any) -> list[tuple[str, Any]]:
    if isinstance(given, Mapping):
        return [(str(name), model) for name, model in given.items()]
    models = given if isinstance(given, list | tuple) else [given]
    return [(name_of(model), model) for model in models]


def _candidate(name: str, model: Any, outcome: Outcome, percent: bool) -> Candidate:
    if hasattr(model, "dtype") or isinstance(model, list | tuple | float | int):
        raise PrognosError("Put predicted risks in the data as a column, and give its name.")
    try:
        [fixed] = fixed_models({}, [model], outcome, percent and isinstance(model, str))[1]
        if isinstance(fixed, Equation):
            fixed.time_for(getattr(outcome, "horizon", None))
    except PrognosError as error:
        raise error.within(f"For {name}") from None
    return Candidate(name, fixed, outcome)


def _observed(outcome: Outcome, site: Site, known: Any) -> Observed:
    columns, rows = {name: site.columns[name][known] for name in outcome.columns}, site.rows[known]
    if isinstance(outcome, Continuous):
        return Observed.continuous(outcome.measurements(columns))
    status = outcome.events(columns, rows).status
    if isinstance(outcome, Binary):
        return Observed.binary(status)
    time = outcome.follow_up(columns, rows)
    order = follow_up_order(time, status)
    return Observed.followed(time[order], status[order], outcome.horizon)
