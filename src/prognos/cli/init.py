"""`prognos init`."""

from os.path import relpath
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from prognos.cli.commands import OUTCOME, READING
from prognos.cli.flags import FlagValues, with_flags
from prognos.cli.options import OUTPUT, Overwrite, new_command
from prognos.files import write_text
from prognos.study.data_set import DataSet
from prognos.study.folder import check_free
from prognos.study.outcome import OutcomeKeys
from prognos.study.workspace import Workspace

command = new_command(
    "init",
    """
    prognos init patients.xlsx
    prognos init patients.csv --outcome died --out mortality.toml
    prognos init patients.dta --time years --status status --horizon 5
    """,
)

StudyFile = Annotated[
    str,
    Parameter(help="The file to write. The default is study.toml.", metavar="FILE", group=OUTPUT),
]


@command.default
@with_flags([*READING, *OUTCOME], ["data"])
def init(
    values: FlagValues, *, out: StudyFile = "study.toml", overwrite: Overwrite = False
) -> None:
    """Write a commented study file for a table."""
    from prognos.cli.printing import print_reader_notes
    from prognos.study.starter import starter_study

    workspace, mistakes = Workspace(), values.mistakes
    data_set = mistakes.read(DataSet, values["data"], "data", workspace)
    mistakes.refuse()
    assert data_set is not None
    table = workspace.tables[data_set.file] = data_set.read(workspace)
    workspace.current_data = data_set.file
    print_reader_notes(data_set.file, table)
    outcome = values["outcome"] and mistakes.read(
        OutcomeKeys, values["outcome"], "outcome", workspace
    )
    mistakes.refuse()

    file = Path(out) if Path(out).suffix else Path(out, "study.toml")
    check_free([file], workspace.inputs, overwrite)
    beside = Path(relpath(Path(data_set.file).resolve(), file.resolve().parent)).as_posix()
    data_keys = data_set.model_dump(exclude_none=True) | {"file": beside}
    outcome_keys = outcome.model_dump(exclude_none=True) if outcome else {}
    write_text(file, starter_study(file.name, table, data_keys, outcome_keys))
    print(f"Wrote {file}. Open it in a text editor, check the parts marked CHECK, then:")
    print(f"  prognos run {file}")
