"""Correlation matrices that some population could have."""

from typing import Any

import numpy as np

from prognos.errors import PrognosError, check_between
from prognos.numerics.arrays import Floats
from prognos.plan.requests import as_list, numbers

NEARLY_SINGULAR = 1e-10


def lowest_common_correlation(count: int) -> float:
    """The limit below which `count` variables cannot all share one correlation."""
    return -1 / max(count - 1, 1)


def correlation_matrix(option: str, correlation: Any, count: int) -> Floats:
    """A checked matrix, from one correlation for all pairs, its rows, or its upper triangle."""
    if not np.iterable(correlation) or isinstance(correlation, str):
        low = lowest_common_correlation(count)
        check_between(f"With {count} predictors, {option}", correlation, low, 1)
        matrix = np.where(np.eye(count, dtype=bool), 1.0, float(correlation))
    else:
        rows = correlation.to_numpy() if hasattr(correlation, "to_numpy") else correlation
        matrix = _square(option, [numbers(option, row) for row in as_list(option, rows)], count)
    if np.linalg.eigvalsh(matrix)[0] < NEARLY_SINGULAR:
        raise PrognosError(
            f"{option} is not positive definite, so no population has it.",
            remedy=_first_conflict(matrix),
            option=option,
        )
    return matrix


def _square(option: str, rows: list[Floats], count: int) -> Floats:
    if all(len(row) == 1 for row in rows) and len(rows) == count * (count - 1) // 2:
        upper = np.zeros((count, count))
        upper[np.triu_indices(count, 1)] = np.concatenate(rows)
        return upper + upper.T + np.eye(count)
    if len(rows) != count or any(len(row) != count for row in rows):
        raise PrognosError(
            f"{option} must be one number for all pairs, a {count} by {count} matrix, or the "
            f"{count * (count - 1) // 2} numbers above its diagonal, row by row.",
            option=option,
        )
    matrix = np.array(rows)
    if not (np.allclose(matrix, matrix.T) and np.allclose(matrix.diagonal(), 1)):
        raise PrognosError(f"{option} must be symmetric, with ones on its diagonal.", option=option)
    return matrix


def _first_conflict(matrix: Floats) -> str:
    """Build the Cholesky factor until an entry leaves the range that the earlier ones allow."""
    factor = np.zeros_like(matrix)
    for row in range(len(matrix)):
        left = 1.0
        for column in range(row):
            centre = factor[row, :column] @ factor[column, :column]
            factor[row, column] = (matrix[row, column] - centre) / factor[column, column]
            reach = np.sqrt(left) * factor[column, column]
            left -= factor[row, column] ** 2
            if left <= NEARLY_SINGULAR:
                return (
                    f"Given those before it, the correlation of predictors {column + 1} and "
                    f"{row + 1} must be above {centre - reach:.4g} and below "
                    f"{centre + reach:.4g}, not {matrix[row, column]:g}."
                )
        factor[row, row] = np.sqrt(left)
    return "One predictor is all but determined by the others: move the correlations towards 0."
