"""Converting the user's unit of an input to the model's."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import NamedTuple
from unicodedata import normalize

from prognos.errors import PrognosError, Setting, check_known, listed
from prognos.expressions.tree import Name, Node, call, names, shifted, without_dust
from prognos.models.inputs import Input

Sizes = dict[str, float]  # how many of each unit make the same amount

_BY_MASS: Sizes = {"g/L": 1, "g/dL": 0.1, "mg/dL": 100, "mg/L": 1e3, "mg/mL": 1, "µg/mL": 1e3}
_BY_MASS |= {"µg/dL": 1e5, "µg/L": 1e6, "ng/mL": 1e6, "ng/L": 1e9, "pg/mL": 1e9}
_BY_AMOUNT: Sizes = {"mmol/L": 1, "µmol/L": 1e3, "nmol/L": 1e6, "pmol/L": 1e9}
_QUANTITIES: tuple[Sizes, ...] = (
    _BY_MASS,
    _BY_AMOUNT,
    {"kPa": 1, "mmHg": 7.50062},
    {"m": 1, "cm": 100, "mm": 1000, "in": 100 / 2.54},
    {"kg": 1, "g": 1000, "lb": 1 / 0.45359237},
    {"years": 1, "months": 12, "weeks": 365.25 / 7, "days": 365.25, "hours": 365.25 * 24},
    {"%": 100, "fraction": 1, "L/L": 1},
    {"10^9/L": 1, "10^3/µL": 1, "/µL": 1000, "/mm³": 1000},
    {"mL/s": 1, "mL/min": 60},
    {"mL/s/1.73 m²": 1, "mL/min/1.73 m²": 60},
    {"°C": 1, "°F": 1.8},
)
_ZEROS = {"°F": 32.0}
# Units whose sizes depend on the substance, by a word of the input's name or label.
_SUBSTANCES: dict[str, Sizes] = {
    "acr": {"mg/mmol": 1, "mg/g": 8.84, "µg/mg": 8.84},
    "cholesterol": {**_BY_AMOUNT, "mg/dL": 38.67, "g/L": 0.3867},
    "triglycerides": {**_BY_AMOUNT, "mg/dL": 88.57, "g/L": 0.8857},
    "glucose": {**_BY_AMOUNT, "mg/dL": 18.016, "g/L": 0.18016},
    "creatinine": {"mg/dL": 1, "mg/L": 10, "µmol/L": 88.4, "mmol/L": 0.0884},
    "bilirubin": {"mg/dL": 1, "mg/L": 10, "µmol/L": 17.1},
    # Laboratories weigh either the urea or only its nitrogen, so a plain mg/dL is not taken.
    "urea": {"mmol/L": 1, "mg/dL BUN": 2.801, "mg/dL urea": 6.006, "g/L urea": 0.06006},
    "sodium": {"mmol/L": 1, "mEq/L": 1},
    "potassium": {"mmol/L": 1, "mEq/L": 1},
}
# What a form offers, again by a word of the name or label.
_USUAL = {
    "acr": ("mg/g", "mg/mmol"),
    "urea": ("mmol/L", "mg/dL BUN", "mg/dL urea"),
    **dict.fromkeys(("cholesterol", "triglycerides", "glucose"), ("mmol/L", "mg/dL")),
    **dict.fromkeys(("creatinine", "bilirubin"), ("mg/dL", "µmol/L")),
    **dict.fromkeys(("albumin", "haemoglobin", "hemoglobin"), ("g/dL", "g/L")),
    **dict.fromkeys(("haematocrit", "hematocrit"), ("%", "L/L")),
    **dict.fromkeys(("oxygen", "pao", "paco", "dioxide"), ("mmHg", "kPa")),
    **dict.fromkeys(("temperature", "fever"), ("°C", "°F")),
    **dict.fromkeys(("size", "diameter"), ("cm", "mm")),
    "crp": ("mg/L", "mg/dL"),
    "weight": ("kg", "lb"),
    "height": ("cm", "m", "in"),
}
_SPELLINGS = {"lbs": "lb", "pounds": "lb", "inches": "in", "metres": "m", "meters": "m"}
_SPELLINGS |= {"celsius": "c", "fahrenheit": "f", "percent": "%", "torr": "mmhg"}
_SPELLINGS |= {word: f"{word}s" for word in ("year", "month", "week", "day", "hour")}


class Rescaling(NamedTuple):
    """A value times `factor`, plus `offset`, is in the model's unit."""

    factor: float = 1.0
    offset: float = 0.0


def units_for(field: Input) -> Sizes:
    """The units in which the input can be given. Its own is always among them."""
    substances = [_SUBSTANCES[word] for word in _words(field) if word in _SUBSTANCES]
    found = (sizes for sizes in (*substances, *_QUANTITIES) if unit_among(field.unit, sizes))
    return next(found, {field.unit: 1} if field.unit else {})


def usual_units(field: Input) -> list[str]:
    """Those that a form offers, its own first. A date has none."""
    if field.is_date or not field.unit:
        return []
    sizes = units_for(field)
    listed_units = (_USUAL.get(word, ()) for word in _words(field))
    usual = next((units for units in listed_units if unit_among(field.unit, units)), ())
    return [field.unit, *(own for own in usual if own in sizes and _key(own) != _key(field.unit))]


def rescaling(field: Input, unit: str) -> Rescaling:
    """From one of the input's units to its own."""
    sizes = units_for(field)
    own, given = (unit_among(name, sizes) or name for name in (field.unit, unit))
    factor = sizes[own] / sizes[given]
    return Rescaling(factor, _ZEROS.get(own, 0) - factor * _ZEROS.get(given, 0))


def as_given(field: Input, column: str) -> Input:
    """A converted input as the user's column holds it, with its range and limits in that unit."""
    factor, offset = rescaling(field, field.given_in)
    low, high, *limits = (
        None if end is None else float(f"{(end - offset) / factor:.6g}")
        for end in (field.low, field.high, *field.limits)
    )
    label = field.label or field.name
    return Input(column, label=label, unit=field.given_in, low=low, high=high, plausible=(*limits,))


def unit_among(unit: str, known: Iterable[str]) -> str | None:
    """The known unit that this is a spelling of."""
    return next((own for own in known if _key(own) == _key(unit)), None)


def conversions(inputs: Iterable[Input], units: Mapping[str, str]) -> dict[str, Node]:
    """For each of the user's columns, its value in the model's unit."""
    if not isinstance(units, Mapping) or not all(isinstance(own, str) for own in units.values()):
        raise PrognosError(
            "The units are not a table of inputs and units.",
            remedy=("Give them as in ", Setting("units", {"creatinine": "umol/L"}), "."),
            option="units",
        )
    by_column = {field.node.name: field for field in inputs if isinstance(field.node, Name)}
    by_name = {field.name: field for field in inputs} | by_column
    found = {}
    for name, unit in units.items():
        problem = f"The model has no input '{name}'."
        check_known(name, by_name, problem, "Its inputs are", option="units")
        field = by_name[name]
        if not isinstance(field.node, Name) or field.node.name in found:
            raise PrognosError(
                f"The input '{field.name}' is already converted or computed.",
                remedy="State its unit once, or do the whole conversion in its expression.",
                option="units",
            )
        found[field.node.name] = _converted(field, unit)
    return found


def stating_units(inputs: Iterable[Input], units: Mapping[str, str]) -> tuple[Input, ...]:
    """The inputs, each knowing the unit in which a form is to ask for it."""
    stated = []
    for field in inputs:
        unit = units.get(converted_column(field) or "") or units.get(field.name)
        given_in = unit and unit_among(unit, units_for(field))
        stated.append(replace(field, given_in=given_in) if given_in else field)
    return tuple(stated)


def converted_column(field: Input) -> str | None:
    """The user's column behind the input, if there is just one."""
    columns = names(field.node)
    return columns[0] if len(columns) == 1 else None


def _converted(field: Input, unit: str) -> Node:
    sizes = units_for(field)
    own, given = unit_among(field.unit, sizes), unit_among(unit, sizes)
    if own is None or given is None:
        takes = f"in {field.unit}" if field.unit else "without stating a unit"
        choose = f"Choose from: {listed(sizes, 20)}. Or convert" if len(sizes) > 1 else "Convert"
        raise PrognosError(
            f"The model takes '{field.name}' {takes}, and '{unit}' cannot be converted to that.",
            remedy=(f"{choose} it with an expression in ", Setting("columns"), "."),
            option="units",
        )
    if sizes[given] == sizes[own]:
        return field.node
    node, ratio = shifted(field.node, _ZEROS.get(given, 0)), sizes[given] / sizes[own]
    operator, factor = ("/", ratio) if ratio > 1 else ("*", 1 / ratio)
    node = call(operator, node, float(f"{factor:.12g}"))
    return without_dust(shifted(node, -_ZEROS.get(own, 0)))


def _words(field: Input) -> list[str]:
    return re.findall(r"[a-z]+", f"{field.name} {field.label}".lower())


def _key(unit: str) -> str:
    plain = normalize("NFKC", unit).lower().replace("μ", "u").replace("micro", "u")
    plain = re.sub(r"[\s°^()]", "", plain)
    return _SPELLINGS.get(plain, plain)
