"""A model's effects, rounded to whole points (Labarère 2014)."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from prognos.bedside.chart import node_of, rows_of, states_of
from prognos.bedside.items import Item
from prognos.data.columns import Columns
from prognos.errors import PrognosError
from prognos.expressions.limits import check_limit
from prognos.expressions.text import to_text
from prognos.expressions.tree import Node, call, joined
from prognos.models.classes import RiskClasses
from prognos.models.equation import Equation
from prognos.models.fields import caption
from prognos.models.parts import Coefficient, Part
from prognos.models.transcription import transcribe
from prognos.numerics.arrays import Floats

RULES = ("smallest", "tenfold")
MOST_POINTS, _MOST_ROWS = 2_000, 500
_DUST = 1e-9  # keeps 10 x 0.45 a half, which rounds up
_VALUES_PER_BAND, _FEWEST_PATIENTS = 5, 30


_NAMES = {2: ("Low", "High"), 3: ("Low", "Intermediate", "High")}


@dataclass(frozen=True)
class Score:
    """Banded items, and the `unit` of effect that earns one point.

    The linear predictor of a total is `intercept` plus `slope` times it: see `calibrated`.
    """

    model: Equation
    items: Sequence[Item]
    effects: Sequence[Floats]  # of each item, in each of its cases
    unit: float = 1.0
    intercept: float = 0.0
    slope: float = 0.0

    @classmethod
    def of(cls, model: Equation, items: Sequence[Item]) -> "Score":
        """A score that has yet to be given its unit."""
        values = [[[s.value for s in states_of(one)] for one in item.predictors] for item in items]
        effects = [item.effects(own) for item, own in zip(items, values, strict=True)]
        if not any(np.ptp(own) > _DUST for own in effects):
            raise PrognosError("No predictor changes this model's risk, so it has no points score.")
        return cls(model, items, effects)

    @property
    def points(self) -> list[Floats]:
        """Each item's lowest-risk case has 0. Halves round up."""
        return [rounded((own - own.min()) / self.unit) for own in self.effects]

    @property
    def maximum(self) -> int:
        """The highest total."""
        return int(sum(own.max() for own in self.points))

    def by_rule(self, rule: str) -> "Score":
        """One point is the smallest effect, or a tenth of a unit of the linear predictor."""
        excess = np.concatenate([(own - own.min()).ravel() for own in self.effects])
        return replace(self, unit=float(excess[excess > _DUST].min()) if rule == RULES[0] else 0.1)

    def up_to(self, maximum: int) -> "Score":
        """The highest total is `maximum` or, where equal effects rule that out, just under it."""
        spans = np.array([np.ptp(own) for own in self.effects])
        # The total changes only at the units where some item's span is a half number of points.
        edges = np.unique(spans[:, None] / (np.arange(maximum + 1) + 0.5))
        edges = edges[edges > _DUST]
        units = np.append(spans.sum() / maximum, np.sqrt(edges[1:] * edges[:-1]))
        totals = sum(rounded(span / units) for span in spans)
        return replace(self, unit=float(units[np.where(totals <= maximum, totals, -1).argmax()]))

    @cached_property
    def nodes(self) -> dict[str, Node]:
        """The points of each item that has any, by the names of its predictors."""
        nodes: dict[str, Node] = {}
        for item, points in zip(self.items, self.points, strict=True):
            if points.any():
                name = ", ".join(to_text(one.field.node) for one in item.predictors)
                node = node_of(item.predictors, points)
                nodes[name] = call("+", nodes[name], node) if name in nodes else node
        if not nodes:
            raise PrognosError(
                "Every effect rounds to 0 points.", remedy="Give a higher maximum instead."
            )
        return nodes

    @property
    def total(self) -> Node:
        """The total as an expression."""
        return joined("+", self.nodes.values())

    def calibrated(self, totals: Floats | None, columns: Columns) -> "Score":
        """The score with its line from the total to the model's linear predictor.

        Rounding can take from most effects at once, so a point is not simply worth `unit`. The
        line is fitted to the patients by least squares. Without patients whose totals differ, it
        joins the lowest and the highest total. Outcomes play no part.
        """
        part, sign = self.model.parts[0], self.model.link.direction
        if totals is not None and len(totals) >= _FEWEST_PATIENTS and np.ptp(totals):
            linear, apart = part.linear(columns), totals - totals.mean()
            slope = float(apart @ linear / (apart @ apart))
            if sign * slope > 0:
                return replace(self, intercept=linear.mean() - slope * totals.mean(), slope=slope)
        lowest, span = (sum(map(find, self.effects)) for find in (np.min, np.ptp))
        slope = sign * span / self.maximum
        return replace(self, intercept=part.intercept + sign * lowest, slope=slope)

    def equation(self) -> Equation:
        """The model with each item replaced by its points."""
        slope = float(self.slope)
        ones = (Coefficient(name, node, slope, term=name) for name, node in self.nodes.items())
        return replace(self.model, parts=(Part(float(self.intercept), tuple(ones)),), classes=None)

    def chart(self) -> pd.DataFrame:
        """A row for each answer that scores, and for its alternatives."""
        rows = []
        for item, points in zip(self.items, self.points, strict=True):
            for answers, value in rows_of(item.predictors, points) if points.any() else ():
                names, levels = zip(*answers, strict=True)
                if len(item.predictors) > 1:
                    levels = tuple(f"{name}: {level}" for name, level in answers)
                    names = tuple(caption(one.field) for one in item.predictors)
                rows.append((" with ".join(names), "; ".join(levels), value))
        remedy = "Give fewer bands, or export a calculator."
        check_limit(len(rows), _MOST_ROWS, "The points chart", "rows", remedy)
        return pd.DataFrame(rows, columns=["predictor", "value", "points"])

    def totals(self) -> Floats:
        """The totals that the items can add up to."""
        possible = np.ones(1)
        for points in self.points:
            possible = np.minimum(np.convolve(possible, np.bincount(points.ravel().astype(int))), 1)
        return np.flatnonzero(possible).astype(float)

    def risks(self, totals: Floats) -> Floats:
        """The risk, or mean, of each total."""
        linear = self.intercept + self.slope * totals
        with np.errstate(over="ignore", divide="ignore"):
            return self.model.link.score([linear], self.model.time_for(None))[0]

    def largest_error(self) -> float:
        """How far the score's linear predictor can be from the model's, within the ranges."""
        sign = self.model.link.direction
        lowest = highest = sign * (self.intercept - self.model.parts[0].intercept)
        for item, points in zip(self.items, self.points, strict=True):
            values, scored = [], sign * self.slope * points
            for axis, one in enumerate(item.predictors):
                spread = [
                    np.linspace(*s.ends, _VALUES_PER_BAND).tolist() if s.ends else [s.value]
                    for s in states_of(one)
                ]
                values.append([value for own in spread for value in own])
                scored = np.repeat(scored, list(map(len, spread)), axis)
            errors = scored - item.effects(values)
            lowest, highest = lowest + errors.min(), highest + errors.max()
        return float(max(-lowest, highest))


def rounded(values: Floats) -> Floats:
    """To whole numbers, halves up."""
    return np.floor(values + 0.5 + _DUST)


def classes_of(
    score: Score, patients: Floats | None, cuts: Any, names: Any, actions: Any
) -> tuple[RiskClasses, str]:
    """The classes, and a note on where their cuts come from. `patients` are their totals."""
    own, totals, note = score.model.classes, score.totals(), ""
    if cuts is None and own and (own.points is None or _has_same_points(score, own.points)):
        places = np.array(own.cuts) if own.points else _reaching(score, np.array(own.cuts))
        names, actions = names or own.names, actions or own.actions
    elif cuts is None:
        count = len(names or actions or _NAMES[3])
        spread = totals if patients is None else patients
        places = np.unique(np.floor(np.quantile(spread, np.arange(1, count) / count)) + 1)
        places = np.unique(np.minimum(places, totals[-1]))
        what = "the possible totals" if patients is None else "the patients"
        note = (
            f"The risk classes divide {what} about equally, and have no clinical meaning. "
            "Choose their limits with cuts."
            + (" The model's own classes go by other points." if own else "")
        )
    else:
        places = _given(score, cuts)
    if (
        not len(places)
        or (np.diff(places) <= 0).any()
        or not 0 < min(places) <= max(places) <= totals[-1]
    ):
        risks = score.risks(totals[[0, -1]])
        raise PrognosError(
            f"Some risk class would hold no total. The totals run from 0 to {totals[-1]:g}, and "
            f"predict {risks[0]:.3g} to {risks[1]:.3g}.",
            remedy="Give rising cuts within that, or a higher maximum.",
        )
    count = len(places) + 1
    names = names or _NAMES.get(count) or [f"Class {number + 1}" for number in range(count)]
    return RiskClasses(
        _texts(names), tuple(places.tolist()), _texts(actions or ()), score.total
    ), note


def _texts(given: Any) -> tuple[str, ...]:
    return (given,) if isinstance(given, str) else tuple(map(str, given))


def _given(score: Score, cuts: Any) -> Floats:
    try:
        numbers = np.array(cuts, dtype=float).ravel()
    except (TypeError, ValueError):
        numbers = np.array([np.nan])
    if score.model.kind != "continuous" and ((numbers > 0) & (numbers < 1)).all():
        return _reaching(score, numbers)
    if not (np.isfinite(numbers) & (numbers == numbers.round())).all():
        raise PrognosError(
            "cuts must be whole totals, such as [4, 7, 9], or risks, such as [0.1, 0.2], not "
            f"{cuts!r}."
        )
    return numbers


def _reaching(score: Score, risks: Floats) -> Floats:
    """The lowest total that reaches each risk."""
    totals = score.totals()
    return np.append(totals, np.inf)[np.searchsorted(score.risks(totals), risks)]


def _has_same_points(score: Score, printed: Node) -> bool:
    """Whether the model's own total gives each term the points that it gets here."""
    total = transcribe(to_text(printed), (), False)
    ours = {
        one.node: float(rounded(np.array(one.value / score.unit)))
        for one in score.model.parts[0].coefficients
    }
    theirs = {one.node: one.value for one in total.coefficients}
    return ours == theirs and not total.intercept and sum(ours.values()) == score.maximum
