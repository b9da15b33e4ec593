"""Exchanges one run's files in a folder for another's, so that it happens whole or is undone.

All the old files leave before any new one arrives, so two runs are never mixed. While the journal
exists, `settle` undoes the exchange. This file also runs as a program, which settles the folder if
the run is killed, and so it imports nothing of prognos.
"""

import hashlib
import json
import shutil
import subprocess
import sys
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

DRAFT, LOCK = ".draft-prognos", ".prognos.lock"
SECONDS_TO_WAIT = 2  # for a killed run's folder to be settled
_JOURNAL = "arriving.json"


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Have the folder to oneself, or raise TimeoutError. The lock ends with the process."""
    from filelock import FileLock

    with FileLock(folder / LOCK, timeout=SECONDS_TO_WAIT):
        try:
            yield
        finally:
            with suppress(OSError):
                (folder / LOCK).unlink()


@contextmanager
def drafting(folder: Path) -> Iterator[Path]:
    """Yield an empty folder for the new files. The caller holds the lock."""
    watcher = subprocess.Popen(
        [sys.executable, "-P", __file__, folder.resolve()],
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
    )
    try:
        # A temporary directory would pass its owner-only permissions to the files, on Windows.
        (folder / DRAFT / "new").mkdir(parents=True)
        yield folder / DRAFT / "new"
    finally:
        with suppress(OSError):  # the next run tries again
            settle(folder)
        watcher.kill()
        watcher.communicate()


def exchange(folder: Path, leaving: Collection[str]) -> None:
    """Remove the named files, and move those of the draft in."""
    draft = folder / DRAFT
    arriving = checksums(draft / "new")
    (draft / "journal").write_text(json.dumps(arriving), encoding="utf-8")
    (draft / "journal").replace(draft / _JOURNAL)
    for name in reversed(_report_last(leaving)):
        _move(folder / name, draft / "old" / name)
    for name in _report_last(arriving):
        _move(draft / "new" / name, folder / name)
    (draft / _JOURNAL).unlink()
    _remove_emptied(folder, leaving)


def settle(folder: Path) -> None:
    """Undo any exchange that was cut short, and remove the draft."""
    draft = folder / DRAFT
    if (draft / _JOURNAL).exists():
        arriving = json.loads((draft / _JOURNAL).read_bytes())
        for name in reversed(_report_last(arriving)):
            file, drafted = folder / name, draft / "new" / name
            arrived = is_inside(file, folder) and file.is_file() and not drafted.exists()
            if arrived and checksum(file) == arriving[name]:
                _move(file, drafted)
        for name in _report_last(checksums(draft / "old")):
            if not (folder / name).exists():  # one that does was edited since
                _move(draft / "old" / name, folder / name)
        (draft / _JOURNAL).unlink()
        _remove_emptied(folder, arriving)
    if draft.exists():
        shutil.rmtree(draft)


def checksums(folder: Path) -> dict[str, str]:
    """Of every file in the folder, by its name from there."""
    files = sorted(file for file in folder.rglob("*") if file.is_file())
    return {file.relative_to(folder).as_posix(): checksum(file) for file in files}


def checksum(file: Path) -> str:
    """The SHA-256 of a file."""
    with file.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


def is_inside(path: Path, folder: Path) -> bool:
    """Also after following links."""
    return path.resolve().is_relative_to(folder.resolve())


def _report_last(names: Collection[str]) -> list[str]:
    """A folder then has its report only while it has all the rest."""
    return sorted(names, key=lambda name: (name == "report.html", name.startswith("report.")))


def _move(file: Path, target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    file.replace(target)


def _remove_emptied(folder: Path, names: Collection[str]) -> None:
    for inner in {Path(name).parent for name in names} - {Path()}:
        with suppress(OSError):
            (folder / inner).rmdir()


if __name__ == "__main__":
    sys.stdin.read()  # this returns when the run's process has ended
    if Path(sys.argv[1], DRAFT).exists():
        with locked(Path(sys.argv[1])):
            settle(Path(sys.argv[1]))
