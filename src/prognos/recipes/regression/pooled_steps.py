"""Selection and shrinkage on pooled tests, so that all imputations give one model (Wood 2008)."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice

import numpy as np

from prognos.errors import PrognosError
from prognos.missing.in_resamples import ImputedCohort
from prognos.numerics import rubin
from prognos.numerics.arrays import Flags, Ints
from prognos.numerics.draws import Purpose, resample_of, stream
from prognos.numerics.fitting.solver import Solution
from prognos.recipes.regression import shrinkage
from prognos.recipes.regression.firth import fit_firth
from prognos.recipes.regression.form_candidates import candidate_df, shaped_names
from prognos.recipes.regression.imputed import ImputedRegressionData, search_forms
from prognos.recipes.regression.penalties import Lasso, Ridge
from prognos.recipes.regression.selection import Action, Moves, Selection
from prognos.recipes.regression.steps import SelectedTerms, Steps
from prognos.recipes.regression.tuning import Tuned, Tuner

IMPUTATIONS_FOR_TUNING = 3
INNER_IMPUTATIONS = 5  # in the resamples that find a shrinkage factor within a resample


class PooledSearch:
    """Tests each term by D1, in the model that holds it."""

    def __init__(
        self, imputed: ImputedRegressionData, selection: Selection, fit: Callable[[Flags], Solution]
    ) -> None:
        self.imputed, self.selection, self.fit = imputed, selection, fit
        problem = imputed.problem
        self.of_term = problem.of_term & imputed.usable
        self.in_model = selection.first_terms(problem.terms) @ self.of_term | problem.is_baseline
        self.fits = fit(self.in_model)

    def move(self, action: Action, resamples: Ints, allowed: Flags) -> Moves:
        terms = np.flatnonzero(allowed[0])
        if action == "drop":
            statistics, sign = self._chi_squares(self.fits, self.in_model, terms), -1
        else:
            statistics, sign = [self._if_added(int(term)) for term in terms], 1
        df = self.of_term[terms].sum(axis=1).astype(float)
        gains = sign * self.selection.merit(np.array(statistics), df)
        if not gains.max(initial=0) > 0:
            return Moves(np.array([-1]), np.zeros(1), np.zeros(1))
        best = gains.argmax(axis=0, keepdims=True)
        self.in_model = self.in_model ^ self.of_term[terms[best[0]]]
        self.fits = self.fit(self.in_model)
        return Moves(terms[best], np.array(statistics)[best], df[best])

    def _if_added(self, term: int) -> float:
        in_model = self.in_model | self.of_term[term]
        return self._chi_squares(self.fit(in_model), in_model, [term])[0]

    def _chi_squares(self, fits: Solution, in_model: Flags, terms: Ints | list[int]) -> list[float]:
        """For each term, the chi-square that has the P value of its D1."""
        covariances, df = (
            self.imputed.covariances(fits, in_model),
            self.imputed.complete_df(in_model),
        )
        statistics = []
        for own in map(np.flatnonzero, self.of_term[terms]):
            statistic = 0.0
            if len(own):
                test = rubin.wald_d1(fits.coefficients[:, own], covariances[:, own][..., own], df)
                statistic = float(test.chi_square)
            statistics.append(float(np.nan_to_num(statistic)))
        return statistics


@dataclass(frozen=True)
class PooledSteps:
    """A regression's steps, run on all imputations of one sample together."""

    steps: Steps
    data: ImputedCohort

    def run(
        self, imputed: ImputedRegressionData, number: int | None
    ) -> tuple[SelectedTerms, Solution]:
        """The pooled choice, and each imputation's unshrunk fit. None numbers the final fit."""
        if isinstance(self.steps.penalty, Ridge | Lasso):
            return self.tuned_choice(imputed, self.steps.penalty, number)
        chosen, fits = self._select(imputed, exact=number is None)
        if self.steps.shrinkage is None:
            return chosen, fits
        if self.steps.shrinkage == "heuristic":
            chi_square = np.array(imputed.chi_square(fits, chosen.in_model[0]))
            candidates = sum(map(candidate_df, imputed.problem.terms)) - (~chosen.usable).sum()
            factor = float(shrinkage.heuristic_factor(chi_square, candidates))
        else:
            factor = self._mean_slope(imputed, number)
        solution, plain = imputed.shrunk(chosen.solution, factor), chosen.solution
        return replace(chosen, solution=solution, factor=np.array([factor]), unshrunk=plain), fits

    def _select(
        self, imputed: ImputedRegressionData, *, exact: bool
    ) -> tuple[SelectedTerms, Solution]:
        selection = self.steps.selection
        fit = partial(self._fit, imputed, exact)
        if shaped_names(imputed.problem.terms):
            forms = search_forms(imputed, selection)
            fits = fit(forms.fits.in_model[0])
            return SelectedTerms.of_forms(forms, imputed.pooled(fits)), fits
        usable = imputed.usable[None]
        if selection is None:
            fits = fit(usable[0])
            return SelectedTerms(imputed.pooled(fits), usable, usable), fits
        search = PooledSearch(imputed, selection, fit)
        included, path = selection.run(imputed.problem.terms, search, 1)
        return SelectedTerms(
            imputed.pooled(search.fits), usable, search.in_model[None], included, path
        ), search.fits

    def _fit(self, imputed: ImputedRegressionData, exact: bool, in_model: Flags) -> Solution:
        tests = self.steps.selection is not None
        if self.steps.penalty is None:
            return imputed.fit(in_model, exact=exact, quick=not (exact or tests))
        fits = []
        for problem in imputed.problems():
            fit = fit_firth(problem, imputed.counts, in_model[None], exact=exact or tests)
            fit.loglik = problem.family.likelihood.evaluate(
                problem.design, imputed.counts, fit.coefficients, loglik=True
            ).loglik
            fits.append(fit)
        return Solution.joined(fits)

    def tuned_choice(
        self, imputed: ImputedRegressionData, penalty: Ridge | Lasso, number: int | None
    ) -> tuple[SelectedTerms, Solution]:
        """One strength for all imputations, and the mean of their coefficients."""
        numbers = None if number is None else range(number, number + 1)

        def fitted(penalty: Ridge | Lasso, most: int) -> list[Tuned]:
            tuners = (Tuner(one, penalty, self.steps.seed) for one in imputed.problems())
            return [tuner.run(imputed.counts, numbers) for tuner in islice(tuners, most)]

        curve = None
        if penalty.strength is None:
            trials = fitted(penalty, IMPUTATIONS_FOR_TUNING)
            strength = float(np.exp(np.log([one.strength for one in trials]).mean()))
            penalty, curve = replace(penalty, strength=strength), trials[0].curve
        each = fitted(penalty, imputed.m)
        fits, df = (
            Solution.joined([one.solution for one in each]),
            np.mean([one.df for one in each]),
        )
        tuned = replace(each[0], solution=imputed.pooled(fits), curve=curve, df=float(df))
        return self.steps.tuned_choice(imputed.problem, tuned), fits

    def _mean_slope(self, imputed: ImputedRegressionData, number: int | None) -> float:
        """The mean slope, in these patients, of models from resamples that are imputed anew."""
        place = 0 if number is None else number + 1
        resamples = shrinkage.RESAMPLES if number is None else shrinkage.INNER_RESAMPLES
        m = imputed.m if number is None else min(imputed.m, INNER_IMPUTATIONS)
        random, slopes = stream(self.data.seed, Purpose.SHRINKAGE, place), []
        for turn, original in enumerate(imputed.problems()):
            for inner in range(turn, resamples, imputed.m):
                counts = resample_of(imputed.counts[0], random, 1)[0]
                try:
                    imputations = self.data.within(counts, m, Purpose.SHRINKAGE, place, inner)
                except PrognosError:  # the resample has no observed value of some column
                    continue
                sample = ImputedRegressionData(imputed.problem, imputations, counts, imputed.rows)
                model = self._select(sample, exact=False)[0].solution
                slopes.append(shrinkage.slopes_in(original, imputed.counts, model)[0])
        return 0.0 if np.isnan(slopes).all() else max(float(np.nanmean(slopes)), 0.0)
