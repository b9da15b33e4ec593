"""The published models that come with prognos. Each file of `published_models` is one topic."""

import re
import tomllib
from functools import cache
from importlib.resources import files
from typing import Any

import pandas as pd

from prognos.errors import PrognosError, listed, suggestion
from prognos.models.equation import Equation


def from_catalogue(name: str) -> Equation:
    """The model of that name, whatever its letter case, spaces and hyphens."""
    for known, entry in _entries().items():
        if _key(known) == _key(name):
            options = dict(entry)
            return Equation.published(options.pop("type"), options.pop("equation"), options)
    raise PrognosError(
        f"There is no file '{name}', and no model of that name in the catalogue."
        f"{suggestion(name, _entries())}",
        remedy=f"The catalogue has: {listed(_entries(), 40)}.",
    )


def list_models() -> pd.DataFrame:
    """The published models that come with prognos, a row for each. `load_model` takes their names.

    Example:
        >>> list(pg.list_models().columns)
        ['model', 'predicts', 'population', 'inputs', 'citation']
    """
    rows = [
        entry | {"model": name, "inputs": ", ".join(entry["inputs"])}
        for name, entry in _entries().items()
    ]
    return pd.DataFrame(rows, columns=["model", "predicts", "population", "inputs", "citation"])


def _key(name: str) -> str:
    return re.sub(r"[ _-]", "", name.lower())


@cache
def _entries() -> dict[str, dict[str, Any]]:
    """Models of one topic share their inputs, and one may be `like` another but for some fields."""
    entries: dict[str, dict[str, Any]] = {}
    for file in sorted(files(__package__).joinpath("published_models").iterdir(), key=str):
        topic = tomllib.loads(file.read_text(encoding="utf-8"))
        for name, own in topic["models"].items():
            entry = entries.get(own.pop("like", ""), {}) | own
            words = set(re.findall(r"\w+", entry["equation"]))
            inputs = {key: described for key, described in topic["inputs"].items() if key in words}
            entries[name] = {"population": topic["population"], **entry, "inputs": inputs}
    return entries
