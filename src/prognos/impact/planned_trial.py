"""The power of a planned cluster trial, by formula and by analysing simulated trials.

With few clusters the formula can miss the power of the odds ratio by 8 points. Without covariates
the risks in each cluster and period hold all the information, so thousands of trials are analysed
at once, from those alone.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import betaincinv, expit, gammaincinv, logit, nctdtr, ndtr, stdtr, stdtrit

from prognos.numerics.arrays import Flags, Floats
from prognos.numerics.draws import stream
from prognos.numerics.estimating_equations import MOST_CORRELATION, Sandwich, share_of_mean
from prognos.numerics.fitting.design import blocks
from prognos.options.impact import ClusterPower

TESTS = ("odds_ratio", "risk_difference", "risk_ratio")
# Beyond these, simulation is slow and the formula is close.
MOST_SIMULATED_CLUSTERS, MOST_WORK = 200, 4000
_STEPS = 7  # of Fisher scoring; the first two under independence
_NORMAL_SCORES = np.linspace(-5, 5, 401)


@dataclass(frozen=True)
class PlannedTrial:
    """Everything about a trial except how many clusters follow each sequence."""

    call: ClusterPower
    sequences: Floats  # one row of 0 and 1 over the periods for each arm or step
    means: Floats  # under control and under the intervention: risks, or means over the SD
    binary: bool
    sizes: Floats  # patients in each period: the mean, or one for each cluster
    cluster_autocorrelation: float

    def design(self, each: int) -> Floats:
        """By cluster and period: a column for each period, then one for the intervention."""
        treated = np.repeat(self.sequences, each, axis=0)
        periods = np.tile(np.eye(treated.shape[1]), (len(treated), 1, 1))
        return np.dstack([periods, treated])

    def draw_sizes(self, generator: np.random.Generator, trials: int, clusters: int) -> Floats:
        """Ways in which unequal clusters may fall, by trial and cluster, with an axis to spare."""
        count = trials * clusters
        if self.call.size_cv:
            shape, quantiles = self.call.size_cv**-2, min(count, 4000)
            pool = gammaincinv(shape, (np.arange(quantiles) + 0.5) / quantiles) / shape
            pool *= self.sizes[0]
        else:
            pool = self.sizes
        orders = generator.permuted(np.tile(pool, (-(-count // len(pool)), 1)), axis=1)
        return np.maximum(orders.ravel()[:count], 1).reshape(trials, clusters, 1)


def _decorrelate_means(means: Floats, sizes: Floats, correlation: Floats) -> Floats:
    """Means of `sizes` patients in each period (the last axis), made as uncorrelated patients."""
    share = share_of_mean(sizes * means.shape[-1], correlation)
    return np.sqrt(sizes) * (means - share * means.mean(axis=-1, keepdims=True))


def _decorrelate_design(design: Floats, sizes: Floats, correlation: Floats) -> Floats:
    """The same for each column of a design. Gives a matrix for each trial, sorted by cluster."""
    columns = _decorrelate_means(design.mT, sizes[..., None], correlation[..., None]).mT
    return columns.reshape(len(sizes), -1, design.shape[-1])


def power_by_formula(trial: PlannedTrial, each: int) -> float:
    """The power of the test of a difference, by a noncentral t on its Satterthwaite df.

    The variance is that of large samples under the stated correlations. With equal clusters this
    is the usual design effect, or the formula of Hussey and Hughes 2007.
    """
    design = trial.design(each)
    clusters, periods, columns = design.shape
    equal = len(trial.sizes) == 1 and not trial.call.size_cv
    draws = 1 if equal else max(2000 // clusters, 2)
    sizes = trial.draw_sizes(stream(trial.call.seed, clusters), draws, clusters)
    lasting = trial.call.icc * trial.cluster_autocorrelation
    passing = trial.call.icc - lasting
    pairs = np.sum(sizes * (sizes * periods - 1), axis=1, keepdims=True)
    same_period = np.sum(sizes * (sizes - 1), axis=1, keepdims=True) / np.maximum(pairs, 1)
    working = lasting + passing * same_period
    sds = np.sqrt(trial.means * (1 - trial.means)) if trial.binary else np.ones(2)
    scaled = design / sds[design[:, :, -1:].astype(int)]
    sandwich = Sandwich(_decorrelate_design(scaled, sizes, working), np.full(clusters, periods))
    effect = np.eye(columns)[-1]
    weights = sandwich.influence(effect).reshape(draws, clusters, periods)
    weights = _decorrelate_means(weights, sizes, working)
    variance = lasting * np.sum(weights.sum(axis=2) ** 2, axis=1)
    variance += np.sum((passing + (1 - trial.call.icc) / sizes) * weights**2, axis=(1, 2))
    df, shift = sandwich.df(effect), np.ptp(trial.means) / np.sqrt(variance)
    critical = stdtrit(df, 1 - trial.call.alpha / 2)
    # Far in its tails the noncentral t underflows to NaN.
    missed = np.nan_to_num(nctdtr(df, shift, [critical, -critical]))
    return float(np.mean(1 - missed[0] + missed[1]))


def can_simulate(trial: PlannedTrial, each: int) -> bool:
    """Whether the outcome is binary and the design small enough."""
    sequences, periods = trial.sequences.shape
    most = min(MOST_SIMULATED_CLUSTERS, MOST_WORK / (periods + 1) ** 2)
    return trial.binary and each * sequences <= most


def simulated_power(trial: PlannedTrial, each: int, repeats: int) -> dict[str, float]:
    """The share of trials in which each of the three tests rejects."""
    design, generator = trial.design(each), stream(trial.call.seed)
    sizes = trial.draw_sizes(generator, repeats, len(design))
    sizes = np.floor(sizes + generator.random(sizes.shape))
    risks = _draw_risks(trial, design[:, :, -1] == 1, repeats, generator)
    observed = generator.binomial(sizes.astype(int), risks) / sizes
    parts = blocks(repeats, design.size)
    found = np.hstack([p_values(design, observed[part], sizes[part]) for part in parts])
    return dict(zip(TESTS, np.mean(found < trial.call.alpha, axis=1).tolist(), strict=True))


def _draw_risks(
    trial: PlannedTrial, treated: Flags, repeats: int, generator: np.random.Generator
) -> Floats:
    """Beta-distributed risks with the stated ICC. A cluster keeps its rank when it changes arm."""
    shape = (repeats, *treated.shape)
    if trial.call.icc < 1e-9:
        return np.broadcast_to(trial.means[treated.astype(int)], shape)
    lasting, total = trial.cluster_autocorrelation, 1 / trial.call.icc - 1
    scores = np.sqrt(lasting) * generator.standard_normal((*shape[:2], 1))
    scores = scores + np.sqrt(1 - lasting) * generator.standard_normal(shape)
    means = trial.means[:, None]
    quantiles = betaincinv(means * total, (1 - means) * total, ndtr(_NORMAL_SCORES))
    control, intervention = (np.interp(scores, _NORMAL_SCORES, arm) for arm in quantiles)
    return np.where(treated, intervention, control)


def p_values(design: Floats, observed: Floats, sizes: Floats) -> Floats:
    """Those of the default analysis: a row for each of `TESTS`, a column for each trial.

    Where an arm has no events or only events, all three are that of the risk difference in a
    linear model, which the analysis then reports instead.
    """
    treated = design[:, :, -1] == 1
    compared = treated.any(axis=0) & ~treated.all(axis=0)
    means = np.array([observed[:, arm & compared].mean(axis=1) for arm in (treated, ~treated)])
    separated = ((means == 0) | (means == 1)).any(axis=0)
    found, effect = np.ones((len(TESTS), len(observed))), np.eye(design.shape[2])[-1]
    if separated.any():
        fit = _fit(design, observed[separated], sizes[separated], logistic=False)
        found[:, separated] = fit.p(fit.coefficients[:, -1], effect)
    if not separated.all():
        fit = _fit(design, observed[~separated], sizes[~separated], logistic=True)
        (control, of_control), (risk, of_risk) = (fit.risk(arm) for arm in (0, 1))
        of_ratio = of_risk / risk[:, None] - of_control / control[:, None]
        found[:, ~separated] = [
            fit.p(fit.coefficients[:, -1], effect),
            fit.p(risk - control, of_risk - of_control),
            fit.p(np.log(risk / control), of_ratio),
        ]
    return found


@dataclass(frozen=True)
class _Fits:
    coefficients: Floats
    sandwich: Sandwich
    scores: Floats

    def p(self, value: Floats, gradient: Floats) -> Floats:
        se = np.maximum(self.sandwich.se(gradient, self.scores), 1e-9)
        return 2 * stdtr(np.maximum(self.sandwich.df(gradient), 1), -np.abs(value) / se)

    def risk(self, arm: int) -> tuple[Floats, Floats]:
        """The risk of an arm over all periods, and its gradient."""
        risks = expit(self.coefficients[:, :-1] + arm * self.coefficients[:, -1:])
        slopes = risks * (1 - risks) / risks.shape[1]
        return risks.mean(axis=1), np.column_stack([slopes, arm * slopes.sum(axis=1)])


def _fit(design: Floats, observed: Floats, sizes: Floats, *, logistic: bool) -> _Fits:
    """The exchangeable estimating equations of the patients, solved from their groups' risks."""
    trials, clusters, periods = observed.shape
    coefficients = np.zeros((trials, periods + 1))
    correlation: Floats = np.zeros((trials, 1, 1))
    if logistic:
        coefficients[:, :-1] = logit(observed.mean(axis=(1, 2)))[:, None]
    for step in range(_STEPS):
        mean: Floats = np.tensordot(coefficients, design, (1, 2))
        sd = np.ones_like(mean)
        if logistic:
            mean = expit(np.clip(mean, -15, 15))
            sd = np.sqrt(mean * (1 - mean))
        residuals = (observed - mean) / sd
        if step > 1:
            correlation = _correlation(residuals, observed * (1 - observed) / sd**2, sizes)
        gradients = _decorrelate_design(design * sd[..., None], sizes, correlation)
        left = _decorrelate_means(residuals, sizes, correlation).reshape(trials, -1)
        move = np.linalg.solve(gradients.mT @ gradients, gradients.mT @ left[..., None])
        coefficients += np.clip(move[..., 0], -2, 2)
    sandwich = Sandwich(gradients, np.full(clusters, periods))
    return _Fits(coefficients, sandwich, sandwich.scores(left))


def _correlation(means: Floats, variances: Floats, sizes: Floats) -> Floats:
    """The moment estimate, from the mean and variance of the Pearson residuals in each period."""
    patients = sizes * means.shape[2]
    squares = np.sum(sizes * (means**2 + variances), axis=(1, 2))
    products = np.sum(np.sum(sizes * means, axis=2) ** 2, axis=1) - squares
    partners = np.sum(patients * (patients - 1), axis=(1, 2)) / patients.sum(axis=(1, 2))
    estimate = np.divide(
        products, partners * squares, np.zeros(len(means)), where=partners * squares > 0
    )
    return np.clip(estimate, 0, MOST_CORRELATION)[:, None, None]
