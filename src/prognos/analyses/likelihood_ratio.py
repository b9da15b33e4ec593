"""The likelihood-ratio test between two recipes, where one's model lies within the other's."""

from dataclasses import replace

import numpy as np

from prognos.expressions.formula import Formula
from prognos.internal_validation.prepared_data import PreparedData
from prognos.measures.intervals import chi_square_test
from prognos.missing.pooling import pool_estimates
from prognos.numerics.arrays import Floats
from prognos.numerics.fitting.design import Design, Shared
from prognos.numerics.fitting.risk_sets import SubdistributionLikelihood
from prognos.numerics.fitting.solver import estimable, maximise
from prognos.recipes.procedure import Recipe
from prognos.recipes.regression.imputed import ImputedRegressionData
from prognos.recipes.regression.problem import RegressionData
from prognos.recipes.regression.procedure import RegressionProcedure
from prognos.recipes.regression.recipes import Regression
from prognos.results.estimate import Estimate


def likelihood_ratio(
    first: tuple[Recipe, Formula], second: tuple[Recipe, Formula], fitting: PreparedData
) -> Estimate | None:
    """The test of the larger formula's further terms, before any penalty or shrinkage.

    None unless both are one kind of regression, and one design spans the other. Under
    imputation the statistics are pooled by D2.
    """
    (one, _), (other, _) = first, second
    if not (isinstance(one, Regression) and isinstance(other, Regression)):
        return None
    if type(one) is not type(other) or _plain(one) != _plain(other):
        return None
    if any(factor.kind in ("fp", "shape") for _, f in (first, second) for factor in f.factors):
        return None
    small, large = sorted(
        (_problems(_plain(one), formula, fitting) for _, formula in (first, second)),
        key=lambda problems: len(problems[0].columns),
    )
    df = int(large[0].usable(large[0].everyone).sum() - small[0].usable(small[0].everyone).sum())
    if df < 1 or not _spans(large[0], small[0]):
        return None
    if one.selection or other.selection:
        return Estimate.undefined("Terms are selected from the data, so it has no valid P value.")
    if isinstance(large[0].family.likelihood, SubdistributionLikelihood):
        note = "Approximate: Fine and Gray's weighted likelihood is not a true one."
    else:
        note = ""
    gains = 2 * (_logliks(large, fitting) - _logliks(small, fitting))
    method = "likelihood ratio, before any penalty or shrinkage"
    tests = [chi_square_test(max(gain, 0), df * len(large), method, note) for gain in gains]
    return pool_estimates([{"test": test} for test in tests])["test"]


def _plain(recipe: Regression) -> Regression:
    """The kind of regression alone, without the steps that learn from the outcome."""
    return replace(recipe, formula="1", selection=None, shrinkage=None, penalty=None)


def _problems(recipe: Regression, formula: Formula, fitting: PreparedData) -> list[RegressionData]:
    procedure = fitting.bind_as_first_imputed(recipe, formula)
    assert isinstance(procedure, RegressionProcedure)
    return procedure.problems


def _spans(large: RegressionData, small: RegressionData) -> bool:
    columns = [one.design.matrix[:, one.predictors] for one in (large, small)]
    both = Shared(np.hstack(columns))  # centred, so that no constant is needed
    return not estimable(both.gram(large.everyone))[0, len(large.columns) :].any()


def _logliks(problems: list[RegressionData], fitting: PreparedData) -> Floats:
    """The maximum in each imputation, summed over the causes."""
    cohort, imputations = fitting.cohort, fitting.completed.imputations

    def maximum(problem: RegressionData, design: Design) -> float:
        everyone, likelihood = problem.everyone, problem.family.likelihood
        fit = maximise(
            likelihood, design, everyone, problem.start, in_model=problem.usable(everyone)
        )
        return float(problem.family.loglik(fit.loglik, problem.everyone.sum(axis=1))[0])

    def maxima(problem: RegressionData) -> list[float]:
        if imputations is None:
            return [maximum(problem, problem.design)]
        imputed = ImputedRegressionData(
            problem, imputations.take(cohort.rows), problem.everyone[0], cohort.rows
        )
        return [maximum(problem, design) for design in imputed.each()]

    return np.sum([maxima(problem) for problem in problems], axis=0)
