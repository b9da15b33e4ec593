"""What checking one state of the study file finds: its problems, and its tables."""

from __future__ import annotations

import hashlib
import logging
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from prognos.app.document import Document, analyses_in, names_in, value_at, without_thresholds
from prognos.app.folder import MODEL_ENDINGS, Confined, Folder, table_endings
from prognos.app.problems import FAULT, Problem, problems_in
from prognos.app.survey import Survey
from prognos.errors import PrognosError
from prognos.study.data_set import DataSet, TableFile
from prognos.study.file import study_from
from prognos.study.study import Study

if TYPE_CHECKING:
    import pandas as pd


class Signature(NamedTuple):
    """All that a result can depend on. Results of one `basis` differ only in their thresholds."""

    basis: str
    thresholds: str


@dataclass(frozen=True)
class Checked:
    """One state of the file. A table with a step that is refused is here without that step."""

    text: str
    document: Document
    workspace: Confined
    study: Study | None = None
    problems: list[Problem] = field(default_factory=list)
    tables: dict[str, pd.DataFrame] = field(default_factory=dict)
    versions: dict[str, str] = field(default_factory=dict)  # each changes with its table
    stamps: list[tuple[str, int]] = field(default_factory=list)  # of every file read
    nearby: list[str] = field(default_factory=list)  # the files that a key could name

    def survey(self, table: str) -> Survey | None:
        """What `inspect` finds there. It takes time, once."""
        if table not in self.tables or self.tables[table].empty:
            return None
        return self.workspace.memory.recall(
            ("survey", self.versions[table]), lambda: Survey.of(self.tables[table])
        )

    def files(self, endings: tuple[str, ...]) -> list[str]:
        """Those nearby that end so."""
        return [name for name in self.nearby if name.lower().endswith(endings)]

    def columns(self, *tables: str) -> list[str]:
        """The names in any of those tables."""
        return list(dict.fromkeys(own for table in tables for own in self._columns.get(table, ())))

    @cached_property
    def _columns(self) -> dict[str, list[str]]:
        return {name: list(map(str, table.columns)) for name, table in self.tables.items()}

    @cached_property
    def signatures(self) -> dict[str, Signature]:
        """By the name of the analysis."""
        document, found = self.document, {}
        shared = {key: own for key, own in document.items() if key not in ("analysis", "report")}
        min_cell = value_at(document, ("report", "min_cell"))
        basis = hashlib.sha256(ascii([shared, min_cell, self.stamps]).encode())
        thresholds = []
        for name, keys in zip(names_in(document), analyses_in(document), strict=True):
            basis.update(ascii(without_thresholds(keys)).encode())
            thresholds.append(keys.get("thresholds"))
            found[name] = Signature(basis.hexdigest(), ascii(thresholds))
        return found


def check(text: str, document: Document, path: Path, workspace: Confined) -> Checked:
    """Look for the mistakes in the text of the study file at `path`, and read its tables."""
    study, problems, folder = None, [], workspace.limit
    try:
        study = study_from(text, path.name, workspace)
    except PrognosError as error:
        problems = problems_in(error, document)
    except OSError as error:
        problems = [Problem((), f"{error.filename} cannot be read: {error.strerror}.")]
    except Exception:  # the page must go on, so that the edit can be undone
        logging.exception(FAULT)
        problems = [Problem((), FAULT)]
    tables, versions = {}, {}
    for name in workspace.tables:
        whole = workspace.data_sets.get(name)
        for keys in [whole] if whole else _ever_fewer(document["data"][name]):
            with suppress(ValueError, OSError):
                data_set = DataSet.model_validate(keys) if whole is None else whole
                tables[name] = workspace.prepared(data_set)
                versions[name] = workspace.version_of(data_set)
                break
    stamps = stamps_of(folder, sorted(map(folder.name_of, workspace.inputs)))
    nearby = _nearby(folder, path.parent)
    return Checked(text, document, workspace, study, problems, tables, versions, stamps, nearby)


def _nearby(folder: Folder, home: Path) -> list[str]:
    """Studies, and the tables and results that runs wrote, would only crowd the lists."""
    studies = {folder.root / name for name in folder.studies()}
    names = folder.files(home, (*table_endings(), *MODEL_ENDINGS))
    return [
        name
        for name in names
        if home / name not in studies
        and not name.endswith("results.json")
        and not name.startswith("tables/")
    ]


def stamps_of(folder: Folder, names: list[str]) -> list[tuple[str, int]]:
    """When each of those files was last changed."""
    files = {name: folder.root / name for name in names}
    return [(name, file.stat().st_mtime_ns) for name, file in files.items() if file.exists()]


def _ever_fewer(keys: Any) -> Iterator[dict[str, Any]]:
    """A data set's keys, without more and more of its later steps, so that something is shown."""
    keys = keys if isinstance(keys, dict) else {"file": keys}
    steps = [key for key in keys if key not in TableFile.model_fields]
    tried = [keys]
    for dropped in (["exclude"], ["exclude", "columns"], steps, set(keys) - {"file", "sheet"}):
        if (fewer := {key: keys[key] for key in keys if key not in dropped}) not in tried:
            tried.append(fewer)
            yield fewer
