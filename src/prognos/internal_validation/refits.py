"""The one loop of internal validation: refit recipes on batches of counts, and score them."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from prognos.data.observed import Observed
from prognos.errors import listed
from prognos.measures.predictions import Predictions
from prognos.measures.scored import MeasureSettings, Scored
from prognos.numerics.arrays import Flags, Floats, Ints
from prognos.numerics.draws import bootstrap_counts
from prognos.parallel.workers import Progress, chunks, run_tasks
from prognos.recipes.procedure import FitProblem, Procedure, Refits
from prognos.results.result import Result

# From each recipe's scored batch: named arrays with one row per resample.
Statistics = Callable[[Sequence[Scored]], dict[str, Floats]]

FIRST_RESAMPLES = 100
_FITS_PER_SLOW_TASK = 4
_FEW_BATCHES = 10
_PATIENTS_TO_SPLIT = 2000  # with fewer, one more batch costs more than it can save


@dataclass
class ResampleCounts:
    """How often each term and form was chosen, and what was odd about the resamples."""

    fits: int = 0
    included: Counter[str] = field(default_factory=Counter)
    forms: Counter[tuple[str, str]] = field(default_factory=Counter)
    fit_problems: Counter[FitProblem] = field(default_factory=Counter)
    fits_with_problems: int = 0

    @classmethod
    def of(cls, refits: Sequence[Refits]) -> "ResampleCounts":
        """Count one batch. Terms are those of the first recipe."""
        fits = len(refits[0].predictions)
        fit_problems: dict[FitProblem, Flags] = {}
        for one in refits:
            for fit_problem, flags in one.fit_problems.items():
                fit_problems[fit_problem] = flags | fit_problems.get(fit_problem, False)
        return cls(
            fits,
            Counter({term: int(flags.sum()) for term, flags in refits[0].included.items()}),
            Counter({form: int(flags.sum()) for form, flags in refits[0].forms.items()}),
            Counter({fit_problem: int(flags.sum()) for fit_problem, flags in fit_problems.items()}),
            int(np.any([np.zeros(fits), *fit_problems.values()], axis=0).sum()),
        )

    def add(self, other: "ResampleCounts") -> None:
        """Count another batch too."""
        self.fits += other.fits
        self.fits_with_problems += other.fits_with_problems
        self.included.update(other.included)
        self.forms.update(other.forms)
        self.fit_problems.update(other.fit_problems)


@dataclass
class Batch:
    """What a batch of refits leaves behind."""

    frequencies: ResampleCounts
    training: dict[str, Floats]  # statistics in the patients that each model was fitted to
    test: dict[str, Floats]  # and in all patients, or in those held out
    predictions: list[Floats]  # per recipe: see the function that yields the batch
    limiting: Sequence[bool] = ()  # per recipe: whether a risk of 0 or 1 is a separated fit's


@dataclass(frozen=True)
class Repeater:
    """Recipes bound to the same patients, so that they are refitted on the same resamples."""

    procedures: Sequence[Procedure]
    observed: Observed
    settings: MeasureSettings
    seed: int = 0
    jobs: int | None = None

    def bootstrap(
        self,
        resamples: int,
        statistics: Statistics,
        progress: Progress | bool | None,
        *,
        keep_risks: bool = False,
        first: Statistics | None = None,
    ) -> Iterator[Batch]:
        """Batches of resamples; if asked, with the first recipe's risks for every patient.

        `first` replaces `statistics` in the first `FIRST_RESAMPLES` or so: for costly ones.
        """
        shared = (self, first or statistics, statistics, keep_risks)
        return run_tasks(
            _bootstrap_batch,
            shared,
            _with_short_start(self.chunks(resamples), self.observed.size),
            label="Bootstrap",
            jobs=self.jobs,
            progress=progress,
            prefer=self.procedures[0].workers,
        )

    def hold_out(
        self,
        folds: Sequence[Callable[[], Ints]],
        count: int,
        statistics: Statistics,
        progress: Progress | bool | None,
    ) -> Iterator[tuple[list[Predictions], Batch]]:
        """For each division into folds 0 to `count` - 1: every patient's prediction by the model
        fitted without their fold, and the statistics within each fold.

        Patients in fold -1 are never held out, and get a prediction of 0 on the linear scale.
        """
        pieces = self.chunks(count)
        tasks = [(repeat, some) for repeat in range(len(folds)) for some in pieces]
        batches = run_tasks(
            _held_out_batch,
            (self, folds, count, statistics),
            tasks,
            label="Cross-validation",
            jobs=self.jobs,
            progress=progress,
            prefer=self.procedures[0].workers,
        )
        done: list[Batch] = []
        for batch in batches:
            if done:
                pairs = zip(done[-1].predictions, batch.predictions, strict=True)
                batch.predictions, done[-1].predictions = [a + b for a, b in pairs], []
            done.append(batch)
            if len(done) == len(pieces):
                kind = self.observed.kind
                pooled = [
                    Predictions(kind=kind, linear=linear, limiting=limiting)
                    for linear, limiting in zip(batch.predictions, batch.limiting, strict=True)
                ]
                yield pooled, joined(done)
                done = []

    def chunks(self, fits: int) -> list[range]:
        """Batches of bounded memory, and small ones for a recipe that loops inside itself."""
        batches = chunks(fits, self.observed.size)
        if all(procedure.workers == "threads" for procedure in self.procedures):
            return batches
        step = min(_FITS_PER_SLOW_TASK, len(batches[0]))
        return [range(first, min(first + step, fits)) for first in range(0, fits, step)]

    def score(
        self,
        statistics: Statistics,
        predictions: Sequence[Predictions],
        counts: Floats | None = None,
    ) -> dict[str, Floats]:
        """The statistics of each recipe's predictions."""
        first = Scored(self.observed, predictions[0], counts, self.settings)
        return statistics([first, *map(first.with_predictions, predictions[1:])])


def joined(batches: Sequence[Batch]) -> Batch:
    """The statistics and tallies of many batches, without their predictions."""
    frequencies = ResampleCounts()
    for batch in batches:
        frequencies.add(batch.frequencies)
    training, test = [b.training for b in batches], [b.test for b in batches]
    return Batch(frequencies, _stacked(training), _stacked(test), [])


def _with_short_start(batches: list[range], patients: int) -> list[range]:
    """The first task runs alone, to be timed. Of only a few, that would idle the other cores."""
    first, short = batches[0], len(batches[0]) // 8
    if short and 1 < len(batches) <= _FEW_BATCHES and patients >= _PATIENTS_TO_SPLIT:
        return [first[:short], first[short:], *batches[1:]]
    return batches


def _stacked(parts: Sequence[dict[str, Floats]]) -> dict[str, Floats]:
    return {name: np.concatenate([one[name] for one in parts if name in one]) for name in parts[0]}


def _bootstrap_batch(
    shared: tuple[Repeater, Statistics, Statistics, bool], numbers: range
) -> Batch:
    repeater, first, later, keep_risks = shared
    statistics = first if numbers.start < FIRST_RESAMPLES else later
    counts = bootstrap_counts(repeater.observed.size, repeater.seed, numbers)
    refits = [procedure.refit(counts, numbers) for procedure in repeater.procedures]
    own = [one.predictions if one.in_resample is None else one.in_resample for one in refits]
    training = repeater.score(statistics, own, counts)
    test = repeater.score(statistics, [one.predictions for one in refits])
    failed = np.any([one.failed for one in refits], axis=0)
    for values in (*training.values(), *test.values()):
        values[failed] = np.nan
    watched = refits[0].like_final or refits[0].predictions
    risks = [watched.risk[~failed].astype(np.float32)] if keep_risks else []
    return Batch(ResampleCounts.of(refits), training, test, risks)


def _held_out_batch(
    shared: tuple[Repeater, Sequence[Callable[[], Ints]], int, Statistics], task: tuple[int, range]
) -> Batch:
    (repeater, folds, count, statistics), (repeat, some) = shared, task
    held = folds[repeat]() == np.array(some)[:, None]
    numbers = range(repeat * count + some.start, repeat * count + some.stop)
    refits = [procedure.refit(1.0 - held, numbers) for procedure in repeater.procedures]
    for one in refits:
        one.refuse_failures("without one of the folds")
    predictions = [one.predictions for one in refits]
    test = repeater.score(statistics, predictions, held.astype(float))
    pooled = [one.linear.sum(axis=0, where=held) for one in predictions]
    return Batch(ResampleCounts.of(refits), {}, test, pooled, [one.limiting for one in predictions])


def add_choices(result: Result, frequencies: ResampleCounts) -> None:
    """Report how often each term, and each kind of form, was chosen."""
    if frequencies.included:
        selected = result.facts.get("selected", ())
        result.tables["inclusion"] = pd.DataFrame(
            [
                (term, count / frequencies.fits, term in selected)
                for term, count in frequencies.included.items()
            ],
            columns=["term", "frequency", "selected"],
        )
    if frequencies.forms:
        result.tables["form_frequencies"] = pd.DataFrame(
            [
                (term, form, count / frequencies.fits, form == result.facts["forms"][term])
                for (term, form), count in frequencies.forms.items()
            ],
            columns=["term", "form", "frequency", "chosen"],
        )


def report_fit_problems(result: Result, frequencies: ResampleCounts) -> None:
    """Report the resamples that were odd."""
    if not frequencies.fits_with_problems:
        return
    result.tables["resample_troubles"] = pd.DataFrame(
        [
            (*fit_problem, count, count / frequencies.fits)
            for fit_problem, count in frequencies.fit_problems.most_common()
        ],
        columns=["cause", "term", "resamples", "share"],
    )
    result.notes.append(
        _trouble_note(frequencies.fit_problems, frequencies.fits_with_problems, frequencies.fits)
    )


def _trouble_note(
    fit_problems: Mapping[FitProblem, int], fits_with_problems: int, fits: int
) -> str:
    def counted(cause: str) -> str:
        return listed(
            f"{what} in {count:,}" for (why, what), count in fit_problems.items() if why == cause
        )

    note = f"In {fits_with_problems:,} of {fits:,} resamples the data were thin."
    if absent := counted("absent"):
        note += f" Absent, so left out of that fit and scored as the reference: {absent}."
    if separated := counted("separated"):
        note += f" Separated, so scored by the limiting predictions: {separated}."
    if absent or separated:
        note += (
            " None of those was thrown away. To avoid them, merge the rare level with another, or "
            "use a penalty: Firth's correction or ridge."
        )
    if failed := counted("failed"):
        note += f" No model could be fitted, so left out: {failed}."
    return note
