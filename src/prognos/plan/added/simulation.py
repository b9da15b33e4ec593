"""New predictors in cohorts of a given size: draw, refit, score, and correct for optimism."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice

import numpy as np

from prognos.measures.predictions import Predictions
from prognos.measures.scored import Scored
from prognos.numerics.arrays import Floats
from prognos.numerics.draws import stream
from prognos.numerics.fitting.design import blocks
from prognos.numerics.fitting.likelihoods import Bernoulli
from prognos.numerics.fitting.solver import invert, maximise
from prognos.parallel.workers import Progress, run_tasks, workers_for
from prognos.plan.added.baseline import Base
from prognos.plan.added.exact import limiting_fit
from prognos.plan.added.new_predictors import NewPredictors
from prognos.plan.added.scenario_measures import Scoring, Values
from prognos.plan.added.simulated_cohorts import (
    Augmented,
    Patients,
    Source,
    draw_predictors,
)
from prognos.plan.repeats import Summary, Tally

CORRECTED = ("auc", "nagelkerke_r2", "net_benefit", "decision_curve")
# The last step of a fit starts within 0.2 standard errors of the maximum, and lands far closer.
TOLERANCE = 0.04
_REPEATS_A_TASK = 100
_CELLS_A_BATCH = 8_000_000
_COHORT, _PREDICTORS, _NEW_COHORT = 1, 2, 3  # the streams of one repeat


@dataclass(frozen=True)
class Simulated:
    """One scenario's apparent measures, their optimism, and the share of fits that separated."""

    apparent: dict[str, Summary]
    optimism: dict[str, Summary]
    separated: float


@dataclass(frozen=True)
class _Study:
    source: Source
    scoring: Scoring
    seed: int


@dataclass(frozen=True, eq=False)
class _Task:
    added: NewPredictors
    start: Floats
    repeats: range
    of_optimism: bool


def simulate(
    base: Base,
    scenarios: Sequence[NewPredictors],
    scoring: Scoring,
    *,
    patients: int | None,
    repeats: int,
    resamples: int,
    seed: int,
    jobs: int | None,
    progress: Progress | bool | None,
) -> Iterator[Simulated]:
    """Each scenario in turn, the first being the base model.

    All use the same random numbers, which pairs each with the base and keeps curves smooth.
    Without `patients`, a development's own patients and outcomes serve in every repeat; its
    optimism is found in cohorts of the same size, drawn from its predictors and fitted risks.
    """
    source = Source(base, patients)
    plans = []
    for added in scenarios:
        intercept, slope, coefficient = limiting_fit(base, added)
        start = np.r_[slope * source.coefficients, [coefficient] * added.count]
        start[0] += intercept
        needed = repeats if added.count or source.fixed is None else 1
        plans.append(_tasks(added, start, needed, False) + _tasks(added, start, resamples, True))
    tasks = [task for plan in plans for task in plan]
    study = _Study(source, scoring, seed)
    prefer = workers_for(source.size)
    answers = run_tasks(
        _run, study, tasks, label="Simulating", jobs=jobs, progress=progress, prefer=prefer
    )
    base_aucs: dict[tuple[bool, int], Floats] = {}
    for plan in plans:
        apparent, optimism = Tally(), Tally()
        for values, task in zip(islice(answers, len(plan)), plan, strict=True):
            if "auc" in values:
                alike = task.of_optimism or source.fixed is None
                key = task.of_optimism, task.repeats.start if alike else 0
                values["delta_auc"] = values["auc"] - base_aucs.setdefault(key, values["auc"])
            (optimism if task.of_optimism else apparent).add(values)
        summaries = apparent.summaries()
        separated = float(summaries.pop("separated").mean)
        yield Simulated(summaries, optimism.summaries(), separated)
    next(answers, None)  # lets the workers finish


def _tasks(added: NewPredictors, start: Floats, repeats: int, of_optimism: bool) -> list[_Task]:
    parts = blocks(repeats, 1, _REPEATS_A_TASK)
    return [_Task(added, start, range(repeats)[part], of_optimism) for part in parts]


def _run(study: _Study, task: _Task) -> Values:
    found, covariance = [], None
    for repeats, patients, design in _batches(study, task):
        likelihood, everyone = Bernoulli(patients.observed.value), np.ones((1, design.size))
        if covariance is None:
            covariance = _covariance(likelihood, design, task.start)
        start = np.tile(task.start, (len(repeats), 1))
        fit = maximise(
            likelihood, design, everyone, start, covariance=covariance, tolerance=TOLERANCE
        )
        if task.of_optimism:
            values = _optimism(study, task, repeats[0], patients, design, fit.coefficients[0])
            if "nagelkerke_r2" in values:  # a separated model gives some outcomes no chance at all
                values["nagelkerke_r2"][fit.separated] = np.nan
            found.append(values)
        else:
            predictions = Predictions(kind="binary", linear=design.linear(fit.coefficients))
            values = study.scoring.score(Scored(patients.observed, predictions), cases_first=True)
            found.append(values | {"separated": fit.separated.astype(float)})
    return {name: np.concatenate([values[name] for values in found]) for name in found[0]}


def _batches(study: _Study, task: _Task) -> Iterator[tuple[range, Patients, Augmented]]:
    """Repeats are fitted together where they share their patients, and singly otherwise."""
    source, count = study.source, task.added.count
    shared = None if task.of_optimism else source.fixed
    for part in blocks(
        len(task.repeats), source.size * (count + 10), _CELLS_A_BATCH * bool(shared)
    ):
        repeats = task.repeats[part]
        patients = shared or source.draw(stream(study.seed, repeats[0], _COHORT))
        generators = [stream(study.seed, repeat, _PREDICTORS) for repeat in repeats]
        yield repeats, patients, _augmented(patients, task.added, generators)


def _augmented(
    patients: Patients, added: NewPredictors, generators: Sequence[np.random.Generator]
) -> Augmented:
    own = np.empty((len(generators), added.count, patients.observed.size), patients.columns.dtype)
    for generator, predictors in zip(generators, own, strict=True):
        draw_predictors(added, patients.events, generator, predictors)
    return Augmented(patients.columns, own)


def _covariance(likelihood: Bernoulli, design: Augmented, start: Floats) -> Floats:
    """The first repeat's inverse information, which steers the others' steps."""
    first, everyone = design.take(slice(1)), np.ones((1, design.size))
    information = likelihood.evaluate(first, everyone, start[None], information=True).information
    return invert(information, np.ones((1, len(start)), dtype=bool))


def _optimism(
    study: _Study, task: _Task, repeat: int, patients: Patients, design: Augmented, fitted: Floats
) -> Values:
    """How much better a fitted model does in its own cohort than in a new one.

    The population is known here, so no bootstrap is needed; with few events that corrects too
    little. The same difference for the population's own model has mean 0 and holds nearly all the
    noise. Subtracting it lets tens of cohorts do the work of thousands.
    """

    def advantage(cohort: Patients, columns: Augmented) -> Values:
        linear = np.vstack([columns.linear(model[None]) for model in (fitted, task.start)])
        scored = Scored(cohort.observed, Predictions(kind="binary", linear=linear))
        values = study.scoring.score(scored, cases_first=True)
        return {name: values[name][:1] - values[name][1:] for name in CORRECTED if name in values}

    generator = stream(study.seed, repeat, _NEW_COHORT)
    others = study.source.draw(generator)
    away = advantage(others, _augmented(others, task.added, [generator]))
    return {name: at_home - away[name] for name, at_home in advantage(patients, design).items()}
