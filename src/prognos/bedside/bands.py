"""Bands for the predictors that a model takes as smooth."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import pairwise

import numpy as np

from prognos.bedside.items import ChartItem, Predictor, State, bands_at
from prognos.data.columns import Columns
from prognos.errors import PrognosError
from prognos.numerics.arrays import Floats

_GRID = 401
_BANDS, _BANDS_IN_INTERACTION = 8, 5  # the second, where measurements interact


def banded(item: ChartItem, given: Mapping[str, Sequence[float]], columns: Columns) -> ChartItem:
    """The item with states for every predictor. `columns` may be empty.

    Unless they are given, cuts are round numbers at which the effect has changed by equal steps.
    A band is scored at the median of the patients in it, or else at its middle.
    """
    predictors = []
    for place, predictor in enumerate(item.predictors):
        if not predictor.states:
            cuts = given.get(predictor.field.name) or _cuts(item, place, given)
            low, high = _span(predictor, given)
            if cuts[0] <= low or cuts[-1] > high:
                raise PrognosError(
                    f"The bands of '{predictor.field.name}' must be cut within its range, above "
                    f"{low:g} and up to {high:g}.",
                    remedy="Move the cuts, or widen the range with ranges.",
                    option="bands",
                )
            states = bands_at(predictor.field, [(cut, False) for cut in cuts])
            patients = np.asarray(columns.get(predictor.field.name, np.zeros(0)))
            edges = pairwise([-math.inf, *cuts, math.inf])
            placed = (
                _placed(predictor, replace(state, ends=ends), low, high, patients)
                for state, ends in zip(states, edges, strict=True)
            )
            predictor = replace(predictor, states=tuple(placed))
        predictors.append(predictor)
    return replace(item, predictors=tuple(predictors))


def _span(predictor: Predictor, given: Mapping[str, Sequence[float]]) -> tuple[float, float]:
    """Without a range, the outer bands are taken to be as wide as their neighbours."""
    cuts = given.get(predictor.field.name, ())
    if predictor.field.low is None and len(cuts) > 1:
        return 2 * cuts[0] - cuts[1], 2 * cuts[-1] - cuts[-2]
    return predictor.span()


def _placed(predictor: Predictor, band: State, low: float, high: float, patients: Floats) -> State:
    assert band.ends is not None
    inside = patients[(patients >= band.ends[0]) & (patients < band.ends[1])]
    low, high = max(low, band.ends[0]), min(high, band.ends[1])
    if predictor.is_whole and high == band.ends[1] and high.is_integer() and high - 1 >= low:
        high -= 1
    value = float(np.median(inside)) if len(inside) else (low + high) / 2
    return replace(band, value=value, ends=(low, high))


def _cuts(item: ChartItem, place: int, given: Mapping[str, Sequence[float]]) -> list[float]:
    predictor = item.predictors[place]
    values = [
        [state.value for state in other.states] or np.linspace(*_span(other, given), 3).tolist()
        for other in item.predictors
    ]
    low, high = predictor.span()
    # The grid is finest at the low end, where logarithms and powers change fastest.
    grid = low + (high - low) * np.linspace(0, 1, _GRID) ** 3
    values[place] = grid.tolist()
    effects = np.moveaxis(item.effects(values), place, 0).reshape(_GRID, -1)
    change = np.append(0, np.abs(np.diff(effects, axis=0)).max(axis=1).cumsum())
    count = (
        _BANDS if sum(not other.states for other in item.predictors) == 1 else _BANDS_IN_INTERACTION
    )
    ends = np.interp(np.linspace(0, change[-1], count + 1), change, grid)
    cuts = {
        _rounded(
            ends[at], min(ends[at] - ends[at - 1], ends[at + 1] - ends[at]), predictor.is_whole
        )
        for at in range(1, count)
    }
    cuts.update(value for value, is_below in predictor.cut_points if not is_below)
    return sorted(cut for cut in cuts if low < cut <= high) or [high]


def _rounded(value: float, room: float, is_whole: bool) -> float:
    """To a multiple of the largest 1, 2 or 5 times a power of ten that fits the room."""
    room = max(room, 1.0 if is_whole else 1e-12)
    power = 10.0 ** math.floor(math.log10(room))
    step = max(power * factor for factor in (1, 2, 5) if factor == 1 or power * factor <= room)
    return float(f"{round(value / step) * step:.12g}")
