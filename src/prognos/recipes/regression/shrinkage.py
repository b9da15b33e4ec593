"""Uniform shrinkage: one factor on all coefficients, then the baseline fitted again."""

import numpy as np

from prognos.numerics.arrays import Floats
from prognos.numerics.fitting.design import Design, Stacked
from prognos.numerics.fitting.solver import CLOSE, Solution, maximise
from prognos.recipes.regression.problem import RegressionData

RESAMPLES = 200
# Within a resample the factor's Monte Carlo error averages out over the validation.
INNER_RESAMPLES = 25
_FAR = 20  # steps along its drift that keep a separated fit at its limit


def heuristic_factor(chi_square: Floats, candidate_df: Floats | float) -> Floats:
    """(χ² - df)/χ² (van Houwelingen and le Cessie 1990), or 0 where that is negative."""
    return 1 - candidate_df / np.maximum(chi_square, np.maximum(candidate_df, 1e-300))


def slopes_in(problem: RegressionData, counts: Floats, models: Solution) -> Floats:
    """Each model's calibration slope in the patients of one row of counts; NaN if it has none."""
    effects = ~problem.is_baseline
    linear = problem.design.linear(models.coefficients * effects)
    moves = problem.design.linear(models.drift)
    usual = np.median(moves, axis=1, keepdims=True)
    counts = counts * (np.abs(moves - usual) < 1e-3)  # not those at a limiting risk
    linear -= (np.vecdot(linear, counts) / np.maximum(counts.sum(axis=1), 1))[:, None]
    baseline = np.broadcast_to(
        problem.family.baseline, (len(linear), *problem.family.baseline.shape)
    )
    varies = np.vecdot(linear**2, counts) > 1e-12
    fit = maximise(
        problem.family.likelihood,
        Stacked(np.concatenate([baseline, linear[..., None]], axis=2)),
        counts,
        np.tile(np.append(problem.family.start, 1), (len(linear), 1)),
        in_model=np.repeat(varies[:, None], baseline.shape[2] + 1, axis=1),
        tolerance=CLOSE,
    )
    return np.where(varies & ~fit.separated, fit.coefficients[:, -1], np.nan)


def shrunk(
    problem: RegressionData, design: Design, counts: Floats, fit: Solution, factor: Floats
) -> Solution:
    """The fit with its effects times `factor`. Its covariance stays that of the unshrunk fit."""
    drift = fit.drift * (factor > 0)[:, None]
    start = problem.start + factor[:, None] * (fit.coefficients - problem.start)
    start += _FAR * (1 - factor)[:, None] * drift
    again = maximise(
        problem.family.likelihood, design, counts, start, in_model=problem.is_baseline[None]
    )
    return Solution(again.coefficients, fit.covariance, fit.loglik, drift)
