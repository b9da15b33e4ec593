"""Correlations of incomplete columns, and their principal components."""

import numpy as np

from prognos.numerics.arrays import Floats
from prognos.numerics.fitting.design import blocks

_ELEMENTS_AT_ONCE = 2_000_000


def pairwise_correlations(values: Floats) -> Floats:
    """Pearson correlations of the rows of `values`, each over the patients who have both.

    NaN where a pair shares fewer than three patients, or either is constant in them.
    """
    width, size = values.shape
    centres = np.array([np.nanmean(row) for row in values])[:, None]
    counts, sums, squares, products = np.zeros((4, width, width))
    for patients in blocks(size, width, _ELEMENTS_AT_ONCE):
        block = values[:, patients] - centres
        known = (~np.isnan(block)).astype(float)
        np.nan_to_num(block, copy=False)
        counts += known @ known.T
        sums += block @ known.T
        squares += block**2 @ known.T
        products += block @ block.T
    with np.errstate(all="ignore"):
        spreads = squares - sums**2 / counts
        spreads[(spreads <= 1e-12 * squares) | (counts < 3)] = np.nan
        correlations = (products - sums * sums.T / counts) / np.sqrt(spreads * spreads.T)
    np.fill_diagonal(correlations, 1)
    return np.clip(correlations, -1, 1)


def principal_components(correlations: Floats) -> tuple[Floats, Floats]:
    """Each component's share of the variance, largest first, and its loadings, one row each.

    The largest loading of each is positive; of equal ones, the first.
    """
    variances, vectors = np.linalg.eigh(correlations)
    variances, loadings = np.maximum(variances[::-1], 0), vectors.T[::-1]
    largest = loadings[np.arange(len(loadings)), np.abs(loadings).round(9).argmax(axis=1)]
    return variances / variances.sum(), loadings * np.sign(largest)[:, None]
