"""The results file: versioned, strict JSON, without patient-level tables or the model.

JSON has no infinity or NaN. An empty cell of a table is null; any other such number is written
as {"$number": "inf"}, "-inf" or "nan".
"""

import json
import math
from collections.abc import Iterable, Mapping
from dataclasses import asdict
from datetime import date
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from prognos.errors import PrognosError
from prognos.files import FilePath, write_text
from prognos.results.estimate import Estimate
from prognos.results.result import Estimates, Result

FORMAT, VERSION = "prognos results", 1


def save_results(results: Result | Iterable[Result], path: FilePath) -> None:
    """Write one or more results to a JSON file that `load_results` reads."""
    write_text(path, results_to_json(results))


def results_to_json(results: Result | Iterable[Result]) -> str:
    """The text of the results file."""
    several: list[Any] = list(results) if isinstance(results, Iterable) else [results]
    if not all(isinstance(result, Result) for result in several):
        raise PrognosError(
            "Only results can be saved here.", remedy="For a model, use model.save(path)."
        )
    document = {"format": FORMAT, "version": VERSION, "results": list(map(_from_result, several))}
    return json.dumps(_strict(document), indent=1, allow_nan=False, ensure_ascii=False) + "\n"


def load_results(path: FilePath) -> list[Result]:
    """The results in a file, in the order saved. Their `model` is None: see `load_model`."""
    try:
        document = json.loads(Path(path).expanduser().read_bytes(), object_hook=_restore_number)
        if not isinstance(document, dict) or document.get("format") != FORMAT:
            raise PrognosError(
                f"{path} is not a prognos results file.", remedy="Give a results.json."
            )
        if document["version"] != VERSION:
            raise PrognosError(
                f"{path} is a results file of version {document['version']}, and this prognos "
                f"reads version {VERSION}.",
                remedy="Upgrade prognos, or run the analysis again.",
            )
        return [_to_result(fields) for fields in _typed(document["results"], list)]
    except PrognosError:
        raise
    except OSError as error:
        raise PrognosError(
            f"Cannot read {path}: {error.strerror}.", remedy="Check the path."
        ) from None
    except (
        *(ValueError, TypeError, LookupError, AttributeError),
        *(AssertionError, RecursionError, OverflowError),
    ) as error:
        cause = f"{error} is missing" if isinstance(error, KeyError) else str(error)[:200]
        raise PrognosError(
            f"The results file {path} is damaged ({cause}).", remedy="Run the analysis again."
        ) from None


def _from_result(result: Result) -> dict[str, Any]:
    return {
        "analysis": result.analysis,
        "title": result.title,
        "estimates": _from_estimates(result.estimates),
        "apparent": _from_estimates(result.apparent),
        "groups": {name: _from_estimates(group) for name, group in result.groups.items()},
        "notes": result.notes,
        "methods": result.methods,
        "facts": result.facts,
        "tables": {name: _from_table(table) for name, table in result.tables.items()},
    }


def _to_result(fields: dict[str, Any]) -> Result:
    return Result(
        analysis=_typed(fields["analysis"], str),
        title=_typed(fields["title"], str),
        estimates=_to_estimates(fields["estimates"]),
        apparent=_to_estimates(fields["apparent"]),
        groups={name: _to_estimates(group) for name, group in fields["groups"].items()},
        notes=[_typed(note, str) for note in _typed(fields["notes"], list)],
        methods=[_typed(sentence, str) for sentence in _typed(fields["methods"], list)],
        facts=_typed(fields["facts"], dict),
        tables={name: _to_table(table) for name, table in fields["tables"].items()},
    )


def _from_estimates(estimates: Mapping[str, Estimate]) -> dict[str, Any]:
    return {
        measure: {k: v for k, v in asdict(estimate).items() if k == "value" or v not in (None, "")}
        for measure, estimate in estimates.items()
    }


def _to_estimates(saved: dict[str, Any]) -> Estimates:
    estimates = Estimates()
    for measure, fields in saved.items():
        if "prediction_interval" in fields:
            lower, upper = map(float, fields["prediction_interval"])
            fields["prediction_interval"] = (lower, upper)
        for text in ("method", "note"):
            _typed(fields.get(text, ""), str)
        estimates[measure] = Estimate(**fields)
    return estimates


def _from_table(table: pd.DataFrame) -> dict[str, Any]:
    saved: dict[str, Any] = {"columns": [_from_series(series) for _, series in table.items()]}
    if table.index.name is not None or not table.index.equals(pd.RangeIndex(len(table))):
        levels = [table.index.get_level_values(level) for level in range(table.index.nlevels)]
        saved["index"] = [_from_series(level.to_series()) for level in levels]
    return saved


def _to_table(saved: dict[str, Any]) -> pd.DataFrame:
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
    kind = _typed(saved["type"], str)
    if kind == "category":
        kind = pd.CategoricalDtype(saved["levels"], saved["ordered"])
    return pd.Series(_typed(saved["values"], list), name=saved["name"], dtype=kind)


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


def _restore_number(fields: dict[str, Any]) -> Any:
    special = len(fields) == 1 and fields.get("$number") in ("inf", "-inf", "nan")
    return float(fields["$number"]) if special else fields


def _typed(value: Any, kind: type) -> Any:
    if not isinstance(value, kind):
        raise TypeError(f"{type(value).__name__} where {kind.__name__} belongs")
    return value
