"""Penalised regressions: their validated figures, their limits of a risk, and Firth's for Cox."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

import prognos as pg
from prognos.recipes.procedure import Recipe
from simulations.awkward_populations import AwkwardPopulation, everyone
from simulations.table import COVERS_AT_LEAST, Finding, bias, covers

_EXPOSED_SHARE, _LOG_HAZARD_RATIOS = 0.1, np.array([-1.0, 0.5])


def elastic_net(population: AwkwardPopulation) -> Recipe:
    return population.recipe(penalty=pg.ElasticNet())


def whole_terms(population: AwkwardPopulation) -> Recipe:
    """A spline of a true predictor, and bands of a true one and of noise."""
    formula = "x1 + rcs(x2, 3) + cut(x3, [-0.5, 0.5]) + x4 + cut(x5, [-0.5, 0.5]) + x6"
    penalty = pg.Lasso(unpenalised=["x1"], whole_terms=True)
    return replace(population.recipe(penalty=penalty), formula=formula)


def risk_limits(
    population: AwkwardPopulation, patients: pd.DataFrame, seed: int
) -> Iterator[Finding]:
    """A penalty biases each risk, which its limits must allow for."""
    new = everyone(population).sample(100, random_state=seed)
    measure = "r2" if population.kind == "continuous" else "auc"
    for penalty in (pg.Ridge(), pg.Lasso(), pg.ElasticNet()):
        recipe = population.recipe(penalty=penalty)
        model = pg.develop(
            patients, population.outcome, recipe, validation=None, measures=measure, seed=seed
        ).model
        limits = model.predict(new, interval=True)
        figure = f"Risks under `{type(penalty).__name__}`"
        yield covers(figure, limits["lower"], limits["upper"], new["risk"], COVERS_AT_LEAST)


@dataclass(frozen=True)
class RareExposure:
    """Few of the exposed have the event, and often none."""

    kind: str = "censored"

    def risk(self, patients: pd.DataFrame) -> np.ndarray:
        return -np.expm1(-self._hazards(patients))

    def sample(self, size: int, random: np.random.Generator) -> pd.DataFrame:
        exposed = (np.arange(size) < _EXPOSED_SHARE * size).astype(int)
        patients = pd.DataFrame({"exposed": exposed, "x": random.normal(size=size)})
        event = random.exponential(1 / self._hazards(patients))
        lost = random.exponential(4, size)
        return patients.assign(time=np.minimum(event, lost), status=(event < lost).astype(int))

    def _hazards(self, patients: pd.DataFrame) -> np.ndarray:
        return 0.3 * np.exp(patients[["exposed", "x"]].to_numpy() @ _LOG_HAZARD_RATIOS)


def firth_cox(population: RareExposure, patients: pd.DataFrame, seed: int) -> Iterator[Finding]:
    """Without the penalty, the exposure's coefficient would often be infinite."""
    outcome, recipe = pg.TimeToEvent("time", "status", 1), pg.Cox("exposed + x", penalty="firth")
    result = pg.develop(patients, outcome, recipe, validation=None, measures="auc")
    row = result.table("coefficients").set_index("term").loc["exposed"]
    truth = _LOG_HAZARD_RATIOS[0]
    yield bias("The exposure's coefficient", row["coefficient"], truth, 0.1)
    yield covers("The exposure's coefficient", row["lower"], row["upper"], truth, COVERS_AT_LEAST)
    limits = result.model.predict(patients, interval=True)
    yield covers("Risks", limits["lower"], limits["upper"], population.risk(patients))
