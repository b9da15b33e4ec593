"""Reads a study file."""

from functools import partial
from pathlib import Path
from typing import Any

from prognos.errors import PrognosError
from prognos.files import FilePath
from prognos.reading.toml import parse_toml
from prognos.study.lines import key_lines, line_of
from prognos.study.mistakes import Mistakes, Place
from prognos.study.study import VERSION, Study, check_study
from prognos.study.workspace import Workspace

MOST_BYTES = 1_000_000


def load_study(path: FilePath) -> Study:
    """The checked study. Paths in it are relative to the file."""
    workspace = Workspace()
    file = workspace.path(str(path))
    workspace.folder = file.parent
    text = _read_text(file)
    document = _parse(text, file)
    version = document.get("version", VERSION)
    if isinstance(version, int) and version != VERSION:
        raise PrognosError(
            f"{path} has version = {version}, and this prognos reads version {VERSION}.",
            remedy="Correct the line, or upgrade prognos.",
        )
    mistakes = Mistakes(partial(_describe, key_lines(text)))
    return check_study(document, workspace, mistakes, str(path))


def read_document(file: Path) -> dict[str, Any]:
    """The tables of a TOML file."""
    return _parse(_read_text(file), file)


def _read_text(file: Path) -> str:
    from prognos.reading.unpacking import decode

    if file.stat().st_size > MOST_BYTES:
        raise PrognosError(f"{file} is over {MOST_BYTES:,} bytes, too large for a study file.")
    try:
        return decode(file.read_bytes(), file.name)
    except PrognosError:
        raise PrognosError(
            f"{file} is not text. `prognos init DATA` writes a study file."
        ) from None


def _parse(text: str, file: Path) -> dict[str, Any]:
    try:
        return parse_toml(text)
    except ValueError as error:
        raise PrognosError(
            f"{file} is not a study file that can be read: {error}. Text goes in straight "
            '"quotes", paths use forward slashes, and no key may appear twice in a table.'
        ) from error


def _describe(lines: dict[Place, int], place: Place) -> str:
    table, *keys = place
    around = table.split(" ")[:2] if table.startswith("analysis ") else table.split(".", 1)
    line = line_of(lines, (*filter(None, around), *keys))
    return ", ".join(filter(None, [f"line {line}" if line else "", table, ".".join(keys)]))
