"""`prognos run`."""

from dataclasses import replace
from functools import partial
from os.path import relpath
from pathlib import Path

from prognos.cli.options import RunOptions, as_flag, new_command, worded_by

command = new_command(
    "run",
    """
    prognos run study.toml
    prognos run study.toml --check
    prognos run study.toml --out second-try --jobs 2
    """,
)


@command.default
def run(study: str, /, *, check: bool = False, options: RunOptions | None = None) -> None:
    """Run a study file.

    Parameters
    ----------
    study
        The study file. `prognos init DATA` writes one to start from.
    check
        Only look for mistakes in the study file.
    """
    from prognos.cli.output import run_and_print
    from prognos.study.file import as_key, load_study

    options = options or RunOptions()
    with worded_by(partial(as_flag, otherwise=as_key)):
        checked = load_study(study)
        if check:
            print(f"{study} has no mistakes that can be seen before it runs.")
            return
        own_folder = checked.workspace.place(checked.settings.out or f"{Path(study).stem}-results")
        out = options.out or str(own_folder)
        run_and_print(checked, replace(options, out=out), source=relpath(study, out))
