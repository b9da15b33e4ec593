"""Measures of all follow-up to the horizon: the integrated Brier score and Royston's D."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise

import numpy as np
from scipy.special import ndtri

from prognos.errors import PrognosError
from prognos.measures import accuracy, calibration
from prognos.measures.intervals import FROM_INFLUENCE, influence_interval
from prognos.measures.predictions import Predictions
from prognos.measures.scored import Scored
from prognos.numerics.arrays import Floats
from prognos.results.estimate import Estimate

STEPS_IN_RESAMPLES = 20
_STEPS, _MOST_EXACT_STEPS, _MOST_EXACT_TERMS = 100, 1000, 2_000_000
_BAND, _NUDGE = 0.4, 0.01  # in standard deviations; as a share of the weight
_KAPPA = np.sqrt(8 / np.pi)  # the distance between the means of a normal's two halves


def integrated_brier(scored: Scored) -> Floats:
    """The mean of the Brier score over the time to the horizon (Graf and others 1999)."""
    if why_no_curves(scored):
        return np.full(1, np.nan)
    return np.sum([share * accuracy.brier(then) for share, then in _over_time(scored)], axis=0)


def integrated_brier_influence(scored: Scored) -> tuple[float, Floats]:
    """The same mean, of the influences."""
    value, influence = 0.0, np.zeros(scored.observed.size)
    if why_no_curves(scored):
        return np.nan, influence
    for share, then in _over_time(scored):
        brier, own = accuracy.brier_influence(then)
        value, influence = value + share * brier, influence + share * own
    return value, influence


def why_no_curves(scored: Scored) -> str:
    """Why the predictions give no risks before the horizon, or ''."""
    reason = "It needs risks by every time up to the horizon."
    if (curve := scored.predictions.curve) is None:
        return f"{reason} A column of risks, a tree or a learner has them by one."
    try:
        for start, stop in pairwise(
            _equal_steps(scored, STEPS_IN_RESAMPLES if _is_whole(scored) else 1)
        ):
            curve((start + stop) / 2)
    except PrognosError as error:
        return f"{reason} {error.problem}"
    return ""


def _equal_steps(scored: Scored, steps: int) -> Floats:
    """Their edges, from the start of follow-up to the horizon."""
    return np.linspace(scored.observed.event_free_at, scored.observed.horizon, steps + 1)


def _is_whole(scored: Scored) -> bool:
    return scored.resamples == 1 and not scored.is_counted


def _over_time(scored: Scored) -> Iterator[tuple[float, Scored]]:
    """Each stretch of time as a share of all, and the predictions as scored in its middle."""
    observed, edges = scored.observed, _edges(scored)
    counts = scored.counts if scored.is_counted else None
    for start, stop in pairwise(edges):
        middle = (start + stop) / 2
        then = Scored(observed.at(middle), scored.predictions.at(middle), counts, scored.settings)
        yield (stop - start) / (edges[-1] - edges[0]), then


def _edges(scored: Scored) -> Floats:
    """The score steps at each time of follow-up. Where those are too many, equal steps do."""
    observed = scored.observed
    if not _is_whole(scored):
        return _equal_steps(scored, STEPS_IN_RESAMPLES)
    start, stop = _equal_steps(scored, 1)
    edges = np.unique([start, stop, *observed.time.clip(start, stop)])
    most = max(min(_MOST_EXACT_STEPS, _MOST_EXACT_TERMS // observed.size), _STEPS)
    is_exact = len(edges) <= (_STEPS if observed.models_censoring else most)
    return edges if is_exact else _equal_steps(scored, _STEPS)


def royston_d(scored: Scored) -> Floats:
    """The log hazard ratio between the halves with the higher and the lower predictions, were
    those normally distributed (Royston and Sauerbrei 2004)."""
    return calibration.hazard_slope(_on_normal_scores(scored, scored.case_weights))


def royston_d_estimate(scored: Scored) -> Estimate:
    """The limits allow for the normal scores being estimated. In a simple sample `se` is the
    regression's own, as other programs give it, which takes the scores as known."""
    observed, normal = scored.observed, _on_normal_scores(scored, scored.case_weights)
    in_regression = calibration.hazard_slope_estimate(normal)
    if (value := in_regression.value) is None or in_regression.se is None:
        return in_regression
    influence = calibration.influence_on_hazard_slope(normal) + _through_ranks(scored, normal)
    estimate = influence_interval(value, influence, observed, "identity", FROM_INFLUENCE)
    return replace(estimate, se=in_regression.se) if observed.is_simple else estimate


def _through_ranks(scored: Scored, normal: Scored) -> Floats:
    """Each patient's influence on D by moving the others' scores. It depends only on their rank,
    so it is found for narrow bands of rank, by giving each in turn a little more weight."""
    weights, value = scored.case_weights[0], calibration.hazard_slope(normal)[0]
    bands = np.unique(normal.predictions.linear[0] * _KAPPA // _BAND, return_inverse=True)[1]
    influence = np.zeros(len(weights))
    for band in range(bands.max() + 1):
        own = weights * (bands == band)
        moved = _on_normal_scores(scored, weights + _NUDGE * own)
        if own.any():
            influence += own / own.sum() * (calibration.hazard_slope(moved)[0] - value) / _NUDGE
    return influence - weights * influence.sum() / weights.sum()


def _on_normal_scores(scored: Scored, weights: Floats) -> Scored:
    """Blom's normal scores of the ranks, over κ. Tied patients share their scores' mean."""
    linear, weights = np.broadcast_arrays(scored.predictions.linear, weights)
    scores = np.array(list(map(_normal_scores, linear, weights))) / _KAPPA
    return scored.with_predictions(Predictions(kind=scored.observed.kind, linear=scores))


def _normal_scores(linear: Floats, weights: Floats) -> Floats:
    """A patient of any weight takes up that much of the ranks, and has their mean score."""
    _, tie = np.unique(linear, return_inverse=True)
    edges = np.append(0, np.bincount(tie, weights).cumsum())
    size = max(round(edges[-1]), 1)
    blom = ndtri((np.arange(1, size + 1) - 3 / 8) / (size + 1 / 4))
    totals = np.interp(edges, np.linspace(0, edges[-1], size + 1), np.append(0, blom.cumsum()))
    widths = np.diff(edges) * size / max(edges[-1], 1e-300)
    return (np.diff(totals) / np.maximum(widths, 1e-300))[tie]
