"""Entering a published model. A convention that changes the risk is never assumed."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from prognos.data.columns import level_name
from prognos.errors import PrognosError, check_choice, listed, suggestion
from prognos.expressions.limits import MOST_LEVELS, check_limit
from prognos.expressions.tree import Node, compared_levels, names
from prognos.models.classes import RiskClasses, read_by
from prognos.models.conventions import centred, where_applying, with_splines
from prognos.models.fill_in import FillIn
from prognos.models.inputs import Input, check_ends
from prognos.models.links import PUBLISHED, Centre
from prognos.models.provenance import Provenance
from prognos.models.records import from_plain, records_from
from prognos.models.transcription import refuse_whole_formula, transcribe


@dataclass(frozen=True)
class _Declared:
    """What the user says about one input."""

    label: str = ""
    unit: str = ""
    levels: tuple[float | str, ...] = ()
    range: tuple[float, ...] = ()
    possible: tuple[float, ...] = ()
    flag: bool = False
    when: Node | None = None


@dataclass(frozen=True)
class _Options:
    """The options of every kind of model."""

    name: str = ""
    citation: str = ""
    population: str = ""
    predicts: str = ""
    notes: tuple[str, ...] = ()
    horizon: float | None = None
    inputs: dict[str, _Declared] = field(default_factory=dict)
    knots: dict[str, tuple[float, ...]] = field(default_factory=dict)
    spline_scaling: Literal["squared_range", "cubed_last_gap", "none"] | None = None
    classes: RiskClasses | None = None
    fill_in: dict[str, float | str] = field(default_factory=dict)
    columns: dict[str, float | str] = field(default_factory=dict)


def published_fields(
    kind: str, printed: Any, options: Mapping[str, Any]
) -> tuple[dict[str, Any], dict[str, float | str]]:
    """The fields of an Equation of one of the `PUBLISHED` types, and the option `columns`."""
    check_choice("The model's type", kind, PUBLISHED)
    stated, link = records_from([_Options, PUBLISHED[kind]], options, "options")
    part = transcribe(printed, {*stated.inputs, *stated.columns}, link.has_intercept)
    if link.kind != "continuous":
        refuse_whole_formula(part)
    part = with_splines(part, stated.knots, stated.spline_scaling)
    conditions = {name: declared.when for name, declared in stated.inputs.items() if declared.when}
    part = where_applying(part, conditions)
    if centre := from_plain(Centre, options.get("centre"), "options.centre"):
        part = centred(part, centre)
    fields = {
        "parts": (part,),
        "link": link,
        "inputs": _inputs(stated, read_by([part], stated.classes)),
        "horizon": link.only_horizon if stated.horizon is None else stated.horizon,
        "name": stated.name,
        "fill_in": FillIn(stated.fill_in) if stated.fill_in else None,
        "classes": stated.classes,
        "provenance": Provenance(
            "published", stated.citation, stated.population, stated.predicts, stated.notes
        ),
    }
    return fields, stated.columns


def _inputs(stated: _Options, nodes: Sequence[Node]) -> tuple[Input, ...]:
    predictors, mentioned = names(*nodes), compared_levels(*nodes)
    for name in (*stated.inputs, *stated.fill_in):
        if name not in predictors:
            raise PrognosError(
                f"'{name}' is described, but the equation does not use it."
                f"{suggestion(name, predictors)}",
                remedy=f"It uses: {listed(predictors)}.",
            )
    return tuple(
        _input(name, stated.inputs.get(name, _Declared()), mentioned.get(name, ()))
        for name in predictors
    )


def _input(name: str, declared: _Declared, mentioned: tuple[str, ...]) -> Input:
    one = Input(name, label=declared.label, unit=declared.unit, when=declared.when)
    levels = tuple(dict.fromkeys(map(level_name, declared.levels)))
    check_limit(len(levels), MOST_LEVELS, f"The input '{name}'", "levels", "Merge some.")
    if declared.flag:
        return replace(one, kind="flag", levels=("0", "1"))
    if levels:
        for level in mentioned:
            check_choice(f"A level of '{name}' in the equation", level, levels)
        return replace(one, kind="category", levels=levels)
    if mentioned:
        return one.mentioning(mentioned)
    check_ends(f"The range of '{name}'", declared.range)
    low, high = declared.range or (None, None)
    return replace(one, low=low, high=high, possible=declared.possible)
