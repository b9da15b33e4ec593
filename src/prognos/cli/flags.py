"""Makes flags from a table of keys, so that each option is declared once."""

import inspect
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated, Any, Literal, get_args, get_origin

from cyclopts import Group, Parameter
from pydantic.fields import FieldInfo

from prognos.errors import PrognosError
from prognos.options.declaration import alternatives, default_in_words
from prognos.study.keys import Keys

_PLACEHOLDERS = {int: "N", float: "NUMBER"}


@dataclass(frozen=True)
class Flag:
    """One key on the command line. Its words are passed on as text, for the schema to check."""

    table: str
    key: str
    name: str
    field: FieldInfo
    group: Group

    @property
    def spelling(self) -> str:
        """As the user types it."""
        return "--" + self.name.replace("_", "-")

    def parameter(self, positional: bool) -> inspect.Parameter:
        """What cyclopts needs to know."""
        several = self._container is not None
        words: Any = bool if self._kinds == [bool] else list[str] if several else str
        settings = Parameter(
            help=self._help(positional),
            metavar=None if positional or words is bool else self._placeholder() + "..." * several,
            group=None if positional else self.group,
            consume_multiple=several,
            negative=f"--no-{self.spelling[2:]}" if self.field.default is True else (),
            json_list=False,
        )
        kind = inspect.Parameter.POSITIONAL_ONLY if positional else inspect.Parameter.KEYWORD_ONLY
        if positional and self.field.is_required():
            return inspect.Parameter(self.name, kind, annotation=Annotated[words, settings])
        annotation = Annotated[words | None, settings]
        return inspect.Parameter(self.name, kind, default=None, annotation=annotation)

    def value(self, words: Any) -> Any:
        """The key's value, as a study file would hold it."""
        if self._container is None:
            return words
        if get_origin(self._container) is dict:
            return self._pairs(words)
        if str not in self._items:
            words = [part for word in words for part in re.split(r",\s*", word) if part]
        return words[0] if len(words) == 1 else words

    def _pairs(self, words: list[str]) -> dict[str, Any]:
        pairs: dict[str, Any] = {}
        for word in words:
            name, equals, value = (part.strip() for part in word.partition("="))
            if not equals or name in pairs:
                raise PrognosError(
                    f"{self.spelling} takes NAME=VALUE, once for each name, not {word!r}."
                )
            several = all(get_origin(kind) is list for kind in self._items)
            pairs[name] = re.split(r",\s*", value) if several else value
        return pairs

    @property
    def _kinds(self) -> list[Any]:
        return alternatives(self.field.annotation)

    @property
    def _container(self) -> Any:
        return next((kind for kind in self._kinds if get_origin(kind) in (list, dict)), None)

    @property
    def _items(self) -> list[Any]:
        return alternatives(get_args(self._container)[-1]) if self._container else self._kinds

    def _help(self, positional: bool) -> str:
        text = " ".join((self.field.description or "").split())
        text += "" if self.field.is_required() else default_in_words(self.field.default)
        choices = [c for kind in self._items if get_origin(kind) is Literal for c in get_args(kind)]
        text += f" Choices: {' | '.join(map(str, choices))}" if choices else ""
        return text + (" Required." if self.field.is_required() and not positional else "")

    def _placeholder(self) -> str:
        if get_origin(self._items[0]) is Literal and len(self._items) == 1:
            return "CHOICE"
        if get_origin(self._container) is dict:
            return "NAME=VALUE"
        return _PLACEHOLDERS.get(self._items[0], "TEXT") if len(self._items) == 1 else "VALUE"


def flags_of(
    schema: type[Keys],
    table: str,
    group: Group,
    renamed: Mapping[str, str] | None = None,
) -> list[Flag]:
    """A flag for each key, except those that hold further tables, which only a study can give."""
    return [
        Flag(table, key, (renamed or {}).get(key, key), field, group)
        for key, field in schema.model_fields.items()
        if _fits_in_words(field.annotation)
    ]


def _fits_in_words(annotation: Any, outer: object = None) -> bool:
    def fits(kind: Any) -> bool:
        if get_origin(kind) in (list, dict):
            allowed = outer is None or (outer is dict and get_origin(kind) is list)
            return allowed and _fits_in_words(get_args(kind)[-1], get_origin(kind))
        return not (isinstance(kind, type) and issubclass(kind, Keys))

    return any(map(fits, alternatives(annotation)))
