"""The model file: versioned JSON that holds no patient rows and no code."""

import json
import math
from contextlib import suppress
from dataclasses import dataclass, field, replace
from os import PathLike, fspath
from pathlib import Path
from typing import Any

from prognos.data.columns import NUMBER
from prognos.errors import PrognosError, listed, suggestion
from prognos.expressions.limits import check_limit
from prognos.files import FilePath, write_text
from prognos.models.equation import Equation
from prognos.models.records import from_plain, to_plain
from prognos.reading.toml import parse_toml
from prognos.reading.unpacking import decode

FORMAT, VERSION = "prognos model", 1
MOST_FILE_BYTES = 200_000_000


@dataclass(frozen=True)
class _Reference:
    """A hand-written file that adapts another model to the user's data."""

    model: str
    name: str = ""
    horizon: float | None = None
    columns: dict[str, float | str] = field(default_factory=dict)


def model_to_json(equation: Equation) -> str:
    """The text of the model file."""
    document = {"format": FORMAT, "version": VERSION, **to_plain(equation)}
    return json.dumps(document, indent=1, allow_nan=False, ensure_ascii=False) + "\n"


def save_model(equation: Equation, path: FilePath) -> None:
    """Write the model file, unless it would be too large to load."""
    text = model_to_json(equation)
    remedy = "Round the follow-up times (to days, say) and develop it again."
    check_limit(len(text.encode()), MOST_FILE_BYTES, "The model file", "bytes", remedy)
    write_text(path, text)


def model_from_json(text: str | bytes) -> Equation:
    """The model that `model_to_json` described."""
    try:
        document: Any = json.loads(
            text, parse_int=_finite, parse_float=_finite, parse_constant=_finite
        )
    except (ValueError, RecursionError) as error:
        raise PrognosError(f"It is not valid JSON ({error}).") from None
    if not isinstance(document, dict) or document.pop("format", None) != FORMAT:
        raise PrognosError(
            "It is not a prognos model file.", remedy="Give a model.json or a .toml file."
        )
    if (version := document.pop("version", None)) != VERSION:
        raise PrognosError(
            f"It has version {version}, and this prognos reads version {VERSION}.",
            remedy="Upgrade prognos.",
        )
    return from_plain(Equation, document, "model")


def load_model(source: FilePath) -> Equation:
    """A model from its file (JSON as saved, or hand-written TOML) or from the catalogue, by name.

    A horizon may follow either after an @, as in "wright2015a@37".
    """
    if not isinstance(source, str | PathLike):
        raise PrognosError(f"Give a model's file or its name, not {type(source).__name__}.")
    text = fspath(source)
    stem, at, horizon = text.rpartition("@")
    if at and NUMBER.fullmatch(horizon) and not _file_at(text):
        return _load(stem).at(float(horizon))
    return _load(text)


def _finite(digits: str) -> float:
    if not math.isfinite(number := float(digits)):
        raise ValueError(f"{digits[:20]} is not a finite number")
    return int(digits) if digits.lstrip("-").isdigit() else number


def _file_at(source: FilePath) -> Path | None:
    with suppress(OSError, RuntimeError):  # a name too long, or an unknown ~user
        if (path := Path(source).expanduser()).is_file():
            return path
    return None


def _load(source: str, may_refer: bool = True) -> Equation:
    if not (path := _file_at(source)):
        return _from_catalogue(source)
    try:
        size = path.stat().st_size
        check_limit(size, MOST_FILE_BYTES, "It", "bytes", "Check that it is a model file.")
        if path.suffix.lower() != ".toml":
            return model_from_json(path.read_bytes())
        return _from_toml(path, may_refer)
    except OSError as error:
        raise PrognosError(f"Cannot read {source}: {error.strerror}.") from None
    except PrognosError as error:
        raise PrognosError(f"Cannot use the model file {source}. {error}") from None


def _from_catalogue(name: str) -> Equation:
    from prognos.models.catalogue import catalogue_names, find_in_catalogue

    if equation := find_in_catalogue(name):
        return equation
    known = catalogue_names()
    raise PrognosError(
        f"There is no file '{name}', and no model of that name in the catalogue."
        f"{suggestion(name, known)} The catalogue has: {listed(known, 40)}."
    )


def _from_toml(path: Path, may_refer: bool) -> Equation:
    """A published model, or another `model` with the `columns` that point it at the user's data."""
    from prognos.models.published import enter

    try:
        text = decode(path.read_bytes(), path.name)
    except PrognosError:
        raise PrognosError("It is not text.", remedy="Save it as UTF-8.") from None
    try:
        fields = parse_toml(text)
    except ValueError as error:
        raise PrognosError(f"It is not valid TOML ({error}).") from None
    if "model" in fields and may_refer:
        reference = from_plain(_Reference, fields, "the file")
        beside = _file_at(path.parent / reference.model)
        equation = _load(str(beside or reference.model), may_refer=False)
        equation = equation.with_columns(reference.columns).at(reference.horizon)
        return replace(equation, name=reference.name or equation.name)
    printed = [fields.pop(key) for key in ("equation", "coefficients") if key in fields]
    if len(printed) != 1 or "type" not in fields:
        raise PrognosError(
            'It needs a type, such as type = "logistic", and either an equation or a table of '
            "[coefficients]."
        )
    return enter(fields.pop("type"), printed[0], fields)
