"""Runs a checked study, prints what it found and fills the output folder."""

import sys
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path

from prognos.cli.folder import OutputFolder
from prognos.cli.options import RunOptions
from prognos.errors import PrognosError, check_count, listed
from prognos.parallel.progress import progress_bars
from prognos.study.saving import save_study
from prognos.study.study import Study


def run_study(study: Study, options: RunOptions, source: str) -> None:
    """`source` tells this study's earlier output from anyone else's."""
    from prognos.cli.printing import print_reader_notes
    from prognos.cli.summary import records, summary

    workspace, report = study.workspace, study.settings.report
    folder = None
    if options.out is not None:
        folder = OutputFolder(Path(options.out), source, workspace.inputs, options.overwrite)
        folder.check_before_running()
    elif report.model_fields_set:
        raise PrognosError(f"--{min(report.model_fields_set)} needs a folder: add --out DIR.")
    if options.jobs is not None and options.jobs != -1:
        check_count("--jobs", options.jobs, least=1)
    for name in workspace.tables:
        print_reader_notes(name, workspace.table(name))

    with _workers(options.scheduler), progress_bars() as workspace.progress:
        workspace.jobs = options.jobs
        try:
            study.run()
        except PrognosError as error:
            if folder is None or not workspace.results:
                raise
            raise PrognosError(f"{error}{_keep_finished(study, folder)}") from error
    if folder is not None:
        with folder.writing() as draft:
            save_study(study, draft)
            names = sorted(f.name + "/" * f.is_dir() for f in draft.iterdir())
        folder.unfinished.clear()
    print(records(workspace.results) if options.json else summary(workspace.results), flush=True)
    if folder is not None:
        where = sys.stderr if options.json else sys.stdout
        print(f"\nWritten to {folder.path}: {listed(names, 20)}", file=where)
        if "report.html" in names:
            print(f"Open {folder.path / 'report.html'} in a browser.", file=where)


def _keep_finished(study: Study, folder: OutputFolder) -> str:
    """Save the analyses before a refused one, and say where. Earlier complete output stays."""
    try:
        with folder.unfinished.writing() as draft:
            save_study(study, draft)
    except PrognosError as error:
        return f"\nThe analyses before it could not be saved. {error}"
    return f"\nThe analyses before it are saved in {folder.unfinished.path}."


def _workers(scheduler: str | None) -> AbstractContextManager[None]:
    if scheduler is None:
        return nullcontext()
    from prognos.parallel.dask import using_scheduler

    return using_scheduler(scheduler)
