"""Brant's (1990) test: whether a term has one odds ratio wherever the outcome is cut in two."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy.special import expit

from prognos.analyses.checks.terms import GLOBAL, ChiSquareTest, UnpenalisedFit, quadratic_form
from prognos.numerics import rubin
from prognos.numerics.arrays import Flags, Floats
from prognos.numerics.fitting.design import Shared
from prognos.numerics.fitting.likelihoods import Bernoulli
from prognos.numerics.fitting.solver import invert, maximise
from prognos.numerics.rubin import LARGE_SAMPLE
from prognos.recipes.regression.summary import wald_table

_TEST = "proportional odds"
_SEPARATED = "Not tested: at some cut it predicts some patients' outcomes perfectly."


def check_odds(refit: UnpenalisedFit) -> tuple[list[ChiSquareTest], pd.DataFrame]:
    """The test of each term and of all, and each column's coefficient at each cut."""
    data, observed = refit.data, refit.data.observed
    design = Shared(
        np.column_stack([np.ones(observed.size), data.design.matrix[:, data.predictors]])
    )
    reached = [(observed.codes >= cut) * 1.0 for cut in range(1, len(observed.levels))]
    start = np.zeros((1, design.width))
    fits = [
        maximise(data.family.weighted(Bernoulli(own)), design, data.everyone, start)
        for own in reached
    ]
    values = np.concatenate([fit.coefficients for fit in fits])
    covariance = _joint_covariance(refit, design, reached, expit(design.linear(values)))
    drift = np.pad(np.concatenate([fit.drift[:, 1:] for fit in fits]), ((0, 0), (len(fits), 0)))
    diverges = data.diverging(drift)[:, data.predictors]

    def test(name: str, columns: Flags) -> ChiSquareTest:
        picked = np.eye(design.width)[1:][columns]
        contrasts = np.kron(np.diff(np.eye(len(fits)), axis=0), picked)
        variance = contrasts @ covariance @ contrasts.T
        size = np.sqrt(np.abs(np.diag(variance)))
        found = quadratic_form(contrasts @ values.ravel() / size, variance / np.outer(size, size))
        return refit.tested(ChiSquareTest(name, _TEST, *found))

    tests, tested = [], np.zeros(design.width - 1, dtype=bool)
    for term, columns in zip(data.terms, data.of_term[:, data.predictors], strict=True):
        if diverges[:, columns].any():
            tests.append(ChiSquareTest(term.name, _TEST, note=_SEPARATED))
        else:
            tests.append(test(term.name, columns))
            tested |= columns
    if tested.any():
        tests.append(test(GLOBAL, tested))
    errors = np.sqrt(np.abs(np.diag(covariance))).reshape(values.shape)
    values, errors = (
        np.where(diverges, np.nan, own[:, 1:] / data.scale) for own in (values, errors)
    )
    rows = [
        (column.name, level, values[cut, place], errors[cut, place])
        for place, column in enumerate(data.columns)
        for cut, level in enumerate(observed.levels[1:])
    ]
    return tests, pd.DataFrame(rows, columns=["term", "outcome_class", "coefficient", "se"])


def _joint_covariance(
    refit: UnpenalisedFit, design: Shared, reached: Sequence[Floats], risks: Floats
) -> Floats:
    """Of all the cuts' coefficients: Brant's own, or under weights or clusters the sandwich."""
    family, everything = refit.data.family, np.ones((1, design.width), dtype=bool)
    weights = family.case_weights(np.ones(design.size))
    inverses = invert(design.gram(weights * risks * (1 - risks)), everything)
    if family.is_robust:
        influences = (
            inverse @ design.matrix.T * (weights * (own - risk))
            for inverse, own, risk in zip(inverses, reached, risks, strict=True)
        )
        return family.observed.covariance(np.concatenate(list(influences)))

    def between(first: int, second: int) -> Floats:
        shared = risks[max(first, second)] * (1 - risks[min(first, second)])
        return np.asarray(inverses[first] @ design.gram(shared[None])[0] @ inverses[second])

    cuts = range(len(risks))
    return np.block([[between(first, second) for second in cuts] for first in cuts])


def odds_ratios(imputations: Sequence[pd.DataFrame]) -> pd.DataFrame:
    """The coefficients at each cut, pooled, with their limits and ratios."""
    first = imputations[0]
    df: Floats | float = LARGE_SAMPLE
    values, se = (np.array([own[name] for own in imputations]) for name in ("coefficient", "se"))
    if len(imputations) > 1:
        pooled = rubin.pool(values, se**2)
        values, se, df = pooled.estimate, pooled.se, pooled.df
    table = wald_table(
        list(first["term"]), values.ravel(), se.ravel(), df, ratios=True, intercepts=0
    )
    table.insert(1, "outcome_class", first["outcome_class"])
    return table.drop(columns="p")
