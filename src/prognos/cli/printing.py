"""Tables for the terminal, as plain text or as JSON. Nothing here is read as markup."""

import json
import math
import shutil
import sys
import textwrap
from collections.abc import Iterable, Sequence
from typing import Any

import pandas as pd


def aligned(rows: Sequence[Sequence[str]]) -> str:
    """Cells in columns, with the first row as their headings."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = [rows[0], ["-" * width for width in widths], *rows[1:]]
    return "\n".join("  ".join(map(str.ljust, line, widths)).rstrip() for line in lines)


def bullets(sentences: Iterable[str]) -> str:
    """A list, wrapped to the terminal."""
    return "\n".join(wrapped(sentence, "- ") for sentence in sentences)


def wrapped(text: str, mark: str = "") -> str:
    """A paragraph, wrapped to the terminal and indented under any `mark`."""
    width = max(40, min(shutil.get_terminal_size((100, 24)).columns, 100))
    return textwrap.TextWrapper(width, mark, " " * len(mark), break_on_hyphens=False).fill(text)


def json_records(tables: Iterable[pd.DataFrame]) -> str:
    """The rows of the tables as one JSON list, a record on each line."""
    lines = (
        json.dumps({str(key): _json_value(value) for key, value in row.items()}, default=str)
        for table in tables
        for row in table.to_dict("records")
    )
    return "[\n" + ",\n".join(lines) + "\n]"


def print_reader_notes(name: str, table: pd.DataFrame) -> None:
    """Say on standard error which lines of a file were not data."""
    for note in table.attrs.get("notes", ()):
        print(f"Note: {name}: {note}", file=sys.stderr)


def _json_value(value: Any) -> Any:
    """JSON has neither NaN nor infinity."""
    if isinstance(value, float) and math.isinf(value):
        return "Infinity" if value > 0 else "-Infinity"
    return None if pd.isna(value) is True else value
