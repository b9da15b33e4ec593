"""What only the user knows about a column: its missing codes, its kind and its label."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from prognos.data.columns import NUMBER, as_frame, find_names, level_name, own_copy
from prognos.errors import bad_option, check_text

ValuesByColumn = Mapping[str, Any]


def declare(
    data: Any,
    *,
    missing_codes: ValuesByColumn | None = None,
    real_codes: ValuesByColumn | None = None,
    categories: Iterable[str] | None = None,
    labels: Mapping[str, str] | None = None,
    name: str | None = None,
) -> pd.DataFrame:
    """A pandas copy of the data that carries what only you know about its columns.

    The declarations live in the frame's `attrs`, which pandas may drop in a merge, so declare last.

    Args:
        data: A pandas or polars frame, or a dict of columns.
        missing_codes: By column, the values that mean missing: `{"age": [999], "crp": ["n.d."]}`.
        real_codes: By column, the values that look like such codes but were measured.
        categories: Columns whose values are levels, exactly as spelled, even if they are numbers.
        labels: By column, the name that figures and tables show, with any unit: "Age (years)".
        name: What reports call these patients, such as "Rotterdam".

    Example:
        >>> pg.declare({"age": [54, 61, 999]}, missing_codes={"age": [999]})["age"].tolist()
        [54.0, 61.0, nan]
    """
    frame = own_copy(as_frame(data))
    check_text("name", name, "text")
    if name:
        frame.attrs["cohort_name"] = name
    for column, codes in _by_found_name(frame, "missing_codes", missing_codes).items():
        frame[column] = _without(frame, column, codes)
    for column, codes in _by_found_name(frame, "real_codes", real_codes).items():
        known = frame.attrs.setdefault("real_codes", {})
        known[column] = [*known.get(column, ()), *numbers_among(codes)]
    for column in find_names(frame, map(str, as_list(categories))).values():
        frame[column] = _as_levels(frame[column])
        frame.attrs.setdefault("categories", []).append(column)
    for column, (label, *_) in _by_found_name(frame, "labels", labels).items():
        frame.attrs.setdefault("labels", {})[column] = str(label)
    return frame


def as_list(values: Any) -> list[Any]:
    """None, one value or several, as a list."""
    if values is None:
        return []
    several = isinstance(values, Iterable) and not isinstance(values, str)
    return list(values) if several else [values]


def codes_by_column(option: str, codes: ValuesByColumn | None) -> dict[str, list[Any]]:
    """An option that gives one or more values for each of some columns."""
    if codes is not None and not isinstance(codes, Mapping):
        raise bad_option(option, f"must name its columns, as in {{'age': ...}}, not {codes!r}.")
    return {name: as_list(values) for name, values in (codes or {}).items() if as_list(values)}


def numbers_among(codes: Iterable[Any]) -> list[float]:
    """The codes that are numbers, or text that spells one."""
    return [float(text) for text in map(level_name, codes) if NUMBER.fullmatch(text)]


def _by_found_name(
    frame: pd.DataFrame, option: str, codes: ValuesByColumn | None
) -> dict[str, list[Any]]:
    given = codes_by_column(option, codes)
    return {found: given[name] for name, found in find_names(frame, given).items()}


def _without(frame: pd.DataFrame, name: str, codes: list[Any]) -> "pd.Series[Any]":
    series, numbers = frame[name], numbers_among(codes)
    if series.dtype.kind in "iuf":
        precision = np.float32 if series.dtype == "f4" else None
        return series.mask(series.isin(np.array(numbers, precision)))
    texts = set(map(level_name, codes))
    if series.dtype.kind == "M":
        return series.mask(series.dt.strftime("%Y-%m-%d").str.zfill(10).isin(texts))
    stored = frame.attrs.get("stored_codes", {}).get(name, {})
    coded = [
        value
        for value in series.dropna().unique()
        if level_name(value) in texts
        or any(number in numbers for number in numbers_among([stored.get(value, value)]))
    ]
    return series.mask(series.isin(coded))


def _as_levels(series: "pd.Series[Any]") -> Any:
    if isinstance(series.dtype, pd.CategoricalDtype):
        return series
    names = series.map({value: level_name(value) or None for value in series.dropna().unique()})
    levels = sorted(names.dropna().unique())
    if all(map(NUMBER.fullmatch, levels)):
        levels.sort(key=float)
    return pd.Categorical(names, categories=levels)
