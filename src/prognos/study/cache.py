"""Keeps each finished analysis under a key of all that decides it. The entries are patient data."""

import hashlib
import json
import sys
import time
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache, partial
from pathlib import Path

import prognos as pg
from prognos.errors import PrognosError, Setting
from prognos.files import drafted, replacing, write_bytes
from prognos.study.section import Products
from prognos.study.study import Study
from prognos.study.swap import checksum, is_inside
from prognos.study.workspace import Workspace

USUAL_NAME = ".prognos-cache"
DAYS_KEPT = 30
SPARE_ENTRIES = 10  # beyond those in use, so that undoing an edit costs nothing
_ENTRIES = "[0-9a-f]" * 16 + "/" + "[0-9a-f]" * 64 + ".npz"
_LIBRARIES = ("numpy", "scipy", "pandas", "numba", "scikit-learn")
_NOTICE = (
    "# Analyses that prognos keeps for its next run. They hold patient data: do not share.\n*\n"
)


@dataclass
class Cache:
    """Studies may share a `folder`. Each `owner` has a folder of its own in it."""

    folder: Path
    owner: str = ""
    failures: list[str] = field(default_factory=list)  # why an analysis could not be kept

    @classmethod
    def chosen(cls, place: Path | None, home: Path, out: Path, owner: str = "") -> "Cache":
        """At `place`, or else in the study's folder `home`; but never in the output folder."""
        if place is None:
            place = (out.resolve().parent if is_inside(home, out) else home) / USUAL_NAME
        elif is_inside(place, out):
            raise PrognosError(
                f"The cache holds patient data, so it cannot be in the output folder {out}.",
                remedy=("Choose another ", Setting("cache"), "."),
                option="cache",
            )
        return cls(place, owner)

    def load(self, key: str) -> Products | None:
        """What was kept, unless it is absent or damaged."""
        from prognos.study.stored import restore

        try:
            own_key, result, contents = restore(self._entry(key))
            files = {name: partial(write_bytes, content=contents[name]) for name in contents}
        except Exception:  # damage can surface as nearly any error, and all mean the same
            return None
        with suppress(OSError):
            self._entry(key).touch()
        return Products(result, files) if own_key == key else None

    def keep(self, key: str, products: Products) -> bool:
        """Store the products, and say whether that worked. A failure does not stop the study."""
        from prognos.study.stored import store

        entry = self._entry(key)
        try:
            self.folder.mkdir(0o700, parents=True, exist_ok=True)
            entry.parent.mkdir(0o700, exist_ok=True)
            (entry.parent / ".gitignore").write_text(_NOTICE, encoding="utf-8")
            contents = {}
            for name, write in products.files.items():
                with drafted(entry.with_suffix(Path(name).suffix)) as file:
                    write(file)
                    contents[name] = file.read_bytes()
            with replacing(entry) as draft:
                draft.touch(0o600)
                store((key, products.result, contents), draft)
        except (OSError, PrognosError, TypeError, RecursionError) as error:
            cause = error.__cause__ or error
            self.failures.append(str(getattr(cause, "strerror", None) or cause))
            return False
        return True

    def prune(self, in_use: Collection[str]) -> None:
        """Remove this owner's idle entries beyond a few, and anyone's that are long unused."""
        with suppress(OSError):
            used = {file: file.stat().st_mtime for file in self.folder.glob(_ENTRIES)}
            idle = sorted((file for file in used if file.stem not in in_use), key=used.__getitem__)
            own = [file for file in idle if file.parent == self._own_folder]
            oldest_kept = time.time() - DAYS_KEPT * 24 * 3600
            for file in {*own[:-SPARE_ENTRIES], *(f for f in idle if used[f] < oldest_kept)}:
                file.unlink()

    @property
    def _own_folder(self) -> Path:
        return self.folder / _digest(self.owner)[:16]

    def _entry(self, key: str) -> Path:
        return self._own_folder / f"{key}.npz"


def keys_of(study: Study) -> dict[str, str]:
    """Each analysis's key. It covers those of the analyses that it uses."""
    workspace, keys = study.workspace, dict[str, str]()
    data_digest = cache(partial(_data_digest, workspace))
    for name, section in study.sections.items():
        inputs, earlier = section.inputs(), study.needs(name)
        models = (workspace.model_file(model) for model in inputs.models if model not in earlier)
        files = [workspace.path(file) for file in (*inputs.files, *filter(None, models))]
        keys[name] = _digest(
            _software(),
            [section.CALL, type(section).__name__, section.model_dump(exclude_unset=True)],
            list(map(data_digest, inputs.data_sets)),
            [(file.resolve().parent.name, checksum(file)) for file in files],  # it may name a site
            [keys[used] for used in earlier],
        )
    return keys


def _data_digest(workspace: Workspace, name: str) -> str:
    """Of the table as prepared, and of its file, whose own text `predict` returns."""
    import pandas as pd

    table, data_set = workspace.table(name), workspace.data_sets[name]
    rows = pd.util.hash_pandas_object(table, index=True).to_numpy()
    return _digest(
        [data_set.model_dump(exclude_unset=True), checksum(workspace.path(data_set.file))],
        [list(table.columns), list(table.dtypes), table.attrs],
        hashlib.sha256(rows.tobytes()).hexdigest(),
    )


@cache
def _software() -> str:
    """The code and catalogue themselves count, as they can change while the version stays."""
    from importlib.metadata import version

    files = sorted(Path(pg.__file__).parent.rglob("*"))
    code = [
        checksum(file) for file in files if file.suffix in (".py", ".toml", ".jinja", ".js", ".css")
    ]
    return _digest(pg.__version__, code, sys.version, list(map(version, _LIBRARIES)))


def _digest(*parts: object) -> str:
    return hashlib.sha256(json.dumps(parts, default=repr).encode()).hexdigest()
