"""The loops of chained equations: a regression from cross-products, and the search for donors."""

import math

import numpy as np

from prognos.numerics.arrays import Floats, Ints
from prognos.numerics.kernels import kernel

# A key holds a rounded prediction in its upper half and the donor's row in its lower half.
_GRID = float(2**30)
_ROW = 2**32 - 1


@kernel
def write(
    table: Floats, weights: Floats, products: Floats, column: int, rows: Ints, values: Floats
) -> None:
    """Put `values` in some rows of a column, and bring the weighted cross-products up to date."""
    changes = np.zeros(len(products))
    for i, row in enumerate(rows):
        old = table[row, column]
        if values[i] != old:
            table[row, column] = values[i]
            change = weights[row] * (values[i] - old)
            for other in range(len(changes)):
                changes[other] += change * table[row, other]
            changes[column] += change * old
    for other in range(len(changes)):
        products[column, other] += changes[other]
        products[other, column] = products[column, other]


@kernel
def regress(
    products: Floats,
    negligible: Floats,
    target: int,
    predictors: Ints,
    most: int,
    normals: Floats,
    out: Floats,
) -> tuple[float, int]:
    """Least squares by Cholesky's method. Returns the residual sum of squares and the rank.

    Predictors enter in order, up to `most`; one is passed over if the earlier ones leave it only
    a `negligible` sum of squares.
    `out[0]` gets the coefficients and `out[1]` a draw from N(0, inverse cross-products).
    """
    size = len(predictors)
    factor = np.empty((size + 1, size + 1))
    used = np.empty(size + 1, np.int64)
    rank, left = 0, 0.0
    for place in range(size + 1):
        column = target if place == size else predictors[place]
        left = products[column, column]
        for i in range(rank):
            value = products[column, used[i]]
            for j in range(i):
                value -= factor[rank, j] * factor[i, j]
            factor[rank, i] = value / factor[i, i]
            left -= factor[rank, i] * factor[rank, i]
        if place < size and rank < most and left > negligible[column]:
            factor[rank, rank] = math.sqrt(left)
            used[rank] = column
            rank += 1
    for i in range(rank - 1, -1, -1):
        coefficient, noise = factor[rank, i], normals[i]
        for j in range(i + 1, rank):
            coefficient -= factor[j, i] * out[0, used[j]]
            noise -= factor[j, i] * out[1, used[j]]
        out[0, used[i]] = coefficient / factor[i, i]
        out[1, used[i]] = noise / factor[i, i]
    return max(left, 0.0), rank


@kernel
def donor_keys(predicted: Floats, donors: Ints, keys: Ints) -> tuple[float, float]:
    """Fill `keys`, which sort as the donors' predictions do. Returns the grid's origin and step."""
    low, high = np.inf, -np.inf
    for row in donors:
        low, high = min(low, predicted[row]), max(high, predicted[row])
    step = max(high - low, 1e-3) / _GRID
    per_step = 1 / step
    for i in range(len(donors)):
        keys[i] = (int((predicted[donors[i]] - low) * per_step + 0.5) << 32) | donors[i]
    return low, step


@kernel
def _first_from(keys: Ints, point: int) -> int:
    first, length, key = 0, len(keys), point << 32
    while length > 1:
        half = length >> 1
        first += half * (keys[first + half - 1] < key)
        length -= half
    return first + (keys[first] < key)


@kernel
def match(keys: Ints, origin: float, step: float, wanted: Floats, picks: Floats, out: Ints) -> None:
    """For each wanted prediction, the row of its `int(pick)`-th nearest donor in sorted `keys`.

    The fraction of `pick` chooses among donors with equal predictions, so that all of them serve.
    """
    for i in range(len(wanted)):
        point = int(min(max((wanted[i] - origin) / step, 0.0), _GRID))
        above = _first_from(keys, point)
        below, chosen = above - 1, 0
        for _ in range(int(picks[i]) + 1):
            if above == len(keys) or (
                below >= 0 and point - (keys[below] >> 32) < (keys[above] >> 32) - point
            ):
                chosen, below = below, below - 1
            else:
                chosen, above = above, above + 1
        point = keys[chosen] >> 32
        if (chosen > 0 and keys[chosen - 1] >> 32 == point) or (
            chosen + 1 < len(keys) and keys[chosen + 1] >> 32 == point
        ):
            first = _first_from(keys, point)
            chosen = first + int((picks[i] % 1) * (_first_from(keys, point + 1) - first))
        out[i] = keys[chosen] & _ROW
