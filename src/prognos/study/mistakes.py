"""Collects the mistakes in a study, each with its place and in plain words."""

import reprlib
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, NamedTuple, get_args

from pydantic import ValidationError

from prognos.errors import PrognosError, Setting, listed, not_yet_supported, suggestion
from prognos.options.declaration import alternatives
from prognos.study.keys import Keys, SomeKeys
from prognos.study.workspace import Workspace

Place = tuple[str, ...]  # the table, then the keys within it

MOST_SHOWN = 50
_EXPECTED = {
    "int": "a whole number",
    "float": "a number",
    "finite": "a number",
    "bool": "true or false",
    "string": 'text, in "quotes"',
    "list": "a list, in [brackets]",
    "dict": "a table of keys",
    "model": "a table of keys",
}


class Mistake(NamedTuple):
    """One refusal. `where` is its place as the user sees it: a key of a file, or a flag."""

    place: Place
    where: str
    error: PrognosError

    def worded(self, spell: Callable[[Setting], str]) -> str:
        """The message, after its place unless it starts with that."""
        message = self.error.worded(spell)
        is_placed = not self.where or message.startswith(f"{self.where} ")
        return message if is_placed else f"{self.where}: {message}"


class StudyError(PrognosError):
    """Lists all the mistakes that were found. `mistakes` has them one by one."""

    def __init__(self, mistakes: list[Mistake], heading: str) -> None:
        self.mistakes, self._heading = mistakes, heading
        super().__init__(self.worded(str))

    def worded(self, spell: Callable[[Setting], str]) -> str:
        found = list(dict.fromkeys(mistake.worded(spell) for mistake in self.mistakes))
        if len(found) == 1:
            return f"{self._heading}: {found[0]}" if self._heading else found[0]
        subject = f"{self._heading} has" if self._heading else "There are"
        lines = [f"  - {mistake}" for mistake in found[:MOST_SHOWN]]
        return "\n".join([f"{subject} {len(found)} mistakes:", *lines])


class Mistakes:
    """`describe` turns a place into what the user sees. `heading` names their file, if any."""

    def __init__(self, describe: Callable[[Place], str], heading: str = "") -> None:
        self._describe, self._heading = describe, heading
        self._found: dict[tuple[Place, str], Mistake] = {}

    def add(self, place: Place, error: PrognosError) -> None:
        """Note one mistake, unless it is inherited from the top of the study and noted there."""
        if (("", *place[1:]), str(error)) not in self._found:
            self._found[place, str(error)] = Mistake(place, self._describe(place), error)

    @contextmanager
    def at(self, *place: str) -> Iterator[None]:
        """Note a refusal inside the block, and carry on after it."""
        try:
            yield
        except PrognosError as error:
            self.add(place, error)

    def read(
        self, schema: type[SomeKeys], keys: object, table: str, workspace: Workspace | None
    ) -> SomeKeys | None:
        """The keys if they are right; otherwise None, with the mistakes noted."""
        try:
            return schema.model_validate(keys, context=workspace)
        except ValidationError as failure:
            seen, faulty = set(), set()
            for error in failure.errors()[:MOST_SHOWN]:
                stray = error["loc"][-1:] if error["type"] == "extra_forbidden" else ()
                path, known = _follow(schema, error["loc"][: -1 if stray else None])
                path += tuple(map(str, stray))
                item = (path, reprlib.repr(error["input"]))
                # A key of several types fails once for each, even if the mistake is inside a table.
                is_inside = (
                    path in faulty
                    and isinstance(error["input"], dict)
                    and error["type"] == "string_type"
                )
                if item not in seen and not is_inside:
                    self.add((table, *path), _as_refusal(error, known, path))
                seen.add(item)
                faulty.add(path[:-1])
            return None

    def refuse(self) -> None:
        """Raise one error that lists every mistake, if there are any."""
        if self._found:
            raise StudyError(list(self._found.values()), self._heading)


def _follow(schema: type[Keys], location: tuple[int | str, ...]) -> tuple[Place, list[str]]:
    """The user's keys along pydantic's location, and the keys of the innermost table."""
    path: list[str] = []
    for step in location:
        if step in schema.model_fields:
            path.append(str(step))
            schema = _nested(schema.model_fields[str(step)].annotation) or schema
    return tuple(path), list(schema.model_fields)


def _nested(annotation: Any) -> type[Keys] | None:
    for kind in alternatives(annotation):
        if isinstance(kind, type) and issubclass(kind, Keys):
            return kind
        for inner in filter(None, map(_nested, get_args(kind))):
            return inner
    return None


def _as_refusal(error: Mapping[str, Any], known: list[str], path: Place) -> PrognosError:
    """One of pydantic's findings, in plain words."""
    kind, value, shown, remedy = error["type"], error["input"], reprlib.repr(error["input"]), ""
    if kind == "value_error":
        cause = error["ctx"]["error"]
        return cause if isinstance(cause, PrognosError) else PrognosError(str(cause))
    if kind == "missing":
        problem = "This is needed."
    elif kind == "extra_forbidden":
        problem = "There is no such key."
        remedy = suggestion(path[-1], known).strip() or f"The keys here are: {listed(known, 60)}."
    elif kind == "literal_error":
        if path and (refusal := not_yet_supported(path[-1], value)):
            return refusal
        choices = error["ctx"]["expected"].replace(" or ", ", ").replace("'", "").split(", ")
        problem = f"Cannot be {shown}.{suggestion(value, choices)}"
        remedy = f"Choose from: {listed(choices, 40)}."
    elif kind.split("_")[0] in _EXPECTED:
        problem = f"Expected {_EXPECTED[kind.split('_')[0]]}, not {shown}."
    else:
        problem = f"{error['msg'].replace('Input should', 'Must')}, not {shown}."
    return PrognosError(problem, remedy=remedy, option=path[-1] if path else None)
