"""`prognos run`."""

from dataclasses import replace
from functools import partial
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
        Only look for mistakes, in the study file and its output folder.
    """
    from prognos.cli.output import check_only, run_and_print
    from prognos.study.file import as_key, load_study
    from prognos.study.folder import source_of, usual_folder

    options = options or RunOptions()
    with worded_by(partial(as_flag, otherwise=as_key)):
        checked = load_study(study)
        own_folder = checked.workspace.place(checked.settings.out or usual_folder(study))
        out = options.out or str(own_folder)
        go = check_only if check else run_and_print
        go(checked, replace(options, out=out), source_of(study, out), Path(study).name)
        if check:
            print(f"{study} has no mistakes that can be seen before it runs.")
