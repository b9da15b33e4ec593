"""Risk classes, which make a model a decision rule when they carry actions."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from prognos.data.columns import Columns
from prognos.errors import PrognosError
from prognos.expressions.basis import known_numbers
from prognos.expressions.evaluate import Rows
from prognos.expressions.formula import rising_places
from prognos.expressions.tree import Name, Node, Number, call, joined, substitute
from prognos.models.parts import Part
from prognos.numerics.arrays import Floats, Ints

CLASSED = Name("(risk or points)")  # not "risk" or "points", which a user's column may be called


@dataclass(frozen=True)
class RiskClasses:
    """Classes of the risk or, where it is given, of a total of `points`.

    `joins` says which class takes a value on a cut. Classes that also depend on the inputs have
    `conditions` in place of cuts, one for each class but the last: a patient is in the first class
    whose condition holds. `actions` is empty or has one for each class.
    """

    names: tuple[str, ...]
    cuts: tuple[float, ...] = ()
    actions: tuple[str, ...] = ()
    points: Node | None = None
    joins: Literal["higher", "lower"] = "higher"
    conditions: tuple[Node, ...] = ()

    def __post_init__(self) -> None:
        if self.conditions and (self.cuts or self.joins == "lower"):
            raise PrognosError(
                "The risk classes have both cuts and conditions.",
                remedy="Give only the conditions, and write the cuts in them, as in points <= 70.",
            )
        rising_places(list(self.cuts), "the risk classes")
        count = len(self.conditions or self.cuts) + 1
        if {len(self.names), len(set(self.names)), len(self.actions) or count} != {count}:
            raise PrognosError(
                f"{count - 1} {'conditions' if self.conditions else 'cuts'} make {count} risk "
                "classes.",
                remedy=f"Give {count} different names, and as many actions or none.",
            )

    @property
    def tests(self) -> tuple[Node, ...]:
        """The `conditions`, or those that the cuts amount to."""
        below = "<=" if self.joins == "lower" else "<"
        return self.conditions or tuple(call(below, CLASSED, cut) for cut in self.cuts)

    @property
    def place(self) -> Node:
        """The class as its position in `names`, from the inputs and `CLASSED`."""
        if not self.conditions:
            return joined("+", [Number(0.0), *(call("not", test) for test in self.tests)])
        node: Node = Number(len(self.conditions))
        for place, condition in reversed(list(enumerate(self.conditions))):
            node = call("if", condition, place, node)
        return node

    @property
    def nodes(self) -> tuple[Node, ...]:
        """What the classes need to know of the inputs."""
        unknown = {CLASSED.name: call("unknown")}
        conditions = (substitute(condition, unknown) for condition in self.conditions)
        return (*filter(None, [self.points]), *conditions)

    def rewritten(self, rewrite: Callable[[Node], Node]) -> "RiskClasses":
        """With each of its expressions rewritten."""
        points = self.points and rewrite(self.points)
        return replace(self, points=points, conditions=tuple(map(rewrite, self.conditions)))

    def values(self, columns: Columns, risk: Floats, rows: Ints | None = None) -> Floats:
        """What the cuts apply to: the points, or else the risk."""
        if self.points is None:
            return risk
        return known_numbers(self.points, Rows.of(columns, rows, len(risk)))

    def assign(self, columns: Columns, risk: Floats, rows: Ints | None = None) -> Ints:
        """Each patient's class, as its position in `names`."""
        known = columns | {CLASSED.name: self.values(columns, risk, rows)}
        return known_numbers(self.place, Rows.of(known, rows, len(risk))).astype(np.intp)


def read_by(parts: Sequence[Part], classes: RiskClasses | None) -> tuple[Node, ...]:
    """Every expression that a prediction evaluates."""
    return (*(node for part in parts for node in part.nodes), *(classes.nodes if classes else ()))
