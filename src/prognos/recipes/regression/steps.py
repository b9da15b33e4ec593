"""The steps of a regression that learn from the outcome, in their order, for any sample."""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from prognos.errors import PrognosError
from prognos.numerics.arrays import Floats
from prognos.numerics.fitting.design import Shared, Stacked
from prognos.numerics.fitting.likelihoods import Along
from prognos.numerics.fitting.solver import CLOSE, Solution, maximise
from prognos.recipes.regression.data import RegressionData
from prognos.recipes.regression.forms import OUT, candidate_df, shaped_names
from prognos.recipes.regression.penalties import SHRINK, Penalty, Tunable
from prognos.recipes.regression.samples import FitRequest, RegressionSample, SelectedTerms
from prognos.recipes.regression.selection import Selection, path_table

Shrinkage = Literal["heuristic", "bootstrap"]

RESAMPLES = 200
# Within a resample the factor's Monte Carlo error averages out over the validation.
INNER_RESAMPLES = 25


@dataclass(frozen=True)
class RegressionSteps:
    """Selection and the choice of forms, then the fit with any penalty, then shrinkage."""

    selection: Selection | None
    shrinkage: Shrinkage | None
    seed: int
    penalty: Penalty | None = None

    def run(self, sample: RegressionSample) -> SelectedTerms:
        """One model for each resample, however many imputations it has (Wood 2008)."""
        if isinstance(self.penalty, Tunable):
            return self._tune(sample, self.penalty)
        selected = replace(self._select(sample), firth=self.penalty == "firth")
        if self.shrinkage is None:
            return selected
        if self.shrinkage == "heuristic":
            absent = (~selected.usable[:, sample.data.predictors]).sum(axis=1)
            candidates = sum(map(candidate_df, sample.data.terms)) - absent
            offered = selected.in_model if selected.forms else selected.usable
            noise = candidates * sample.design_effect(offered)
            factor = heuristic_factor(sample.chi_square(selected), noise)
        else:
            factor = np.array([self._mean_slope(sample, row) for row in range(len(sample.counts))])
        return replace(selected, solution=sample.shrunk(selected.solution, factor), factor=factor)

    def _select(self, sample: RegressionSample) -> SelectedTerms:
        request = FitRequest(
            self.penalty == "firth", sample.numbers is None, self.shrinkage == "heuristic"
        )
        if shaped_names(sample.data.terms):
            search, fits = sample.search_forms(self.selection, request)
            selected = SelectedTerms(
                fits, sample.pooled(fits), search.usable, search.fits.in_model, forms=search
            )
            if self.selection is not None:
                selected.included, selected.path = search.forms != OUT, path_table(search.steps)
            return selected
        if self.selection is not None:
            return sample.select(self.selection, request)
        fits = sample.fit(sample.usable, request)
        return SelectedTerms(fits, sample.pooled(fits), sample.usable, sample.usable)

    def _tune(self, sample: RegressionSample, penalty: Tunable) -> SelectedTerms:
        tuned, fits = sample.tune(penalty, self.seed)
        selected = SelectedTerms(fits, tuned.solution, tuned.varying, tuned.varying, tuned=tuned)
        if penalty.share:
            selected.in_model = (tuned.solution.coefficients != 0) | sample.data.is_baseline
            starts = [own.start for own in sample.data.spans]
            selected.included = np.logical_or.reduceat(selected.in_model, starts, axis=1)
        return selected

    def _mean_slope(self, sample: RegressionSample, row: int) -> float:
        """The mean calibration slope, in these patients, of models made from resamples of them."""
        place = 0 if sample.numbers is None else sample.numbers[row] + 1
        resamples = INNER_RESAMPLES if place else RESAMPLES
        slopes: list[float] = []
        for inner, tested in sample.resampled(row, resamples, self.seed, place):
            slopes.extend(_slopes(tested, sample.counts[row, None], self._select(inner).solution))
        if not np.isnan(slopes).all():
            return max(float(np.nanmean(slopes)), 0.0)
        if not place and self.selection is None and sample.data.terms:
            raise PrognosError(
                "No resample has a calibration slope, so there is no bootstrap shrinkage factor.",
                remedy=("Use ", SHRINK, " for the heuristic one."),
                option="shrink",
            )
        return 0.0

    def describe(self) -> list[str]:
        """Sentences for the methods."""
        factor = {
            "heuristic": "the heuristic factor on the candidate degrees of freedom "
            "(van Houwelingen and le Cessie 1990)",
            "bootstrap": f"the mean calibration slope of {RESAMPLES} bootstrap models "
            f"({INNER_RESAMPLES} within each resample of the validation)",
        }
        sentences = [self.selection.describe()] if self.selection else []
        if self.shrinkage:
            sentences.append(
                f"Coefficients were shrunk by {factor[self.shrinkage]}, and the intercept or "
                "baseline was estimated again."
            )
        return sentences + self._describe_penalty()

    def _describe_penalty(self) -> list[str]:
        if self.penalty is None:
            return []
        if not isinstance(self.penalty, Tunable):
            return [
                "The coefficients had Firth's penalty (Firth 1993), with limits and P values from "
                "the profile penalised likelihood (Heinze and Schemper 2002). Any choice among "
                "models was made before it, by the ordinary likelihood."
            ]
        return self.penalty.describe()


def heuristic_factor(chi_square: Floats, candidate_df: Floats | float) -> Floats:
    """(χ² - df)/χ² (van Houwelingen and le Cessie 1990), or 0 where that is negative."""
    return 1 - candidate_df / np.maximum(chi_square, np.maximum(candidate_df, 1e-300))


def _slopes(data: RegressionData, counts: Floats, models: Solution) -> Floats:
    """Each model's calibration slope in the patients of one row of counts; NaN if it has none."""
    effects = ~data.is_baseline
    if data.family.equations > 1:
        return _common_slopes(data, counts, models)
    linear = data.design.linear(models.coefficients * effects)
    moves = data.design.linear(models.drift)
    usual = np.median(moves, axis=1, keepdims=True)
    counts = counts * (np.abs(moves - usual) < 1e-3)  # not those at a limiting risk
    linear -= (np.vecdot(linear, counts) / np.maximum(counts.sum(axis=1), 1))[:, None]
    own = data.design.matrix[:, data.is_baseline]
    baseline = np.broadcast_to(own, (len(linear), *own.shape))
    varies = np.vecdot(linear**2, counts) > 1e-12
    fit = maximise(
        data.likelihood,
        Stacked(np.concatenate([baseline, linear[..., None]], axis=2)),
        counts,
        np.tile(np.append(data.family.start, 1), (len(linear), 1)),
        in_model=np.repeat(varies[:, None], baseline.shape[2] + 1, axis=1),
        tolerance=CLOSE,
    )
    return np.where(varies & ~fit.separated, fit.coefficients[:, -1], np.nan)


def _common_slopes(data: RegressionData, counts: Floats, models: Solution) -> Floats:
    """The one factor on all of a model's equations that fits best, with new intercepts."""
    effects, baseline = models.coefficients * ~data.is_baseline, np.eye(len(data.owners))
    slopes = np.full(len(effects), np.nan)
    for place in np.flatnonzero(effects.any(axis=1) & ~models.separated):
        directions = np.vstack([baseline[data.is_baseline], effects[place]])
        along = Along(data.likelihood, data.design, directions)
        start = np.append(models.coefficients[place, data.is_baseline], 1)[None]
        fit = maximise(
            along, Shared(data.design.matrix @ directions.T), counts, start, tolerance=CLOSE
        )
        slopes[place] = np.nan if fit.separated[0] else fit.coefficients[0, -1]
    return slopes
