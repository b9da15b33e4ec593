"""Simulated patients who meet the textbook's assumptions, and whose true risks are known."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from scipy.optimize import brentq
from scipy.special import expit, gammaincinv, ndtri
from scipy.stats import qmc

import prognos as pg
from prognos.data.outcomes import Outcome
from prognos.numerics.arrays import Floats

PREDICTORS = [f"x{number}" for number in range(1, 11)]
HORIZON = 1.0

_KINDS = ("binary", "censored", "competing")
_EFFECTS = np.array([4, 3, 2, 2, 1, 1, 0, 0, 0, 0]) / np.sqrt(35)
_DRAWS_PER_PATIENT = len(PREDICTORS) + 3
_EVER = 0.6  # with competing events: the lifetime risk at a linear predictor of 0
_WIDEST = 2.5  # in SDs; the largest calibration error has a true value only in a fixed range


@dataclass(frozen=True)
class Population:
    """Ten uncorrelated predictors, four of them noise, add up to a score that sets the risk.

    The true model is logistic, Cox or Fine-Gray. Censoring is independent of the predictors.
    """

    kind: str
    risk: float  # the mean risk by the horizon
    spread: float  # the SD of the true log odds; that of the log hazard is 0.8 of it
    censored: float  # the chance that follow-up would end before the horizon
    censoring_shape: float  # Weibull's: above 1, most of the censoring comes late
    skewed: bool
    miscalibration: tuple[float, float]  # a flawed model's shift, and its stretch of the score

    @property
    def outcome(self) -> Outcome:
        if self.kind == "binary":
            return pg.Binary("status")
        competing = (2,) if self.kind == "competing" else ()
        return pg.TimeToEvent(
            "time", "status", horizon=HORIZON, event_value=1, competing_values=competing
        )

    @property
    def cuts(self) -> list[float]:
        return [self.risk / 2, self.risk * 1.5]

    @property
    def coefficients(self) -> dict[str, float]:
        return dict(zip(PREDICTORS, _EFFECTS * self._slope, strict=True))

    def recipe(self, predictors: list[str]) -> pg.Logistic | pg.Cox | pg.FineGray:
        """The true kind of model."""
        family = {"binary": pg.Logistic, "censored": pg.Cox, "competing": pg.FineGray}[self.kind]
        return family(" + ".join(predictors))

    def sample(self, events: int, random: np.random.Generator) -> pd.DataFrame:
        """As many random patients as have, on average, `events` seen by the horizon."""
        size = round(events / self._share_seen)
        return self._patients(random.random((size, _DRAWS_PER_PATIENT)), self.censored)

    def everyone(self, size: int, *, censoring: bool) -> pd.DataFrame:
        """Patients at Sobol points, which stand for the population far better than random ones."""
        points = qmc.Sobol(_DRAWS_PER_PATIENT, seed=0, bits=52).random(size)
        return self._patients(points, self.censored * censoring)

    def predicted(self, score: Floats, shift: float = 0) -> Floats:
        """The risk by the horizon at a score. It is the true one at a patient's own score."""
        return self._risk(self._intercept + shift + self._slope * score)

    @property
    def _slope(self) -> float:
        return self.spread * (1 if self.kind == "binary" else 0.8)

    def _risk(self, linear: Floats) -> Floats:
        if self.kind == "binary":
            return expit(linear)
        spared = np.exp(-HORIZON) if self.kind == "censored" else 1 + _EVER * np.expm1(-HORIZON)
        return 1 - spared ** np.exp(linear)

    @cached_property
    def _intercept(self) -> float:
        linear = self._slope * self._score(np.linspace(0, 1, 20_001)[1::2])
        return brentq(lambda intercept: self._risk(intercept + linear).mean() - self.risk, -9, 9)

    @cached_property
    def _share_seen(self) -> float:
        patients = self.everyone(2**14, censoring=True)
        return ((patients["status"] == 1) & (patients["time"] <= HORIZON)).mean()

    def _score(self, uniform: Floats) -> Floats:
        score = (gammaincinv(4, uniform) - 4) / 2 if self.skewed else ndtri(uniform)
        return score.clip(-_WIDEST, _WIDEST)

    def _patients(self, uniform: Floats, censored: float) -> pd.DataFrame:
        score = self._score(uniform[:, 0])
        axes = np.linalg.svd(_EFFECTS[None])[2][1:]  # the directions that leave the score alone
        predictors = np.outer(score, _EFFECTS) + ndtri(uniform[:, 4:]) @ axes
        time, status = self._events(self._intercept + self._slope * score, uniform)
        if censored and self.kind != "binary":
            lost = HORIZON * (np.log(uniform[:, 2]) / np.log1p(-censored)) ** (
                1 / self.censoring_shape
            )
            time, status = np.minimum(time, lost), np.where(lost < time, 0, status)
        columns = dict(zip(PREDICTORS, predictors.T, strict=True))
        return pd.DataFrame(columns | {"score": score, "time": time, "status": status})

    def _events(self, linear: Floats, uniform: Floats) -> tuple[Floats, Floats]:
        """Times and causes without censoring. Competing ones are as in Fine and Gray (1999)."""
        chance = uniform[:, 1]
        if self.kind == "binary":
            return np.zeros(len(chance)), (chance < expit(linear)).astype(int)
        hazard = -np.log1p(-chance) / np.exp(linear)
        if self.kind == "censored":
            return hazard, np.ones(len(chance), int)
        reached = -np.expm1(-hazard) / _EVER
        has_event = reached < 1
        time = -np.log1p(-np.where(has_event, reached, 0))
        return np.where(has_event, time, -3 * np.log(uniform[:, 3])), np.where(has_event, 1, 2)


POPULATIONS = {
    "common": [
        Population(kind, 0.25, 1.0, 0.3, 1, skewed=False, miscalibration=(-0.3, 1.3))
        for kind in _KINDS
    ],
    "rare": [
        Population(kind, 0.1, 1.4, 0.6, 3, skewed=True, miscalibration=(0.5, 0.75))
        for kind in _KINDS
    ],
}
