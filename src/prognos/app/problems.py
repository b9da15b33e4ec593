"""A refusal as the app shows it: in its own words, at the field that caused it."""

import re
from typing import Any, NamedTuple

from prognos.app.document import Document, KeyPath, data_sets_in, value_at
from prognos.app.words import as_field, in_own_words
from prognos.errors import PrognosError, Setting
from prognos.study.data_set import TableFile
from prognos.study.missing import key_for
from prognos.study.mistakes import Place, StudyError

NEEDED = "This is needed."
FAULT = "prognos itself failed here. The window that started the app has the details."
UNMATCHED = "Some inputs have no column yet."
_MATCH_LEVELS = "Say what each value means, or recode it under Prepare."
_OF_READING = TableFile.model_fields.keys()
_DECIMAL_COMMA = re.compile(r"^Expected a number, not '-?\d+,\d|\d,\d.* but found ','")
_OF_AN_INPUT = re.compile(r"\bThe (?:input|model takes) '(.+?)' ")
_STILL_TO_GIVE = (
    "Give either",
    "Give two or more",
    "Give the outcome",
    "An outcome from dates needs",
)


class Problem(NamedTuple):
    """`remedies` are the settings that the message advises, by key."""

    path: KeyPath
    text: str
    remedies: tuple[tuple[str, Any], ...] = ()

    @property
    def is_wrong(self) -> bool:
        """False for what has only not been filled in yet."""
        return self.text not in (NEEDED, UNMATCHED) and not self.text.startswith(_STILL_TO_GIVE)


def problems_in(error: PrognosError, document: Document, path: KeyPath = ()) -> list[Problem]:
    """Each of a study's mistakes; or any other refusal, somewhere within `path`."""
    found = [(path, error)]
    if isinstance(error, StudyError):
        found = [(_path_of(own.place, document), own.error) for own in error.mistakes]
    problems = (_problem(own, document, place) for place, own in found)
    return list({(problem.path, problem.text): problem for problem in problems}.values())


def _path_of(place: Place, document: Document) -> KeyPath:
    table, *keys = place
    if not table.startswith("analysis "):
        return (*filter(None, table.split(".", 1)), *keys)
    analysis = ("analysis", int(table.split(" ")[1]) - 1)
    is_inherited = keys[:1] == ["outcome"] and value_at(document, (*analysis, "outcome")) is None
    if keys == ["data"] and not data_sets_in(document):
        return ("data",)
    return (*keys,) if is_inherited else (*analysis, *keys)


def _problem(error: PrognosError, document: Document, path: KeyPath) -> Problem:
    settings: list[Setting] = []

    def spell(setting: Setting) -> str:
        settings.append(setting)
        return as_field(setting)

    text = in_own_words(error.worded(spell))
    if _DECIMAL_COMMA.search(error.problem):
        text = f"{text} Write decimals with a point, as in 0.5."
    if Setting("columns", {"INPUT": "COLUMN"}) in settings:
        return Problem((*path[:2], "columns"), UNMATCHED)
    if path[:1] == ("analysis",) and (named := _OF_AN_INPUT.search(error.problem)):
        if "level" in error.problem and value_at(document, (*path[:2], "model")):
            text = f"{error.problem} {_MATCH_LEVELS}"
        return Problem((*path[:2], "columns", named[1]), text)
    advised = tuple((key_for(own.option), own.value) for own in settings if own.value is not None)
    joins = value_at(document, (*path, "join"))
    for place, join in enumerate(joins if isinstance(joins, list) else ()):
        if str(value_at(join, ("file",)) or join) in text:
            path = (*path[:2], "join", place)
    if isinstance(table := value_at(document, path), dict):
        holding = [key for key, value in table.items() if _is_named(value, error)]
        options = [error.option, *(setting.option for setting in settings), *holding]
        if "join" in path and error.column:
            options.append("on")
        if "file" in table and (str(table["file"]) in text or table.keys() <= _OF_READING):
            options.append("file")
        if option := next(filter(None, options), None):
            path = path if path[-1:] == (option,) else (*path, key_for(option))
    return Problem(path, text, advised)


def _is_named(value: Any, error: PrognosError) -> bool:
    """Whether it is the column at fault, or holds a rule that the message quotes."""
    rules = value.values() if isinstance(value, dict) else ()
    return value == error.column or any(repr(rule) in error.problem for rule in rules)
