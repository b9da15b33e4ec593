"""The columns that give each sex or region of a model its own intercept and slope in an update."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from prognos.data.cohort import Cohort
from prognos.errors import listed
from prognos.expressions.basis import Term
from prognos.expressions.evaluate import Rows
from prognos.expressions.shapes import DesignColumn
from prognos.expressions.tree import Call, Node, label
from prognos.models.parts import Part

FEWEST_FOR_OWN_LINE = 10  # events and non-events, or patients with a measurement


@dataclass(frozen=True)
class LevelColumn:
    """`weights` say how much of the parent's intercept and of each of its columns make it up."""

    group: Node
    is_slope: bool
    node: Node
    weights: tuple[float, ...]

    @property
    def name(self) -> str:
        """In the design."""
        return f"the {'slope' if self.is_slope else 'intercept'} where {label(self.group)}"

    @property
    def term(self) -> Term:
        """A term of its own."""
        return Term(self.name, frozenset(), (DesignColumn(self.name, self.node),), "linear")


def level_columns(part: Part, cohort: Cohort, has_baselines: bool) -> list[LevelColumn]:
    """The largest group, with any that is too small for its own, takes the common line.

    Groups that have baselines of their own need no intercept.
    """
    everyone, observed = Rows.of(cohort.columns, cohort.rows), cohort.observed
    sizes = {}
    for group in part.groups:
        values = observed.value[everyone.condition(group) == 1]
        counts = (
            [len(values)] if observed.kind == "continuous" else np.bincount(values > 0, None, 2)
        )
        sizes[group] = min(counts)
    by_size = sorted(sizes, key=sizes.__getitem__, reverse=True)
    own = [group for group in by_size[1:] if sizes[group] >= FEWEST_FOR_OWN_LINE]
    intercepts = [] if has_baselines else [_intercept(part, group) for group in own]
    slopes = [_slope(part, group) for group in own]
    return intercepts + [slope for slope in slopes if np.ptp(everyone.numbers(slope.node))]


def with_absent_levels(refitted: Part, old: Part, cohort: Cohort) -> Part:
    """A group without patients keeps its coefficients, and moves by the others' mean change.

    The refitted intercept would not do for it: that goes with the others' new coefficients.
    """
    everyone = Rows.of(cohort.columns, cohort.rows)
    absent = [group for group in old.groups if not everyone.condition(group).any()]
    if not absent:
        return refitted
    change = np.mean(everyone.numbers(refitted.node) - everyone.numbers(old.node))
    values = np.array([refitted.intercept, *(own.value for own in refitted.coefficients)])
    for group in absent:
        so_far = refitted.within(group).intercept - old.within(group).intercept
        values += (change - so_far) * np.array(_intercept(refitted, group).weights)
    pairs = zip(refitted.coefficients, values[1:].tolist(), strict=True)
    coefficients = tuple(replace(own, value=value) for own, value in pairs)
    return Part(float(values[0]), coefficients, groups=refitted.groups)


def describe_levels(columns: Sequence[LevelColumn], part: Part, with_slopes: bool) -> str:
    """The sentence for the methods."""
    own = dict.fromkeys(label(column.group) for column in columns)
    what = "intercept and factor" if with_slopes else "intercept"
    if len(own) == len(part.groups) - 1:
        return f"Each of the model's {len(part.groups)} equations had its own {what}."
    return (
        f"The equations for {listed(own, 20)} each had their own {what}. The others shared that of "
        f"the largest, having under {FEWEST_FOR_OWN_LINE} events or non-events."
    )


def _intercept(part: Part, group: Node) -> LevelColumn:
    if group in part.nodes:
        weights = [0.0, *(float(node == group) for node in part.nodes)]
    else:  # the first group is everyone who is in no other
        weights = [1.0, *(-float(node in part.groups) for node in part.nodes)]
    return LevelColumn(group, False, group, tuple(weights))


def _slope(part: Part, group: Node) -> LevelColumn:
    own = [
        coefficient
        for coefficient in part.coefficients
        if isinstance(coefficient.node, Call) and coefficient.node.arguments[:1] == (group,)
        if coefficient.node.operator == "if"
    ]
    weights = (0.0, *(each.value if each in own else 0.0 for each in part.coefficients))
    return LevelColumn(group, True, Part(0.0, tuple(own)).node, weights)
