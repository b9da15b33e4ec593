"""Samples in clusters, and case-cohort samples, of a population whose truths stay the same."""

from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
import pandas as pd
from scipy.special import log_ndtr, ndtr

import prognos as pg
from prognos.numerics.arrays import Floats, Ints
from simulations.awkward_populations import AwkwardPopulation
from simulations.awkward_studies import Findings, of_model, of_right_risks
from simulations.table import biases, each_covers

_CENTRES, _LARGEST_OVER_SMALLEST = 20, 10
_SUBCOHORT = 0.15
# The correlations, within a cluster, of the normal draws behind predictors and behind outcomes.
_CORRELATIONS = {"patients": (0.8, 0.4), "centres": (0.1, 0.05)}


@dataclass(frozen=True)
class _AlikeInClusters:
    """Stands in for a generator. Each draw has its usual distribution (a Gaussian copula)."""

    generator: np.random.Generator
    clusters: Ints
    of_predictors: float
    of_outcomes: float

    def normal(self, size: Any) -> Floats:
        if np.ndim(size) == 0:  # the population's own centres, which are not used here
            return self.generator.normal(size=size)
        return self._correlated(size[1], self.of_predictors).T

    def binomial(self, trials: int, risk: Floats) -> Ints:
        return (ndtr(self._correlated(trials, self.of_outcomes)) < risk).sum(axis=0)

    def exponential(self, size: tuple[int, int]) -> Floats:
        return -log_ndtr(self._correlated(size[0], self.of_outcomes))

    def random(self, size: int) -> Floats:
        return self.generator.random(size)

    def _correlated(self, rows: int, correlation: float) -> Floats:
        shared = self.generator.normal(size=(rows, self.clusters.max() + 1))[:, self.clusters]
        own = self.generator.normal(size=shared.shape)
        return np.sqrt(correlation) * shared + np.sqrt(1 - correlation) * own


@dataclass(frozen=True)
class Design:
    """Three rows for each patient, 20 unequal centres, or the cases and a subcohort."""

    population: AwkwardPopulation
    drawn: Literal["patients", "centres", "case_cohort"]

    @property
    def kind(self) -> str:
        return self.population.kind

    @property
    def options(self) -> dict[str, str]:
        if self.drawn == "case_cohort":
            return {"sampling": "case_cohort", "subcohort": "subcohort"}
        return {"cluster": "cluster"}

    def of_kinds(self, kinds: list[str]) -> list["Design"]:
        return [replace(self, population=replace(self.population, kind=kind)) for kind in kinds]

    def sample(self, size: int, random: np.random.Generator) -> pd.DataFrame:
        if self.drawn == "case_cohort":
            cohort = self.population.sample(size, random)
            cohort["subcohort"] = random.permutation(size) < _SUBCOHORT * size
            measured = cohort["subcohort"] | (cohort["status"] == 1)
            return cohort.assign(
                x1=cohort["x1"].where(measured), risk=cohort["risk"].where(measured)
            )
        clusters = np.arange(size) // 3
        if self.drawn == "centres":
            ends = np.geomspace(1, _LARGEST_OVER_SMALLEST, _CENTRES).cumsum()
            clusters = np.searchsorted(ends * size / ends[-1], np.arange(size))
        draws = _AlikeInClusters(random, clusters, *_CORRELATIONS[self.drawn])
        return self.population.sample(size, draws).assign(cluster=clusters)


def validation(design: Design, patients: pd.DataFrame, seed: int) -> Findings:
    """`validate` of the true risks."""
    truths, outcome = of_right_risks(design.population), design.population.outcome
    result = pg.validate(patients, outcome, "risk", measures=list(truths), **design.options)
    yield from each_covers(result.estimates, truths)


def development(design: Design, patients: pd.DataFrame, seed: int) -> Findings:
    """The corrected figures of the usual regression, against what this very model achieves."""
    population = design.population
    result = pg.develop(
        patients,
        population.outcome,
        population.recipe(),
        measures=list(of_right_risks(population)),
        validation=pg.Bootstrap(50),
        seed=seed,
        **design.options,
    )
    truths = of_model(population, result.model)
    yield from biases(result.estimates, truths)
    yield from each_covers(result.estimates, truths)
