"""Writing a file whole or not at all."""

import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from os import PathLike
from pathlib import Path

from prognos.errors import PrognosError

FilePath = str | PathLike[str]

_DRAFT = ".prognos-draft-"
_SECONDS_UNTIL_ABANDONED = 600


@contextmanager
def replacing(path: FilePath) -> Iterator[Path]:
    """Yield a draft to write to. It takes the place of `path` only if the block completes."""
    target = Path(path).expanduser().resolve()
    try:
        with drafted(target) as draft:
            yield draft
            draft.replace(target)
    except OSError as error:
        raise PrognosError(
            f"Cannot write {path}: {error.strerror or error}.",
            remedy="Choose another place, or close the program that has the file open.",
        ) from error


@contextmanager
def drafted(target: Path) -> Iterator[Path]:
    """Yield a free name beside `target`, with its ending. Any file left under it is removed."""
    target.parent.mkdir(parents=True, exist_ok=True)
    _remove_abandoned_drafts(target.parent)
    draft = target.with_name(f"{_DRAFT}{uuid.uuid4().hex}{target.suffix}")
    try:
        yield draft
    finally:
        with suppress(OSError):
            draft.unlink()


def _remove_abandoned_drafts(folder: Path) -> None:
    """Those of a process that was killed while it wrote."""
    for draft in folder.glob(f"{_DRAFT}*"):
        with suppress(OSError):
            if time.time() - draft.stat().st_mtime > _SECONDS_UNTIL_ABANDONED:
                draft.unlink()


def write_text(path: FilePath, text: str) -> None:
    """Write `text` as UTF-8, atomically."""
    with replacing(path) as draft:
        draft.write_text(text, encoding="utf-8", newline="")


def write_bytes(path: FilePath, content: bytes) -> None:
    """Write `content`, atomically."""
    with replacing(path) as draft:
        draft.write_bytes(content)
