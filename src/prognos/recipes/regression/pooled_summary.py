"""The final model of a regression on imputed data, and what it reports."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from prognos.numerics import rubin
from prognos.numerics.arrays import Floats
from prognos.numerics.fitting.solver import Solution
from prognos.recipes.regression.families import HazardFamily, LinearFamily
from prognos.recipes.regression.fitted import Coefficients, equation_of
from prognos.recipes.regression.imputed import IMPUTATIONS_FOR_FORMS, ImputedRegressionData
from prognos.recipes.regression.penalties import Lasso, Ridge
from prognos.recipes.regression.pooled_steps import IMPUTATIONS_FOR_TUNING
from prognos.recipes.regression.procedure import RegressionProcedure, refuse_separation
from prognos.recipes.regression.steps import SelectedTerms
from prognos.recipes.regression.summary import (
    FIRTH_NOTE,
    by_cause,
    coefficient_table,
    summarise_fit,
)
from prognos.results.result import Result

# For each cause: the problem, the pooled choice, and each imputation's unshrunk fit.
PooledCause = tuple[ImputedRegressionData, SelectedTerms, Solution]


def summarise_pooled_fit(first: RegressionProcedure, causes: Sequence[PooledCause]) -> Result:
    """As a regression's usual account, with Barnard-Rubin intervals and the missing information."""
    steps, is_tuned = first.steps, causes[0][1].tuned is not None
    fits, tables = [], []
    for imputed, chosen, each in causes:
        refuse_separation(imputed.problem, each)
        in_model = chosen.in_model[0]
        unknown = np.full((imputed.m, len(in_model), len(in_model)), np.nan)
        covariances = unknown if is_tuned else imputed.covariances(each, in_model)
        fits.append(pooled_fit(imputed, chosen, each, covariances))
        if not is_tuned:
            tables.append(_coefficients(fits[-1], imputed, each, covariances))
    model = equation_of(fits, first.cohort, first.formula, first.method)
    told = (steps if is_tuned else replace(steps, penalty=None)).describe()
    summary = summarise_fit(
        model, fits, [one for _, one, _ in causes], first.basis, first.method, told
    )
    if not is_tuned:
        pooled = by_cause(tables)
        summary.tables["coefficients"][list(pooled.columns)] = pooled
        summary.tables["fit"]["chi_square"] = [
            imputed.chi_square(each, chosen.in_model[0]) for imputed, chosen, each in causes
        ]
    if steps.penalty == "firth":
        summary.notes.append(FIRTH_NOTE)
    summary.methods += _methods(first, causes[0][0].m)
    return summary


def _methods(first: RegressionProcedure, m: int) -> list[str]:
    penalty, sentences = first.steps.penalty, []
    if isinstance(penalty, Ridge | Lasso):
        sentences.append("Coefficients and the baseline are the means over the imputations.")
        if penalty.strength is None:
            sentences.append(
                "All had one strength of penalty, the geometric mean of those tuned in the first "
                f"{min(m, IMPUTATIONS_FOR_TUNING)}; the tuning curve is that of the first."
            )
    else:
        sentences.append(
            "Coefficients and the baseline were pooled over the imputations by Rubin's rules "
            "(Rubin 1987), with small-sample degrees of freedom (Barnard 1999), and the likelihood "
            "ratio by the D3 statistic (Meng 1992)."
        )
    if penalty == "firth":
        sentences.append("Each fit had Firth's penalty (Firth 1993). Limits are of the Wald kind.")
    if first.basis.knots:
        sentences.append("All imputations had the same knots.")
    if first.shaped:
        sentences.append(
            f"Choices among models used likelihood ratios averaged over the first "
            f"{min(m, IMPUTATIONS_FOR_FORMS)} imputations, deflated for the variation between them."
        )
    elif first.steps.selection:
        sentences.append(
            "Selection used Wald tests pooled over the imputations (D1; Reiter 2007; Wood 2008), "
            "each as the chi-square with its P value."
        )
    return sentences


def pooled_fit(
    imputed: ImputedRegressionData, chosen: SelectedTerms, each: Solution, covariances: Floats
) -> Coefficients:
    """The pooled choice, with Rubin's covariance and the mean of the imputations' baselines."""
    problem, family = imputed.problem, imputed.family
    fit = Coefficients.of(problem, chosen)
    factors = np.where(problem.is_baseline | (chosen.factor is None), 1, chosen.factor or 0)
    covariance = imputed.total_covariance(each, covariances) * np.outer(factors, factors)
    linears = imputed.linears(chosen.solution.coefficients)
    if isinstance(family, HazardFamily):
        steps = (family.likelihood.baseline_steps(one, imputed.counts) for one in linears)
        fit = replace(fit, steps=np.sum([one.sum(axis=0) for one in steps], axis=0) / imputed.m)
    if isinstance(family, LinearFamily):
        squares = sum(((family.values - one) ** 2).sum() for one in linears)
        fit = replace(
            fit, residual_variance=squares / imputed.m / imputed.complete_df(fit.in_model)
        )
    return replace(fit, covariance=covariance)


def _coefficients(
    fit: Coefficients, imputed: ImputedRegressionData, each: Solution, covariances: Floats
) -> pd.DataFrame:
    natural = [
        replace(fit, coefficients=coefficients, covariance=covariance).natural(0.0)
        for coefficients, covariance in zip(each.coefficients, covariances, strict=True)
    ]
    values = np.array([one for one, _ in natural])
    variances = np.array([np.diag(covariance) for _, covariance in natural])
    pooled = rubin.pool(values, variances, imputed.complete_df(fit.in_model))
    table = coefficient_table(fit, pooled.df)
    shown = slice(len(pooled.df) - len(table), None)  # a Cox model has no intercept
    return table.assign(df=pooled.df[shown], missing_information=pooled.missing_information[shown])
