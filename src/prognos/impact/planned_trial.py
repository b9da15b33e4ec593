"""A cluster trial that is being planned, and its power by formula."""

from dataclasses import dataclass

import numpy as np
from scipy.special import gammaincinv, nctdtr, stdtrit

from prognos.errors import PrognosError, check_between, check_count
from prognos.impact.checks import check_range
from prognos.numerics.arrays import Floats
from prognos.numerics.draws import stream
from prognos.numerics.estimating_equations import Sandwich, share_of_mean


@dataclass(frozen=True)
class PlannedTrial:
    """Everything about a trial except how many clusters follow each sequence."""

    sequences: Floats  # one row of 0 and 1 over the periods for each arm or step
    means: Floats  # under control and under the intervention: risks, or means over the SD
    binary: bool
    sizes: Floats  # patients in each period: the mean, or one for each cluster
    size_cv: float
    icc: float
    cluster_autocorrelation: float
    alpha: float
    seed: int

    def __post_init__(self) -> None:
        check_range("size_cv", self.size_cv, 0, 2)
        check_range("icc", self.icc, 0, 0.99)
        check_range("cluster_autocorrelation", self.cluster_autocorrelation, 0, 1)
        check_between("alpha", self.alpha, 0, 0.5)
        check_count("seed", self.seed)
        if len(self.sizes) > 1 and self.size_cv:
            raise PrognosError("Give each cluster's size or size_cv, not both.")

    def design(self, each: int) -> Floats:
        """By cluster and period: a column for each period, then one for the intervention."""
        treated = np.repeat(self.sequences, each, axis=0)
        periods = np.tile(np.eye(treated.shape[1]), (len(treated), 1, 1))
        return np.dstack([periods, treated])

    def draw_sizes(self, generator: np.random.Generator, trials: int, clusters: int) -> Floats:
        """Ways in which unequal clusters may fall, by trial and cluster, with an axis to spare."""
        count = trials * clusters
        if self.size_cv:
            shape, quantiles = self.size_cv**-2, min(count, 4000)
            pool = gammaincinv(shape, (np.arange(quantiles) + 0.5) / quantiles) / shape
            pool *= self.sizes[0]
        else:
            pool = self.sizes
        orders = generator.permuted(np.tile(pool, (-(-count // len(pool)), 1)), axis=1)
        return np.maximum(orders.ravel()[:count], 1).reshape(trials, clusters, 1)


def decorrelate_cells(cells: Floats, sizes: Floats, correlation: Floats) -> Floats:
    """Means of `sizes` patients in each period (the last axis), made as uncorrelated patients."""
    share = share_of_mean(sizes * cells.shape[-1], correlation)
    return np.sqrt(sizes) * (cells - share * cells.mean(axis=-1, keepdims=True))


def decorrelate_design(design: Floats, sizes: Floats, correlation: Floats) -> Floats:
    """The same for each column of a design. Gives a matrix for each trial, sorted by cluster."""
    columns = decorrelate_cells(design.mT, sizes[..., None], correlation[..., None]).mT
    return columns.reshape(len(sizes), -1, design.shape[-1])


def power_by_formula(trial: PlannedTrial, each: int) -> float:
    """The power of the test of a difference, by a noncentral t on its Satterthwaite df.

    The variance is that of large samples under the stated correlations. With equal clusters this
    is the usual design effect, or the formula of Hussey and Hughes 2007.
    """
    design = trial.design(each)
    clusters, periods, columns = design.shape
    equal = len(trial.sizes) == 1 and not trial.size_cv
    draws = 1 if equal else max(2000 // clusters, 2)
    sizes = trial.draw_sizes(stream(trial.seed, clusters), draws, clusters)
    lasting = trial.icc * trial.cluster_autocorrelation
    passing = trial.icc - lasting
    pairs = np.sum(sizes * (sizes * periods - 1), axis=1, keepdims=True)
    same_period = np.sum(sizes * (sizes - 1), axis=1, keepdims=True) / np.maximum(pairs, 1)
    working = lasting + passing * same_period
    sds = np.sqrt(trial.means * (1 - trial.means)) if trial.binary else np.ones(2)
    scaled = design / sds[design[:, :, -1:].astype(int)]
    sandwich = Sandwich(decorrelate_design(scaled, sizes, working), np.full(clusters, periods))
    effect = np.eye(columns)[-1]
    weights = sandwich.influence(effect).reshape(draws, clusters, periods)
    weights = decorrelate_cells(weights, sizes, working)
    variance = lasting * np.sum(weights.sum(axis=2) ** 2, axis=1)
    variance += np.sum((passing + (1 - trial.icc) / sizes) * weights**2, axis=(1, 2))
    df, shift = sandwich.df(effect), np.ptp(trial.means) / np.sqrt(variance)
    critical = stdtrit(df, 1 - trial.alpha / 2)
    # Far in its tails the noncentral t underflows to NaN.
    missed = np.nan_to_num(nctdtr(df, shift, [critical, -critical]))
    return float(np.mean(1 - missed[0] + missed[1]))
