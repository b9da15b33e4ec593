"""Writing a file whole or not at all."""

import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from os import PathLike
from pathlib import Path

from prognos.errors import PrognosError

FilePath = str | PathLike[str]


@contextmanager
def replacing(path: FilePath) -> Iterator[Path]:
    """Yield a draft to write to. It takes the place of `path` only if the block completes."""
    target = Path(path).expanduser().resolve()
    draft = target.with_name(f".{uuid.uuid4().hex}{target.suffix}")
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        yield draft
        draft.replace(target)
    except OSError as error:
        raise PrognosError(
            f"Cannot write {path}: {error.strerror or error}.",
            remedy="Choose another place, or close the program that has the file open.",
        ) from error
    finally:
        with suppress(OSError):
            draft.unlink()


def write_text(path: FilePath, text: str) -> None:
    """Write `text` as UTF-8, atomically."""
    with replacing(path) as draft:
        draft.write_text(text, encoding="utf-8", newline="")


def write_bytes(path: FilePath, content: bytes) -> None:
    """Write `content`, atomically."""
    with replacing(path) as draft:
        draft.write_bytes(content)
