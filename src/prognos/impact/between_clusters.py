"""What the clusters' own means show: the intracluster correlation, and a test on them alone."""

from collections.abc import Callable

import numpy as np
from scipy.special import expit, fdtr

from prognos.impact.marginal_effects import Effects, t_estimate
from prognos.impact.trial import Trial
from prognos.numerics.arrays import Floats, Ints
from prognos.numerics.estimating_equations import cluster_sums, fit_marginal, moment_correlation
from prognos.results.estimate import Estimate


def intracluster_correlations(effects: Effects) -> dict[str, Estimate]:
    """The correlation of two patients' Pearson residuals in one cluster, estimated in two ways.

    `icc` is GEE's moment estimate. It runs low with few clusters, as it ignores that the model was
    fitted to their means. `icc_corrected` is the correlation under which the squared cluster
    totals, set against the variance within clusters, are as expected; the interval of both holds
    those under which they are not unusual by Satterthwaite's F. With equal clusters these are the
    estimate and interval of the one-way analysis of variance.
    """
    residuals, sizes, design = effects.residuals, effects.trial.sizes, effects.trial.cluster_design
    if sizes.max() == 1:
        return _both(Estimate.undefined("no cluster has more than one patient"))
    if residuals.std() < 1e-9:
        return _both(Estimate.undefined("the outcome does not vary within the arms"))
    raw = moment_correlation(residuals, sizes)
    moments = min(max(raw, 0), 1)
    totals, within_df = cluster_sums(residuals, sizes), len(residuals) - len(sizes)
    within = np.sum((residuals - np.repeat(totals / sizes, sizes)) ** 2) / within_df
    if within < 1e-12 or len(sizes) <= design.shape[1]:
        note = "no interval, as there is no variation left"
        return _both(Estimate(moments, method="GEE moments", note=note))

    def solve(too_small: Callable[[float, float], object]) -> float:
        low, high = 0.0, 1.0
        for _ in range(30):
            middle = (low + high) / 2
            expected, df = _squared_totals(middle / (1 - middle), sizes, design)
            rise = too_small(float(totals @ totals / within / expected), df)
            low, high = (middle, high) if rise else (low, middle)
        return low

    lower = solve(lambda ratio, df: fdtr(df, within_df, ratio) > 0.975)
    upper = solve(lambda ratio, df: fdtr(df, within_df, ratio) > 0.025)

    def estimate(value: float, method: str, note: str = "") -> Estimate:
        limits = min(lower, value), max(upper, value)
        return Estimate(value, None, *limits, method=f"{method}, F interval", note=note)

    note = f"the estimate, {raw:.2g}, is negative and is taken as zero" if raw < 0 else ""
    return {
        "icc": estimate(moments, "GEE moments", note),
        "icc_corrected": estimate(solve(lambda ratio, _: ratio > 1), "analysis of variance"),
    }


def _both(estimate: Estimate) -> dict[str, Estimate]:
    return {"icc": estimate, "icc_corrected": estimate}


def _squared_totals(ratio: float, sizes: Ints, design: Floats) -> tuple[float, float]:
    """Their mean and df, where the variance between clusters is `ratio` times that within."""
    variances = ratio + 1 / sizes
    basis = np.linalg.qr(design / np.sqrt(variances)[:, None])[0]
    weights, leverage = sizes**2.0 * variances, np.sum(basis**2, axis=1)
    mean = weights @ (1 - leverage)
    spread = weights**2 @ (1 - 2 * leverage) + np.sum((basis.T * weights @ basis) ** 2)
    return float(mean), float(mean**2 / spread)


def cluster_level_difference(trial: Trial) -> Estimate:
    """The t test on the clusters' means, each counted once (Hayes and Moulton 2009).

    Patients' covariates are first removed by a model without the arm; those of clusters enter the
    regression of the means and each cost one degree of freedom.
    """
    residuals = trial.outcome
    if not trial.of_clusters.all():
        design, sizes = trial.design[:, :-1], trial.sizes
        unit = 1.0 if trial.binary else residuals.std()
        fit = fit_marginal(
            design, residuals / unit, sizes, logistic=trial.binary, exchangeable=False
        )
        linear = unit * design @ fit.coefficients
        residuals = residuals - (expit(linear) if trial.binary else linear)
    means, design = cluster_sums(residuals, trial.sizes) / trial.sizes, trial.cluster_design
    df = len(means) - design.shape[1]
    inverse = np.linalg.pinv(design)
    left = means - design @ (inverse @ means)
    se = np.sqrt(left @ left / df) * np.linalg.norm(inverse[-1])
    return t_estimate(inverse[-1] @ means, se, df, "t test on cluster means", trial.outcome.std())
