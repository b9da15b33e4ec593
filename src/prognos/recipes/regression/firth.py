"""Logistic regression with Firth's penalty: its fits, and the profile limits of the final one."""

from dataclasses import replace

import numpy as np
import pandas as pd
from scipy.special import chdtrc

from prognos.measures.intervals import Z
from prognos.numerics.arrays import Flags, Floats
from prognos.numerics.fitting.batch_designs import Numbered
from prognos.numerics.fitting.design import Shared
from prognos.numerics.fitting.firth import Firth, Profile
from prognos.numerics.fitting.likelihoods import Bernoulli
from prognos.numerics.fitting.solver import CLOSE, EXACT, Solution, invert, maximise
from prognos.recipes.regression.data import RegressionData


def fit_firth(data: RegressionData, counts: Floats, in_model: Flags, *, exact: bool) -> Solution:
    """Fit the `in_model` columns; the others get 0. Unless `exact`, covariances are approximate."""
    used: Flags = np.logical_or.reduce(in_model)
    design = data.design if used.all() else Shared(data.design.matrix[:, used])
    bernoulli, in_model = Bernoulli(data.observed.value), in_model[:, used]

    def fit(counts: Floats, in_model: Flags, start: Floats, covariance: Floats | None) -> Solution:
        return maximise(
            Firth(bernoulli, in_model),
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


def penalised_loglik(data: RegressionData, fit: Solution, in_model: Flags) -> float:
    """The maximum of a final fit, with the information in the user's units."""
    return float(fit.loglik[0] + np.log(data.scale[in_model[data.predictors]]).sum())


def profile_table(data: RegressionData, fit: Solution, in_model: Flags) -> pd.DataFrame:
    """95% limits and P values in the user's units, the intercept's first."""
    fit = replace(
        fit,
        coefficients=fit.coefficients[:, in_model],
        covariance=fit.covariance[:, in_model][:, :, in_model],
    )
    scale, centre = (one[in_model[data.predictors]] for one in (data.scale, data.centre))
    effects = Profile(Bernoulli(data.observed.value), Shared(data.design.matrix[:, in_model]), fit)
    contrast = np.append(1, -centre / scale)
    pivot = np.abs(contrast).argmax(keepdims=True)
    rows = []
    for profile, places, units in [
        (_in_terms_of(effects, contrast / contrast[pivot], pivot[0]), pivot, contrast[pivot]),
        (effects, np.arange(1, len(contrast)), 1 / scale),
    ]:
        if len(places):
            ends = np.sort(np.array(profile.limits(places, Z)) * units, axis=0)
            rows.append(np.column_stack([*ends, chdtrc(1, profile.statistics(places))]))
    return pd.DataFrame(np.concatenate(rows), columns=["lower", "upper", "p"])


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
