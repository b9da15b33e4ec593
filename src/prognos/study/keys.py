"""The base of every table in a study file, and how a declared option becomes one of its keys.

A key that names a column, a file, a data set or an earlier analysis is checked as it is read,
against the `Workspace` given as pydantic's context. So all mistakes come out together.
"""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import partial, reduce
from operator import or_
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self, TypeVar, get_args, get_origin

from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    Field,
    ValidationInfo,
    create_model,
    field_validator,
    model_validator,
)
from pydantic_core import core_schema

from prognos.errors import PrognosError, Setting, Wording
from prognos.options.declaration import Argument, alternatives
from prognos.study.workspace import Workspace


class Keys(BaseModel):
    """A table of keys. The docstring under each key is its help on the command line."""

    model_config = ConfigDict(
        extra="forbid",
        frozen=True,
        defer_build=True,
        use_attribute_docstrings=True,
        allow_inf_nan=False,
        protected_namespaces=(),
    )

    if TYPE_CHECKING:  # the keys that `with_keys` adds

        def __getattr__(self, key: str) -> Any: ...

    def specified(self, *names: str) -> dict[str, Any]:
        """Those of the named keys that the user set, as keyword arguments."""
        values = {name: getattr(self, name) for name in names if name in self.model_fields_set}
        return {name: value for name, value in values.items() if value is not None}

    def specified_except(self, *names: str) -> dict[str, Any]:
        """All the other keys that the user set."""
        return self.specified(*(name for name in type(self).model_fields if name not in names))

    def check(self) -> None:
        """Refuse keys that are each right, but do not go together."""

    def require_one(self, **meanings: str) -> None:
        """Refuse unless exactly one of the keys is set. Each comes with what it stands for."""
        if len(self.specified(*meanings)) != 1:
            choices = ((" or ", Setting(key), f" ({what})") for key, what in meanings.items())
            _, *pieces = (piece for choice in choices for piece in choice)
            raise PrognosError(("Give either ", *pieces, "."))

    def refuse_idle(self, condition: Wording, *names: str) -> None:
        """Refuse those of the named keys that were set, as they do nothing on this condition."""
        if idle := list(self.specified(*names)):
            opening = (condition,) if isinstance(condition, str) else condition
            settings = [piece for name in idle for piece in (", ", Setting(name))]
            remedy = "Leave it out." if len(idle) == 1 else "Leave them out."
            problem = (*opening, *settings, " would do nothing.")
            raise PrognosError(problem, remedy=remedy, option=idle[0])

    @model_validator(mode="after")
    def _go_together(self) -> Self:
        self.check()
        return self

    @field_validator("*", mode="before")
    @classmethod
    def _one_value_is_a_list_of_one(cls, value: Any, info: ValidationInfo) -> Any:
        kinds = alternatives(cls.model_fields[str(info.field_name)].annotation)
        wants_list = all(get_origin(kind) is list for kind in kinds)
        if isinstance(value, bool) and (kinds == [int] or kinds == [float]):
            raise PrognosError(f"Expected a number, not {str(value).lower()}.")
        return [value] if wants_list and not isinstance(value, list | None) else value


SomeKeys = TypeVar("SomeKeys", bound=Keys)

_CHECKS: dict[str | None, Callable[[Workspace, str], object]] = {
    "column": Workspace.check_columns,
    "data": Workspace.check_data,
    "file": Workspace.path,
    "formula": Workspace.check_formula,
    "model": Workspace.check_model,
    "result": Workspace.check_result,
}


@dataclass(frozen=True)
class PointsAt:
    """Marks text that names something, which must exist. The JSON schema says what."""

    target: str

    def __get_pydantic_core_schema__(self, source: Any, handler: Any) -> Any:
        return core_schema.with_info_after_validator_function(self._checked, handler(source))

    def __get_pydantic_json_schema__(self, schema: Any, handler: Any) -> Any:
        return handler(schema) | {"points_at": self.target}

    def _checked(self, name: str, info: Any) -> str:
        if info.context is not None:
            _CHECKS[self.target](info.context, name)
        return name


ColumnName = Annotated[str, PointsAt("column")]
DataName = Annotated[str, PointsAt("data")]
File = Annotated[str, PointsAt("file")]
FormulaText = Annotated[str, PointsAt("formula")]
ModelName = Annotated[str, PointsAt("model")]
ResultName = Annotated[str, PointsAt("result")]
# A value in a table. Text that reads as a number is that number.
Value = Annotated[int | float | str, Field(union_mode="left_to_right")]


def keys_pointing_at(schema: type[Keys], target: str) -> list[str]:
    """The keys that name one or several of these: "data", "file", "model" or "result"."""

    def points(annotation: Any) -> bool:
        return annotation == PointsAt(target) or any(map(points, get_args(annotation)))

    return [key for key, field in schema.model_fields.items() if points(field.rebuild_annotation())]


def fields_of(schema: type[Keys]) -> dict[str, Any]:
    """A table's keys, as `with_keys` takes them."""
    return {key: (field.annotation, field) for key, field in schema.model_fields.items()}


def declared_fields(arguments: Iterable[Argument]) -> dict[str, Any]:
    """A key for each declared argument, with its help, default, choices and limits."""
    fields = {}
    for argument in arguments:
        option = argument.option
        accepted = option.key_type or (str if argument.type is Any else argument.type)
        check = AfterValidator(partial(_within_limits, argument))
        default = ... if argument.is_required else argument.default
        field = Field(None if default == () else default, description=" ".join(option.help.split()))
        fields[argument.key] = (Annotated[_key_type(accepted, argument), check], field)
    return fields


def with_keys(fields: Mapping[str, Any]) -> Callable[[type[SomeKeys]], type[SomeKeys]]:
    """Adds keys to a table. Those that it declares itself stay as they are."""

    def extended(schema: type[SomeKeys]) -> type[SomeKeys]:
        added = {key: field for key, field in fields.items() if key not in schema.model_fields}
        # The new class has no source, and pydantic's search for its docstrings is slow.
        added |= {"__doc__": schema.__doc__, "__cls_kwargs__": {"use_attribute_docstrings": False}}
        return create_model(schema.__name__, __base__=schema, **added)

    return extended


def _within_limits(argument: Argument, value: Any) -> Any:
    argument.check(value, argument.key)
    return value


def _key_type(annotation: Any, argument: Argument, in_mapping: bool = False) -> Any:
    """The type as TOML holds it. In a mapping, it is the names that point at something."""
    option = argument.option
    name: Any = str
    if option.points_at in _CHECKS:
        name = Annotated[str, PointsAt(str(option.points_at))]
    limits = {"minimum": option.least, "maximum": option.most}
    limits |= {"exclusiveMinimum": option.above, "exclusiveMaximum": option.below}
    stated: dict[str, Any] = {word: limit for word, limit in limits.items() if limit is not None}
    if annotation == Value:
        return Value
    kinds: list[Any] = []
    for kind in alternatives(annotation):
        origin, inner = get_origin(kind), get_args(kind)
        if isinstance(origin, type) and issubclass(origin, Mapping):
            kind = dict[name, _key_type(inner[1], argument, in_mapping=True)]  # type: ignore[misc]
        elif isinstance(origin, type):
            kind = list[_key_type(inner[0], argument, in_mapping)]  # type: ignore[misc]
        elif kind is str and option.choices:
            kind = Literal[tuple(option.choices)]
        elif kind is str and not in_mapping:
            kind = name
        elif kind in (int, float) and stated:
            kind = Annotated[kind, Field(json_schema_extra=stated)]
        kinds.append(Value if kind is Any else kind)
    return reduce(or_, kinds)
