"""How the prediction changes with each predictor, the others held at typical values."""

from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd

from prognos.data.cohort import Cohort
from prognos.data.columns import Categories, Column, Columns, as_categories, is_missing
from prognos.errors import PrognosError
from prognos.expressions.tree import MOST_DESIGN_COLUMNS
from prognos.models.class_links import class_link_of
from prognos.models.equation import Equation
from prognos.models.prediction import Model
from prognos.numerics.arrays import Floats

_POINTS = 41
_MOST_LEVELS = 30
_MOST_PREDICTORS = 60
_COLUMNS = ["predictor", "value", "level", "risk", "lower", "upper"]


def effects_table(model: Model, cohort: Cohort) -> pd.DataFrame:
    """Typical is the median, or the commonest level. A number spans its central 96%.

    Limits allow for the uncertainty of the coefficients and of any baseline hazard.
    """
    if len(model.predictors) > MOST_DESIGN_COLUMNS:  # the first few would say nothing of the rest
        return pd.DataFrame(columns=_COLUMNS)
    supplied = {name: cohort.columns[name] for name in model.predictors}
    known = {name: column[~is_missing(column)] for name, column in supplied.items()}
    by_level = {used.name for used in model.inputs if used.kind in ("category", "flag")}
    weights = cohort.observed.weights
    typical = {name: _typical(own, name in by_level, weights) for name, own in supplied.items()}
    pieces = []
    for name in model.predictors[:_MOST_PREDICTORS]:
        varied = _varied(known[name], name in by_level)
        columns = {other: held[np.zeros(len(varied), dtype=int)] for other, held in typical.items()}
        columns[name] = varied
        try:
            predicted = _predictions(model, columns)
        except PrognosError:  # such a patient cannot exist, as with log(a - b)
            continue
        piece = pd.DataFrame({"predictor": name}, index=range(len(varied)))
        if name in by_level or isinstance(varied, Categories):
            levels = as_categories(varied)
            piece["value"], piece["level"] = np.nan, np.array(levels.levels)[levels.codes]
        else:
            piece["value"], piece["level"] = np.asarray(varied), ""
        pieces += [piece.assign(**own) for own in predicted]
    return pd.concat(pieces, ignore_index=True) if pieces else pd.DataFrame(columns=_COLUMNS)


def _predictions(model: Model, columns: Columns) -> list[dict[str, Any]]:
    """The risks with their limits: one set, or one for each class of the outcome."""
    if isinstance(model, Equation) and (link := class_link_of(model)):
        figures = np.broadcast_arrays(model.class_risks(columns), *_limits(model, columns))
        return [
            {"outcome_class": level, "risk": risk, "lower": lower, "upper": upper}
            for level, risk, lower, upper in zip(link.levels, *figures, strict=True)
        ]
    risk, (lower, upper) = model.score(columns)[0], _limits(model, columns)
    return [{"risk": risk, "lower": lower, "upper": upper}]


def _typical(column: Column, by_level: bool, weights: Floats | None) -> Column:
    known = ~is_missing(column)
    column, weights = column[known], None if weights is None else weights[known]
    if by_level or isinstance(column, Categories):
        codes = as_categories(column).codes
        return column[[int((codes == np.bincount(codes, weights).argmax()).argmax())]]
    return np.quantile(np.asarray(column), [0.5], method="inverted_cdf", weights=weights)


def _varied(column: Column, by_level: bool) -> Column:
    if isinstance(column, Categories):
        present = np.flatnonzero(np.bincount(column.codes))[:_MOST_LEVELS]
        return Categories(present, column.levels, column.stored)
    if by_level:
        return np.unique(column)[:_MOST_LEVELS]
    low, high = np.quantile(np.asarray(column), [0.02, 0.98])
    return np.linspace(*((low, high) if low < high else (column.min(), column.max())), _POINTS)


def _limits(model: Model, columns: Columns) -> tuple[Floats | float, Floats | float]:
    with suppress(PrognosError):
        if isinstance(model, Equation):
            return model.limits(columns)
    return np.nan, np.nan
