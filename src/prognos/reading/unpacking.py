"""A file's bytes become text. A packed file that swells as no real table does is refused."""

import gzip
import zipfile
import zlib
from pathlib import Path

from prognos.errors import PrognosError, Setting

MOST_EXPANSION = 200
ALWAYS_UNPACKED = 100_000_000  # bytes, whatever the expansion
_CHUNK = 10_000_000


def decode(raw: bytes, name: str, encoding: str | None = None) -> str:
    """The text of a file: in the user's encoding, or else UTF-8, UTF-16 or Windows Western."""
    if encoding is not None:
        try:
            return raw.decode(encoding)
        except (LookupError, UnicodeError) as error:
            problem = (f"Cannot read {name} with ", Setting("encoding", encoding), f": {error}.")
            raise PrognosError(problem, option="encoding") from None
    from charset_normalizer import from_bytes

    text = from_bytes(raw, cp_isolation=["utf_8", "utf_16", "cp1252"]).best()
    if text is None:
        raise PrognosError(
            f"{name} is not text in UTF-8, UTF-16 or Windows Western.",
            remedy=(
                "Give its encoding, such as ",
                Setting("encoding", "cp1250"),
                ", or the file ending of the program that wrote it.",
            ),
        )
    return str(text)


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
