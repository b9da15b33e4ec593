"""Proportional hazards, by whole term: the tests, and each effect over time."""

import numpy as np
import pandas as pd

from prognos.analyses.checks.refit import ChiSquareTest, UnpenalisedFit, score_statistics
from prognos.expressions.basis import design_matrix
from prognos.expressions.shapes import spline_columns
from prognos.expressions.tree import Name
from prognos.measures.intervals import Z
from prognos.numerics.arrays import Floats
from prognos.numerics.fitting.proportional_hazards import (
    EventTimes,
    TimeTransform,
    transformed_times,
)
from prognos.numerics.fitting.risk_sets import PartialLikelihood

GLOBAL = "All terms"
_AMPLE_EVENTS_PER_DF = 30
_KNOTS = (0.05, 0.35, 0.65, 0.95)
_FEWEST_GROUPS, _MOST_GROUPS, _FEWEST_IN_GROUP = 5, 25, 5


def check_hazards(
    refit: UnpenalisedFit, likelihood: PartialLikelihood, time: Floats, transform: TimeTransform
) -> tuple[list[ChiSquareTest], pd.DataFrame]:
    """A test for each term and one for all, and the table of smoothed residuals."""
    data, fit = refit.data, refit.solution
    events = EventTimes(likelihood, data.design, fit.coefficients[0])
    score, crossed, own = events.with_time(transformed_times(likelihood, time, transform))
    groups = np.vstack([data.of_term, np.ones(len(score), dtype=bool)])
    statistics = score_statistics(score, fit.covariance[0], crossed, own, groups)
    names = [*(term.name for term in data.terms), GLOBAL]
    too_few = "Its events fall at too few distinct times."
    tests = [
        ChiSquareTest(name, "", statistic, df, "" if df else too_few)
        for name, (statistic, df) in zip(names, statistics, strict=True)
    ]
    if tests[-1].df > 1 and events.deaths.sum() < _AMPLE_EVENTS_PER_DF * tests[-1].df:
        tests[-1] = tests[-1]._replace(note="With so few events per df, P tends to be too small.")
    return tests, _over_time(refit, events, likelihood.times)


def _over_time(refit: UnpenalisedFit, events: EventTimes, times: Floats) -> pd.DataFrame:
    """Scaled Schoenfeld residuals: means in groups of events, and a spline in their order."""
    deaths, total = events.deaths, events.deaths.sum()
    order = (np.cumsum(deaths) - deaths / 2) / total
    groups = (order * min(total // _FEWEST_IN_GROUP, _MOST_GROUPS)).astype(int)
    starts = np.flatnonzero(np.diff(groups, prepend=-1))
    directions, constant, single = _directions(refit)
    if len(starts) < _FEWEST_GROUPS or not directions.any(axis=0).all():
        return pd.DataFrame()
    information = np.linalg.inv(refit.solution.covariance[0])
    variance = total * np.linalg.inv(directions.T @ information @ directions)
    scaled = events.residuals @ (directions @ variance)
    sizes = np.add.reduceat(deaths, starts)
    at = np.add.reduceat(order * deaths, starts) / sizes
    basis, grid = _spline(order), _spline(at)
    inverse = np.linalg.pinv(basis.T @ (basis * deaths[:, None]))
    smooth = grid @ inverse @ (basis.T @ scaled) + constant
    margin = Z * np.sqrt(np.outer(np.vecdot(grid @ inverse, grid), np.diag(variance)))
    columns = {
        "term": np.array([term.name for term in refit.data.terms]),
        "scale": np.where(single, "log hazard ratio", "share of the fitted effect"),
        "time": np.interp(at, order, times)[:, None],
        "share_of_events": at[:, None],
        "residual": np.add.reduceat(scaled, starts) / sizes[:, None] + constant,
        "smooth": smooth,
        "lower": smooth - margin,
        "upper": smooth + margin,
        "constant": constant,
    }
    return pd.DataFrame(
        {name: np.broadcast_to(cells, smooth.shape).T.ravel() for name, cells in columns.items()}
    )


def _directions(refit: UnpenalisedFit) -> tuple[Floats, Floats, Floats]:
    """Each term as one column: its own or, if it has several, its linear predictor.

    Also the coefficient of that column, and whether the term has just one.
    """
    data, coefficients = refit.data, refit.solution.coefficients[0]
    single = data.of_term.sum(axis=1) == 1
    directions = data.of_term.T * np.where(single, data.scale[:, None], coefficients[:, None])
    return directions, np.where(single, data.of_term @ (coefficients / data.scale), 1), single


def _spline(order: Floats) -> Floats:
    columns = design_matrix(spline_columns(Name("order"), _KNOTS), {"order": order})
    return np.column_stack([np.ones(len(order)), columns])
