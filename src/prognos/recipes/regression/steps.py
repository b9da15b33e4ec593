"""The steps of a regression that learn from the outcome, run on a batch of resamples."""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
import pandas as pd

from prognos.errors import PrognosError
from prognos.numerics.arrays import Flags, Floats
from prognos.numerics.draws import Purpose, resample_of, stream
from prognos.numerics.fitting.design import blocks
from prognos.numerics.fitting.solver import CLOSE, EXACT, Solution
from prognos.recipes.regression import shrinkage
from prognos.recipes.regression.firth import fit_firth
from prognos.recipes.regression.form_candidates import candidate_df, shaped_names
from prognos.recipes.regression.form_search import OUT, FormSearch
from prognos.recipes.regression.penalties import Lasso, Penalty, Ridge
from prognos.recipes.regression.problem import RegressionData
from prognos.recipes.regression.refit_search import RefitSearch
from prognos.recipes.regression.selection import Selection, path_table
from prognos.recipes.regression.tuning import FOLDS, Tuned, Tuner

Shrinkage = Literal["heuristic", "bootstrap"]

_CELLS_AT_ONCE = 1_000_000


@dataclass
class SelectedTerms:
    """What the steps made of each resample."""

    solution: Solution
    usable: Flags  # the columns that it could estimate
    in_model: Flags  # those in its model
    included: Flags | None = None  # by term, under selection
    path: pd.DataFrame | None = None  # the first resample's selection
    factor: Floats | None = None
    unshrunk: Solution | None = None
    forms: FormSearch | None = None  # under fp() or shape()
    tuned: Tuned | None = None  # under ridge or lasso
    firth: bool = False

    @classmethod
    def of_forms(cls, forms: FormSearch, solution: Solution) -> "SelectedTerms":
        """After a search of forms, which also made any selection."""
        chosen = cls(solution, forms.usable, forms.fits.in_model, forms=forms)
        if forms.selection is not None:
            chosen.included, chosen.path = forms.forms != OUT, path_table(forms.steps)
        return chosen


@dataclass(frozen=True)
class Steps:
    """Selection and the choice of forms, then the fit with any penalty, then shrinkage."""

    selection: Selection | None
    shrinkage: Shrinkage | None
    seed: int
    penalty: Penalty | None = None

    def run(self, problem: RegressionData, counts: Floats, numbers: range | None) -> SelectedTerms:
        """`numbers` are those of the resamples; None stands for the final, exact fit."""
        if isinstance(self.penalty, Ridge | Lasso):
            return self.tuned_choice(
                problem, Tuner(problem, self.penalty, self.seed).run(counts, numbers)
            )
        chosen = self._select(problem, counts, exact=numbers is None)
        if self.shrinkage is None:
            return chosen
        if self.shrinkage == "heuristic":
            fitted = problem.family.loglik(chosen.solution.loglik, counts.sum(axis=1))
            absent = (~chosen.usable[:, problem.predictors]).sum(axis=1)
            candidates = sum(map(candidate_df, problem.terms)) - absent
            factor = shrinkage.heuristic_factor(
                2 * (fitted - problem.null_loglik(counts)), candidates
            )
        else:
            places = [None] if numbers is None else numbers
            factor = np.array(
                [self._mean_slope(problem, *one) for one in zip(counts, places, strict=True)]
            )
        solution = shrinkage.shrunk(problem, problem.design, counts, chosen.solution, factor)
        return replace(chosen, solution=solution, factor=factor, unshrunk=chosen.solution)

    def _select(self, problem: RegressionData, counts: Floats, *, exact: bool) -> SelectedTerms:
        if self.penalty is None:
            return self._by_likelihood(problem, counts, exact=exact)
        if self.selection is None and not shaped_names(problem.terms):
            usable = problem.usable(counts)
            return SelectedTerms(
                fit_firth(problem, counts, usable, exact=exact), usable, usable, firth=True
            )
        chosen = self._by_likelihood(problem, counts, exact=exact)
        solution = fit_firth(problem, counts, chosen.in_model, exact=exact)
        return replace(chosen, solution=solution, firth=True)

    def tuned_choice(self, problem: RegressionData, tuned: Tuned) -> SelectedTerms:
        """A ridge or lasso fit, with the columns and terms that it kept."""
        chosen = SelectedTerms(tuned.solution, tuned.varying, tuned.varying, tuned=tuned)
        if isinstance(self.penalty, Lasso):
            chosen.in_model = (tuned.solution.coefficients != 0) | problem.is_baseline
            chosen.included = chosen.in_model @ problem.of_term.T
        return chosen

    def _by_likelihood(
        self, problem: RegressionData, counts: Floats, *, exact: bool
    ) -> SelectedTerms:
        if shaped_names(problem.terms):
            forms = FormSearch(problem, self.selection, counts)
            forms.run()
            return SelectedTerms.of_forms(forms, forms.fits.solution)
        usable = problem.usable(counts)
        if self.selection is None:
            loglik = self.shrinkage == "heuristic"
            return SelectedTerms(
                problem.fit(counts, usable, exact=exact, loglik=loglik), usable, usable
            )
        search = RefitSearch(problem, self.selection, counts, usable, exact)
        included, path = self.selection.run(problem.terms, search, len(counts))
        search.polish(np.arange(len(counts)), EXACT if exact else CLOSE)
        return SelectedTerms(search.solution, usable, search.in_model, included, path)

    def _mean_slope(self, problem: RegressionData, counts: Floats, number: int | None) -> float:
        """The mean calibration slope, in these patients, of models made from resamples of them."""
        generator = stream(self.seed, Purpose.SHRINKAGE, 0 if number is None else number + 1)
        resamples = shrinkage.RESAMPLES if number is None else shrinkage.INNER_RESAMPLES
        slopes = []
        for some in blocks(resamples, len(counts), _CELLS_AT_ONCE):
            inner = resample_of(counts, generator, len(range(resamples)[some]))
            models = self._select(problem, inner, exact=False).solution
            slopes.append(shrinkage.slopes_in(problem, counts[None], models))
        found = np.concatenate(slopes)
        if np.isnan(found).all() and number is None and self.selection is None and problem.terms:
            raise PrognosError(
                "No resample has a calibration slope, so there is no bootstrap shrinkage factor.",
                remedy="Use .shrink() for the heuristic one.",
            )
        return 0.0 if np.isnan(found).all() else max(float(np.nanmean(found)), 0.0)

    def describe(self) -> list[str]:
        """Sentences for the methods."""
        factor = {
            "heuristic": "the heuristic factor on the candidate degrees of freedom "
            "(van Houwelingen and le Cessie 1990)",
            "bootstrap": f"the mean calibration slope of {shrinkage.RESAMPLES} bootstrap models "
            f"({shrinkage.INNER_RESAMPLES} within each resample of the validation)",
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
        if not isinstance(self.penalty, Ridge | Lasso):
            return [
                "The coefficients had Firth's penalty (Firth 1993), with limits and P values from "
                "the profile penalised likelihood (Heinze and Schemper 2002). Any choice among "
                "models was made before it, by the ordinary likelihood."
            ]
        kind = (
            "lasso penalty (Tibshirani 1996)"
            if isinstance(self.penalty, Lasso)
            else "ridge penalty (Hoerl and Kennard 1970)"
        )
        strength = (
            f"the strength with the lowest deviance in {FOLDS}-fold cross-validation"
            if self.penalty.strength is None
            else f"a strength of {self.penalty.strength:g}"
        )
        return [f"The coefficients of the standardised columns had a {kind}, at {strength}."]
