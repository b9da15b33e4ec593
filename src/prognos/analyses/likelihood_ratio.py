"""The likelihood-ratio test between two recipes, where one's model lies within the other's."""

from dataclasses import replace

import numpy as np

from prognos.data.cohort import Cohort
from prognos.expressions.formula import Formula
from prognos.internal_validation.prepared_data import PreparedData
from prognos.measures.intervals import chi_square_test
from prognos.missing.pooling import pool_estimates
from prognos.numerics.arrays import Floats
from prognos.numerics.fitting.design import Shared
from prognos.numerics.fitting.solver import estimable, maximise
from prognos.recipes.procedure import Recipe
from prognos.recipes.regression.data import RegressionData
from prognos.recipes.regression.recipe import Regression, RegressionProcedure
from prognos.results.estimate import Estimate


def likelihood_ratio(
    first: tuple[Recipe, Formula], second: tuple[Recipe, Formula], prepared: PreparedData
) -> Estimate | None:
    """The test of the larger formula's further terms, before any penalty or shrinkage.

    None unless both are one kind of regression, and one design spans the other. Under
    imputation the statistics are pooled by D2.
    """
    (recipe, rival), formulas = (first[0], second[0]), (first[1], second[1])
    if not (isinstance(recipe, Regression) and isinstance(rival, Regression)):
        return None
    kinds = {factor.kind for formula in formulas for factor in formula.factors}
    if _plain(recipe) != _plain(rival) or kinds & {"fp", "shape"}:
        return None
    small, large = sorted(
        (_causes(_plain(recipe), formula, prepared) for formula in formulas),
        key=lambda causes: len(causes[0].columns),
    )
    df = int(large[0].usable(large[0].everyone).sum() - small[0].usable(small[0].everyone).sum())
    if df < 1 or not _spans(large[0], small[0]):
        return None
    if recipe.selection or rival.selection:
        return Estimate.undefined("Terms are selected from the data, so it has no valid P value.")
    note = ""
    if not large[0].family.has_true_likelihood:
        note = "Approximate: Fine and Gray's weighted likelihood is not a true one."
    gains = 2 * (_logliks(large, prepared) - _logliks(small, prepared))
    method = "likelihood ratio, before any penalty or shrinkage"
    tests = [chi_square_test(max(gain, 0), df * len(large), method, note) for gain in gains]
    return pool_estimates([{"test": test} for test in tests])["test"]


def _plain(recipe: Regression) -> Regression:
    """The kind of regression alone, without the steps that learn from the outcome."""
    return replace(recipe, formula="1", selection=None, shrinkage=None, penalty=None)


def _causes(recipe: Regression, formula: Formula, prepared: PreparedData) -> list[RegressionData]:
    procedure = prepared.bind_as_first_imputed(recipe, formula)
    assert isinstance(procedure, RegressionProcedure)
    return procedure.causes


def _spans(large: RegressionData, small: RegressionData) -> bool:
    columns = [data.design.matrix[:, data.predictors] for data in (large, small)]
    both = Shared(np.hstack(columns))  # centred, so that no constant is needed
    return not estimable(both.gram(large.everyone))[0, len(large.columns) :].any()


def _logliks(causes: list[RegressionData], prepared: PreparedData) -> Floats:
    """The maximum in each imputation, summed over the causes."""

    def maximum(data: RegressionData, cohort: Cohort) -> float:
        family, everyone, design = data.family, data.everyone, data.design
        if len(prepared.completed) > 1:
            design = data.design_of(cohort.columns, cohort.rows)
        fit = maximise(
            family.likelihood, design, everyone, data.start, in_model=data.usable(everyone)
        )
        return float(family.loglik(fit.loglik, everyone.sum(axis=1))[0])

    return np.array(
        prepared.completed.each(lambda cohort: sum(maximum(data, cohort) for data in causes))
    )
