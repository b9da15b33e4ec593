"""One regression fitted to every imputation of a sample, and pooled by Rubin's rules."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import islice

import numpy as np

from prognos.expressions.basis import design_matrix
from prognos.expressions.tree import names
from prognos.missing.imputations import ImputedValues
from prognos.numerics import rubin
from prognos.numerics.arrays import Flags, Floats, Ints
from prognos.numerics.fitting.design import Shared, Stacked, blocks
from prognos.numerics.fitting.solver import CLOSE, EXACT, Solution, estimable, maximise
from prognos.recipes.regression import shrinkage
from prognos.recipes.regression.families import HazardFamily, WeibullFamily
from prognos.recipes.regression.form_candidates import shaped_names
from prognos.recipes.regression.form_search import FormFits, FormSearch
from prognos.recipes.regression.problem import RegressionData
from prognos.recipes.regression.selection import Selection

_CELLS_AT_ONCE = 5_000_000
_SHAPE = 1  # its place among a Weibull model's coefficients


IMPUTATIONS_FOR_FORMS = 10


class ImputedRegressionData:
    """A problem whose design differs by imputation, under one row of `counts`.

    Derived columns are computed again from the imputed values. Designs that would not fit in
    memory together are made anew for each pass.
    """

    def __init__(
        self, problem: RegressionData, imputations: ImputedValues, counts: Floats, rows: Ints
    ) -> None:
        self.problem, self.imputations, self.counts, self.rows = (
            problem,
            imputations,
            counts[None],
            rows,
        )
        self.family, self.m = problem.family, imputations.m
        self._blocks = list(blocks(imputations.m, problem.design.matrix.size, _CELLS_AT_ONCE))

    def designs(self) -> Iterator[Stacked]:
        """The designs, some imputations at a time."""
        yield self._first_designs
        yield from map(self._designs, self._blocks[1:])

    def each(self) -> Iterator[Shared]:
        """Each imputation's design."""
        return (Shared(matrix) for design in self.designs() for matrix in design.matrices)

    def problems(self) -> Iterator[RegressionData]:
        """The problem in each imputation."""
        return map(self.problem.with_design, self.each())

    @cached_property
    def first(self) -> RegressionData:
        """The problem in the first imputation."""
        return next(self.problems())

    @cached_property
    def usable(self) -> Flags:
        """The columns that every imputation can estimate."""
        usable = np.ones(len(self.problem.owners), dtype=bool)
        for design in self.designs():
            grams = self.problem.grams(design, np.repeat(self.counts, len(design.matrices), 0))
            usable[self.problem.predictors] &= estimable(grams)[:, 1:].all(axis=0)
        return usable

    def fit(self, in_model: Flags, *, exact: bool, quick: bool = False) -> Solution:
        """A batch of one fit for each imputation. A `quick` fit has no exact covariance."""
        start, covariance = self.problem.start, None
        if not shaped_names(self.problem.terms) and not self.problem.whole.separated[0]:
            start = self.problem.whole.coefficients
            covariance = self.problem.whole.covariance if quick and in_model.all() else None
        fits = [
            maximise(
                self.family.likelihood,
                design if in_model.all() else Stacked(design.matrices.compress(in_model, axis=2)),
                self.counts,
                np.repeat(start[:, in_model], len(design.matrices), 0),
                covariance=covariance,
                tolerance=EXACT if exact else CLOSE,
                loglik=True,
            )
            for design in self.designs()
        ]
        fit, places = Solution.joined(fits), np.eye(len(in_model))[in_model]
        covariances = places.T @ fit.covariance @ places
        return Solution(fit.coefficients @ places, covariances, fit.loglik, fit.drift @ places)

    def covariances(self, fits: Solution, in_model: Flags) -> Floats:
        """Each imputation's covariance, as its family reports it."""
        return np.array(
            [
                self.family.covariance(design, self.counts, fits.take(np.array([number])), in_model)
                for number, design in enumerate(self.each())
            ]
        )

    def pooled(self, fits: Solution) -> Solution:
        """The mean fit, on the scale that is reported. It runs off if any imputation's does."""
        mean = _mean_of(fits)
        if isinstance(self.family, WeibullFamily):
            values = _as_time_ratios(fits.coefficients)[0].mean(axis=0)
            shape = np.exp(values[_SHAPE])
            mean.coefficients[0] = np.where(np.arange(len(values)) == _SHAPE, 1, values) * shape
        return mean

    def total_covariance(self, fits: Solution, covariances: Floats) -> Floats:
        """Rubin's covariance of the pooled fit."""
        if not isinstance(self.family, WeibullFamily):
            return rubin.pool_covariance(fits.coefficients, covariances)
        values, slopes = _as_time_ratios(fits.coefficients)
        back = np.linalg.inv(_as_time_ratios(self.pooled(fits).coefficients)[1][0])
        return back @ rubin.pool_covariance(values, slopes @ covariances @ slopes.mT) @ back.T

    def complete_df(self, in_model: Flags) -> float:
        """Patients or, for a partial likelihood, events, less the parameters."""
        hazard = self.family if isinstance(self.family, HazardFamily) else None
        size = self.counts[0] @ hazard.likelihood.event if hazard else self.counts.sum()
        return max(float(size - in_model.sum()), 1.0)

    def chi_square(self, fits: Solution, in_model: Flags) -> float:
        """The likelihood ratio of the pooled fit against no predictors (Meng and Rubin 1992)."""
        df, patients = int((in_model & ~self.problem.is_baseline).sum()), self.counts.sum(axis=1)
        if not df:
            return 0.0
        at_mean = [
            self.family.likelihood.evaluate(design, self.counts, mean, loglik=True).loglik
            for design, mean in self._with(self.pooled(fits).coefficients)
        ]
        null = self.problem.null_loglik(self.counts)[0]
        own, pooled = (
            2 * (self.family.loglik(maxima, patients).mean() - null)
            for maxima in (fits.loglik, np.concatenate(at_mean))
        )
        increase = (self.m + 1) / (df * (self.m - 1)) * max(own - pooled, 0)
        return float(max(pooled, 0) / (1 + increase))

    def shrunk(self, pooled: Solution, factor: float) -> Solution:
        """The pooled fit times `factor`, with its intercept fitted again in each imputation."""
        parts = []
        for design in self.designs():
            copies = np.zeros(len(design.matrices), dtype=int)
            factors = np.full(len(copies), factor)
            parts.append(
                shrinkage.shrunk(self.problem, design, self.counts, pooled.take(copies), factors)
            )
        return _mean_of(Solution.joined(parts))

    def linears(self, coefficients: Floats) -> Iterator[Floats]:
        """The linear predictor of one row of coefficients, some imputations at a time."""
        return (design.linear(tiled) for design, tiled in self._with(coefficients))

    def _with(self, coefficients: Floats) -> Iterator[tuple[Stacked, Floats]]:
        return ((one, np.repeat(coefficients, len(one.matrices), 0)) for one in self.designs())

    @cached_property
    def _first_designs(self) -> Stacked:
        return self._designs(self._blocks[0])

    def _designs(self, some: slice) -> Stacked:
        problem, numbers = self.problem, range(self.m)[some]
        matrices = np.repeat(problem.design.matrix[None], len(numbers), axis=0)
        for read, places in self._changing().items():
            missing_values = [rows for name, rows in self.imputations.rows.items() if name in read]
            patients = np.unique(np.concatenate(missing_values))
            columns = self.imputations.stacked(read, patients, numbers)
            nodes = [problem.columns[place] for place in places]
            raw = design_matrix(nodes, columns, np.tile(self.rows[patients], len(numbers)))
            values = (raw - problem.centre[places]) / problem.scale[places]
            for place, column in zip(places, values.T, strict=True):
                at = problem.predictors.start + place
                matrices[:, patients, at] = column.reshape(len(numbers), -1)
        return Stacked(matrices)

    def _changing(self) -> dict[tuple[str, ...], list[int]]:
        """The design's columns that read an imputed value, grouped by what they read."""
        groups: dict[tuple[str, ...], list[int]] = {}
        for place, column in enumerate(self.problem.columns):
            read = names(column.node)
            if any(len(self.imputations.rows.get(name, ())) for name in read):
                groups.setdefault(read, []).append(place)
        return groups


def _as_time_ratios(coefficients: Floats) -> tuple[Floats, Floats]:
    """Weibull coefficients over the shape, and the log shape, with their derivatives."""
    shape = coefficients[:, _SHAPE, None]
    values = coefficients / shape
    slopes = np.eye(values.shape[1]) / shape[..., None]
    slopes[:, :, _SHAPE] = -values / shape
    values[:, _SHAPE], slopes[:, _SHAPE, _SHAPE] = np.log(shape[:, 0]), 1 / shape[:, 0]
    return values, slopes


def _mean_of(fits: Solution) -> Solution:
    return Solution(*(array.mean(axis=0, keepdims=True) for array in vars(fits).values()))


def search_forms(imputed: ImputedRegressionData, selection: Selection | None) -> FormSearch:
    """The usual cycles of tests, on likelihood ratios pooled over the first imputations."""
    search = FormSearch(imputed.first, selection, imputed.counts)
    others = islice(imputed.problems(), 1, IMPUTATIONS_FOR_FORMS)
    linear = search.fits.in_model
    search.fits = _PooledFits([search.fits, *(FormFits(p, imputed.counts, linear) for p in others)])
    search.run()
    return search


class _PooledFits(FormFits):
    """The same current model in each imputation, for a batch of one."""

    def __init__(self, each: Sequence[FormFits]) -> None:
        self.each, self.in_model = each, np.all([one.in_model for one in each], axis=0)

    def settle(self, resamples: Ints, columns: Flags) -> None:
        for one in self.each:
            one.settle(resamples, columns)
        self.in_model = np.all([one.in_model for one in self.each], axis=0)

    def deviances(self, resamples: Ints, models: Flags) -> tuple[Floats, Ints]:
        """Mean deviances, deflated as D2 deflates the best model's gain over the last one."""
        found = [one.deviances(resamples, models) for one in self.each]
        deviances = np.array([deviance[0] for deviance, _ in found])
        mean = deviances.mean(axis=0)
        increase = rubin.chi_square_d2(deviances[:, -1] - deviances[:, mean.argmin()], 1).increase
        return mean[None] / (1 + increase), found[0][1]
