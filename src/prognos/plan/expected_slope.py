"""The calibration slope to expect in new patients, from a model fitted to a given number.

Riley's criterion takes each patient's information from R², which overstates it in a strong model
(Pavlou 2024). Here the likelihood is expanded to first order in parameters per patient, for normal
predictors. The fitted linear predictor is the true one plus noise, which lowers the slope in three
ways: it dilutes the signal, it inflates the fitted coefficients, and it flattens the risks that are
averaged over it. The last two are equal, and vanish in a weak model.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.special import entr, expit

from prognos.numerics.arrays import Floats
from prognos.plan.weighted import intercept_for, normal_nodes, root

# Of the linear predictor.
_NARROWEST_SD, _WIDEST_SD = 1e-6, 19.0
_NODES, _TIME_STEP = 201, 0.1
HIGHEST_EVENT_SHARE = 0.999  # follow-up must end at some time


@dataclass(frozen=True)
class Overfitting:
    """What decides how far a regression overfits."""

    sd: float  # of the true linear predictor
    information: float  # in one patient, on the coefficient of a standardised noise predictor
    inflation: float  # of the coefficients, for each unit of variance in the noise

    def slope(self, parameters: int, patients: int) -> float:
        """The typical calibration slope after an unpenalised fit."""
        noise = parameters / (patients * self.information)
        return math.exp(-2 * self.inflation * noise) / (1 + noise / self.sd**2)


def logistic(event_rate: float, *, auc: float | None, cox_snell_r2: float) -> Overfitting:
    """A logistic model with this AUC or, without one, this R²."""
    nodes, weights = normal_nodes()

    def risks(sd: float) -> Floats:
        return expit(intercept_for(event_rate, sd) + sd * nodes)

    def r2(sd: float) -> float:
        risk = risks(sd)
        gain = entr(event_rate) + entr(1 - event_rate) - (entr(risk) + entr(1 - risk)) @ weights
        return -math.expm1(-2 * gain)

    def area(sd: float) -> float:
        risk = risks(sd)
        cases, controls = weights * risk, weights * (1 - risk)
        return float(cases @ (controls.cumsum() - controls / 2) / (cases.sum() * controls.sum()))

    sd = _sd_at(r2, cox_snell_r2) if auc is None else _sd_at(area, auc)
    risk = risks(sd)
    return _overfitting(sd, nodes, (weights * risk * (1 - risk))[None], risk - 0.5)


def cox(
    event_share: float, fitted_share: float, *, harrell_c: float | None, cox_snell_r2: float
) -> Overfitting:
    """A Cox model with this C or, without one, this R², when `event_share` have had the event.

    Everyone is followed equally long, and the fit sees the events of the first `fitted_share`.
    """
    nodes, weights = normal_nodes(_NODES)

    def hazards(sd: float, share: float) -> Floats:
        """Cumulative, at the time by which this share have had the event."""
        return np.exp(intercept_for(min(share, HIGHEST_EVENT_SHARE), sd, "survival") + sd * nodes)

    def concordance(sd: float) -> float:
        own = hazards(sd, event_share)
        both = own + own[:, None]
        comparable = np.outer(weights, weights) * -np.expm1(-both)
        return float(np.sum(comparable * np.maximum(own, own[:, None]) / both) / comparable.sum())

    def r2(sd: float) -> float:
        so_far, events = _events_over_time(hazards(sd, event_share), weights)
        at_risk = weights * np.exp(-so_far)
        mean = np.sum(at_risk * so_far, axis=1) / at_risk.sum(axis=1)
        return -math.expm1(-2 * np.sum(events * np.log(so_far / mean[:, None])))

    sd = _sd_at(r2, cox_snell_r2) if harrell_c is None else _sd_at(concordance, harrell_c)
    so_far, events = _events_over_time(hazards(sd, fitted_share), weights)
    return _overfitting(sd, nodes, events, so_far)


def _events_over_time(hazards: Floats, weights: Floats) -> tuple[Floats, Floats]:
    """Cumulative hazards, and the share of patients who have the event: (times, nodes)."""
    earliest = -math.log(max(float(hazards @ weights), 1)) - 12
    times = np.exp(np.arange(-_TIME_STEP / 2, earliest, -_TIME_STEP))
    so_far = times[:, None] * hazards
    return so_far, weights * so_far * np.exp(-so_far) * _TIME_STEP


def _overfitting(sd: float, nodes: Floats, information: Floats, pull: Floats) -> Overfitting:
    """`information` has a row for each risk set. `pull` is how far noise shifts a patient's score.

    For a logistic model this is the bias of Cordeiro and McCullagh (1991), at equal leverage.
    """
    centred = nodes - (information @ nodes / information.sum(axis=1))[:, None]
    bias = np.sum(information * centred * pull) / np.sum(information * centred**2)
    return Overfitting(sd, float(information.sum()), float(bias / sd))


def _sd_at(strength: Callable[[float], float], wanted: float) -> float:
    """The SD at which a rising measure of strength is as wanted, or the nearest within reach."""
    if strength(_WIDEST_SD) <= wanted:
        return _WIDEST_SD
    if strength(_NARROWEST_SD) >= wanted:
        return _NARROWEST_SD
    return root(lambda sd: strength(sd) - wanted, _NARROWEST_SD, _WIDEST_SD)
