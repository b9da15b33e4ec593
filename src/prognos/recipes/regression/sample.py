"""The data that a regression's steps run on. Each kind says how it fits, tests and resamples."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar, NamedTuple

import numpy as np
import pandas as pd

from prognos.numerics.arrays import Flags, Floats
from prognos.numerics.draws import Purpose, stream
from prognos.numerics.fitting.design import Design, Shared, blocks
from prognos.numerics.fitting.solver import CLOSE, EXACT, Solution, maximise
from prognos.recipes.regression.data import RegressionData
from prognos.recipes.regression.firth import fit_firth
from prognos.recipes.regression.form_search import FormSearch
from prognos.recipes.regression.penalties import Lasso, Ridge
from prognos.recipes.regression.refit_search import RefitSearch
from prognos.recipes.regression.selection import Selection
from prognos.recipes.regression.tuning import Tuned, Tuner

_ELEMENTS_AT_ONCE = 1_000_000
_FAR = 20  # steps along its drift that keep a separated fit at its limit


class FitRequest(NamedTuple):
    """What the steps need of a fit."""

    firth: bool
    exact: bool
    loglik: bool


@dataclass
class SelectedTerms:
    """What the steps made of each resample."""

    fits: Solution  # before shrinkage: one for each resample, or for each imputation
    solution: Solution  # pooled and shrunk
    usable: Flags  # the columns that it could estimate
    in_model: Flags  # those in its model
    included: Flags | None = None  # by term, under selection
    path: pd.DataFrame | None = None  # the first resample's selection
    factor: Floats | None = None  # of shrinkage
    forms: FormSearch | None = None  # under fp() or shape()
    tuned: Tuned | None = None  # under ridge or lasso


@dataclass(frozen=True, eq=False)
class Sample(ABC):
    """Rows of `counts` over one design, or one row over each imputation's design."""

    data: RegressionData
    counts: Floats
    numbers: range | None  # of the resamples; None for all patients, whose fit is exact

    is_imputed: ClassVar[bool]

    @property
    def first(self) -> RegressionData:
        """The data in the first imputation."""
        return self.data

    @abstractmethod
    def designs(self) -> Iterator[Design]:
        """The designs, some imputations at a time."""

    @abstractmethod
    def each(self) -> Iterator[Shared]:
        """The one design, or each imputation's."""

    @cached_property
    def usable(self) -> Flags:
        """The columns that each resample can estimate."""
        return self.data.usable(self.counts)

    @abstractmethod
    def fit(self, in_model: Flags, request: FitRequest) -> Solution:
        """One fit for each resample or imputation."""

    @abstractmethod
    def select(self, selection: Selection, request: FitRequest) -> SelectedTerms:
        """Selection among terms whose columns are fixed."""

    @abstractmethod
    def search_forms(
        self, selection: Selection | None, request: FitRequest
    ) -> tuple[FormSearch, Solution]:
        """The choice of forms, and any selection with it; and the fits of what was chosen."""

    @abstractmethod
    def tune(self, penalty: Ridge | Lasso, seed: int) -> tuple[Tuned, Solution]:
        """The penalised model, and the fits that were pooled into it."""

    def pooled(self, fits: Solution) -> Solution:
        """One model for each resample."""
        return fits

    def covariances(self, fits: Solution, in_model: Flags) -> Floats:
        """The covariance of each imputation's fit of one resample, as its family reports it."""
        covariance = self.data.family.covariance
        return np.array(
            [
                covariance(design, self.counts, fits.take(np.array([number])), in_model)
                for number, design in enumerate(self.each())
            ]
        )

    def pooled_covariance(self, fits: Solution, covariances: Floats) -> Floats:
        """The covariance of a final model, given those of its fits."""
        return covariances[0]

    @abstractmethod
    def chi_square(self, selected: SelectedTerms) -> Floats:
        """Each resample's likelihood ratio against the model without predictors."""

    def shrunk(self, pooled: Solution, factor: Floats) -> Solution:
        """The models times their factors, with the baseline fitted again."""
        return shrunk(self.data, self.data.design, self.counts, pooled, factor)

    @abstractmethod
    def resampled(
        self, row: int, resamples: int, seed: int, place: int
    ) -> Iterator[tuple["Sample", RegressionData]]:
        """Bootstrap resamples of one row of counts, each with the data that test its models."""


class CompleteSample(Sample):
    """A batch of resamples of data without missing values. Its tests are likelihood ratios."""

    is_imputed = False

    def designs(self) -> Iterator[Shared]:
        yield self.data.design

    each = designs

    def fit(self, in_model: Flags, request: FitRequest) -> Solution:
        if request.firth:
            return fit_firth(self.data, self.counts, in_model, exact=request.exact)
        return self.data.fit(self.counts, in_model, exact=request.exact, loglik=request.loglik)

    def select(self, selection: Selection, request: FitRequest) -> SelectedTerms:
        search = RefitSearch(self.data, selection, self.counts, self.usable, request.exact)
        included, path = selection.run(self.data.terms, search, len(self.counts))
        search.polish(np.arange(len(self.counts)), EXACT if request.exact else CLOSE)
        fits = self.fit(search.in_model, request) if request.firth else search.solution
        return SelectedTerms(fits, fits, self.usable, search.in_model, included, path)

    def search_forms(
        self, selection: Selection | None, request: FitRequest
    ) -> tuple[FormSearch, Solution]:
        search = FormSearch(self.data, selection, self.counts)
        search.run()
        found = search.fits
        return search, self.fit(found.in_model, request) if request.firth else found.solution

    def tune(self, penalty: Ridge | Lasso, seed: int) -> tuple[Tuned, Solution]:
        tuned = Tuner(self.data, penalty, seed).run(self.counts, self.numbers)
        return tuned, tuned.solution

    def chi_square(self, selected: SelectedTerms) -> Floats:
        fitted = self.data.family.loglik(selected.fits.loglik, self.counts.sum(axis=1))
        return 2 * (fitted - self.data.null_loglik(self.counts))

    def resampled(
        self, row: int, resamples: int, seed: int, place: int
    ) -> Iterator[tuple[Sample, RegressionData]]:
        data, generator = self.data, stream(seed, Purpose.SHRINKAGE, place)
        for some in blocks(resamples, data.design.size, _ELEMENTS_AT_ONCE):
            numbers = range(resamples)[some]
            counts = data.observed.draw_within(self.counts[row], generator, len(numbers))
            yield CompleteSample(data, counts, numbers), data


def shrunk(
    data: RegressionData, design: Design, counts: Floats, fit: Solution, factor: Floats
) -> Solution:
    """The fit with its effects times `factor`. Its covariance stays that of the unshrunk fit."""
    drift = fit.drift * (factor > 0)[:, None]
    start = data.start + factor[:, None] * (fit.coefficients - data.start)
    start += _FAR * (1 - factor)[:, None] * drift
    again = maximise(data.family.likelihood, design, counts, start, in_model=data.is_baseline[None])
    return Solution(again.coefficients, fit.covariance, fit.loglik, drift)
