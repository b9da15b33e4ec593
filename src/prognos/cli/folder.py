"""Writes an output folder: all files or none, never over an input, and never by surprise.

A folder keeps a list of what was written into it, with checksums. A rerun of the same study or
command replaces those files, unless they were edited since. Anything else needs `--overwrite`.
"""

import hashlib
import json
import signal
import tempfile
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path

from prognos.errors import PrognosError, listed
from prognos.files import write_text

RECORD = ".prognos.json"


@dataclass(frozen=True)
class OutputFolder:
    """`source` identifies the study or command whose output this is."""

    path: Path
    source: str
    inputs: Collection[Path]
    overwrite: bool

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
            raise PrognosError(f"{self.path} is a file.", remedy="Name a folder with --out.")
        own = self._own_files()
        check_free([self.path / name for name in names], self.inputs, self.overwrite, own)

    def check_before_running(self) -> None:
        """Refuse now what is sure to be refused later."""
        self.check(["report.html", "results.json"])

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
                remedy="Choose another folder with --out, or close the program that has one of "
                "its files open.",
            ) from error
        finally:
            for folder in made:
                with suppress(OSError):
                    folder.rmdir()  # only if nothing was written

    def _take(self, draft: Path) -> None:
        files = {f.relative_to(draft).as_posix(): f for f in draft.rglob("*") if f.is_file()}
        self.check(files)
        stale = self._own_files() - {self.path / name for name in files}
        sums = {name: _checksum(file) for name, file in files.items()}
        with _uninterrupted():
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
        inside = (f for f in files if f.resolve().is_relative_to(self.path.resolve()))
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
                f"{target} is {what}, and would be lost.", remedy="Choose another --out."
            )
    foreign = [target for target in taken if target not in own]
    if foreign and not overwrite:
        raise PrognosError(
            f"This would replace {listed(foreign, 4)}.",
            remedy="Choose another --out, or add --overwrite.",
        )


def _is_among(file: Path, others: Collection[Path]) -> bool:
    return any(other.exists() and file.samefile(other) for other in others)


def _checksum(file: Path) -> str:
    with file.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


@contextmanager
def _uninterrupted() -> Iterator[None]:
    """Ctrl-C comes too late here: the last renames are finished."""
    usual = signal.signal(signal.SIGINT, signal.SIG_IGN)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, usual)
