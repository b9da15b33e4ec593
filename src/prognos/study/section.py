"""One `[[analysis]]` of a study file: its keys, what it reads, and what it makes.

`section_for` gives a section a key for each option that its verb declares. A subclass is needed
only for what a declaration cannot say: keys of its own, `arguments` that are `python_only`, a
`check` of keys together, and `further_files`. The kinds are listed in kinds.py.
"""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from operator import attrgetter
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

import prognos as pg
from prognos.options.declaration import Argument, arguments_of
from prognos.study import keys
from prognos.study.applied_model import ModelOrRiskKeys
from prognos.study.missing import MissingKeys
from prognos.study.outcome import OutcomeKeys
from prognos.study.recipe import LEARNERS, FormulaKeys, RecipeKeys, ValidationKeys
from prognos.study.workspace import Workspace

if TYPE_CHECKING:
    from prognos.results.result import Result

# Writes one file.
Writer = Callable[[Path], object]

# The keys that together make an argument, by what the argument points at.
_PARTS: dict[str | None, tuple[type[keys.Keys], ...]] = {
    "model_or_risk": (ModelOrRiskKeys,),
    "recipe": (FormulaKeys, RecipeKeys),
    "validation": (ValidationKeys,),
    "missing": (MissingKeys,),
}


class SectionInputs(NamedTuple):
    """The names of all that a section reads. A model is a file, a result or in the catalogue."""

    data_sets: list[str]
    files: list[str]
    models: list[str]
    results: list[str]


@dataclass(frozen=True)
class Products:
    """All that a section made: any result, and the files that do not follow from it alone."""

    result: Result | None = None
    files: Mapping[str, Writer] = field(default_factory=dict)


class Section(keys.Keys):
    """The keys of one kind of analysis, which are also the flags of its command."""

    CALL: ClassVar[str] = ""  # the verb, after "pg."
    # A subclass may list arguments that other verbs declare, and tables whose keys it shares.
    ARGUMENTS: ClassVar[tuple[Argument, ...]] = ()
    PARTS: ClassVar[tuple[type[keys.Keys], ...]] = ()

    def part(self, schema: type[keys.SomeKeys]) -> keys.SomeKeys:
        """Those of this section's keys that belong to one of its `PARTS`."""
        return schema.model_construct(**self.specified(*schema.model_fields))

    def check(self) -> None:
        for schema in self.PARTS:
            self.part(schema).check()

    def inputs(self) -> SectionInputs:
        """With the keys themselves, these decide what `run` returns."""

        def names(target: str) -> list[str]:
            values = self.specified(*keys.keys_pointing_at(type(self), target)).values()
            lists = (value if isinstance(value, list) else [value] for value in values)
            return [name for several in lists for name in several]

        return SectionInputs(*map(names, ("data", "file", "model", "result")))

    def arguments(self, workspace: Workspace) -> dict[str, Any]:
        """The verb's arguments by their Python names. Those left out have the verb's defaults."""
        arguments = {}
        for argument in self.ARGUMENTS:
            if argument.name in workspace.workers:
                arguments[argument.name] = workspace.workers[argument.name]
            elif _is_one_key(argument) and self.specified(argument.key):
                value = getattr(self, argument.key)
                arguments[argument.name] = workspace.look_up(argument.option.points_at, value)
        name_of = {
            argument.option.points_at: argument.name
            for argument in self.ARGUMENTS
            if not argument.option.python_only
        }
        model = outcome = None
        if name := name_of.get("model_or_risk"):
            model = arguments[name] = self.part(ModelOrRiskKeys).applied(workspace, self.data)
        if "outcome" in name_of and self.outcome is not None:
            outcome = arguments[name_of["outcome"]] = self.outcome_for(model)
        if "recipe" in name_of:
            arguments[name_of["recipe"]] = self.part(RecipeKeys).recipe(self.formula, outcome)
        if "missing" in name_of:
            arguments[name_of["missing"]] = self.part(MissingKeys).missing_rule()
        if "validation" in name_of:
            arguments[name_of["validation"]] = self.part(ValidationKeys).scheme()
        return arguments

    def outcome_for(self, *models: Any) -> Any:
        """The outcome, which a linear family or model shows to be continuous."""
        return self.outcome.build(*models, continuous=getattr(self, "family", None) == "linear")

    def further_files(self, result: Any, min_cell: int | None) -> Mapping[str, Writer]:
        """Files made from the result for the output folder, beside those that every result gets."""
        return {}

    def file_names(self) -> list[str]:
        """The usual names of the files that it will add to the folder, with any model.json."""
        makes_equation = self.CALL in ("develop", "update") and not self.fits_learner
        return ["model.json"] if makes_equation else []

    @property
    def fits_learner(self) -> bool:
        """Whether it fits a model that has no file."""
        return getattr(self, "family", None) in LEARNERS

    def run(self, workspace: Workspace) -> Products:
        """Make the Python call."""
        keywords, positional = self.arguments(workspace), []
        gathering = inspect.Parameter.VAR_POSITIONAL
        if any(argument.kind == gathering for argument in self.ARGUMENTS):
            names = [argument.name for argument in self.ARGUMENTS if argument.kind <= gathering]
            *first, gathered = map(keywords.pop, names)
            positional = [*first, *gathered]
        return Products(attrgetter(self.CALL)(pg)(*positional, **keywords))


def section_for(call: str, declaration: Any, base: type[Section] = Section) -> type[Section]:
    """`base`, with the keys of the declaration (if there is one) and those of its parts."""
    arguments = (*(arguments_of(declaration) if declaration else ()), *base.ARGUMENTS)
    keyed = [argument for argument in arguments if not argument.option.python_only]
    fields: dict[str, Any] = {}
    parts = list(base.PARTS)
    for schema in parts:
        fields |= keys.fields_of(schema)
    for argument in keyed:
        if _is_one_key(argument):
            fields |= keys.declared_fields([argument])
        elif argument.option.points_at == "outcome":
            fields["outcome"] = (OutcomeKeys, ... if argument.is_required else None)
        for schema in _PARTS.get(argument.option.points_at, ()):
            parts.append(schema)
            fields |= {
                key: kind for key, kind in keys.fields_of(schema).items() if key not in fields
            }
    section = keys.with_keys(fields)(base)
    section.CALL, section.ARGUMENTS, section.PARTS = call, arguments, tuple(parts)
    section.__doc__ = (inspect.getdoc(declaration or base) or "").split("\n\n")[0]
    return section


def _is_one_key(argument: Argument) -> bool:
    return not argument.option.python_only and argument.option.points_at not in (*_PARTS, "outcome")
