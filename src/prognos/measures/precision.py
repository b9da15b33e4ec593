"""Average precision: the area under the curve of positive predictive value against sensitivity."""

import numpy as np

from prognos.measures.scored import Scored
from prognos.numerics.arrays import Floats, Ints


def average_precision(scored: Scored) -> Floats:
    """Over the patients with the event, the mean positive predictive value at their own risk."""
    rows = zip(*np.broadcast_arrays(scored.predictions.linear, scored.weights), strict=True)
    return np.array([_steps(linear, weights, scored.observed.value)[0] for linear, weights in rows])


def average_precision_influence(scored: Scored) -> tuple[float, Floats]:
    """A patient moves the predictive value at each risk up to their own, and a case adds a term."""
    event = scored.observed.value
    area, step, cases, flagged, precision = _steps(
        scored.predictions.linear[0], scored.weights[0], event
    )
    shares = cases / flagged
    moved = event * shares.cumsum()[step] - (shares * precision).cumsum()[step]
    terms = (event * (precision[step] - area) + moved) * scored.total[0] / cases.sum()
    return area, scored.influence(terms)


def _steps(
    linear: Floats, weights: Floats, event: Floats
) -> tuple[float, Ints, Floats, Floats, Floats]:
    """The area, each patient's step and, by step: cases, patients at or above it, their risk."""
    _, step = np.unique(linear, return_inverse=True)
    cases, patients = (np.bincount(step, own).astype(float) for own in (weights * event, weights))
    flagged = np.maximum(patients[::-1].cumsum()[::-1], 1e-300)
    precision = cases[::-1].cumsum()[::-1] / flagged
    return cases @ precision / cases.sum(), step, cases, flagged, precision
