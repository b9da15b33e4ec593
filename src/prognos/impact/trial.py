"""The patients of a clustered trial as arrays, sorted by cluster."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from prognos.data.cohort import Cohort
from prognos.errors import PrognosError, listed
from prognos.expressions.basis import design_matrix, learn_basis
from prognos.expressions.formula import Formula
from prognos.impact.layouts import Layout
from prognos.numerics.arrays import Flags, Floats, Ints
from prognos.numerics.estimating_equations import cluster_sums

MOST_LEVERAGE_CELLS = 50_000_000


@dataclass(frozen=True)
class Trial:
    """The design's columns: intercept, periods, standardised covariates, intervention."""

    design: Floats
    names: tuple[str, ...]
    to_own_scale: Floats  # turns the coefficients into those of the covariates as given
    outcome: Floats
    binary: bool
    sizes: Ints

    @cached_property
    def of_clusters(self) -> Flags:
        """Which columns never vary within a cluster."""
        starts = np.cumsum(self.sizes) - self.sizes
        highest, lowest = (how.reduceat(self.design, starts) for how in (np.maximum, np.minimum))
        return np.asarray((highest == lowest).all(axis=0))

    @cached_property
    def cluster_design(self) -> Floats:
        """Those columns, with one row for each cluster."""
        return self.design[np.cumsum(self.sizes) - 1][:, self.of_clusters]

    def take(self, rows: Flags, columns: Flags) -> "Trial":
        """Some patients and some columns."""
        sizes = cluster_sums(rows.astype(float), self.sizes).astype(int)
        return Trial(
            self.design[rows][:, columns],
            tuple(name for name, kept in zip(self.names, columns, strict=True) if kept),
            self.to_own_scale[columns][:, columns],
            self.outcome[rows],
            self.binary,
            sizes[sizes > 0],
        )


def make_trial(cohort: Cohort, layout: Layout, formula: Formula | None) -> tuple[Trial, list[str]]:
    """The trial, and notes on its covariates. Refuses columns that repeat one another."""
    covariates: Floats = np.empty((cohort.size, 0))
    names, notes = [], []
    if formula is not None:
        basis = learn_basis(formula, cohort.columns, cohort.rows)
        columns = [column for term in basis.terms for column in term.columns]
        covariates = design_matrix(columns, cohort.columns, cohort.rows, cohort.size)
        names, notes = [column.name for column in columns], list(basis.notes)
    levels, clusters = layout.periods.levels, len(layout.clusters.levels)
    names = ["Intercept", *(f"{layout.period}={level}" for level in levels[1:]), *names, layout.arm]
    if clusters * len(names) ** 2 > MOST_LEVERAGE_CELLS:
        raise PrognosError(
            f"{clusters:,} clusters with {len(names):,} coefficients are more than can be "
            "analysed.",
            remedy="Use fewer covariates, levels or periods.",
        )
    order = np.argsort(layout.clusters.codes, kind="stable")
    means, spreads = covariates.mean(axis=0), covariates.std(axis=0)
    spreads[np.ptp(covariates, axis=0) == 0] = np.inf
    design = np.zeros((cohort.size, len(names)))
    design[np.arange(cohort.size), layout.periods.codes[order]] = 1
    design[:, 0], design[:, -1] = 1, layout.treated[order]
    design[:, len(levels) : -1] = (covariates[order] - means) / spreads
    _check_identified(design, names)
    to_own_scale = np.diag([*np.ones(len(levels)), *(1 / spreads), 1])
    to_own_scale[0, len(levels) : -1] = -means / spreads
    outcome, binary = cohort.observed.value[order], cohort.observed.kind == "binary"
    sizes = np.bincount(layout.clusters.codes)
    return Trial(design, tuple(names), to_own_scale, outcome, binary, sizes), notes


def independent_columns(design: Floats) -> Flags:
    """Which columns are not combinations of those before them."""
    left = design.T @ design
    whole, usable = left.diagonal().copy(), np.zeros(design.shape[1], dtype=bool)
    for column in range(len(usable)):
        if left[column, column] > 1e-10 * whole[column]:
            usable[column] = True
            left -= np.outer(left[column], left[column]) / left[column, column]
    return usable


def _check_identified(design: Floats, names: list[str]) -> None:
    usable = independent_columns(design)
    if usable.all():
        return
    column = int(usable.argmin())
    weights = np.linalg.lstsq(design[:, :column], design[:, column])[0]
    others = [names[index] for index in np.flatnonzero(np.abs(weights) > 1e-6) if index]
    fault = f"is determined by {listed(others)}" if others else "is the same in all patients"
    raise PrognosError(
        f"'{names[column]}' {fault}, so its effect cannot be estimated.",
        remedy="Leave out the covariate.",
    )
