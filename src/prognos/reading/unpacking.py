"""A file's bytes become text. A packed file that swells as no real table does is refused."""

import gzip
import logging
import re
import zipfile
import zlib
from pathlib import Path
from typing import NamedTuple

from prognos.errors import PrognosError, Setting, listed

MOST_EXPANSION = 200
ALWAYS_UNPACKED = 100_000_000  # bytes, whatever the expansion
_CHUNK = 10_000_000
_USUAL_ENCODINGS = ["utf-8", "windows-1252"]


class Decoded(NamedTuple):
    """A file's text, and what to tell the user if it was taken to be other than UTF-8."""

    text: str
    notes: tuple[str, ...] = ()


def decode(raw: bytes, name: str, encoding: str | None = None) -> Decoded:
    """The text of a file: in the user's encoding, or else UTF-8, UTF-16 or Windows-1252."""
    if encoding is not None:
        try:
            return Decoded(raw.decode(encoding))
        except (LookupError, UnicodeError) as error:
            problem = (f"Cannot read {name} with ", Setting("encoding", encoding), f": {error}.")
            raise PrognosError(problem, option="encoding") from None
    from bs4 import UnicodeDammit

    raw = raw or b"\n"  # the library takes an empty text for a failure, and logs a warning
    found = UnicodeDammit(raw, user_encodings=_USUAL_ENCODINGS)
    text, used = found.unicode_markup or "", found.original_encoding
    # Any other answer is the guess of whichever detector is installed, and differs by machine.
    is_guess = used not in (*_USUAL_ENCODINGS, found.detector.sniffed_encoding)
    if text and (is_guess or found.contains_replacement_characters):
        raise PrognosError(
            f"{name} is not text in UTF-8, UTF-16 or Windows Western.",
            remedy=(
                "Give its encoding, such as ",
                Setting("encoding", "cp1250"),
                ", or the file ending of the program that wrote it.",
            ),
        )
    if not text or used == "utf-8":
        return Decoded(text)
    if used != "windows-1252":
        return Decoded(text, (f"{name} was read as {str(used).upper()}.",))
    letters = listed(dict.fromkeys(re.findall(r"[^\x00-\x7f]", text[:1_000_000])), 8)
    shown = f", which gives {letters}" if letters else ""
    return Decoded(
        text,
        (
            f"{name} is not UTF-8, and was read as Windows-1252{shown}. If letters are wrong, "
            "save it as UTF-8 or, for a table, give its encoding.",
        ),
    )


def read_own_text(file: Path) -> str:
    """A study or a model. It has no table to carry notes, so they go to the log."""
    text, notes = decode(file.read_bytes(), file.name)
    for note in notes:
        logging.getLogger("prognos").warning("Note: %s", note)
    return text


def read_gzip(file: Path) -> bytes:
    """The unpacked content."""
    chunks, size = [], 0
    try:
        with file.open("rb") as packed, gzip.open(packed) as stream:
            while chunk := stream.read(_CHUNK):
                chunks.append(chunk)
                size += len(chunk)
                _check_expansion(file, packed.tell(), size, "Unpack it first.")
    except (OSError, EOFError, zlib.error) as error:
        raise PrognosError(
            f"Cannot unpack {file.name}: {error}.", remedy="Copy it again."
        ) from None
    return b"".join(chunks)


def check_zip(file: Path) -> None:
    """Most workbooks are zip archives, which state their unpacked size."""
    try:
        with zipfile.ZipFile(file) as archive:
            size = sum(member.file_size for member in archive.infolist())
    except (zipfile.BadZipFile, NotImplementedError, ValueError):
        return  # an .xls, or damage that the workbook's reader will name
    _check_expansion(file, file.stat().st_size, size, "Save the table as CSV.")


def _check_expansion(file: Path, packed: int, unpacked: int, remedy: str) -> None:
    if unpacked > max(ALWAYS_UNPACKED, MOST_EXPANSION * packed):
        raise PrognosError(
            f"{file.name} unpacks to more than {MOST_EXPANSION} times its size, the limit.",
            remedy=remedy,
        )
