"""New predictors in an infinitely large cohort: no simulation, and no optimism."""

from collections.abc import Sequence

import numpy as np

from prognos.numerics.arrays import Floats
from prognos.numerics.fitting.design import Shared, blocks
from prognos.numerics.fitting.likelihoods import Bernoulli
from prognos.numerics.fitting.solver import maximise
from prognos.plan.added.baseline import Base
from prognos.plan.added.scenario_measures import NewPredictors, Scoring, Values
from prognos.plan.weighted import PEOPLE, REACH, Weighted, linear_edges

BIN = 0.01  # the width of a bin of the linear predictor; it moves an AUC by about 1e-6
FARTHEST = 25  # bins run this far either side of 0, and the outer two take the rest
_ELEMENTS_AT_ONCE = 1_000_000


def exact_values(base: Base, scenarios: Sequence[NewPredictors], scoring: Scoring) -> Values:
    """The measures of each scenario.

    All scenarios share one set of bins, so they differ only in weights and are scored as a batch.
    Bins end at every cut, which makes shares and net benefit exact.
    """
    edges = np.union1d(np.arange(-FARTHEST, FARTHEST, BIN), linear_edges(scoring.edges))
    middles = np.r_[edges[0] - BIN, (edges[1:] + edges[:-1]) / 2, edges[-1] + BIN]
    parts = []
    for block in blocks(len(scenarios), 2 * len(middles), _ELEMENTS_AT_ONCE):
        masses = np.array([shares_between(base, added, edges) for added in scenarios[block]])
        parts.append(scoring.score(Weighted(middles, masses[:, 0], masses[:, 1]).scored))
    values = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
    if "nagelkerke_r2" in values:  # bins can take the R² of an empty model a hair below 0
        values["nagelkerke_r2"] = np.maximum(values["nagelkerke_r2"], 0)
    return values


def shares_between(base: Base, added: NewPredictors, edges: Floats) -> Floats:
    """Cases and controls (rows) below, between and above edges of the new linear predictor."""
    if added.count == 0 or added.odds_ratio == 1:
        below = base.weighted.below(edges)
    elif added.prevalence is None:
        below = _below_with_continuous(base.weighted, added, edges)
    else:
        below = _below_with_binary(base, added, edges)
    totals = base.weighted.below(np.array([np.inf]))
    return np.maximum(np.diff(below, prepend=0, append=totals), 0)


def limiting_fit(base: Base, added: NewPredictors) -> tuple[float, float, float]:
    """The intercept, the base model's slope and each new predictor's coefficient.

    For correlated binary predictors the logistic model is only an approximation, so it is fitted.
    """
    start = added.offset, 1.0, added.coefficient
    if added.prevalence is None or added.correlation == 0 or added.count < 2:
        return start
    coarse = base.weighted.on_lattice(BIN)
    in_cases, in_controls = added.chances()
    cases = np.outer(in_cases, coarse.cases).ravel()
    people = cases + np.outer(in_controls, coarse.controls).ravel()
    present, linear = np.meshgrid(np.arange(added.count + 1), coarse.linear, indexing="ij")
    seen = people > 1e-18
    design = np.column_stack([np.ones(seen.sum()), linear.ravel()[seen], present.ravel()[seen]])
    fit = maximise(
        Bernoulli(cases[seen] / people[seen]),
        Shared(design),
        PEOPLE * people[None, seen],
        np.array([[0.0, 1.0, 0.0]]),
        in_model=np.array([[True, len(coarse.linear) > 1, True]]),
    )
    intercept, slope, coefficient = fit.coefficients[0]
    return intercept, slope, coefficient


def _below_with_binary(base: Base, added: NewPredictors, edges: Floats) -> Floats:
    intercept, slope, coefficient = limiting_fit(base, added)
    below = np.zeros((2, len(edges)))
    for present, chances in enumerate(added.chances().T):
        before = (edges - intercept - coefficient * present) / slope
        below += chances[:, None] * base.weighted.below(before)
    return below


def _below_with_continuous(base: Weighted, added: NewPredictors, edges: Floats) -> Floats:
    """Together they add a normal term whose variance is twice its mean in cases: a convolution."""
    mean = -added.offset
    sd = np.sqrt(2 * mean)
    step = max(BIN / 10, sd / 2000)
    lattice = base.on_lattice(step)
    reach = int(REACH * sd / step)
    density = np.exp(-((np.arange(-reach, reach + 1) * step / sd) ** 2) / 2)
    length = len(lattice.linear) + 2 * reach
    padded = 1 << length.bit_length()
    spectra = np.fft.rfft([lattice.cases, lattice.controls], padded)
    kernel = np.fft.rfft(density / density.sum(), padded)
    masses = np.fft.irfft(spectra * kernel, padded)[:, :length]
    tops = lattice.linear[0] + step * (np.arange(length) - reach + 0.5)
    cases, controls = np.cumsum(masses, axis=1)
    return np.array(
        [np.interp(edges - mean, tops, cases, 0), np.interp(edges + mean, tops, controls, 0)]
    )
