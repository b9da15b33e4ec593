"""Runs a checked study from the terminal: its progress, its findings and Ctrl-C."""

import signal
import sys
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from pathlib import Path

from prognos.cli.options import RunOptions
from prognos.errors import PrognosError, listed
from prognos.options.declaration import arguments_named
from prognos.options.shared import Repeated
from prognos.progress import reported
from prognos.study.folder import OutputFolder
from prognos.study.running import run_study
from prognos.study.study import Study


def run_and_print(study: Study, options: RunOptions, source: str) -> None:
    """`source` tells this study's earlier output from anyone else's."""
    from prognos.cli.printing import print_reader_notes
    from prognos.cli.summary import records, summary

    workspace, report = study.workspace, study.settings.report
    folder = None
    if options.out is not None:
        inputs = workspace.inputs
        folder = OutputFolder(Path(options.out), source, inputs, options.overwrite, _uninterrupted)
    elif report.model_fields_set:
        raise PrognosError(f"--{min(report.model_fields_set)} needs a folder: add --out DIR.")
    arguments_named(Repeated, "jobs")[0].check(options.jobs)
    for name in workspace.tables:
        print_reader_notes(name, workspace.table(name))

    with _workers(options.scheduler), reported(True):
        written = run_study(study, folder, options.jobs)
    print(records(workspace.results) if options.json else summary(workspace.results), flush=True)
    if folder is not None:
        where = sys.stderr if options.json else sys.stdout
        print(f"\nWritten to {folder.path}: {listed(written, 20)}", file=where)
        if "report.html" in written:
            print(f"Open {folder.path / 'report.html'} in a browser.", file=where)


def _workers(scheduler: str | None) -> AbstractContextManager[None]:
    if scheduler is None:
        return nullcontext()
    from prognos.parallel.dask import using_scheduler

    return using_scheduler(scheduler)


@contextmanager
def _uninterrupted() -> Iterator[None]:
    """Ignore Ctrl-C, which would leave half of the files moved into the folder."""
    usual = signal.signal(signal.SIGINT, signal.SIG_IGN)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, usual)
