"""Effects that fade with time, and centres that differ: known truths, and the studies of them."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import expit

import prognos as pg
from simulations.table import Finding, bias, covers

_NAMES = ["x1", "x2", "x3", "x4"]
_TERMS = " + ".join(_NAMES)
_EFFECTS = np.array([0.6, 0.4, -0.3, 0])
_NEW_PATIENTS = 8000
_FADING, _HORIZON = -0.4, 3
_CENTRES, _INTERCEPT = 30, -1.0


def _predictors(size: int, random: np.random.Generator) -> pd.DataFrame:
    return pd.DataFrame(random.normal(size=(size, len(_NAMES))), columns=_NAMES)


def _auc(predicted: np.ndarray, true: np.ndarray) -> float:
    """Each patient is a case in proportion to their true risk."""
    ordered = true[np.argsort(predicted)]
    below = (1 - ordered).cumsum() - (1 - ordered) / 2
    return ordered @ below / (ordered.sum() * (1 - ordered).sum())


@dataclass(frozen=True)
class FadingEffect:
    """Weibull times, in which a treatment's shape is 1.0 and not 1.4, so that hazards cross."""

    kind: str = "censored"

    def log_scale_and_shape(self, patients: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
        treated = patients["treated"].to_numpy()
        linear = -2.2 + patients[_NAMES].to_numpy() @ _EFFECTS + 0.5 * treated
        return linear, 1.4 + _FADING * treated

    def risk(self, patients: pd.DataFrame, time: float) -> np.ndarray:
        linear, shape = self.log_scale_and_shape(patients)
        return -np.expm1(-np.exp(linear) * time**shape)

    def sample(self, size: int, random: np.random.Generator) -> pd.DataFrame:
        patients = _predictors(size, random).assign(treated=random.integers(0, 2, size))
        linear, shape = self.log_scale_and_shape(patients)
        event = (random.exponential(size=size) / np.exp(linear)) ** (1 / shape)
        censored = random.exponential(10, size)
        return patients.assign(time=np.minimum(event, censored), status=(event < censored) * 1)


def over_time(population: FadingEffect, patients: pd.DataFrame, seed: int) -> Iterator[Finding]:
    """The true model, with more knots than it needs."""
    result = pg.develop(
        patients,
        pg.TimeToEvent("time", "status", _HORIZON),
        pg.RoystonParmar(f"{_TERMS} + treated", time_varying=["treated"]),
        validation=pg.Bootstrap(30),
        measures=["auc"],
        seed=seed,
    )
    everyone = population.sample(_NEW_PATIENTS, np.random.default_rng([seed, 1]))
    truth = _auc(result.model.predict(everyone).to_numpy(), population.risk(everyone, _HORIZON))
    yield bias("`auc`, corrected", result["auc"].value, truth, 0.01)
    change = result.table("coefficients").iloc[-1]
    yield covers("The change with time", change["lower"], change["upper"], _FADING)
    for time in (1, _HORIZON):
        limits = result.model.predict(everyone[:20], time, interval=True)
        true = population.risk(everyone[:20], time)
        yield covers(f"Risks by time {time}", limits["lower"], limits["upper"], true)


@dataclass(frozen=True)
class Centres:
    """A logistic model in 30 centres, whose intercepts have this SD."""

    sd: float
    kind: str = "binary"

    def risk(self, patients: pd.DataFrame) -> np.ndarray:
        return expit(_INTERCEPT + patients[_NAMES] @ _EFFECTS + patients["shift"]).to_numpy()

    def sample(self, size: int, random: np.random.Generator) -> pd.DataFrame:
        centres = np.arange(size) % _CENTRES
        shifts = self.sd * random.normal(size=_CENTRES)
        patients = _predictors(size, random).assign(centre=centres, shift=shifts[centres])
        return patients.assign(y=random.binomial(1, self.risk(patients)))


def in_centres(population: Centres, patients: pd.DataFrame, seed: int) -> Iterator[Finding]:
    """Patients are resampled for the figures in known centres, and centres for new ones."""
    random, recipe = np.random.default_rng([seed, 1]), pg.Logistic(f"{_TERMS} + random(centre)")
    places = patients[["centre", "shift"]].sample(_NEW_PATIENTS, replace=True, random_state=random)
    known = _predictors(_NEW_PATIENTS, random).join(places.reset_index(drop=True))
    new = known.assign(centre=-1, shift=population.sd * random.normal(size=_NEW_PATIENTS))
    for name, everyone, cluster in [("new", new, "centre"), ("known", known, None)]:
        result = pg.develop(
            patients,
            pg.Binary("y"),
            recipe,
            cluster=cluster,
            validation=pg.Bootstrap(15),
            measures=["auc"],
            seed=seed,
        )
        truth = _auc(result.model.predict(everyone).to_numpy(), population.risk(everyone))
        yield bias(f"`auc` in {name} centres, corrected", result["auc"].value, truth, 0.01)
    table = result.table("coefficients")
    yield covers("Coefficients", table["lower"], table["upper"], [_INTERCEPT, *_EFFECTS])
    limits = result.model.predict(known[:60], interval=True)
    true = population.risk(known[:60])
    yield covers("Risks in known centres", limits["lower"], limits["upper"], true)
    if population.sd:
        spread = result["centre_sd"]
        yield covers("The SD between centres", spread.lower, spread.upper, population.sd)


def weighted_centres(population: Centres, patients: pd.DataFrame, seed: int) -> Iterator[Finding]:
    """All patients with the event are sampled, and a quarter of the others."""
    weights = np.where(patients["y"], 1, 4)
    is_sampled = np.random.default_rng([seed, 1]).random(len(patients)) < 1 / weights
    result = pg.develop(
        patients.assign(weight=weights)[is_sampled],
        pg.Binary("y"),
        pg.Logistic(f"{_TERMS} + random(centre)"),
        weights="weight",
        validation=None,
        measures=["auc"],
    )
    table, spread = result.table("coefficients"), result["centre_sd"]
    yield bias("The intercept", table["coefficient"][0], _INTERCEPT, 0.03)
    yield bias("The SD between centres", spread.value, population.sd, 0.05)
    yield covers("Coefficients", table["lower"], table["upper"], [_INTERCEPT, *_EFFECTS])
    yield covers("The SD between centres", spread.lower, spread.upper, population.sd)
