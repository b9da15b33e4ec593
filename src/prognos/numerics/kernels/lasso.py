"""The lasso's proximal step."""

from prognos.numerics.arrays import Floats, Ints
from prognos.numerics.kernels import kernel

_MOST_SWEEPS = 20_000


@kernel
def descend_by_coordinates(
    curvatures: Floats,
    owners: Ints,
    columns: Ints,
    lasso: Floats,
    ridge: Floats,
    tolerance: float,
    scores: Floats,
    coefficients: Floats,
) -> None:
    """Move these columns to the maximum of a quadratic less the lasso and ridge penalties.

    Fit f has the curvature `curvatures[owners[f]]`. Overwrites `scores` and `coefficients`.
    The soft-threshold update is that of Friedman, Hastie and Tibshirani 2010.
    """
    fits, width = coefficients.shape
    for fit in range(fits):
        curvature, score = curvatures[owners[fit]], scores[fit]
        for _ in range(_MOST_SWEEPS):
            largest = 0.0
            for column in columns:
                own, old = curvature[column, column], coefficients[fit, column]
                if not own > 0:
                    continue
                pull = score[column] + own * old
                excess = abs(pull) - lasso[fit, column]
                own += ridge[fit, column]
                new = (excess if pull > 0 else -excess) / own if excess > 0 else 0.0
                if new != old:
                    move = new - old
                    coefficients[fit, column] = new
                    largest = max(largest, own * move * move)
                    row = curvature[column]
                    for other in range(width):
                        score[other] -= row[other] * move
            if not largest > tolerance:
                break
