"""The restricted cubic spline in log time of Royston and Parmar (2002)."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from prognos.numerics.arrays import Floats


def spline_basis(times: ArrayLike, knots: Sequence[float], *, slope: bool = False) -> Floats:
    """Log time and a cubic term for each inner knot, or their slopes in log time."""
    log_time, places = np.log(np.atleast_1d(times))[:, None], np.log(knots)
    beyond = np.maximum(log_time - places, 0)
    cubes = 3 * beyond**2 if slope else beyond**3
    share = (places[-1] - places[1:-1]) / (places[-1] - places[0])
    curves = cubes[:, 1:-1] - share * cubes[:, :1] - (1 - share) * cubes[:, -1:]
    return np.column_stack([np.ones_like(log_time) if slope else log_time, curves])


def least_slope(knots: Sequence[float], coefficients: Sequence[float]) -> tuple[float, float]:
    """The spline's lowest slope, and the time at which it has it."""
    ends = np.array(knots)
    middles = np.sqrt(ends[:-1] * ends[1:])
    left, middle, right = (
        spline_basis(times, knots, slope=True) @ np.array(coefficients)
        for times in (ends[:-1], middles, ends[1:])
    )
    # Between two knots the slope is a parabola, and beyond the outer ones it is constant.
    bend = np.maximum(left - 2 * middle + right, 1e-300)
    vertices = middles * (ends[1:] / middles) ** np.clip((left - right) / (2 * bend), -1, 1)
    times = np.concatenate([ends, vertices])
    slopes = spline_basis(times, knots, slope=True) @ np.array(coefficients)
    return float(slopes.min()), float(times[slopes.argmin()])
