"""Expectations over a normal variable, and the roots that they call for."""

from collections.abc import Callable

import numpy as np

from prognos.data.observed import Kind
from prognos.measures.predictions import linear_from_risk, risk_from_linear
from prognos.numerics.arrays import Floats

REACH = 8.0  # SDs either side of the mean


def normal_nodes(count: int = 801) -> tuple[Floats, Floats]:
    """Evenly spaced values of a standard normal variable, and weights that add to 1."""
    nodes = np.linspace(-REACH, REACH, count)
    density = np.exp(-(nodes**2) / 2)
    return nodes, density / density.sum()


def root(function: Callable[[float], float], low: float, high: float) -> float:
    """Where the function changes sign between `low` and `high`."""
    from scipy.optimize import brentq

    return float(brentq(function, low, high, xtol=1e-11))


def intercept_for(event_rate: float, sd: float, kind: Kind = "binary") -> float:
    """The mean of a normal linear predictor with this SD whose mean risk is `event_rate`."""
    nodes, weights = normal_nodes()
    middle, reach = linear_from_risk(np.array([event_rate]), kind)[0], REACH * sd + 1

    def excess(mean: float) -> float:
        return float(risk_from_linear(mean + sd * nodes, kind) @ weights) - event_rate

    return root(excess, middle - reach, middle + reach)
