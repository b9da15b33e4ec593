"""Stata, SPSS, SAS and Parquet: files that store types, labels and missing codes."""

import warnings
from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from prognos.data.columns import as_typed, level_name
from prognos.data.declarations import numbers_among
from prognos.errors import PrognosError, Setting

_READERS = {
    ".dta": "read_dta",
    ".sav": "read_sav",
    ".zsav": "read_sav",
    ".por": "read_por",
    ".xpt": "read_xport",
    ".sas7bdat": "read_sas7bdat",
}
TYPED_ENDINGS = (*_READERS, ".parquet", ".pq")


def read_typed_file(
    file: Path, encoding: str | None, missing_codes: dict[str, list[Any]], as_stored: bool = False
) -> pd.DataFrame:
    """The file's table. A column becomes categories only if its labels name all its values."""
    if file.suffix.lower() not in _READERS:
        frame = _read_parquet(file)
        single = [name for name in frame.columns if frame[name].dtype == np.float32]
        value_labels = {}
    else:
        frame, about = _read_statistical(file, encoding, as_stored)
        single = [name for name, kind in about.readstat_variable_types.items() if kind == "float"]
        value_labels, labels = about.variable_value_labels, about.column_names_to_labels
        frame.attrs["labels"] = {name: label for name, label in labels.items() if label}
    for name in single:
        if frame[name].dtype.kind == "f":
            frame[name] = as_typed(frame[name].to_numpy(dtype=float))
    for name, labels in value_labels.items():
        if name in frame.columns:
            _apply_labels(frame, name, labels, numbers_among(missing_codes.get(name, ())))
    frame.attrs["notes"] = []
    return frame


def read_typed_as_text(file: Path, encoding: str | None) -> pd.DataFrame:
    """Every cell as text: value labels where they apply, and missing codes as stored."""
    frame = read_typed_file(file, encoding, {}, as_stored=True)
    for name in frame.columns:
        values = frame[name]
        if values.dtype.kind == "f":
            frame[name] = values.astype("str").str.removesuffix(".0")
    return frame.astype("str").fillna("")


def _read_parquet(file: Path) -> pd.DataFrame:
    try:
        import pyarrow
        from pyarrow import parquet
    except ImportError:
        remedy = "Run pip install 'prognos[parquet]'."
        raise PrognosError("Parquet needs an extra.", remedy=remedy) from None
    try:
        with file.open("rb") as stream:
            table = parquet.ParquetFile(stream).read()
        frame = table.to_pandas(types_mapper={pyarrow.int64(): pd.Int64Dtype()}.get)
    except (pyarrow.ArrowException, OSError, ValueError) as error:
        raise PrognosError(f"Cannot read {file.name} as Parquet: {error}") from None
    named_index = any(frame.index.names) and not frame.columns.isin(frame.index.names).any()
    return frame.reset_index(drop=not named_index).rename(columns=str)


def _read_statistical(file: Path, encoding: str | None, as_stored: bool) -> tuple[Any, Any]:
    import pyreadstat

    reader = _READERS[file.suffix.lower()]
    options: dict[str, Any] = {"dates_as_pandas_datetime": True}
    if encoding is not None and reader != "read_por":
        options["encoding"] = encoding
    if reader == "read_sav":
        options["user_missing"] = as_stored
    catalogue = None
    if reader == "read_sas7bdat":  # SAS keeps value labels in a file of their own
        catalogues = (file.with_suffix(".sas7bcat"), file.with_name("formats.sas7bcat"))
        catalogue = next(filter(Path.exists, catalogues), None)
    faults = (pyreadstat.ReadstatError, pyreadstat.PyreadstatError, ValueError, OverflowError)
    try:
        with warnings.catch_warnings(action="ignore"):
            frame, about = getattr(pyreadstat, reader)(file, **options)
            if catalogue:
                formats = pyreadstat.read_sas7bcat(catalogue, encoding=encoding)[1].value_labels
                about.variable_value_labels = {
                    name: formats[form]
                    for name, form in about.variable_to_label.items()
                    if form in formats
                }
    except faults as error:
        advice = "Check that it is whole and has the right ending, or give "
        remedy = (advice, Setting("encoding"), ".")
        raise PrognosError(f"Cannot read {file.name}: {error}.", remedy=remedy) from None
    return frame, about


def _apply_labels(
    frame: pd.DataFrame, name: str, labels: dict[Any, str], missing_codes: list[float]
) -> None:
    present = sorted(set(frame[name].dropna().unique()) - {"", *missing_codes})
    names = {value: level_name(labels.get(value, "")) for value in present}
    if not present or not all(names.values()) or _labels_a_measurement(labels, present):
        return
    uses = Counter(names.values())
    names = {v: f"{n} ({level_name(v)})" if uses[n] > 1 else n for v, n in names.items()}
    frame[name] = pd.Categorical(frame[name].map(names), categories=list(names.values()))
    if len(numbers_among(present)) == len(present):
        stored = {level: float(value) for value, level in names.items()}
        frame.attrs.setdefault("stored_codes", {})[name] = stored


def _labels_a_measurement(labels: dict[Any, str], present: list[Any]) -> bool:
    """Whether most labels only repeat their number, bare or with one unit, as '3 days' does."""
    units = Counter(
        unit.rstrip("s")
        for value in present
        for number, _, unit in [labels[value].strip().partition(" ")]
        if number == level_name(value)
    )
    most = max(units.values(), default=0)
    return most > len(present) / 2 and (most > 1 or "" in units)
