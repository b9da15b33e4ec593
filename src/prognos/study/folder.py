"""Writes an output folder: all files or none, never over an input, and never by surprise.

A folder keeps a list of what was written into it, with checksums. A rerun of the same study or
command replaces those files, unless they were edited since. Anything else needs `overwrite`.
"""

import hashlib
import json
import tempfile
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from dataclasses import dataclass, replace
from pathlib import Path

from prognos.errors import PrognosError, Setting, listed
from prognos.files import write_text

RECORD = ".prognos.json"
_OUT = Setting("out")


@dataclass(frozen=True)
class OutputFolder:
    """`source` identifies the study or command whose output this is."""

    path: Path
    source: str
    inputs: Collection[Path]
    overwrite: bool
    # Surrounds the last renames, which must not be left half done.
    uninterrupted: Callable[[], AbstractContextManager[None]] = nullcontext

    @property
    def unfinished(self) -> "OutputFolder":
        """Where a study that stops at a refusal leaves the analyses before it."""
        return replace(self, path=self.path / "unfinished")

    def clear(self) -> None:
        """Remove this source's unedited files, and the folders that this leaves empty."""
        own = self._own_files()
        if not own or any(_is_among(file, self.inputs) for file in own):
            return
        with suppress(OSError):
            for file in [*own, self.path / RECORD]:
                file.unlink()
            for folder in sorted({file.parent for file in own} | {self.path}, reverse=True):
                folder.rmdir()

    def check(self, names: Iterable[str]) -> None:
        """Refuse if writing these files would lose anything."""
        if self.path.exists() and not self.path.is_dir():
            raise PrognosError(
                f"{self.path} is a file.", remedy=("Name a folder with ", _OUT, "."), option="out"
            )
        own = self._own_files()
        check_free([self.path / name for name in names], self.inputs, self.overwrite, own)

    @contextmanager
    def writing(self) -> Iterator[Path]:
        """Yield an empty draft folder. Its files move into place when the block completes."""
        made = [folder for folder in (self.path, *self.path.parents) if not folder.exists()]
        try:
            self.path.mkdir(parents=True, exist_ok=True)
            with tempfile.TemporaryDirectory(prefix=".draft-", dir=self.path) as draft:
                yield Path(draft)
                self._take(Path(draft))
        except OSError as error:
            raise PrognosError(
                f"Cannot write to {self.path}: {error.strerror or error}.",
                remedy=("Choose another ", _OUT, ", or close any program that has its files open."),
                option="out",
            ) from error
        finally:
            for folder in made:
                with suppress(OSError):
                    folder.rmdir()  # only if nothing was written

    def _take(self, draft: Path) -> None:
        files = {
            file.relative_to(draft).as_posix(): file for file in draft.rglob("*") if file.is_file()
        }
        self.check(files)
        stale = self._own_files() - {self.path / name for name in files}
        sums = {name: _checksum(file) for name, file in files.items()}
        with self.uninterrupted():
            for name, file in files.items():
                (self.path / name).parent.mkdir(parents=True, exist_ok=True)
                file.replace(self.path / name)
            for file in stale:
                if not _is_among(file, self.inputs):
                    file.unlink()
            write_text(self.path / RECORD, json.dumps({self._signature: sums}, indent=1))

    @property
    def _signature(self) -> str:
        return hashlib.sha256(ascii(self.source).encode()).hexdigest()

    def _own_files(self) -> set[Path]:
        """Files that an earlier run of this source wrote, and that are unchanged."""
        try:
            sums = dict(json.loads((self.path / RECORD).read_bytes())[self._signature])
        except (OSError, ValueError, LookupError, TypeError):
            return set()
        files = {self.path / str(name): checksum for name, checksum in sums.items()}
        inside = (file for file in files if file.resolve().is_relative_to(self.path.resolve()))
        return {file for file in inside if file.is_file() and _checksum(file) == files[file]}


def output_file(out: str, usual_name: str) -> Path:
    """`out` if it has the usual name's ending; otherwise that name, in the folder `out`."""
    is_file = Path(out).suffix.lower() == Path(usual_name).suffix
    return Path(out) if is_file else Path(out, usual_name)


def check_free(
    targets: Iterable[Path], inputs: Collection[Path], overwrite: bool, own: Collection[Path] = ()
) -> None:
    """Refuse to write over an input or a folder at all, and over other files unless asked."""
    taken = [target for target in targets if target.exists()]
    for target in taken:
        if target.is_dir() or _is_among(target, inputs):
            what = "a folder" if target.is_dir() else "an input of this run"
            raise PrognosError(
                f"{target} is {what}, and would be lost.",
                remedy=("Choose another ", _OUT, "."),
                option="out",
            )
    foreign = [target for target in taken if target not in own]
    if foreign and not overwrite:
        raise PrognosError(
            f"This would replace {listed(foreign, 4)}.",
            remedy=("Choose another ", _OUT, ", or add ", Setting("overwrite", True), "."),
            option="out",
        )


def _is_among(file: Path, others: Collection[Path]) -> bool:
    return any(other.exists() and file.samefile(other) for other in others)


def _checksum(file: Path) -> str:
    with file.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()
