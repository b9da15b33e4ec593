"""Stata, SPSS, SAS and Parquet: files that store types, labels and missing codes."""

import re
import warnings
from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from prognos.data.columns import as_text, as_typed, level_name
from prognos.data.declarations import numbers_among
from prognos.data.missing_values import USUAL_CODES
from prognos.errors import PrognosError, Setting, inapplicable
from prognos.reading.file_weight import Meaning, weight_column, with_weight
from prognos.reading.stored_dates import stored_times

_READERS = {
    ".dta": "read_dta",
    ".sav": "read_sav",
    ".zsav": "read_sav",
    ".por": "read_por",
    ".xpt": "read_xport",
    ".sas7bdat": "read_sas7bdat",
}
TYPED_ENDINGS = (*_READERS, ".parquet", ".pq")
_CODES = USUAL_CODES | {8.0}


def read_typed_file(
    file: Path,
    encoding: str | None,
    missing_codes: dict[str, list[Any]],
    *,
    file_weight: Meaning | None,
    as_stored: bool = False,
) -> pd.DataFrame:
    """The file's table. A column becomes categories only if its labels name all its values."""
    weight = None
    if file.suffix.lower() not in _READERS:
        frame = _read_parquet(file)
        single = [name for name in frame.columns if frame[name].dtype == np.float32]
        value_labels = {}
    else:
        frame, about = _read_statistical(file, encoding, as_stored)
        if file.suffix.lower() == ".xpt":
            _check_whole(file, len(frame), sum(about.variable_storage_width.values()))
        if _READERS[file.suffix.lower()] == "read_sav" and file_weight != "ignore":
            weight = weight_column(file, about.variable_storage_width)
            if file_weight and not weight:
                raise inapplicable(
                    "file_weight", f"is for a weighted file, and {file.name} is none."
                )
        _convert_times(frame, about.original_variable_types, file.suffix.lower(), missing_codes)
        single = [name for name, kind in about.readstat_variable_types.items() if kind == "float"]
        value_labels, labels = about.variable_value_labels, about.column_names_to_labels
        frame.attrs["labels"] = {name: label for name, label in labels.items() if label}
    for name in single:
        if frame[name].dtype.kind == "f":
            frame[name] = as_typed(frame[name].to_numpy(dtype=float))
    for name, labels in value_labels.items():
        if name in frame.columns and frame[name].dtype.kind not in "Mm":
            _apply_labels(frame, name, labels, numbers_among(missing_codes.get(name, ())))
    frame.attrs["notes"] = []
    return with_weight(frame, weight, file_weight) if weight else frame


def read_typed_as_text(file: Path, encoding: str | None) -> pd.DataFrame:
    """Every cell as text: value labels where they apply, and missing codes as stored."""
    frame = read_typed_file(file, encoding, {}, file_weight="ignore", as_stored=True)
    for name in frame.columns:
        text = as_text(frame[name]).fillna("")
        frame[name] = text.str.removesuffix(".0") if frame[name].dtype.kind == "f" else text
    return frame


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
    options: dict[str, Any] = {"disable_datetime_conversion": True}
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


def _check_whole(file: Path, rows: int, row_length: int) -> None:
    """A transport file states no number of rows. Spaces pad its last row to a card of 80 bytes."""
    size = file.stat().st_size
    with file.open("rb") as stream:
        cards = iter(lambda: stream.read(80), b"")
        any(card.startswith(b"HEADER RECORD*******OBS") for card in cards)
        stream.seek(stream.tell() + rows * row_length)
        rest = stream.read(row_length + 80)
    if size % 80 or (rest.strip(b" \0") and b"HEADER RECORD" not in rest):
        raise PrognosError(
            f"{file.name} is cut short: it stops in the middle of a record, after {rows:,} rows.",
            remedy="Copy or export it again.",
        )


def _convert_times(
    frame: pd.DataFrame, formats: dict[str, Any], ending: str, missing_codes: dict[str, list[Any]]
) -> None:
    for name, display_format in formats.items():
        if display_format and frame[name].dtype.kind in "iuf":
            values = frame[name].to_numpy(dtype=float)
            if codes := numbers_among(missing_codes.get(name, ())):
                values = np.where(np.isin(values, codes), np.nan, values)
            if (times := stored_times(values, display_format, ending)) is not None:
                frame[name] = times


def _apply_labels(
    frame: pd.DataFrame, name: str, labels: dict[Any, str], missing_codes: list[float]
) -> None:
    present = sorted(set(frame[name].dropna().unique()) - {"", *missing_codes})
    names = {value: level_name(labels.get(value, "")) for value in present}
    if not present or not all(names.values()) or _labels_a_measurement(labels, present):
        if codes := _labelled_codes(labels, present):
            frame.attrs.setdefault("labelled_codes", {})[name] = codes
        return
    uses = Counter(names.values())
    names = {v: f"{n} ({level_name(v)})" if uses[n] > 1 else n for v, n in names.items()}
    frame[name] = pd.Categorical(frame[name].map(names), categories=list(names.values()))
    if len(numbers_among(present)) == len(present):
        stored = {level: float(value) for value, level in names.items()}
        frame.attrs.setdefault("stored_codes", {})[name] = stored


def _labelled_codes(labels: dict[Any, str], present: list[Any]) -> list[list[Any]]:
    """The labelled numbers of a measurement that may be codes, each with its label.

    A label is none if it repeats its number, as '90 or older' does, or names a point on a scale
    whose ends both have labels.
    """
    if any(isinstance(value, str) for value in present):
        return []
    words = {
        value: label
        for value, label in labels.items()
        if not isinstance(value, str)
        and not re.fullmatch(rf"\W*{re.escape(level_name(value))}(\W*| [a-z ]+)", label)
    }
    measured = [value for value in present if value not in words]
    if not measured:
        return []
    low = max((value for value in words if value < measured[0]), default=None)
    high = min((value for value in words if value > measured[-1]), default=None)
    if low is not None and high is not None and _CODES.isdisjoint([low, high]):
        words = {value: label for value, label in words.items() if not low <= value <= high}
    return [[float(value), words[value]] for value in present if value in words]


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
