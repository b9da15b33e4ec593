"""A linear predictor as a sum of items, each of which depends on one predictor or a few."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from prognos.bedside.predictors import Predictor, State, predictor_in, with_signs
from prognos.data.columns import Categories, Column, Columns
from prognos.errors import PrognosError, listed, suggestion
from prognos.expressions.limits import check_limit
from prognos.expressions.operators import OPERATORS
from prognos.expressions.text import to_text
from prognos.expressions.tree import Call, Name, Node, Number, names
from prognos.models.equation import Equation
from prognos.models.fields import fields_of
from prognos.models.inputs import Input
from prognos.models.parts import Coefficient, Part
from prognos.numerics.arrays import Floats

_MOST_CELLS = 1_000_000


@dataclass(frozen=True)
class Item:
    """Coefficients that read only these predictors, signed so that more means a higher risk."""

    predictors: tuple[Predictor, ...]
    coefficients: tuple[Coefficient, ...]

    def effects(self, values: Sequence[Sequence[float | str]]) -> Floats:
        """The item's value for every combination, with an axis for each predictor."""
        shape = tuple(map(len, values))
        named = listed(one.field.name for one in self.predictors)
        remedy = "A chart cannot show so many: export a calculator."
        check_limit(math.prod(shape), _MOST_CELLS, f"The term of {named}", "cases", remedy)
        places = np.indices(shape).reshape(len(shape), -1)
        columns: Columns = {
            one.field.name: _column(own)[at]
            for one, own, at in zip(self.predictors, values, places, strict=True)
        }
        try:
            return Part(0.0, self.coefficients).linear(columns).reshape(shape)
        except PrognosError as error:
            raise PrognosError(
                f"The term of {named} is not defined for all values in their ranges.",
                remedy="Give narrower ranges, or export a calculator.",
            ) from error


def grouped(coefficients: Sequence[Coefficient]) -> dict[tuple[str, ...], list[int]]:
    """The places of the coefficients, by the largest sets of columns that are read together."""
    read = [names(one.node) for one in coefficients]
    sets = {frozenset(columns): columns for columns in reversed(read)}
    largest = [own for own in reversed(sets) if not any(own < other for other in sets)]
    groups: dict[tuple[str, ...], list[int]] = {}
    for place, columns in enumerate(read):
        home = next(own for own in largest if own.issuperset(columns))
        groups.setdefault(sets[home], []).append(place)
    return groups


def items_of(model: Equation, chart: str, ranges: Any = None, flags: Any = None) -> list[Item]:
    """The model's items, or the reason why it cannot be made into such a `chart`."""
    _check_additive(model, chart)
    fields, sign = _declared(fields_of(model), ranges, flags), model.link.direction
    signed = model.parts[0].rescaled(sign).coefficients
    items = []
    for columns, places in grouped(signed).items():
        own = tuple(signed[place] for place in places)
        if len(own) == 1 and _is_yes_or_no(own[0].node, [fields[name] for name in columns]):
            items.append(_yes_or_no(own[0], fields))
        else:
            predictors = (predictor_in(fields[name], [one.node for one in own]) for name in columns)
            items.append(Item(tuple(sorted(predictors, key=_order)), own))
    return items


def by_predictor(option: str, given: Any, known: Sequence[str]) -> dict[str, list[float]]:
    """An option of the form {predictor: rising numbers}, checked."""
    try:
        found = {name: np.array(own, float).ravel() for name, own in dict(given or {}).items()}
    except (TypeError, ValueError):
        raise PrognosError(f"Give {option} as in {{'age': [40, 70]}}, not {given!r}.") from None
    for name, numbers in found.items():
        _check_known(option, name, known)
        if not (len(numbers) and np.isfinite(numbers).all() and (np.diff(numbers) > 0).all()):
            raise PrognosError(f"The {option} of '{name}' must be rising numbers.")
    return {name: numbers.tolist() for name, numbers in found.items()}


def _check_known(option: str, name: str, known: Sequence[str]) -> None:
    if name not in known:
        raise PrognosError(
            f"{option} cannot name '{name}'.{suggestion(name, known)} It applies to: "
            f"{listed(known, 40) or 'no predictor of this model'}."
        )


def _check_additive(model: Equation, chart: str) -> None:
    reason = ""
    if len(model.parts) > 1:
        reason = "A cause-specific model has two linear predictors (a FineGray model has one)"
    elif model.link.is_risk_itself:
        reason = "A tree, or any model that gives its risk directly, is not a sum of effects"
    elif not model.predictors:
        reason = "This model has no predictors"
    if reason:
        raise PrognosError(
            f"{reason}, so it has no {chart}.", remedy="Export a calculator instead."
        )


def _declared(fields: dict[str, Input], ranges: Any, flags: Any) -> dict[str, Input]:
    measured = [name for name, field in fields.items() if not field.levels]
    for name, ends in by_predictor("ranges", ranges, measured).items():
        if len(ends) != 2:
            raise PrognosError(f"The range of '{name}' must be two numbers, the lower first.")
        fields[name] = replace(fields[name], kind="number", low=ends[0], high=ends[1])
    for name in [flags] if isinstance(flags, str) else flags or ():
        _check_known("flags", name, measured)
        fields[name] = replace(fields[name], kind="flag")
    return fields


def _is_yes_or_no(node: Node, fields: Sequence[Input]) -> bool:
    """A condition on several columns, such as 'spo2 < 90 or pao2 < 60', is asked as it stands."""
    return not fields or (
        len(fields) > 1 and isinstance(node, Call) and OPERATORS[node.operator].is_condition
    )


def _yes_or_no(one: Coefficient, fields: Mapping[str, Input]) -> Item:
    if not names(one.node):
        return Item((Predictor(Input("constant"), (State("", 0.0, Number(1)),)),), (one,))
    field = Input("condition", "flag", with_signs(to_text(one.node)), source=one.node)
    return Item((predictor_in(field, []),), (replace(one, node=Name(field.name)),))


def _order(one: Predictor) -> tuple[int, bool]:
    """Conditions come before what depends on them, and levels before measurements."""
    return len(names(one.field.when)) if one.field.when else 0, not one.states


def _column(values: Sequence[float | str]) -> Column:
    levels = tuple(value for value in values if isinstance(value, str))
    if not levels:
        return np.array(values, dtype=float)
    return Categories(
        np.where(np.arange(len(values)) < len(levels), range(len(values)), -1), levels
    )
