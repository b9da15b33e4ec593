"""A regression bound to a cohort: its final model, and its predictions in each resample."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence

import numpy as np

from prognos.data.cohort import Cohort
from prognos.errors import PrognosError, Setting, Wording, listed
from prognos.expressions.basis import learn_basis
from prognos.expressions.formula import Formula
from prognos.measures.predictions import Predictions
from prognos.numerics.arrays import Flags, Floats
from prognos.numerics.fitting.design import Shared, part_of
from prognos.numerics.fitting.solver import Solution
from prognos.recipes.procedure import FinalModel, FitProblem, Refits, Workers
from prognos.recipes.regression.coefficients import Coefficients, equation_of
from prognos.recipes.regression.data import RegressionData
from prognos.recipes.regression.family import Family, Scoring
from prognos.recipes.regression.form_candidates import shaped_names, with_forms
from prognos.recipes.regression.penalties import Lasso, Ridge, check_forms
from prognos.recipes.regression.sample import CompleteSample, Sample
from prognos.recipes.regression.steps import RegressionSteps
from prognos.recipes.regression.summary import forms_to_count, suffixes, summarise_fit
from prognos.results.result import Result

Predict = Callable[[Sequence[Shared]], Predictions]  # given a design for each cause

_AGAINST_SEPARATION = (
    "Merge the level with another, remove the term, or use a penalty: ",
    Setting("penalty", "firth"),
    " (logistic regression) or ",
    Setting("penalty", "ridge", python="Ridge()"),
    ".",
)


class PoolableProcedure(ABC):
    """A procedure with coefficients, which works on a sample for each cause, imputed or not."""

    workers: Workers = "threads"
    cohort: Cohort
    causes: list[RegressionData]

    @abstractmethod
    def summarise(self, samples: Sequence[Sample]) -> Result:
        """Fit to all patients, refusing where there is no sound model."""

    @abstractmethod
    def refit_samples(
        self, samples: Sequence[Sample], tested: Sequence[Shared]
    ) -> tuple[Refits, Predict]:
        """The resamples' models on the `tested` designs, and a way to score them on others."""

    def final(self) -> FinalModel:
        samples = [CompleteSample(data, data.everyone, None) for data in self.causes]
        return FinalModel.of(self.summarise(samples), self.cohort)

    def refit(self, counts: Floats, numbers: range) -> Refits:
        samples = [CompleteSample(data, counts, numbers) for data in self.causes]
        return self.refit_samples(samples, [data.design for data in self.causes])[0]


class RegressionProcedure(PoolableProcedure):
    """The causes share their terms, and each is taken through the steps on its own."""

    def __init__(
        self,
        method: str,
        families: Sequence[Family],
        steps: RegressionSteps,
        formula: Formula,
        cohort: Cohort,
    ) -> None:
        self.method, self.steps, self.formula, self.cohort = method, steps, formula, cohort
        self.basis = learn_basis(formula, cohort.columns, cohort.rows)
        self.shaped = shaped_names(self.basis.terms)
        check_forms(steps.penalty, self.shaped)
        terms = with_forms(self.basis, cohort)
        self.causes = [RegressionData(family, terms, cohort) for family in families]

    def summarise(self, samples: Sequence[Sample]) -> Result:
        fits = []
        for sample in samples:
            self._refuse_collinear(sample)
            selected = self.steps.run(sample)
            refuse_separation(sample.data, selected.fits)
            fits.append(Coefficients.of(sample, selected))
        model = equation_of(fits, self.cohort, self.formula, self.method)
        return summarise_fit(model, fits, self.basis, self.method, self.steps)

    def _refuse_collinear(self, sample: Sample) -> None:
        """Unless ridge or lasso copes with it. Rival forms of one term may well be collinear."""
        data = sample.data
        if self.shaped:
            RegressionData(data.family, self.basis.terms, self.cohort).refuse_collinear()
        elif not (isinstance(self.steps.penalty, Ridge | Lasso) or sample.usable.all()):
            data.refuse_collinear()
            if self.steps.penalty is None:
                for design in sample.each():
                    data.with_design(design).refuse_collinear()

    def refit_samples(
        self, samples: Sequence[Sample], tested: Sequence[Shared]
    ) -> tuple[Refits, Predict]:
        models = [self.steps.run(sample) for sample in samples]

        def predict(new: Sequence[Shared]) -> Predictions:
            linear = limiting_predictions(samples, [model.solution for model in models], new)
            return Predictions(kind=self.cohort.observed.kind, linear=linear, limiting=True)

        refits = Refits(predict(tested))
        for sample, selected, suffix in zip(samples, models, suffixes(len(models)), strict=True):
            if selected.included is not None:
                names = (term.name + suffix for term in sample.data.terms)
                refits.included |= dict(zip(names, selected.included.T, strict=True))
            if selected.forms is not None:
                refits.forms |= forms_to_count(selected.forms, suffix)
            add_fit_problems(refits, sample, selected.usable, sample.pooled(selected.fits))
        return refits, predict


def limiting_predictions(
    samples: Sequence[Sample], solutions: Sequence[Solution], new: Sequence[Shared]
) -> Floats:
    """Predictions on the linear scale for `new`; infinite where a fit diverges."""
    family, counts = samples[0].data.family, samples[0].counts
    causes = [
        Scoring(solution.coefficients, sample.first.design, design)
        for sample, solution, design in zip(samples, solutions, new, strict=True)
    ]
    linear = family.predict_jointly(causes, counts)
    separated = np.any([solution.separated for solution in solutions], axis=0)
    if separated.any():
        further = [
            cause._replace(coefficients=(solution.coefficients + solution.drift)[separated])
            for cause, solution in zip(causes, solutions, strict=True)
        ]
        near = linear[separated]
        with np.errstate(invalid="ignore"):
            moves = family.predict_jointly(further, part_of(counts, separated)) - near
            linear[separated] = np.where(np.abs(moves) > 1e-3, moves * np.inf, near)
    return linear


def add_fit_problems(refits: Refits, sample: Sample, usable: Flags, unshrunk: Solution) -> None:
    """Flag the resamples that lack a level, or that one separates."""
    data = sample.first

    def note(problem: FitProblem, resample: int | np.intp) -> None:
        refits.fit_problems.setdefault(problem, np.zeros(len(usable), dtype=bool))[resample] = True

    for resample in np.flatnonzero(~usable.all(axis=1)):
        for name in data.absent_names(~usable[resample], sample.counts[resample]):
            note(("absent", name), resample)
    diverging = data.diverging(unshrunk.drift)
    for resample in np.flatnonzero(unshrunk.separated):
        for name in data.names(diverging[resample]) or ["the outcome itself"]:
            note(("separated", name), resample)


def refuse_separation(
    data: RegressionData, fits: Solution, remedy: Wording = _AGAINST_SEPARATION
) -> None:
    """A model whose coefficient diverges has no estimate to report."""
    if fits.separated.any():
        names = data.names(data.diverging(fits.drift).max(axis=0))
        raise PrognosError(
            f"There is separation on {listed(names) or 'the event times'}: it predicts some "
            "patients' outcomes perfectly (a level with no events, say), so its coefficient has "
            "no finite estimate.",
            remedy=remedy,
        )
