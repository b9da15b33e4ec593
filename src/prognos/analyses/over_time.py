"""Several horizons, for any verb: it runs once for each, and the last run's result gets them all.

A recipe is fitted up to the last horizon in every run, with the same seed, so every run scores the
same model. `EarlierHorizon` tells the fit from the scoring.
"""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import wraps
from numbers import Real
from typing import Any, TypeVar

import pandas as pd

from prognos.data.columns import as_frame, find_names, level_name
from prognos.data.outcomes import TimeToEvent
from prognos.errors import PrognosError, Setting, listed
from prognos.measures.catalogue import MEASURES
from prognos.measures.paired import PAIRED
from prognos.options.shared import EACH_HORIZON
from prognos.progress import stage
from prognos.results.result import Result, merged, part
from prognos.results.tables import stacked

Call = TypeVar("Call")
_HOLD_MODELS = ("model", "reference", "rivals", "models")
_OF_THE_FIT = ("interactions", "time_transform", "development_data")  # the same at any horizon


def at_each_horizon(analyse: Callable[[Call], Result]) -> Callable[[Call], Result]:
    """Let a verb that scores at one horizon take an outcome with several."""

    @wraps(analyse)
    def run(call: Any) -> Result:
        outcome = call.outcome
        if not isinstance(outcome, TimeToEvent):
            return analyse(call)
        last = analyse(_with_risks_by(outcome.horizon, call))
        if not outcome.earlier_horizons:
            return last
        brief = _only_measuring(call, last)
        results = {}
        with stage("Earlier horizons", len(outcome.earlier_horizons)) as step:
            for horizon in outcome.earlier_horizons:
                try:
                    results[horizon] = analyse(_scored_at(horizon, brief))
                except PrognosError as error:
                    raise error.within(f"At the horizon {horizon:g}") from None
                step.advance()
        return merged(last, _together(results | {outcome.horizon: last}, outcome))

    return run


def _only_measuring(call: Any, last: Result) -> Any:
    """With its measures named, a verb leaves out its checks and descriptions."""
    found = (name for estimates in (last.estimates, *last.groups.values()) for name in estimates)
    names = [name for name in dict.fromkeys(found) if name in MEASURES or name in PAIRED]
    unset = {name: None for name in _OF_THE_FIT if hasattr(call, name)}
    return replace(call, measures=call.measures or names, **unset)


def _scored_at(horizon: float, call: Any) -> Any:
    call = replace(_with_risks_by(horizon, call), outcome=call.outcome.scored_at(horizon))
    if not getattr(call, "outcomes", None):
        return call
    raise PrognosError(
        ("Several horizons need one outcome for all models, so not ", Setting("outcomes"), "."),
        remedy="Validate each outcome's models in an analysis of their own.",
        option="outcomes",
    )


def _with_risks_by(horizon: float, call: Any) -> Any:
    """Risks with a column for each horizon become one column, whose name is the same at all."""
    outcome, sources = call.outcome, {}

    def named(given: Any) -> Any:
        if isinstance(given, Mapping) and given and all(isinstance(key, Real) for key in given):
            name = "/".join(map(str, given.values()))
            sources[name] = _column_for(horizon, given)
            return name
        if isinstance(given, str) and EACH_HORIZON in given:
            sources[given] = given.replace(EACH_HORIZON, level_name(horizon))
        elif outcome.earlier_horizons and _is_column(given):
            raise _one_column(outcome)
        return given

    def each_named(given: Any) -> Any:
        if isinstance(given, Mapping) and all(isinstance(key, str) for key in given):
            return {key: named(model) for key, model in given.items()}
        return list(map(named, given)) if isinstance(given, list | tuple) else named(given)

    changes: dict[str, Any] = {}
    for option in (name for name in _HOLD_MODELS if hasattr(call, name)):
        given = getattr(call, option)
        if option in ("model", "reference"):
            changes[option] = named(given)
        else:
            changes[option] = tuple(map(each_named if option == "models" else named, given))
    if not sources:
        return call
    if outcome.earlier_horizons and hasattr(call, "method"):
        raise PrognosError(
            "Columns of risks for several horizons are not one model, so no one update fits them.",
            remedy="Update each column at its own horizon, or give the model's equation.",
            option="model",
        )
    if hasattr(call, "cohort") and call.cohort is None and isinstance(call.data, Mapping):
        tables = {name: _with_columns(table, sources) for name, table in call.data.items()}
        return replace(call, data=tables, **changes)
    return replace(call, data=_with_columns(call.data, sources), **changes)


def _is_column(given: Any) -> bool:
    return isinstance(given, str | list | tuple) or hasattr(given, "dtype")


def _one_column(outcome: TimeToEvent) -> PrognosError:
    names = listed(f"risk_{level_name(horizon)}" for horizon in outcome.horizons)
    return PrognosError(
        f"A column holds risks by one horizon, and the outcome has {len(outcome.horizons)}.",
        remedy=f"For the columns {names}, write 'risk_{EACH_HORIZON}'. Or give one horizon.",
        option="horizon",
    )


def _column_for(horizon: float, columns: Mapping[Any, Any]) -> str:
    if not isinstance(column := columns.get(horizon), str):
        raise PrognosError(
            f"No column of risks is named for the horizon {horizon:g}.",
            remedy="Name one for each horizon, as in {1: 'risk_1', 5: 'risk_5'}.",
            option="horizon",
        )
    return column


def _with_columns(data: Any, sources: Mapping[str, str]) -> pd.DataFrame:
    frame = as_frame(data)
    found = find_names(frame, list(sources.values()))
    return frame.assign(**{name: frame[found[source]] for name, source in sources.items()})


def _together(results: Mapping[float, Result], outcome: TimeToEvent) -> Result:
    """The estimates and calibration curves of all horizons, as tables."""
    together, last = part(), results[outcome.horizon]
    together.facts["horizons"] = list(outcome.horizons)
    estimates = {horizon: _estimates(result) for horizon, result in results.items()}
    together.tables["over_time"] = stacked(estimates, ["horizon"])
    curves = {horizon: _calibration(result) for horizon, result in results.items()}
    if drawn := {horizon: curve for horizon, curve in curves.items() if len(curve)}:
        together.tables["calibration_over_time"] = stacked(drawn, ["horizon"])
    for horizon in outcome.earlier_horizons:
        own = (
            note for note in results[horizon].notes if note.startswith(("Only ", "There are no"))
        )
        together.notes += [f"By {outcome.time_words(horizon)}: {note}" for note in own]
    sentence = f"Performance was measured by each of {listed(map(outcome.time_words, results), 30)}"
    if "validation" in last.facts:
        sentence += ", for one fit to the follow-up that the last of them uses"
    if last.facts.get("validation"):
        sentence += ", with the internal validation repeated for each"
    together.methods.append(f"{sentence}. Figures that name no horizon are for the last.")
    return together


def _estimates(result: Result) -> pd.DataFrame:
    table = result.table()
    table = table[table["measure"].isin([*MEASURES, *PAIRED])].copy()
    if (threshold := result.facts.get("net_benefit_threshold")) is not None:
        unexplained = (table["measure"] == "net_benefit") & (table["note"] == "")
        table.loc[unexplained, "note"] = f"At a threshold of {threshold:g}."
    return table.assign(events=_events(result))


def _events(result: Result) -> float:
    """By the horizon; among several cohorts, for the model that had fewest."""
    if (events := result.facts.get("events")) is not None:
        return float(events)
    cohorts = result.tables["eligibility"]
    return float(cohorts[cohorts["validated"]].groupby("model")["events"].sum().min())


def _calibration(result: Result) -> pd.DataFrame:
    """The smooth curve, corrected if it can be, between the lowest and the highest risk group."""
    groups = result.tables.get("calibration_groups")
    curve = result.tables.get("corrected_calibration", result.tables.get("calibration_curve"))
    if groups is None or curve is None or "model" in curve or "cohort" in curve:
        return pd.DataFrame()
    curve = curve.rename(columns={"risk": "predicted", "corrected": "observed"})
    inside = curve["predicted"].between(groups["predicted"].min(), groups["predicted"].max())
    return curve.loc[inside, ["predicted", "observed", "lower", "upper"]]
