"""Runs a checked study and saves what it made. Nothing here prints or touches signals."""

from __future__ import annotations

from collections import Counter
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import prognos as pg
from prognos.errors import PrognosError
from prognos.study.folder import OutputFolder
from prognos.study.section import Writer
from prognos.study.study import Study

if TYPE_CHECKING:
    from prognos.parallel.workers import Progress
    from prognos.results.result import Result


def run_study(
    study: Study,
    folder: OutputFolder | None = None,
    jobs: int | None = None,
    progress: Progress | None = None,
) -> list[str]:
    """Fill `study.products` and any folder, and return the names of what was written there.

    If an analysis is refused, those before it are saved apart, and a note on the error says where.
    """
    study.workspace.jobs, study.workspace.progress = jobs, progress or False
    if folder is None:
        study.run()
        return []
    folder.check(["report.html", "results.json"])  # before the work, which may be long
    try:
        study.run()
    except PrognosError as error:
        if study.workspace.results:
            error.add_note(_keep_finished(study, folder.unfinished))
        raise
    with folder.writing() as draft:
        save_study(study, draft)
        written = [f"{path.name}/" if path.is_dir() else path.name for path in draft.iterdir()]
    folder.unfinished.clear()
    return sorted(written)


def _keep_finished(study: Study, folder: OutputFolder) -> str:
    try:
        with folder.writing() as draft:
            save_study(study, draft)
    except PrognosError as error:
        return f"The analyses before it could not be saved. {error.problem}"
    return f"The analyses before it are saved in {folder.path}."


def save_study(study: Study, folder: Path) -> None:
    """Write the report, results, models, figures and tables, and the analyses' further files."""
    results, keys = study.workspace.results, study.settings.report
    if results:
        pg.save_results(results.values(), folder / "results.json")
        report = pg.report(*_told_apart(results), **keys.specified("title", "author", "checklists"))
        report.save(folder / "report.html")
        if keys.word:
            report.save(folder / "report.docx")
        report.save_figures(folder / "figures", keys.figures)
        report.save_tables(folder / "tables")
    models = {
        name: result.model
        for name, result in results.items()
        if isinstance(result.model, pg.Equation)
    }
    for name, model in models.items():
        model.save(folder / ("model.json" if len(models) == 1 else f"model-{name}.json"))
    for name, write in _further_files(study).items():
        write(folder / name)


def _further_files(study: Study) -> dict[str, Writer]:
    """A file whose usual name is taken by an earlier analysis gets a number."""
    files, made = {}, Counter[str]()
    for products in study.products.values():
        for name, write in products.files.items():
            made[name] += 1
            numbered = Path(name).with_stem(f"{Path(name).stem}-{made[name]}").as_posix()
            files[name if made[name] == 1 else numbered] = write
    return files


def _told_apart(results: dict[str, Result]) -> list[Result]:
    """Results that share a title take their names from the study."""
    titles = Counter(result.title for result in results.values())
    return [
        replace(result, title=f"{result.title} ({name})") if titles[result.title] > 1 else result
        for name, result in results.items()
    ]
