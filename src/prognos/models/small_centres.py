"""A model with a random intercept, without the intercepts of its smallest centres."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import compress

import numpy as np

from prognos.models.inputs import Input
from prognos.models.parts import Part
from prognos.models.small_groups import asks_for_level
from prognos.results.disclosure.threshold import Threshold


def without_small_centres(
    centres: Part, inputs: Sequence[Input], threshold: Threshold
) -> tuple[Part, tuple[Input, ...], tuple[str, ...]]:
    """The centres' part and the inputs, in which a small centre is a new one; and its column.

    The intercepts sum to about 0, so those that go must together have enough patients. A file that
    was shared before no longer has the centres' sizes, so under a higher threshold all go.
    """
    known = next((known for known in inputs if known.any_level), None)
    if known and not known.counts:
        return (
            Part(),
            tuple(replace(own, levels=()) if own is known else own for own in inputs),
            (known.name,),
        )
    if known is None or not threshold.is_small_group(min(known.counts)):
        return centres, tuple(inputs), ()
    hidden: list[str] = []
    patients = 0
    for place in np.argsort(known.counts, kind="stable").tolist():
        if min(known.counts[place], patients) < threshold.group:
            hidden.append(known.levels[place])
            patients += known.counts[place]
    is_kept = [not asks_for_level(own.node, known, hidden) for own in centres.coefficients]
    centres = replace(
        centres,
        coefficients=tuple(compress(centres.coefficients, is_kept)),
        centre_errors=tuple(compress(centres.centre_errors, is_kept)),
    )
    is_listed = [level not in hidden for level in known.levels]
    left = replace(
        known,
        levels=tuple(compress(known.levels, is_listed)),
        counts=tuple(compress(known.counts, is_listed)),
        typical=None if known.typical in hidden else known.typical,
    )
    return centres, tuple(left if own is known else own for own in inputs), (known.name,)
