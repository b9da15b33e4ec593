"""Stores what an analysis made, exactly, as JSON and plain arrays in one zip file.

Reading runs nothing that the file holds. It gives values, tables, and instances of prognos's own
classes whose attributes are set directly; a function can be neither stored nor named.
"""

import datetime
import json
import sys
from functools import cached_property
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

_COLLECTIONS: dict[str, Any] = {kind.__name__: kind for kind in (list, tuple, set, frozenset)}
_TIMES: dict[str, Any] = {
    "Timestamp": pd.Timestamp,
    "datetime": datetime.datetime,
    "date": datetime.date,
    "time": datetime.time,
}
_SINGLES = {"NA": pd.NA, "NaT": pd.NaT}
# The folders whose classes hold data. Importing any of their files has no side effect.
_FOLDERS = (
    *("analyses", "bedside", "cohorts", "data", "expressions", "impact", "measures"),
    *("missing", "models", "numerics", "plan", "reading", "results"),
)


def store(value: Any, file: Path) -> None:
    """Write the value, or raise TypeError. A scikit-learn estimator is stored as None."""
    encoder = _Encoder()
    text = json.dumps(encoder.encoded(value))
    with file.open("wb") as stream:
        np.savez(stream, *encoder.arrays, json=np.frombuffer(text.encode(), np.uint8))


def restore(file: Path) -> Any:
    """The value that was stored. The zip file's checksums make any damage an exception."""
    with file.open("rb") as stream, np.load(stream, allow_pickle=False) as arrays:
        return _Decoder(arrays).decoded(json.loads(arrays["json"].tobytes()))


def _own_class(module: str, name: str) -> Any:
    if not module.startswith(tuple(f"prognos.{folder}." for folder in _FOLDERS)):
        raise TypeError(f"{module}.{name} cannot be stored")
    kind = vars(sys.modules.get(module) or import_module(module)).get(name)
    if not isinstance(kind, type) or kind.__module__ != module:
        raise TypeError(f"{module}.{name} cannot be stored")
    return kind


class _Encoder:
    """Anything but a plain value becomes a list that starts with its tag."""

    def __init__(self) -> None:
        self.arrays: list[Any] = []
        self._seen: dict[int, tuple[int, Any]] = {}  # each is held, so that its id is not reused

    def encoded(self, value: Any) -> Any:
        if value is None or type(value) in (bool, int, float, str):
            return value
        if id(value) in self._seen:
            return ["again", self._seen[id(value)][0]]
        tag, *parts = self._parts(value)
        encoded = [tag, *map(self.encoded, parts)]
        self._seen[id(value)] = len(self._seen), value
        return encoded

    def _parts(self, value: Any) -> list[Any]:
        kind = type(value)
        if kind in _COLLECTIONS.values():
            return [kind.__name__, *value]
        if kind is dict:
            return ["dict", *value, *value.values()]
        if kind is bytes:
            return ["bytes", np.frombuffer(value, np.uint8)]
        if kind is range:
            return ["range", value.start, value.stop, value.step]
        if value is pd.NA or value is pd.NaT:
            return ["single", "NA" if value is pd.NA else "NaT"]
        if kind in _TIMES.values():
            return ["time", kind.__name__, value.isoformat()]
        if isinstance(value, np.generic):
            return ["scalar", np.asarray(value)]
        if kind is np.ndarray and value.dtype == object:
            return ["objects", value.shape, value.ravel().tolist()]
        if kind is np.ndarray:
            self.arrays.append(value)
            return ["array", len(self.arrays) - 1]
        if kind.__module__.startswith("pandas"):
            return _pandas_parts(value)
        if kind.__module__.startswith("sklearn"):
            return ["estimator"]
        _own_class(kind.__module__, kind.__name__)
        return ["own", kind.__module__, kind.__name__, _contents(value), _attributes(value)]


def _contents(value: Any) -> Any:
    """What an instance holds by being a kind of array, dict or tuple."""
    if isinstance(value, np.ndarray):
        return np.asarray(value)
    if isinstance(value, dict):
        return dict(value.items())
    return tuple(value) if isinstance(value, tuple) else None


def _attributes(value: Any) -> dict[str, Any]:
    state = object.__getstate__(value)
    held = {**(state[0] or {}), **state[1]} if isinstance(state, tuple) else state or {}
    return {
        name: attribute
        for name, attribute in dict(held).items()  # type: ignore[call-overload]
        if not isinstance(getattr(type(value), name, None), cached_property)
    }


def _pandas_parts(value: Any) -> list[Any]:
    if isinstance(value, pd.DataFrame):
        columns = [_values(column) for _, column in value.items()]
        return ["frame", columns, value.columns, value.index, value.attrs]
    if isinstance(value, pd.Series):
        return ["series", _values(value), value.index, value.name]
    if isinstance(value, pd.RangeIndex):
        return ["index", range(value.start, value.stop, value.step), value.name]
    if isinstance(value, pd.MultiIndex):
        return ["levels", *map(value.get_level_values, range(value.nlevels))]
    if isinstance(value, pd.Index):
        return ["index", _values(value), value.name]
    if isinstance(value, pd.Categorical):
        return ["categories", value.codes, value.categories, value.ordered]
    if isinstance(value, pd.api.extensions.ExtensionArray):
        return ["extension", value.tolist(), str(value.dtype)]
    raise TypeError(f"{type(value).__name__} cannot be stored")


def _values(column: Any) -> Any:
    return column.to_numpy() if isinstance(column.dtype, np.dtype) else column.array


class _Decoder:
    def __init__(self, arrays: Any) -> None:
        self._arrays = arrays
        self._seen: list[Any] = []

    def decoded(self, saved: Any) -> Any:
        if not isinstance(saved, list):
            return saved
        if saved[0] == "again":
            return self._seen[saved[1]]
        value = self._built(saved[0], list(map(self.decoded, saved[1:])))
        self._seen.append(value)
        return value

    def _built(self, tag: str, parts: list[Any]) -> Any:
        if tag in _COLLECTIONS:
            return _COLLECTIONS[tag](parts)
        tagged: list[Any] = [tag, *parts]
        match tagged:
            case "dict", *_:
                return dict(zip(parts[: len(parts) // 2], parts[len(parts) // 2 :], strict=True))
            case "bytes", array:
                return array.tobytes()
            case "range", *limits:
                return range(*limits)
            case "single", name:
                return _SINGLES[name]
            case "time", name, text:
                return _TIMES[name].fromisoformat(text)
            case "scalar", array:
                return array[()]
            case "objects", shape, cells:
                return np.fromiter(cells, object, len(cells)).reshape(shape)
            case "array", number:
                return self._arrays[f"arr_{number}"]
            case ("estimator",):
                return None
            case "own", module, name, contents, attributes:
                return _instance(_own_class(module, name), contents, attributes)
        return _pandas_object(tag, parts)


def _instance(kind: Any, contents: Any, attributes: dict[str, Any]) -> Any:
    instance: Any
    if issubclass(kind, np.ndarray):
        instance = contents.view(kind)
    elif issubclass(kind, dict):
        instance = dict.__new__(kind)
        dict.update(instance, contents)
    else:
        instance = (
            tuple.__new__(kind, contents) if issubclass(kind, tuple) else object.__new__(kind)
        )
    for name, attribute in attributes.items():
        object.__setattr__(instance, name, attribute)
    return instance


def _pandas_object(tag: str, parts: list[Any]) -> Any:
    tagged: list[Any] = [tag, *parts]
    match tagged:
        case "frame", columns, names, index, attrs:
            series = [pd.Series(values, dtype=values.dtype) for values in columns]
            frame = pd.DataFrame(dict(enumerate(series)), index=pd.RangeIndex(len(index)))
            frame.columns, frame.index, frame.attrs = names, index, attrs
            return frame
        case "series", values, index, name:
            return pd.Series(values, index, values.dtype, name)
        case "index", values, name:
            dtype = getattr(values, "dtype", None)
            return pd.Index(values, dtype=dtype, name=name, tupleize_cols=False)
        case "levels", *levels:
            return pd.MultiIndex.from_arrays(levels)
        case "categories", codes, levels, ordered:
            return pd.Categorical.from_codes(codes, levels, ordered)
        case "extension", cells, dtype:
            return pd.array(cells, dtype=dtype)
    raise ValueError(f"unknown tag {tag!r}")
