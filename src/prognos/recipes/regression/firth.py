"""Fits with Firth's penalty, and the limits of their profile likelihood."""

from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
from scipy.special import chdtrc

from prognos.data.observed import Observed
from prognos.measures.intervals import Z
from prognos.numerics.arrays import Flags, Floats
from prognos.numerics.fitting.design import Numbered, Shared
from prognos.numerics.fitting.firth import Profile, with_firth
from prognos.numerics.fitting.solver import CLOSE, EXACT, Solution, invert, maximise
from prognos.recipes.regression.data import RegressionData


def fit_firth(data: RegressionData, counts: Floats, in_model: Flags, *, exact: bool) -> Solution:
    """Fit the `in_model` columns; the others get 0. Unless `exact`, covariances are approximate."""
    used: Flags = np.logical_or.reduce(in_model)
    design, in_model = data.design.columns(used), in_model[:, used]
    worth = _worth(data.observed)

    def fit(counts: Floats, in_model: Flags, start: Floats, covariance: Floats | None) -> Solution:
        return maximise(
            with_firth(data.likelihood, in_model, worth),
            Numbered(design, np.arange(len(in_model))),
            counts,
            start * in_model,
            in_model=in_model,
            covariance=covariance,
            tolerance=EXACT**1.5 if exact else CLOSE / 100,  # as its steps converge only linearly
        )

    start, covariance = data.start[:, used], None
    if not exact and (complete := in_model.all(axis=1)).mean() > 0.5:
        whole = fit(data.everyone, in_model[complete][:1], start, None)
        start, covariance = whole.coefficients, invert(np.linalg.inv(whole.covariance), in_model)
    found = fit(counts, in_model, start, covariance)
    coefficients = np.zeros((len(in_model), len(used)))
    covariances = np.zeros((len(in_model), len(used), len(used)))
    coefficients[:, used] = found.coefficients
    covariances[:, np.outer(used, used)] = found.covariance.reshape(len(in_model), -1)
    return Solution(coefficients, covariances, found.loglik, np.zeros_like(coefficients))


def _worth(observed: Observed) -> float:
    """The factor that gives a weighted likelihood the information that the sample has.

    Firth's penalty adds a fixed amount of information, so it depends on that scale.
    """
    if (weights := observed.relative_weights) is None:
        return 1.0
    residuals = observed.value - np.average(observed.value, weights=weights)
    return float((weights @ residuals**2) / (weights**2 @ residuals**2))


def penalised_loglik(data: RegressionData, fit: Solution, in_model: Flags) -> float:
    """The maximum of a final fit, with the information in the user's units."""
    return float(fit.loglik[0] + np.log(data.scale[in_model[data.predictors]]).sum())


def profile_table(data: RegressionData, fit: Solution, in_model: Flags) -> pd.DataFrame:
    """95% limits and P values in the user's units, any intercept's first."""
    fit = replace(
        fit,
        coefficients=fit.coefficients[:, in_model],
        covariance=fit.covariance[:, in_model][:, :, in_model],
    )
    kept = in_model[data.predictors]
    scale, centre = data.scale[kept], data.centre[kept]
    effects = Profile(partial(with_firth, data.likelihood), data.design.columns(in_model), fit)
    first = data.predictors.start
    parts, rows = [(effects, first + np.arange(len(scale)), 1 / scale)], []
    if first:
        contrast = np.append(1, -centre / scale)
        pivot = np.abs(contrast).argmax(keepdims=True)
        intercept = _in_terms_of(effects, contrast / contrast[pivot], pivot[0])
        parts.insert(0, (intercept, pivot, contrast[pivot]))
    for profile, places, units in parts:
        if len(places):
            ends = np.sort(np.array(profile.limits(places, Z)) * units, axis=0)
            rows.append(np.column_stack([*ends, chdtrc(1, profile.statistics(places))]))
    return pd.DataFrame(np.concatenate([np.empty((0, 3)), *rows]), columns=["lower", "upper", "p"])


def _in_terms_of(profile: Profile, contrast: Floats, place: int) -> Profile:
    """The same model, with the contrast (which is 1 at `place`) as the coefficient there."""
    change = np.eye(len(contrast))
    change[place] = contrast
    fit = replace(
        profile.fit,
        coefficients=profile.fit.coefficients @ change.T,
        covariance=change @ profile.fit.covariance @ change.T,
    )
    return replace(profile, design=Shared(profile.design.matrix @ np.linalg.inv(change)), fit=fit)
