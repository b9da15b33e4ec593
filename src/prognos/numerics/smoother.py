"""Cleveland's (1979) lowess, as calibration curves use it, with counts and weights."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from prognos.numerics.arrays import Floats, Ints
from prognos.numerics.ranking import batch

MOST_ANCHORS = 256  # steps of up to 1% of the range, of which any two in a row exceed 1%


class Curve(NamedTuple):
    """A smooth curve: straight between its anchors, and level beyond them."""

    anchors: Floats
    fitted: Floats

    def at(self, x: Floats) -> Floats:
        """The curve's height at each x."""
        return np.interp(x, self.anchors, self.fitted)


def lowess(x: Floats, order: Ints, y: Floats, counts: Floats, weights: Floats) -> Iterator[Curve]:
    """One curve for each row: span 2/3, no robustness steps, fits 1% of the range apart.

    Counts, which may be fractions, set the windows; weights (counts included) enter the fits.
    """
    from prognos.numerics.kernels.smoother import merge_ties

    x, y, counts, weights = batch(x), batch(y)[0], batch(counts), batch(weights)
    points = np.empty((4, len(y)))
    for row in range(max(len(x), len(counts))):
        own, drawn = row % len(x), row % len(counts)
        size = merge_ties(x[own], order[own], counts[drawn], weights[drawn], y, points)
        if size and points[1, size - 1] > 0 and np.isfinite(x[own, order[own, [0, -1]]]).all():
            yield _fit(*(part[:size] for part in points))
        else:
            yield Curve(np.zeros(1), np.full(1, np.nan))


def _fit(x: Floats, so_far: Floats, weights: Floats, weighted: Floats) -> Curve:
    from prognos.numerics.kernels.smoother import POWERS, fit_lines, place_windows, sum_powers

    anchors, radii = np.empty((2, MOST_ANCHORS))
    found = place_windows(x, so_far, anchors, radii)
    anchors, radii = anchors[:found], radii[:found]
    reach = 0.999 * radii  # beyond this, lowess gives no weight
    left, centre = x.searchsorted(anchors - reach), x.searchsorted(anchors)
    edges = np.concatenate([left, centre, x.searchsorted(anchors + reach, "right")])
    rising = edges.argsort()
    places = np.empty_like(rising)
    places[rising] = np.arange(len(rising))
    middle = int(so_far.searchsorted(so_far[-1] / 2))
    sums, fitted = np.empty((len(edges), 2, POWERS)), np.empty(found)
    sum_powers(x, weights, weighted, middle, edges[rising], sums)
    span = x[-1] - x[0] or 1.0
    centres, room = (anchors - x[middle]) / span, np.empty((3, POWERS))
    fit_lines(sums, places.reshape(3, -1), centres, radii / span, room, fitted)
    return Curve(anchors, fitted)
