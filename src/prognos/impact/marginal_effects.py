"""The population-averaged effect of an intervention in clustered patients."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy.special import expit, stdtr, stdtrit

from prognos.errors import PrognosError, listed
from prognos.impact.trial import Trial, independent_columns
from prognos.numerics.arrays import Flags, Floats
from prognos.numerics.estimating_equations import MarginalFit, fit_marginal, sandwich_of
from prognos.options.impact import ClusterTrial
from prognos.results.estimate import Estimate
from prognos.results.result import Estimates

# Log odds this large are reached only on the way to infinity.
CERTAIN = 20


@dataclass(frozen=True)
class Effects:
    """The estimates of one model, with the residuals that the intracluster correlation needs."""

    estimates: Estimates
    coefficients: pd.DataFrame
    notes: list[str]
    trial: Trial  # the patients and columns that were fitted
    residuals: Floats
    correlation: str
    scale: float


def t_estimate(
    value: float, se: float, df: float, method: str, unit: float = 1, *, test: bool = True
) -> Estimate:
    """A value with its t interval and the test of zero. `unit` tells an error from rounding."""
    if not se > 1e-9 * unit:
        return Estimate(value, method=method, note="no interval, as there is no variation left")
    margin, p = float(stdtrit(df, 0.975) * se), float(2 * stdtr(df, -abs(value) / se))
    return Estimate(value, se, value - margin, value + margin, p if test else None, method, df=df)


def _ratio(logged: Estimate) -> Estimate:
    value, lower, upper = (
        None if number is None else float(np.exp(min(number, 700)))
        for number in (logged.value, logged.lower, logged.upper)
    )
    se = value * logged.se if value and logged.se else None
    return replace(logged, value=value, se=se, lower=lower, upper=upper)


class _Model:
    """A fitted trial, ready for contrasts. The intervention is the design's last column."""

    def __init__(self, trial: Trial, start: MarginalFit, call: ClusterTrial) -> None:
        self.trial, self.fit, self.correlation = trial, start, "independence"
        self.errors, self.notes = call.errors, list[str]()
        self.origin, self.unit = _origin_and_unit(trial)
        if call.correlation == "exchangeable":
            fit = _fit(trial, start)
            if fit.converged and not (trial.binary and _certain(trial, fit).any()):
                self.fit, self.correlation = fit, "exchangeable"
            else:
                self.notes.append(
                    "The exchangeable working correlation did not converge, so independence was "
                    "used. The errors still allow for clustering."
                )
        self.sandwich, self.scores = sandwich_of(self.fit, trial.sizes, self.errors)
        self.effect = np.eye(len(trial.names))[-1]
        self.rests_on_one_cluster = self.sandwich.rests_on_one_cluster(self.effect)

    def estimate(self, value: float, gradient: Floats, *, test: bool = True) -> Estimate:
        """A function of the coefficients, by the delta method."""
        se = self.unit * float(self.sandwich.se(gradient, self.scores))
        trial = self.trial
        df = max(len(trial.sizes) - trial.cluster_design.shape[1], 1.0)
        if self.errors == "bias_reduced":
            df = max(float(self.sandwich.df(gradient)), 1.0)
        return t_estimate(
            value, se, df, f"GEE, {self.correlation}, {self.errors} errors", self.unit, test=test
        )

    def contrast(self, gradient: Floats, origin: float = 0, *, test: bool = True) -> Estimate:
        """A linear combination of the coefficients, in the outcome's unit."""
        value = origin + self.unit * float(gradient @ self.fit.coefficients)
        return self.estimate(value, gradient, test=test)

    def effects(self, estimates: dict[str, Estimate], notes: list[str]) -> Effects:
        """The estimates, with the coefficients on the covariates' own scales."""
        plain, scores = sandwich_of(self.fit, self.trial.sizes, "sandwich")
        rows: list[list[object]] = []
        for name, gradient in zip(self.trial.names, self.trial.to_own_scale, strict=True):
            term = self.contrast(gradient, 0 if rows else self.origin)
            robust = self.unit * plain.se(gradient, scores)
            rows.append(
                [name, term.value, term.se, term.lower, term.upper, term.df, term.p, robust]
            )
        columns = ["term", "coefficient", "se", "lower", "upper", "df", "p", "robust_se"]
        table = pd.DataFrame(rows, columns=columns).astype(dict.fromkeys(columns[1:], float))
        fitted = self.trial, self.fit.residuals, self.correlation, self.fit.scale * self.unit**2
        return Effects(Estimates(estimates), table, notes + self.notes, *fitted)


def _origin_and_unit(trial: Trial) -> tuple[float, float]:
    return (0, 1) if trial.binary else (float(trial.outcome.mean()), float(trial.outcome.std()))


def _fit(trial: Trial, start: MarginalFit | None = None) -> MarginalFit:
    """Under independence or, from such a `start`, under an exchangeable correlation."""
    origin, unit = _origin_and_unit(trial)
    return fit_marginal(
        trial.design,
        (trial.outcome - origin) / unit,
        trial.sizes,
        logistic=trial.binary,
        exchangeable=start is not None,
        start=None if start is None else start.coefficients,
    )


def _certain(trial: Trial, fit: MarginalFit) -> Flags:
    return np.abs(trial.design @ fit.coefficients) > CERTAIN


def marginal_effects(trial: Trial, call: ClusterTrial) -> Effects:
    """The odds ratio, risk difference and risk ratio, or the difference in means.

    Risks are standardised: each is the mean over all patients of the trial, had all been in that
    arm. Patients whose outcome a covariate or period settles are scored at that limit.
    """
    if not trial.binary:
        return _linear_effects(trial, call)
    kept, notes = trial, []
    while (certain := _certain(kept, start := _fit(kept))).any():
        usable = independent_columns(kept.design[~certain])
        if not usable[-1]:
            return _separated_effects(trial, call)
        lost = listed(np.array(kept.names)[~usable])
        notes.append(
            f"The outcome of {certain.sum():,} patients is predicted without error, as when a "
            "period or a level has no events. They say nothing about the odds ratio, and count at "
            "their observed outcome in both arms' risks."
            + (f" The model has no coefficient for {lost}." if lost else "")
        )
        kept = kept.take(~certain, usable)
    model = _Model(kept, start, call)
    if model.rests_on_one_cluster:
        return _separated_effects(trial, call)
    estimates = {"odds_ratio": _ratio(model.contrast(model.effect))}
    settled = trial.outcome.sum() - kept.outcome.sum()
    return model.effects(estimates | _risks(model, settled, len(trial.outcome)), notes)


def _risks(model: _Model, settled_events: float, patients: int) -> dict[str, Estimate]:
    design, risks, gradients = model.trial.design.copy(), [], []
    for arm in (0, 1):
        design[:, -1] = arm
        each = expit(design @ model.fit.coefficients)
        risks.append((each.sum() + settled_events) / patients)
        gradients.append(each * (1 - each) @ design / patients)
    (control, treated), (of_control, of_treated) = risks, gradients
    logged = model.estimate(np.log(treated / control), of_treated / treated - of_control / control)
    return {
        "risk_difference": model.estimate(treated - control, of_treated - of_control),
        "risk_ratio": _ratio(logged),
        "control_risk": _risk(model, control, of_control),
        "treated_risk": _risk(model, treated, of_treated),
    }


def _risk(model: _Model, risk: float, gradient: Floats) -> Estimate:
    """With its interval on the logit scale."""
    slope = risk * (1 - risk)
    odds = model.estimate(np.log(risk / (1 - risk)), gradient / slope, test=False)
    if odds.se is None or odds.lower is None or odds.upper is None:
        return replace(odds, value=risk)
    return replace(
        odds, value=risk, se=odds.se * slope, lower=expit(odds.lower), upper=expit(odds.upper)
    )


def _linear_model(trial: Trial, call: ClusterTrial) -> _Model:
    linear = replace(trial, binary=False)
    model = _Model(linear, _fit(linear), call)
    if model.rests_on_one_cluster:
        raise PrognosError(
            f"The effect of '{trial.names[-1]}' rests on a single cluster, so it cannot be told "
            "from chance differences between clusters.",
            remedy="More clusters, or fewer covariates that describe clusters, are needed.",
        )
    return model


def _linear_effects(trial: Trial, call: ClusterTrial) -> Effects:
    model = _linear_model(trial, call)
    estimates = {"mean_difference": model.contrast(model.effect)}
    for name, arm in (("control_mean", 0), ("treated_mean", 1)):
        gradient = np.append(trial.design[:, :-1].mean(axis=0), arm)
        estimates[name] = model.contrast(gradient, model.origin, test=False)
    return model.effects(estimates, [])


def _separated_effects(trial: Trial, call: ClusterTrial) -> Effects:
    model = _linear_model(trial, call)
    reason = (
        f"'{trial.names[-1]}' separates events from non-events, in all clusters or all but one, "
        "as when an arm has no events"
    )
    estimates = {
        "odds_ratio": Estimate.undefined(reason),
        "risk_difference": model.contrast(model.effect),
        "risk_ratio": Estimate.undefined(reason),
    }
    note = "The odds ratio is not finite, so the risk difference comes from a linear model."
    return model.effects(estimates, [note])
