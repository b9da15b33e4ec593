"""Bands for the predictors that a model takes as smooth."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import pairwise

import numpy as np

from prognos.bedside.items import Item
from prognos.bedside.predictors import Predictor, State, bands_at
from prognos.data.columns import Columns
from prognos.errors import PrognosError
from prognos.numerics.arrays import Floats

_GRID = 401
_BANDS, _BANDS_IN_INTERACTION = 8, 5  # the second, where measurements interact


def banded(item: Item, given: Mapping[str, Sequence[float]], columns: Columns) -> Item:
    """The item with states for every predictor. `columns` may be empty.

    Unless they are given, cuts are round numbers at which the effect has changed by equal steps.
    A band is scored at the median of the patients in it, or else at its middle.
    """
    predictors = []
    for place, one in enumerate(item.predictors):
        if not one.states:
            cuts = given.get(one.field.name) or _cuts(item, place, given)
            low, high = _span(one, given)
            if cuts[0] <= low or cuts[-1] > high:
                raise PrognosError(
                    f"The bands of '{one.field.name}' must be cut within its range, above {low:g} "
                    f"and up to {high:g}.",
                    remedy="Move the cuts, or widen the range with ranges.",
                )
            states = bands_at(one.field, [(cut, False) for cut in cuts])
            patients = np.asarray(columns.get(one.field.name, np.zeros(0)))
            edges = pairwise([-math.inf, *cuts, math.inf])
            placed = (
                _placed(one, replace(state, ends=ends), low, high, patients)
                for state, ends in zip(states, edges, strict=True)
            )
            one = replace(one, states=tuple(placed))
        predictors.append(one)
    return replace(item, predictors=tuple(predictors))


def _span(one: Predictor, given: Mapping[str, Sequence[float]]) -> tuple[float, float]:
    """Without a range, the outer bands are taken to be as wide as their neighbours."""
    cuts = given.get(one.field.name, ())
    if one.field.low is None and len(cuts) > 1:
        return 2 * cuts[0] - cuts[1], 2 * cuts[-1] - cuts[-2]
    return one.span()


def _placed(one: Predictor, band: State, low: float, high: float, patients: Floats) -> State:
    assert band.ends is not None
    inside = patients[(patients >= band.ends[0]) & (patients < band.ends[1])]
    low, high = max(low, band.ends[0]), min(high, band.ends[1])
    if one.is_whole and high == band.ends[1] and high.is_integer() and high - 1 >= low:
        high -= 1
    value = float(np.median(inside)) if len(inside) else (low + high) / 2
    return replace(band, value=value, ends=(low, high))


def _cuts(item: Item, place: int, given: Mapping[str, Sequence[float]]) -> list[float]:
    one = item.predictors[place]
    values = [
        [state.value for state in other.states] or np.linspace(*_span(other, given), 3).tolist()
        for other in item.predictors
    ]
    low, high = one.span()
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
        _rounded(ends[at], min(ends[at] - ends[at - 1], ends[at + 1] - ends[at]), one.is_whole)
        for at in range(1, count)
    }
    cuts.update(value for value, is_below in one.cut_points if not is_below)
    return sorted(cut for cut in cuts if low < cut <= high) or [high]


def _rounded(value: float, room: float, is_whole: bool) -> float:
    """To a multiple of the largest 1, 2 or 5 times a power of ten that fits the room."""
    room = max(room, 1.0 if is_whole else 1e-12)
    power = 10.0 ** math.floor(math.log10(room))
    step = max(power * factor for factor in (1, 2, 5) if factor == 1 or power * factor <= room)
    return float(f"{round(value / step) * step:.12g}")
