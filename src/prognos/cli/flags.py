"""Makes flags from a table of keys, and hands a command their values by table and key."""

import inspect
import re
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Annotated, Any, Literal, get_args, get_origin

from cyclopts import Group, Parameter
from pydantic.fields import FieldInfo

from prognos.cli.options import RUN_FLAGS, as_flag, worded_by
from prognos.errors import PrognosError, Setting
from prognos.options.declaration import alternatives, default_in_words
from prognos.study.keys import Keys
from prognos.study.missing import key_for
from prognos.study.mistakes import Mistakes, Place

Command = Callable[..., None]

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
        placeholder = f"{self._placeholder()}..." if several else self._placeholder()
        settings = Parameter(
            help=self._help(positional),
            metavar=None if positional or words is bool else placeholder,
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
        if Literal[False] in self._kinds and words.lower() == "false":
            return False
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
        literals = [kind for kind in self._items if get_origin(kind) is Literal]
        choices = [choice for kind in literals for choice in get_args(kind) if choice is not False]
        text += f" Choices: {' | '.join(map(str, choices))}" if choices else ""
        return text + (" Required." if self.field.is_required() and not positional else "")

    def _placeholder(self) -> str:
        if get_origin(self._container) is dict:
            return "NAME=VALUE"
        if get_origin(self._items[0]) is Literal and len(self._items) == 1:
            return "CHOICE"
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


class FlagValues(defaultdict[str, dict[str, Any]]):
    """The flags that were typed, as the tables of a study file. `mistakes` names them as flags."""

    def __init__(self, flags: Sequence[Flag], mistakes: Mistakes, words: dict[str, Any]) -> None:
        super().__init__(dict)
        self.mistakes = mistakes
        for flag in flags:
            if words.get(flag.name) is not None:
                self[flag.table][flag.key] = flag.value(words[flag.name])

    @property
    def source(self) -> str:
        """The same text for the same flags, in whatever order."""
        return repr(sorted((table, sorted(keys.items())) for table, keys in self.items() if keys))


def with_flags(flags: Sequence[Flag], positional: Sequence[str]) -> Callable[[Command], Command]:
    """Decorates a function of a `FlagValues` and its own keyword options."""
    first = [flag for name in positional for flag in flags if flag.name == name]
    named = [flag for flag in flags if flag not in first]

    def decorate(action: Command) -> Command:
        own = dict(list(inspect.signature(action).parameters.items())[1:])

        def command(*words: Any, **keywords: Any) -> None:
            options = {name: keywords.pop(name) for name in own if name in keywords}
            keywords |= dict(zip((flag.name for flag in first), words, strict=False))
            with worded_by(partial(_spelled, {*RUN_FLAGS, *(flag.name for flag in named)})):
                action(FlagValues(flags, Mistakes(partial(_flag_at, named)), keywords), **options)

        parameters = [flag.parameter(positional=flag in first) for flag in (*first, *named)]
        parameters += own.values()
        command.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        command.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
        command.__doc__ = action.__doc__
        return command

    return decorate


def _flag_at(flags: Sequence[Flag], place: Place) -> str:
    """The flag that a mistake belongs to."""
    table, *keys = place
    if keys == ["outcome"] and any(flag.table == "outcome" for flag in flags):
        return "--outcome, or --time --status --horizon"
    *_, table, key = [table.split(" ")[0].split(".")[0], *keys] if keys else ["", ""]
    return next((flag.spelling for flag in flags if (flag.table, flag.key) == (table, key)), "")


def _spelled(names: set[str], setting: Setting) -> str:
    if setting.option not in names and key_for(setting.option) in names:
        setting = Setting(key_for(setting.option), setting.value)
    return as_flag(setting, names)
