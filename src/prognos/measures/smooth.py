"""The smooth calibration curve, and its distance from the diagonal (Austin and Steyerberg 2019)."""

import numpy as np

from prognos.measures.scored import Scored, once
from prognos.numerics.arrays import Floats
from prognos.numerics.ranking import quantiles
from prognos.numerics.smoother import Curve, lowess

DISTANCES = ("ici", "e50", "e90", "emax")


@once
def curves(scored: Scored) -> list[Curve]:
    """For each resample, lowess of the outcome on the prediction, weighted for censoring."""
    scored.observed.assert_without("weights")  # windows and quantiles count whole patients
    risk, order = scored.predictions.risk, scored.predictions.ranking.order
    return list(lowess(risk, order, scored.observed.value, scored.counts, scored.weights))


def calibration_curve(scored: Scored, grid: Floats) -> Floats:
    """The smoothed outcome at each prediction of the grid: (resamples, len(grid))."""
    return np.array([curve.at(grid) for curve in curves(scored)])


@once
def distances(scored: Scored) -> Floats:
    """The mean, median, 90th centile and maximum of |prediction − curve|: (4, resamples)."""
    predictions, found = scored.predictions, np.empty((4, scored.resamples))
    for row, curve in enumerate(curves(scored)):
        own = row % len(predictions)
        order = predictions.ranking.order[own]
        risk = predictions.risk[own].take(order) if own else predictions.sorted_risk
        errors = np.abs(curve.at(risk) - risk)
        if scored.is_counted:
            counts = scored.counts[row % len(scored.counts)]
            errors = errors.repeat(counts.take(order).astype(int))
        found[:, row] = summarise_errors(errors) if len(errors) else np.nan
    return found


def summarise_errors(errors: Floats) -> Floats:
    """The four distances over the last axis, which is sorted in place. Quantiles are of type 7."""
    errors.sort()
    mean = errors.mean(axis=-1, keepdims=True)
    found = np.concatenate([mean, quantiles(errors, [0.5, 0.9, 1])], axis=-1)
    return np.where(np.isnan(mean), np.nan, found)
