"""Collects the mistakes in a study, each with its place and in plain words."""

import reprlib
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, get_args

from pydantic import ValidationError

from prognos.errors import PrognosError, listed, suggestion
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


class Mistakes:
    """`describe` turns a place into what the user sees: a key of a file, or a flag."""

    def __init__(self, describe: Callable[[Place], str]) -> None:
        self._describe = describe
        self._told: set[tuple[Place, str]] = set()
        self._found: list[str] = []

    def add(self, place: Place, message: str) -> None:
        """Note one mistake."""
        if (("", *place[1:]), message) in self._told:  # inherited from the top, and told there
            return
        self._told.add((place, message))
        where = self._describe(place)
        self._found.append(f"{where}: {message}" if where else message)

    @contextmanager
    def at(self, *place: str) -> Iterator[None]:
        """Note a refusal inside the block, and carry on after it."""
        try:
            yield
        except PrognosError as error:
            self.add(place, str(error))

    def read(
        self, schema: type[SomeKeys], keys: object, table: str, workspace: Workspace | None
    ) -> SomeKeys | None:
        """The keys if they are right; otherwise None, with the mistakes noted."""
        try:
            return schema.model_validate(keys, context=workspace)
        except ValidationError as failure:
            seen = set()
            for error in failure.errors()[:MOST_SHOWN]:
                stray = error["loc"][-1:] if error["type"] == "extra_forbidden" else ()
                path, known = _follow(schema, error["loc"][: -1 if stray else None])
                path += tuple(map(str, stray))
                item = (path, reprlib.repr(error["input"]))
                if item not in seen:  # a key of several types fails once for each
                    self.add((table, *path), _in_words(error, known))
                seen.add(item)
            return None

    def refuse(self, heading: str = "") -> None:
        """Raise one error that lists every mistake, if there are any."""
        found = list(dict.fromkeys(self._found))
        if len(found) == 1:
            raise PrognosError(f"{heading}: {found[0]}" if heading else found[0])
        if found:
            count = f"{heading} has {len(found)}" if heading else f"There are {len(found)}"
            lines = [f"  - {mistake}" for mistake in found[:MOST_SHOWN]]
            raise PrognosError("\n".join([f"{count} mistakes:", *lines]))


def _unknown_key(key: str, known: list[str]) -> str:
    """The message for a key that does not belong here."""
    hint = suggestion(key, known) or f" The keys here are: {listed(known, 60)}."
    return f"There is no such key.{hint}"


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


def _in_words(error: Mapping[str, Any], known: list[str]) -> str:
    kind, value = error["type"], error["input"]
    if kind == "value_error":
        return str(error["ctx"]["error"])
    if kind == "missing":
        return "This is needed."
    if kind == "extra_forbidden":
        return _unknown_key(str(error["loc"][-1]), known)
    shown = reprlib.repr(value)
    if kind == "literal_error":
        choices = error["ctx"]["expected"].replace(" or ", ", ").replace("'", "").split(", ")
        return f"Cannot be {shown}.{suggestion(value, choices)} Choose from: {listed(choices, 40)}."
    if kind.split("_")[0] in _EXPECTED:
        return f"Expected {_EXPECTED[kind.split('_')[0]]}, not {shown}."
    return f"{error['msg'].replace('Input should', 'Must')}, not {shown}."
