"""The Python that does what a study does, from the arguments that its sections would pass."""

import inspect
import keyword
import re
from collections.abc import Mapping
from dataclasses import MISSING, dataclass, field, fields, is_dataclass, replace
from datetime import date
from pathlib import Path
from typing import Any

import prognos as pg
from prognos.errors import PrognosError
from prognos.presentation.exports.kinds import OPTIONS, usual_name
from prognos.study.cohorts import HarmoniseKeys
from prognos.study.data_set import DataSet, JoinKeys, TableFile
from prognos.study.section import Section
from prognos.study.study import Study
from prognos.study.workspace import Workspace

WIDTH = 88
_OF_LANDMARKS = ("id", "landmarks", "visit_time", "window", "outcome")


@dataclass(frozen=True)
class Source:
    """Python, standing in for the value that it would give."""

    text: str
    # What the sections read of a model, or of a table.
    name: str = ""
    kind: str = ""
    outcome: Any = None
    predictors: tuple[str, ...] = ()
    inputs: tuple[Any, ...] = ()
    columns: tuple[str, ...] = ()


class Unspellable(Exception):
    """A value for which there is no short Python."""


@dataclass
class _Spelling(Workspace):
    """Gives the Python for a model or a result, so that nothing has to be run."""

    study: Study = field(kw_only=True)
    variables: dict[str, str] = field(default_factory=dict)  # of the analyses
    outcomes: dict[str, Any] = field(default_factory=dict)  # by the variable of an analysis
    section: Any = None

    def model(self, name: str) -> Source:
        """With those of the section's `columns` and `units` that concern it."""
        known = None
        if variable := self.variables.get(name):
            outcome = self.outcomes.get(variable)
            source = Source(f"{variable}.model", name, getattr(outcome, "kind", ""), outcome)
        else:
            model = self.study.workspace.model(name)
            source = Source(_call("pg.load_model", name), model.name, model.kind, model.outcome)
            known = {*model.predictors, *(own.name for own in model.inputs)}
        for key, given in _mapping_of(self.section).items():
            if own := {name: given[name] for name in given if known is None or name in known}:
                text = _call(
                    f"{source.text}.with_{key}",
                    own,
                    **(self._without_backticks(own) if key == "columns" else {}),
                )
                source = replace(source, text=text)
                known = known and known | set(map(str, own.values()))
        return source

    def _without_backticks(self, rules: dict[str, Any]) -> dict[str, list[str]]:
        """A study knows its table's names, so they need no backticks there."""
        table = self.study.workspace.tables.get(str(getattr(self.section, "data", "")))
        text = re.sub("`[^`]*`", "", " ".join(map(str, rules.values())))
        names = map(str, () if table is None else table.columns)
        bare = [name for name in names if not name.isidentifier() and name in text]
        return {"known": bare} if bare else {}

    def look_up(self, target: str | None, value: Any) -> Any:
        if target == "result" and isinstance(value, str):
            return Source(self.variables[value])
        return value if target == "file" else super().look_up(target, value)


def _mapping_of(section: Section) -> dict[str, Any]:
    """The keys that point its models at a table. The `columns` of cohorts are derived instead."""
    keys = ["units"] if HarmoniseKeys in section.PARTS else ["columns", "units"]
    return section.specified(*keys) if section.specified("model") else {}


def python_script(study: Study) -> str:
    """It is to be run in the study's folder."""
    taken = {"pg", "ensemble"}
    tables = {name: _variable(name, taken) for name in study.workspace.tables}
    stand_ins: Any = {name: Source(variable) for name, variable in tables.items()}
    workspace = _Spelling(study.workspace.folder, tables=stand_ins, study=study)
    lines = [f"{tables[name]} = {_table(keys)}" for name, keys in study.workspace.data_sets.items()]
    results = []
    for name, section in study.sections.items():
        workspace.section = section
        try:
            if section.CALL:
                call, outcome = _verb(section, workspace)
                variable = workspace.variables[name] = _variable(name, taken)
                workspace.outcomes[variable] = outcome
                lines += ["", f"{variable} = {call}", f"print({variable})"]
                results.append(Source(variable))
            else:
                lines += ["", *_files(section, workspace)]
        # A section that looks into its table or its model fails on the stand-in for it.
        except (Unspellable, PrognosError, AttributeError, TypeError, KeyError):
            lines += ["", f"# {name!r} has no short form here: use prognos run for it."]
    if results:
        options = study.settings.report.specified("title", "author", "checklists", "font")
        report = _call("pg.report", *results, **options, **study.settings.specified("min_cell"))
        lines += ["", f'{report}.save("report.html")']
    imports = ["import prognos as pg"]
    if any("ensemble." in line for line in lines):
        imports.append("from sklearn import ensemble")
    return "\n".join([*imports, "", *lines]) + "\n"


def _variable(name: str, taken: set[str]) -> str:
    variable = re.sub(r"[^a-z0-9]+", "_", name.lower()).strip("_") or "table"
    variable = f"_{variable}" if variable[0].isdigit() else variable
    while variable in taken or keyword.iskeyword(variable):
        variable += "_"
    taken.add(variable)
    return variable


def _table(keys: Any) -> str:
    """As `DataSet.read` makes it. What is declared of a new column is declared afterwards."""
    is_main = isinstance(keys, DataSet)
    new = keys.new_columns() if is_main else set()
    text = _call("pg.read_table", keys.file, **keys.reading_options(later=new))
    steps = keys.specified_except(*TableFile.model_fields, "name") if is_main else {}
    if stacks := "landmarks" in steps:
        steps = {key: steps[key] for key in steps if key not in _OF_LANDMARKS}
    if "join" in steps:
        joins = (JoinKeys(file=own) if isinstance(own, str) else own for own in keys.join)
        steps["join"] = [Source(_join(own)) for own in joins]
    if steps:
        text = _call("pg.prepare", Source(text), **steps)
    declared = {key: own for key, own in keys.declared_of(new.__contains__).items() if own}
    if declared := declared | keys.specified("labels", "name"):
        text = _call("pg.declare", Source(text), **declared)
    if stacks:
        options = {"id": keys.id, "at": keys.visit_time, "times": keys.landmarks}
        outcome = _outcome(keys.outcome, keys.outcome.build())
        text = _call("pg.landmarks", Source(text), outcome, **options, **keys.specified("window"))
    return text


def _outcome(keys: Any, built: Any) -> Any:
    if getattr(built, "dates", None) is None:
        return built
    return Source(_call(f"pg.{type(built).__name__}.from_dates", **keys.specified_except()))


def _join(keys: JoinKeys) -> str:
    options = keys.specified_except(*TableFile.model_fields)
    return _call("pg.Join", Source(_table(keys)), name=Path(keys.file).name, **options)


def _verb(section: Section, workspace: _Spelling) -> tuple[str, Any]:
    """Its call, and the outcome in it."""
    unmapped = dict.fromkeys(_mapping_of(section))
    given = section.model_copy(update=unmapped).arguments(workspace)
    if outcome := given.get("outcome"):
        given["outcome"] = _outcome(getattr(section, "outcome", None), outcome)
    positional, keywords = list[Any](), dict[str, Any]()
    for argument in section.ARGUMENTS:
        value = given.get(argument.name, argument.default)
        if argument.kind == inspect.Parameter.VAR_POSITIONAL:
            positional += value
        elif (
            argument.is_required and argument.kind < inspect.Parameter.KEYWORD_ONLY and not keywords
        ):
            positional.append(value)
        elif argument.name not in workspace.workers and value != argument.default:
            keywords[argument.name] = value
    return _call(f"pg.{section.CALL}", *positional, **keywords), outcome


def _files(section: Any, workspace: _Spelling) -> list[str]:
    if not hasattr(section, "to") or section.data:
        raise Unspellable
    model = workspace.model(section.model)
    return [
        _call(
            "pg.export",
            model,
            usual_name(kind),
            to=kind,
            **section.specified(*OPTIONS[kind], "min_cell"),
        )
        for kind in section.to
    ]


def _call(function: str, /, *positional: Any, **keywords: Any) -> str:
    named = (f"{name}={_spelled(value)}" for name, value in keywords.items())
    return _enclosed(f"{function}(", [*map(_spelled, positional), *named], ")")


def _enclosed(opening: str, items: list[str], closing: str) -> str:
    line = ", ".join(items)
    if len(opening.rpartition("\n")[2]) + len(line) < WIDTH - 16 and "\n" not in line:
        return f"{opening}{line}{closing}"
    indented = "".join(f"\n{item}," for item in items).replace("\n", "\n    ")
    return f"{opening}{indented}\n{closing}"


def _spelled(value: Any) -> str:
    if isinstance(value, Source):
        return value.text
    if isinstance(value, str | date | Path):
        text = repr(str(value))
        return f'"{text[1:-1]}"' if '"' not in text else text
    if isinstance(value, int | float | None):
        return repr(value)
    if isinstance(value, Mapping):
        return _enclosed("{", [f"{_spelled(key)}: {_spelled(value[key])}" for key in value], "}")
    if isinstance(value, list | tuple):
        return _enclosed("[", list(map(_spelled, value)), "]")
    if type(value).__module__.startswith("sklearn.ensemble"):
        return f"ensemble.{value!r}"
    return _constructed(value)


def _constructed(value: Any) -> str:
    """One of the public classes, with what differs from its defaults."""
    name = type(value).__name__
    home = "pg" if hasattr(pg, name) else "pg.plan" if hasattr(pg.plan, name) else None
    if home is None or not is_dataclass(value):
        raise Unspellable
    positional, keywords = [], {}
    for member in filter(lambda member: member.init, fields(value)):
        own = getattr(value, member.name)
        default = member.default if member.default_factory is MISSING else member.default_factory()
        if default is MISSING and not member.kw_only:
            positional.append(own)
        elif own != default:
            keywords[member.name] = own
    selection, shrinkage = keywords.pop("selection", None), keywords.pop("shrinkage", None)
    text = _call(f"{home}.{name}", *positional, **keywords)
    if selection:
        options = {key: own for key in ("p", "keep") if (own := getattr(selection, key))}
        text = _call(f"{text}.{selection.direction}", **options)
    return _call(f"{text}.shrink", shrinkage) if shrinkage else text
