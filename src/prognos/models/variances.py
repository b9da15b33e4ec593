"""The variance of a prediction by the delta method, where one covariance matrix does not give it.

That is so at any time but the development horizon, and where there are two linear predictors.
"""

from collections.abc import Sequence

import numpy as np

from prognos.models.links import HazardLink, Link, ProportionalHazards
from prognos.models.parts import Part
from prognos.numerics.arrays import Floats
from prognos.numerics.fitting.design import blocks


def hazard_covariances(part: Part, link: Link, horizon: float) -> list[Floats]:
    """As `Part.hazard_covariances`, but at any horizon. Empty if the part does not hold enough."""
    width = len(part.coefficients)
    if part.baseline_covariance and isinstance(link, HazardLink):
        covariance = np.array(part.baseline_covariance)
        change = np.eye(len(covariance))[-width - 1 :]
        change[0] = np.pad(link.baseline_slopes([], horizon)[0], (0, width))
        return [change @ covariance @ change.T]
    matrices: list[Floats] = []
    for errors, baseline in zip(part.step_errors, link.members, strict=False):
        assert isinstance(baseline, ProportionalHazards) and part.covariance
        hazard = baseline.baseline(horizon)
        [variance], slopes = errors.at(np.array([hazard]), width)
        change = np.vstack([slopes / (hazard or 1), np.eye(width)])
        matrices.append(change @ np.array(part.covariance)[1:, 1:] @ change.T)
        matrices[-1][0, 0] += variance / (hazard or 1) ** 2
    return matrices


def with_varying_effects(
    part: Part,
    link: HazardLink,
    designs: Sequence[Floats],
    linears: Sequence[Floats],
    horizon: float,
) -> Floats:
    """Of the log cumulative hazard. The second linear predictor is a further slope in log time."""
    slopes = link.baseline_slopes(linears, horizon)
    slopes = np.broadcast_to(slopes, (len(linears[0]), slopes.shape[1]))
    gradient = np.hstack([slopes, slopes[:, 1:2] * designs[1], designs[0]])
    return np.vecdot(gradient @ np.array(part.baseline_covariance), gradient)


def in_centres(parts: Sequence[Part], design: Floats, intercepts: Floats) -> Floats:
    """Of the linear predictor plus a known centre's intercept (Booth and Hobert 1998)."""
    gradient = np.column_stack([np.ones(len(design)), design])
    variance = np.zeros(len(design))
    for centre, (own, *undone) in zip(parts[1].coefficients, parts[1].centre_errors, strict=True):
        rows = intercepts == centre.value
        variance[rows] = own
        gradient[rows, : len(undone)] -= undone
        intercepts = np.where(rows, np.nan, intercepts)  # two centres may have the same intercept
    return variance + np.vecdot(gradient @ np.array(parts[0].covariance), gradient)


def of_incidence(
    parts: Sequence[Part],
    link: Link,
    designs: Sequence[Floats],
    linears: Sequence[Floats],
    horizon: float,
) -> Floats:
    """Of a cause-specific model's risk (Benichou and Gail 1990)."""
    variance = np.zeros(len(linears[0]))
    for place, baseline in enumerate(link.members):
        members = np.flatnonzero(linears[-1] == place if link.conditions else variance == 0)
        steps = baseline.increments(horizon)
        errors = [
            step_error_increments(part, place, own) for part, own in zip(parts, steps, strict=True)
        ]
        for some in blocks(len(members), steps.shape[1], 500_000):
            rows = members[some]
            ratios = np.exp([linear[rows, None] for linear in linears[:2]])
            by_step = ratios * _incidence_slopes(ratios * steps[:, None])
            gradients = []
            for cause, (variances, slopes) in enumerate(errors):
                design = designs[cause][rows]
                if sources := parts[cause].step_errors[place].sources:
                    design = design @ np.array(sources)[1:]
                by_linear = by_step[cause] @ steps[cause]
                gradients.append(by_linear[:, None] * design + by_step[cause] @ slopes)
                variance[rows] += by_step[cause] ** 2 @ variances
            if sources:
                variance[rows] += np.square(gradients[0] + gradients[1]).sum(axis=1)
            else:
                for part, gradient in zip(parts, gradients, strict=True):
                    covariance = np.array(part.covariance)[1:, 1:]
                    variance[rows] += np.vecdot(gradient @ covariance, gradient)
    return variance


def step_error_increments(part: Part, stratum: int, steps: Floats) -> list[Floats]:
    """The variance of each of a baseline's steps, and its derivatives as in `StepErrors`."""
    reached = part.step_errors[stratum].at(steps.cumsum(), len(part.coefficients))
    return [np.diff(total, axis=0, prepend=0) for total in reached]


def _incidence_slopes(hazards: Floats) -> Floats:
    """Of the risk, by each of the hazards, which are (cause, patient, time)."""
    spared = np.maximum(1 - hazards.sum(axis=0), 1e-12)
    before = np.cumprod(spared, axis=1) / spared
    gained = np.cumsum(before * hazards[0], axis=1)
    lost = (gained[:, -1:] - gained) / spared
    return np.array([before - lost, -lost])
