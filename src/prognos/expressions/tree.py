"""The expression tree: numbers, texts, column names, and operators applied to them."""

import math
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from unicodedata import normalize

from prognos.errors import PrognosError
from prognos.expressions.limits import MOST_DEPTH, MOST_NODES, check_limit


@dataclass(frozen=True)
class Number:
    """A finite number."""

    value: float

    def __post_init__(self) -> None:
        if not math.isfinite(self.value):
            raise PrognosError(
                "A number in an expression is too large.", remedy="Use a larger unit."
            )


@dataclass(frozen=True)
class Text:
    """A level of a category. Its accents are composed, as those of the data's levels are."""

    value: str

    def __post_init__(self) -> None:
        object.__setattr__(self, "value", normalize("NFC", self.value))


@dataclass(frozen=True)
class Name:
    """A column of the data."""

    name: str


@dataclass(frozen=True)
class Call:
    """An operator of `OPERATORS` with its arguments. A sum is one flat call, however long."""

    operator: str
    arguments: tuple["Node", ...]
    depth: int = field(init=False, compare=False, repr=False)
    size: int = field(init=False, compare=False, repr=False)

    def __post_init__(self) -> None:
        # Checked here so that no tree, however it was built, can exhaust the stack or the clock.
        calls = [argument for argument in self.arguments if isinstance(argument, Call)]
        depth = 1 + max((inner.depth for inner in calls), default=0)
        size = 1 + len(self.arguments) + sum(inner.size - 1 for inner in calls)
        check_depth(depth)
        check_limit(size, MOST_NODES, "An expression", "parts", "Simplify it.")
        object.__setattr__(self, "depth", depth)
        object.__setattr__(self, "size", size)


Node = Number | Text | Name | Call


def check_depth(depth: int) -> None:
    """Refuse nesting past the limit."""
    check_limit(depth, MOST_DEPTH, "An expression", "levels of nesting", "Simplify it.")


def call(operator: str, *arguments: Node | float) -> Call:
    """`operator` applied to nodes or plain numbers: `call("<", Name("age"), 80)`."""
    nodes = (a if isinstance(a, Node) else Number(float(a)) for a in arguments)
    return Call(operator, tuple(nodes))


def joined(operator: str, nodes: Iterable[Node]) -> Node:
    """One or more nodes joined by an operator that takes any number of arguments."""
    arguments = tuple(nodes)
    return arguments[0] if len(arguments) == 1 else Call(operator, arguments)


def negative(node: Node) -> Node:
    """Minus `node`."""
    return Number(0.0 - node.value) if isinstance(node, Number) else Call("negative", (node,))


def shifted(node: Node, centre: float) -> Node:
    """`node` minus a number."""
    return call("+", node, -centre) if centre else node


def walk(node: Node) -> Iterator[Node]:
    """`node` and everything under it, in reading order."""
    waiting = [node]
    while waiting:
        current = waiting.pop()
        yield current
        if isinstance(current, Call):
            waiting.extend(reversed(current.arguments))


def names(*nodes: Node) -> tuple[str, ...]:
    """The columns that the nodes read, in order of first use."""
    found = (part.name for node in nodes for part in walk(node) if isinstance(part, Name))
    return tuple(dict.fromkeys(found))


def compared_levels(*nodes: Node) -> dict[str, tuple[str, ...]]:
    """The texts that each column is compared with."""
    found: dict[str, dict[str, None]] = {}
    for part in (part for node in nodes for part in walk(node)):
        match part:
            case Call("==" | "!=", (Name(name), Text(level)) | (Text(level), Name(name))):
                found.setdefault(name, {})[level] = None
    return {name: tuple(levels) for name, levels in found.items()}


def substitute(node: Node, replacements: Mapping[str, Node]) -> Node:
    """`node` with each named column replaced by an expression."""
    if isinstance(node, Name):
        return replacements.get(node.name, node)
    if isinstance(node, Call):
        return Call(node.operator, tuple(substitute(a, replacements) for a in node.arguments))
    return node
