"""Outcomes of several classes: patients whose true risks are known, and the studies of them."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from itertools import combinations

import numpy as np
import pandas as pd
from scipy.special import expit, softmax

import prognos as pg
from simulations.table import Finding, bias, claims, covers, each_covers, rejects

_PREDICTORS = [f"x{number}" for number in range(1, 7)]
_EFFECTS = np.array([0.8, 0.5, -0.4, 0.3, 0, 0])
_CUTS = np.array([1.2, -0.3, -2.0])
_BY_CLASS = np.array([[-0.3, 0.8, 0, -0.4, 0.3, 0, 0], [-1.2, 0.3, 0.7, 0.4, 0, 0, 0]]).T
_NEW_PATIENTS = 32_768


@dataclass(frozen=True)
class ClassPopulation:
    """Four ordered classes under proportional odds, or three under a multinomial model."""

    is_ordered: bool
    kind: str = "binary"  # the table's column: each class is scored as a binary outcome

    @property
    def outcome(self):
        return pg.Ordinal("y", [0, 1, 2, 3]) if self.is_ordered else pg.Nominal("y", [0, 1, 2])

    @property
    def coefficients(self) -> np.ndarray:
        return np.append(_CUTS, _EFFECTS) if self.is_ordered else _BY_CLASS.ravel()

    def risks(self, patients: pd.DataFrame) -> np.ndarray:
        x = patients[_PREDICTORS].to_numpy()
        if self.is_ordered:
            return -np.diff(expit(_CUTS + (x @ _EFFECTS)[:, None]), prepend=1, append=0)
        return softmax(np.pad(_BY_CLASS[0] + x @ _BY_CLASS[1:], ((0, 0), (1, 0))), axis=1)

    def sample(self, size: int, random: np.random.Generator) -> pd.DataFrame:
        patients = pd.DataFrame(random.normal(size=(size, 6)), columns=_PREDICTORS)
        passed = self.risks(patients).cumsum(axis=1)[:, :-1] < random.random((size, 1))
        return patients.assign(y=passed.sum(axis=1))


@cache
def _everyone(population: ClassPopulation) -> tuple[pd.DataFrame, np.ndarray]:
    patients = population.sample(_NEW_PATIENTS, np.random.default_rng(0))
    return patients, population.risks(patients)


def true_figures(predicted: np.ndarray, true: np.ndarray, is_ordered: bool) -> dict[str, float]:
    """Each patient stands for every class, in proportion to their true risk of it."""
    shares, count = true / true.sum(axis=0), true.shape[1]

    def ranked(score: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        ordered = shares[np.argsort(score)]
        return ordered, ordered.cumsum(axis=0) - ordered / 2

    def index(place: int) -> float:
        ordered, below = ranked(predicted[:, place])
        return ordered[:, place] @ np.delete(below, place, axis=1).prod(axis=1)

    def squared_errors(risks: np.ndarray, truth: np.ndarray) -> np.ndarray:
        return ((risks - truth) ** 2 + truth * (1 - truth)).mean(axis=0)

    figures = {"pdi": np.mean([index(place) for place in range(count)])}
    figures["multiclass_brier"] = squared_errors(predicted, true).sum()
    if is_ordered:
        ordered, below = ranked(predicted @ np.arange(count))
        pairs = combinations(range(count), 2)
        figures["ordinal_c"] = np.mean([ordered[:, high] @ below[:, low] for low, high in pairs])
        errors = squared_errors(predicted.cumsum(axis=1), true.cumsum(axis=1))
        figures["ranked_probability_score"] = errors[:-1].mean()
    return figures


@cache
def _of_true_risks(population: ClassPopulation) -> dict[str, float]:
    true = _everyone(population)[1]
    return true_figures(true, true, population.is_ordered)


def study(population: ClassPopulation, patients: pd.DataFrame, seed: int) -> Iterator[Finding]:
    """The true risks are validated, and the true model is developed and corrected."""
    outcome, truths = population.outcome, _of_true_risks(population)
    fixed = pg.validate(patients, outcome, population.risks(patients), measures=list(truths))
    yield from each_covers(fixed.estimates, truths, ", of true risks")

    regression = pg.ProportionalOdds if population.is_ordered else pg.Multinomial
    result = pg.develop(
        patients,
        outcome,
        regression(" + ".join(_PREDICTORS)),
        validation=pg.Bootstrap(50),
        measures=list(truths),
        interactions="x1:x2",  # with measures named, this is what asks for the checks
        seed=seed,
    )
    everyone, true = _everyone(population)
    truths = true_figures(result.model.predict(everyone).to_numpy(), true, population.is_ordered)
    yield from each_covers(result.estimates, truths, ", corrected")
    for name in truths.keys() & {"ordinal_c" if population.is_ordered else "pdi"}:
        yield bias(f"`{name}`, corrected", result[name].value, truths[name], 0.01)
    table = result.table("coefficients")
    yield covers("Coefficients", table["lower"], table["upper"], population.coefficients)
    limits = result.model.predict(everyone[:20], interval=True).to_numpy()
    yield covers("Each class's risk", limits[:, 1::3], limits[:, 2::3], true[:20])
    tests = result.table("term_tests").set_index(["test", "term"])["p"]
    yield rejects("Added curve", tests["added curve"])
    if population.is_ordered:
        *terms, together = result.table("proportional_odds")["p"]
        yield rejects("Proportional odds, each term", terms)
        yield rejects("Proportional odds, all terms", together)
        is_noted = any("not be proportional" in note for note in result.notes)
        yield claims("Odds noted as not proportional", is_noted)
