"""The model that new predictors would be added to."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from scipy.special import expit

from prognos.data.observed import Kind
from prognos.errors import check_between
from prognos.measures.predictions import risk_from_linear
from prognos.numerics.arrays import Floats
from prognos.plan.quadrature import intercept_for, normal_nodes, root
from prognos.plan.requests import check_event_rate
from prognos.plan.weighted import Weighted

HIGHEST_AUC = 0.995
_WIDEST = 20.0
_FINE_NODES = 20_001


@dataclass(frozen=True, kw_only=True)
class Baseline:
    """A calibrated model known only by its AUC and event rate. Its linear predictor is normal.

    An AUC of 0.5 stands for no model at all.
    """

    auc: float
    event_rate: float

    def __post_init__(self) -> None:
        check_event_rate(self.event_rate)
        if self.auc != 0.5:
            check_between("auc", self.auc, 0.5, HIGHEST_AUC)

    @property
    def mean(self) -> float:
        """The mean of the linear predictor."""
        return intercept_for(self.event_rate, self.sd)

    @cached_property
    def sd(self) -> float:
        """The SD of the linear predictor."""
        return sd_for(self.auc, self.event_rate)


@dataclass(frozen=True, eq=False)
class Base:
    """A base model as both routes use it: values of its linear predictor, with their weights.

    A development also brings its patients' `outcome`, the `terms` that a simulation refits, and
    its optimism-`corrected` measures.
    """

    linear: Floats
    weights: Floats
    facts: dict[str, Any]
    method: str
    outcome: Floats | None = None
    terms: Floats | None = None
    corrected: dict[str, float] = field(default_factory=dict)
    notes: tuple[str, ...] = ()

    @classmethod
    def normal(cls, baseline: Baseline) -> "Base":
        """From an AUC and an event rate."""
        nodes, weights = normal_nodes(_FINE_NODES)
        method = (
            f"The base model was calibrated, with an AUC of {baseline.auc:g}, an event rate of "
            f"{100 * baseline.event_rate:.3g}% and a normal linear predictor (mean "
            f"{baseline.mean:.3f}, SD {baseline.sd:.3f})."
        )
        facts = {"base": "assumed", "event_rate": float(baseline.event_rate)}
        return cls(baseline.mean + baseline.sd * nodes, weights, facts, method)

    @cached_property
    def weighted(self) -> Weighted:
        """The population in which the model is calibrated."""
        order = np.argsort(self.linear)
        linear = self.linear[order]
        return Weighted.calibrated(linear, self.weights[order], expit(linear))

    @cached_property
    def event_rate(self) -> float:
        """The mean risk."""
        return float(self.weighted.cases.sum())


def normal_model(
    mean: float, sd: float, kind: Kind = "binary", nodes: int = _FINE_NODES
) -> Weighted:
    """A calibrated model with a normal linear predictor; for time to event, at the horizon."""
    values, weights = normal_nodes(nodes)
    linear = mean + sd * values
    return Weighted.calibrated(linear, weights, risk_from_linear(linear, kind))


def sd_for(auc: float, event_rate: float, kind: Kind = "binary") -> float:
    """The SD that gives a calibrated, normal linear predictor this AUC."""

    def excess(sd: float) -> float:
        model = normal_model(intercept_for(event_rate, sd, kind), sd, kind, 2001)
        return model.value("auc")[0] - auc

    return root(excess, 1e-9, _WIDEST) if excess(1e-9) < 0 else 0.0
