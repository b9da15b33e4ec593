"""The parts of a result as versioned, strict JSON, without patient-level tables or the model.

JSON has no infinity or NaN. An empty cell of a table is null; any other such number is written
as {"$number": "inf"}, "-inf" or "nan".
"""

import json
import math
from collections.abc import Iterable, Mapping
from dataclasses import asdict
from datetime import date
from typing import Any

import numpy as np
import pandas as pd

from prognos.results.estimate import Estimate

FORMAT, VERSION = "prognos results", 1


def to_json(results: Iterable[Mapping[str, Any]]) -> str:
    """The text of a results file, from the fields of each result."""
    saved = [
        {
            "analysis": fields["analysis"],
            "title": fields["title"],
            "estimates": _from_estimates(fields["estimates"]),
            "apparent": _from_estimates(fields["apparent"]),
            "groups": {name: _from_estimates(group) for name, group in fields["groups"].items()},
            **{name: fields[name] for name in ("notes", "methods", "facts")},
            "tables": {name: _from_table(table) for name, table in fields["tables"].items()},
        }
        for fields in results
    ]
    document = {"format": FORMAT, "version": VERSION, "results": saved}
    return json.dumps(_strict(document), indent=1, allow_nan=False, ensure_ascii=False) + "\n"


def _from_estimates(estimates: Mapping[str, Estimate]) -> dict[str, Any]:
    return {
        measure: {k: v for k, v in asdict(estimate).items() if k == "value" or v not in (None, "")}
        for measure, estimate in estimates.items()
    }


def to_estimates(saved: dict[str, Any]) -> dict[str, Estimate]:
    estimates = {}
    for measure, fields in saved.items():
        if "prediction_interval" in fields:
            lower, upper = map(float, fields["prediction_interval"])
            fields["prediction_interval"] = (lower, upper)
        for text in ("method", "note"):
            typed(fields.get(text, ""), str)
        estimates[measure] = Estimate(**fields)
    return estimates


def _from_table(table: pd.DataFrame) -> dict[str, Any]:
    saved: dict[str, Any] = {"columns": [_from_series(series) for _, series in table.items()]}
    if table.index.name is not None or not table.index.equals(pd.RangeIndex(len(table))):
        levels = [table.index.get_level_values(level) for level in range(table.index.nlevels)]
        saved["index"] = [_from_series(level.to_series()) for level in levels]
    return saved


def to_table(saved: dict[str, Any]) -> pd.DataFrame:
    columns = [_to_series(column) for column in saved["columns"]]
    if len({len(column) for column in columns}) > 1:
        raise ValueError("a table's columns differ in length")
    table = pd.DataFrame(dict(enumerate(columns)))
    if columns:
        table.columns = pd.Index([column.name for column in columns])
    if levels := [_to_series(level) for level in saved.get("index", [])]:
        table.index = pd.MultiIndex.from_arrays(levels) if levels[1:] else pd.Index(levels[0])
    return table


def _from_series(series: "pd.Series[Any]") -> dict[str, Any]:
    saved: dict[str, Any] = {"name": series.name, "type": str(series.dtype)}
    if isinstance(series.dtype, pd.CategoricalDtype):
        saved |= {"levels": series.cat.categories.tolist(), "ordered": series.cat.ordered}
    cells = zip(series.tolist(), series.isna().tolist(), strict=True)
    return saved | {"values": [None if empty else value for value, empty in cells]}


def _to_series(saved: dict[str, Any]) -> "pd.Series[Any]":
    kind = typed(saved["type"], str)
    if kind == "category":
        kind = pd.CategoricalDtype(saved["levels"], saved["ordered"])
    return pd.Series(typed(saved["values"], list), name=saved["name"], dtype=kind)


def _strict(value: Any) -> Any:
    if isinstance(value, np.generic | np.ndarray):
        value = value.tolist()
    if isinstance(value, float) and not math.isfinite(value):
        return {"$number": str(value)}
    if isinstance(value, Mapping):
        return {str(key): _strict(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_strict(item) for item in value]
    return value.isoformat() if isinstance(value, date) else value


def restore_number(fields: dict[str, Any]) -> Any:
    special = len(fields) == 1 and fields.get("$number") in ("inf", "-inf", "nan")
    return float(fields["$number"]) if special else fields


def typed(value: Any, kind: type) -> Any:
    if not isinstance(value, kind):
        raise TypeError(f"{type(value).__name__} where {kind.__name__} belongs")
    return value
