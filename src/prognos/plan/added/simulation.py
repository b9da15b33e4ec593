"""New predictors in cohorts of a given size: draw, refit, score, and correct for optimism."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import islice

import numpy as np
from scipy.special import expit

from prognos.data.observed import Observed
from prognos.measures.predictions import Predictions
from prognos.measures.scored import Scored
from prognos.numerics.arrays import Flags, Floats, Ints
from prognos.numerics.draws import stream
from prognos.numerics.fitting.design import EVERYONE, Shared, Stacked, blocks
from prognos.numerics.fitting.likelihoods import Bernoulli
from prognos.numerics.fitting.solver import estimable, invert, maximise
from prognos.options.plan import AddedPredictors
from prognos.parallel.workers import run_tasks, workers_for
from prognos.plan.added.baseline import Base
from prognos.plan.added.exact import limiting_fit
from prognos.plan.added.scenario_measures import NewPredictors, Scoring, Values
from prognos.plan.repeats import RepeatTotals, Summary

_QUANTILES = 2**16
# Large cohorts wait on memory, and their rounding error is a millionth of their sampling error.
_SINGLE_PRECISION_FROM = 20_000
CORRECTED = ("auc", "nagelkerke_r2", "net_benefit", "decision_curve")
# The last step of a fit starts within 0.2 standard errors of the maximum, and lands far closer.
TOLERANCE = 0.04
_REPEATS_A_TASK = 100
_ELEMENTS_A_BATCH = 8_000_000
_COHORT, _PREDICTORS, _NEW_COHORT = 1, 2, 3  # the streams of one repeat


@dataclass(frozen=True, eq=False)
class DrawnCohort:
    """A cohort with its cases first. `columns` has a row for the intercept and each base term."""

    columns: Floats
    events: int

    @cached_property
    def observed(self) -> Observed:
        """The outcomes."""
        return Observed.binary(np.arange(self.columns.shape[1]) < self.events)


class CohortSampler:
    """Where cohorts come from: a development's own patients, or draws from the base population."""

    def __init__(self, base: Base, size: int | None) -> None:
        self.columns = _independent_columns(base)
        weighted = self.columns * base.weights
        self.coefficients = np.linalg.solve(weighted @ self.columns.T, weighted @ base.linear)
        self.size, self.event_rate = size or len(base.linear), base.event_rate
        if self.size >= _SINGLE_PRECISION_FROM:
            self.columns = self.columns.astype(np.float32)
        self.fixed: DrawnCohort | None = None
        if size is None:
            assert base.outcome is not None
            order = np.argsort(-base.outcome, kind="stable")
            self.fixed = DrawnCohort(self.columns.take(order, axis=1), int(base.outcome.sum()))
        risk = expit(base.linear)
        self._rows = [_quantile_rows(base.weights * chance) for chance in (risk, 1 - risk)]

    def draw(self, generator: np.random.Generator) -> DrawnCohort:
        """A new cohort, with at least one case and one control."""
        events = int(np.clip(generator.binomial(self.size, self.event_rate), 1, self.size - 1))
        places = _random_bits(generator, self.size, np.uint16)
        cases, controls = self._rows
        rows = np.concatenate([cases.take(places[:events]), controls.take(places[events:])])
        return DrawnCohort(self.columns.take(rows, axis=1), events)


def _independent_columns(base: Base) -> Floats:
    terms = base.linear[None] if base.terms is None else base.terms.T
    terms = terms[np.ptp(terms, axis=1) > 0]
    scaled = (terms - terms.mean(axis=1, keepdims=True)) / terms.std(axis=1, keepdims=True)
    columns = np.vstack([np.ones(len(base.linear)), scaled])
    return columns[estimable((columns @ columns.T)[None])[0]]


def _quantile_rows(weights: Floats) -> Ints:
    """Rows repeated in proportion to their weights, so that drawing one is a look-up."""
    running = np.cumsum(weights)
    return running.searchsorted((np.arange(_QUANTILES) + 0.5) * (running[-1] / _QUANTILES))


def _random_bits(generator: np.random.Generator, count: int, kind: type[np.integer]) -> Ints:
    """Uniform whole numbers, several from each 64-bit draw."""
    words = -(-count * np.dtype(kind).itemsize // 8)
    return generator.bit_generator.random_raw(words).view(kind)[:count]


def draw_predictors(
    added: NewPredictors, events: int, generator: np.random.Generator, out: Floats
) -> None:
    """Fill `out`, a row for each new predictor. The first `events` patients are the cases."""
    if added.count == 0:
        return
    if added.prevalence is None:
        generator.standard_normal(out=out, dtype=out.dtype)
        own, common = np.sqrt(1 + added.correlation * np.array([-1, added.count - 1]))
        out[:] = own * out + (common - own) * out.mean(axis=0)
        out[:, :events] += np.log(added.odds_ratio)
        return
    draws = _random_bits(generator, out.size, np.uint32).reshape(out.shape)
    pull = added.correlation / (1 - added.correlation)
    for group, share in zip((slice(events), slice(events, None)), added.prevalences(), strict=True):
        if not pull:
            out[:, group] = draws[:, group] < round(share * 2**32)
            continue
        for earlier in range(added.count):  # Pólya's urn
            chance = (share + pull * out[:earlier, group].sum(axis=0)) / (1 + pull * earlier)
            out[earlier, group] = draws[earlier, group] < chance * 2**32


class Augmented:
    """A design of base columns that a batch shares, followed by each fit's own new predictors."""

    def __init__(self, shared: Floats, own: Floats) -> None:
        self.shared, self.own = shared, own  # (columns, patients), (fits, columns, patients)
        self.size = shared.shape[1]
        self._parts = Shared(shared.T), Stacked(own.mT)

    @property
    def matrices(self) -> Floats:
        shared = np.broadcast_to(self.shared, (len(self.own), *self.shared.shape))
        return np.concatenate([shared, self.own], axis=1).mT

    def linear(self, coefficients: Floats, patients: slice = EVERYONE) -> Floats:
        shared, own = self._parts
        coefficients = coefficients.astype(self.own.dtype)
        linear = shared.linear(coefficients[:, : shared.width], patients)
        linear += own.linear(coefficients[:, shared.width :], patients)
        return linear.astype(float, copy=False)

    def cross(self, weights: Floats, patients: slice = EVERYONE) -> Floats:
        weights = weights.astype(self.own.dtype, copy=False)
        return np.hstack([part.cross(weights, patients) for part in self._parts])

    def gram(self, weights: Floats, patients: slice = EVERYONE) -> Floats:
        block = Augmented(self.shared[:, patients], self.own[..., patients])
        return Stacked(block.matrices).gram(weights)

    def take(self, resamples: Ints | Flags | slice) -> "Augmented":
        return Augmented(self.shared, self.own[resamples])


@dataclass(frozen=True)
class Simulated:
    """One scenario's apparent measures, their optimism, and the share of fits that separated."""

    apparent: dict[str, Summary]
    optimism: dict[str, Summary]
    separated: float


@dataclass(frozen=True)
class _Simulation:
    sampler: CohortSampler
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
    call: AddedPredictors,
    patients: int | None,
    resamples: int,
) -> Iterator[Simulated]:
    """Each scenario in turn, the first being the base model.

    All use the same random numbers, which pairs each with the base and keeps curves smooth.
    Without `patients`, a development's own patients and outcomes serve in every repeat; its
    optimism is found in cohorts of the same size, drawn from its predictors and fitted risks.
    """
    assert call.repeats is not None
    sampler = CohortSampler(base, patients)
    plans = []
    for added in scenarios:
        intercept, slope, coefficient = limiting_fit(base, added)
        start = np.r_[slope * sampler.coefficients, [coefficient] * added.count]
        start[0] += intercept
        needed = call.repeats if added.count or sampler.fixed is None else 1
        plans.append(_tasks(added, start, needed, False) + _tasks(added, start, resamples, True))
    tasks = [task for plan in plans for task in plan]
    study = _Simulation(sampler, scoring, call.seed)
    prefer = workers_for(sampler.size)
    answers = run_tasks(
        _run,
        study,
        tasks,
        label="Simulating",
        jobs=call.jobs,
        progress=call.progress,
        prefer=prefer,
    )
    base_aucs: dict[tuple[bool, int], Floats] = {}
    for plan in plans:
        apparent, optimism = RepeatTotals(), RepeatTotals()
        for values, task in zip(islice(answers, len(plan)), plan, strict=True):
            if "auc" in values:
                alike = task.of_optimism or sampler.fixed is None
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


def _run(study: _Simulation, task: _Task) -> Values:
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


def _batches(study: _Simulation, task: _Task) -> Iterator[tuple[range, DrawnCohort, Augmented]]:
    """Repeats are fitted together where they share their patients, and singly otherwise."""
    sampler, count = study.sampler, task.added.count
    shared = None if task.of_optimism else sampler.fixed
    most_elements = _ELEMENTS_A_BATCH if shared else 0
    for part in blocks(len(task.repeats), sampler.size * (count + 10), most_elements):
        repeats = task.repeats[part]
        patients = shared or sampler.draw(stream(study.seed, repeats[0], _COHORT))
        generators = [stream(study.seed, repeat, _PREDICTORS) for repeat in repeats]
        yield repeats, patients, _augmented(patients, task.added, generators)


def _augmented(
    patients: DrawnCohort, added: NewPredictors, generators: Sequence[np.random.Generator]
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
    study: _Simulation,
    task: _Task,
    repeat: int,
    patients: DrawnCohort,
    design: Augmented,
    fitted: Floats,
) -> Values:
    """How much better a fitted model does in its own cohort than in a new one.

    The population is known here, so no bootstrap is needed; with few events that corrects too
    little. The same difference for the population's own model has mean 0 and holds nearly all the
    noise. Subtracting it lets tens of cohorts do the work of thousands.
    """

    def advantage(cohort: DrawnCohort, columns: Augmented) -> Values:
        linear = np.vstack([columns.linear(model[None]) for model in (fitted, task.start)])
        scored = Scored(cohort.observed, Predictions(kind="binary", linear=linear))
        values = study.scoring.score(scored, cases_first=True)
        return {name: values[name][:1] - values[name][1:] for name in CORRECTED if name in values}

    generator = stream(study.seed, repeat, _NEW_COHORT)
    others = study.sampler.draw(generator)
    away = advantage(others, _augmented(others, task.added, [generator]))
    return {name: at_home - away[name] for name, at_home in advantage(patients, design).items()}
