"""Risk classes, which make a model a decision rule when they carry actions."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from prognos.data.columns import Columns
from prognos.errors import PrognosError
from prognos.expressions.basis import known_numbers
from prognos.expressions.evaluate import Rows
from prognos.expressions.formula import rising_places
from prognos.expressions.tree import Node
from prognos.models.parts import Part
from prognos.numerics.arrays import Floats, Ints


@dataclass(frozen=True)
class RiskClasses:
    """Classes of the risk or, where it is given, of a total of `points`.

    A value on a cut joins the higher class. `actions` is empty or has one for each class.
    """

    names: tuple[str, ...]
    cuts: tuple[float, ...]
    actions: tuple[str, ...] = ()
    points: Node | None = None

    def __post_init__(self) -> None:
        rising_places(list(self.cuts), "the risk classes")
        count = len(self.cuts) + 1
        if {len(self.names), len(set(self.names)), len(self.actions) or count} != {count}:
            raise PrognosError(
                f"{count - 1} cuts make {count} risk classes.",
                remedy=f"Give {count} different names, and as many actions or none.",
            )

    def values(self, columns: Columns, risk: Floats, rows: Ints | None = None) -> Floats:
        """What the cuts apply to: the points, or else the risk."""
        if self.points is None:
            return risk
        return known_numbers(self.points, Rows.of(columns, rows, len(risk)))

    def assign(self, columns: Columns, risk: Floats, rows: Ints | None = None) -> Ints:
        """Each patient's class, as its position in `names`."""
        return np.searchsorted(self.cuts, self.values(columns, risk, rows), side="right")


def read_by(parts: Sequence[Part], classes: RiskClasses | None) -> tuple[Node, ...]:
    """Every expression that a prediction evaluates."""
    nodes = tuple(node for part in parts for node in part.nodes)
    return (*nodes, classes.points) if classes and classes.points else nodes
