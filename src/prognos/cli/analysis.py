"""Turns a kind of analysis into a command: its flags make a study of one analysis."""

import inspect
from dataclasses import replace
from typing import Any

from cyclopts import App, Group

from prognos.cli.flags import Flag, FlagValues, flags_of, with_flags
from prognos.cli.options import RunOptions, new_command
from prognos.cli.output import run_and_print
from prognos.study.data_set import DataSet
from prognos.study.keys import keys_pointing_at
from prognos.study.kinds import section_class
from prognos.study.missing import MissingKeys
from prognos.study.outcome import OutcomeKeys
from prognos.study.study import ReportKeys, Study, check_study
from prognos.study.workspace import Workspace

READING = flags_of(DataSet, "data", Group("Reading the table", sort_key=4), {"file": "data"})
OUTCOME = flags_of(OutcomeKeys, "outcome", Group("Outcome", sort_key=1), {"column": "outcome"})
_MISSING = flags_of(MissingKeys, "analysis", Group("Missing values", sort_key=3))
_MISSING.sort(key=lambda flag: (flag.key != "missing", flag.key != "imputations"))
_REPORT = flags_of(ReportKeys, "report", Group("Report", sort_key=5))


def analysis_command(kind: str, examples: str) -> App:
    """The command for a kind of analysis."""
    schema = section_class(kind)
    report = [flag for flag in _REPORT if flag.key not in ("author", *schema.model_fields)]
    command = new_command(kind.split(".")[-1].replace("_", "-"), examples)
    command.help = inspect.getdoc(schema) or ""

    @command.default
    @with_flags([*analysis_flags(kind), *report], positional=("data", "file", "files", "paper"))
    def run(values: FlagValues, *, options: RunOptions | None = None) -> None:
        run_and_print(study_of(kind, values), options or RunOptions(), f"{kind} {values.source}")

    return command


def analysis_flags(kind: str) -> list[Flag]:
    """The flags for an analysis's own keys, its outcome and its table."""
    schema = section_class(kind)
    keys = schema.model_fields
    shared = _MISSING if MissingKeys in schema.PARTS else []
    taken = ["data", *(flag.key for flag in shared)]
    own = [
        flag
        for flag in flags_of(schema, "analysis", Group("Analysis", sort_key=2))
        if flag.key not in taken
    ]
    own.sort(key=lambda flag: (not flag.field.is_required(), flag.key in ("measures", "seed")))
    if "outcome" in keys and all(flag.key != "outcome" for flag in own):
        shared = [*shared, *OUTCOME]
    if "data" in keys:
        shared = [*shared, replace(READING[0], field=keys["data"]), *READING[1:]]
    own_names = {flag.name for flag in own}
    return own + [flag for flag in shared if flag.name not in own_names]


def study_of(kind: str, values: FlagValues) -> Study:
    """The checked study that these flags stand for."""
    analysis: dict[str, Any] = {"kind": kind, **values["analysis"]}
    data_sets: dict[str, Any] = {}
    document = {"data": data_sets, "analysis": [analysis], "report": values["report"]}
    if "file" in values["data"]:
        files = analysis["data"] = values["data"]["file"]
        for file in [files] if isinstance(files, str) else files:
            data_sets[file] = values["data"] | {"file": file}
    for key in values["analysis"].keys() - {"data"}:  # further tables are read as they are
        if key in keys_pointing_at(section_class(kind), "data"):
            for file in [analysis[key]] if isinstance(analysis[key], str) else analysis[key]:
                data_sets.setdefault(file, {"file": file})
    if values["outcome"]:
        analysis["outcome"] = values["outcome"]
    return check_study(document, Workspace(), values.mistakes)
