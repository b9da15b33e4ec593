"""Each population's model in every other, and under other correlations (Kundu 2017)."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from prognos.data.observed import Observed
from prognos.errors import PrognosError, bad_option, check_count, listed
from prognos.measures.catalogue import MEASURES
from prognos.measures.predictions import Predictions
from prognos.measures.scored import Scored
from prognos.numerics.arrays import Floats
from prognos.numerics.draws import stream
from prognos.numerics.fitting.design import blocks
from prognos.options.declaration import verb
from prognos.options.plan import DEFAULT_PATIENTS, TRANSPORT_MEASURES, CorrelationSweep, Transport
from prognos.parallel.workers import ELEMENTS_PER_CHUNK, Progress, run_tasks, workers_for
from prognos.plan.populations.forms import Sample, own_figures
from prognos.plan.populations.population import Population, lowest_common_correlation
from prognos.plan.repeats import RepeatTotals, simulated_estimate
from prognos.plan.requests import as_list, check_events, check_simulation
from prognos.plan.weighted import Weighted
from prognos.results.estimate import Estimate
from prognos.results.facts import Facts
from prognos.results.result import Estimates, Result

MOST_POPULATIONS = 100
_CONSTANT = "This model gives everyone the same risk."
_NEVER = "It was undefined in every repeat."
MOST_POINTS = 10_000
_SWEPT = ("auc", "sd_linear_predictor")


@dataclass(frozen=True)
class _Transport:
    populations: Sequence[Population]
    measures: Sequence[str]
    patients: int
    seed: int


class _TransportResult(Result):
    """Its long table is that of the pairs."""

    def _long_table(self) -> pd.DataFrame:
        return self.table("transport")


@verb(Transport)
def transport(call: Transport) -> Result:
    repeats, seed = call.repeats, call.seed
    check_simulation(repeats, call.patients)
    named = _named(call.populations)
    _check_same_predictors(named)
    wanted = TRANSPORT_MEASURES if call.measures is None else as_list("measures", call.measures)
    study = _Transport(list(named.values()), wanted, call.patients or DEFAULT_PATIENTS, seed)
    event_rates = [population.event_rate for population in study.populations]
    own: dict[str, Any] = {"population": list(named), "event_rate": event_rates}
    methods = list(dict.fromkeys(population.method for population in study.populations))
    facts: Facts = {"measures": list(wanted)}
    notes: list[str] = []
    if repeats is None:
        columns = _exact(study)
        own["auc"] = [population.auc for population in study.populations]
        own["sd_linear_predictor"] = [people.sd_linear_predictor for people in study.populations]
        methods.append("Each model was validated in every population by numerical integration.")
    else:
        columns, fitted, notes = _simulated(study, repeats, call.jobs, call.progress)
        own |= fitted
        facts |= {"repeats": int(repeats), "cohort_size": int(study.patients), "seed": int(seed)}
        methods.append(
            f"In each of {repeats:,} repeats, a logistic model was fitted to {study.patients:,} "
            "people from each population and validated in as many new people from every one."
        )
    pairs = pd.MultiIndex.from_product([list(named)] * 2, names=["validated_in", "developed_in"])
    table = pairs.to_frame(index=False).iloc[:, ::-1]
    table = table.assign(**{name: values.ravel() for name, values in columns.items()})
    undefined = table[list(wanted)].isna().any(axis=1)
    table["note"] = np.where(undefined, _NEVER if repeats else _CONSTANT, "")
    return _TransportResult(
        "transport",
        "Each population's model in every other",
        groups=_groups(table, wanted),
        tables={"transport": table, "populations": pd.DataFrame(own)},
        notes=notes,
        methods=methods,
        facts=facts | {"summary_table": "transport"},
    )


def _named(populations: object) -> dict[str, Population]:
    """Populations by name, checked."""
    if not isinstance(populations, Mapping) or not all(
        isinstance(population, Population) for population in populations.values()
    ):
        raise PrognosError(
            "Give the populations by name, as {'A': Population.from_odds_ratios(...), 'B': ...}."
        )
    check_count("The number of populations", len(populations), 1, MOST_POPULATIONS)
    return {str(name): population for name, population in populations.items()}


def _check_same_predictors(populations: dict[str, Population]) -> None:
    (first, reference), *others = populations.items()
    for name, population in others:
        if population.names != reference.names:
            raise PrognosError(
                f"Population '{name}' has the predictors {listed(population.names)}, and "
                f"'{first}' has {listed(reference.names)}.",
                remedy="Give all the same, in the same order.",
            )


def _exact(study: _Transport) -> dict[str, Floats]:
    """Arrays with a row for each population validated in, and a column for each model."""
    batches = [
        Weighted.stack([target.scored_by(source) for source in study.populations])
        for target in study.populations
    ]
    return {name: np.array([batch.value(name) for batch in batches]) for name in study.measures}


def _simulated(
    study: _Transport, repeats: int, jobs: int | None, progress: Progress | bool | None
) -> tuple[dict[str, Floats], dict[str, Any], list[str]]:
    for population in study.populations:
        check_events(study.patients, population.event_rate, len(population.names))
    totals = RepeatTotals(kept=max(100, ELEMENTS_PER_CHUNK // len(study.populations) ** 2))
    tasks, prefer = range(repeats), workers_for(study.patients)
    for values in run_tasks(
        _repeat, study, tasks, label="Simulating", jobs=jobs, progress=progress, prefer=prefer
    ):
        totals.add({name: array[None] for name, array in values.items()})
    found = totals.summaries()
    columns = {
        key: part for name in study.measures for key, part in found[name].columns(name).items()
    }
    own = found["own_auc"].columns("auc") | found["own_sd"].columns("sd_linear_predictor")
    notes = []
    if lost := max(found[name].undefined.max() for name in study.measures):
        notes.append(
            f"For some pairs up to {lost:.1%} of repeats gave no value, because a sample lacked "
            "events or its fit separated. The figures describe the other repeats."
        )
    return columns, own, notes


def _repeat(study: _Transport, repeat: int) -> dict[str, Floats]:
    """Rows for the populations validated in. A model that separated has no figures."""
    fits, own = [], []
    for number in range(len(study.populations)):
        development = _sample(study, repeat, number, 0)
        fits.append(development.fit)
        own.append(list(own_figures(development).values()))
    models, scores = np.array(fits), []
    for number in range(len(study.populations)):
        sample = _sample(study, repeat, number, 1)
        parts = blocks(len(models), study.patients, ELEMENTS_PER_CHUNK)
        found = np.hstack([_score(sample, models[part], study.measures) for part in parts])
        scores.append(np.where(np.isnan(models[:, 0]), np.nan, found))
    by_measure = dict(zip(study.measures, np.stack(scores, axis=1), strict=True))
    return by_measure | dict(zip(("own_auc", "own_sd"), np.array(own).T, strict=True))


def _sample(study: _Transport, repeat: int, population: int, purpose: int) -> Sample:
    generator = stream(study.seed, repeat, population, purpose)
    return Sample(*study.populations[population].form.draw(study.patients, generator))


def _score(sample: Sample, models: Floats, measures: Sequence[str]) -> Floats:
    linear = np.nan_to_num(models[:, :1] + models[:, 1:] @ sample.predictors.T)
    scored = Scored(Observed.binary(sample.outcome), Predictions(kind="binary", linear=linear))
    return np.array([MEASURES[name].value(scored) for name in measures])


def _groups(table: pd.DataFrame, measures: Sequence[str]) -> dict[str, Estimates]:
    def estimate(row: Mapping[Any, Any], name: str) -> Estimate:
        if f"{name}_se" in row:
            return simulated_estimate(row[name], row[f"{name}_se"], row["note"])
        undefined = np.isnan(row[name])
        return Estimate.undefined(row["note"]) if undefined else Estimate(row[name], method="exact")

    return {
        f"{row['developed_in']} in {row['validated_in']}": Estimates(
            {name: estimate(row, name) for name in measures}
        )
        for row in table.to_dict("records")
    }


@verb(CorrelationSweep)
def correlation_sweep(call: CorrelationSweep) -> Result:
    single = isinstance(call.populations, Population)
    named = _named({"population": call.populations} if single else call.populations)
    fixed = [None]
    if call.control_correlations is not None:
        fixed = as_list("control_correlations", call.control_correlations)
    axes = {name: _correlations(named[name], call.correlations) for name in named}
    check_count("The number of points", len(fixed) * sum(map(len, axes.values())), 1, MOST_POINTS)
    rows, groups = [], {}
    for name, population in named.items():
        for in_controls, correlation in product(fixed, axes[name]):
            changed = population.with_correlation(correlation, in_controls)
            values = {measure: getattr(changed, measure) for measure in _SWEPT}
            place = {"population": name, "correlation": float(correlation)}
            label = f"{name}, correlation {correlation:g}"
            if in_controls is not None:
                place["control_correlation"] = float(in_controls)
                label += f" in cases and {in_controls:g} in controls"
            rows.append(place | values)
            groups[label] = Estimates(
                (key, Estimate(values[key], method="exact")) for key in values
            )
    return Result(
        "correlation_sweep",
        "AUC against the correlation between predictors",
        groups=groups,
        tables={"sweep": pd.DataFrame(rows)},
        methods=list(dict.fromkeys(population.method for population in named.values())),
        facts={"summary_table": "sweep"},
    )


def _correlations(population: Population, given: Any) -> list[Any]:
    count = len(population.names)
    if count < 2:
        raise PrognosError(
            "A sweep over correlation needs at least two predictors.", remedy="Add one."
        )
    if given is not None:
        values = as_list("correlations", given)
        if any(np.iterable(value) for value in values):
            raise bad_option("correlations", "must be single numbers, each used for all pairs.")
        return values
    steps = np.arange(-18, 19) / 20
    return steps[steps > lowest_common_correlation(count) + 1e-9].tolist()
