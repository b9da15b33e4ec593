"""Ridge, lasso and Firth's penalty: what `penalty=` accepts, and the fits of a batch."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
import pandas as pd
from scipy.special import chdtrc

from prognos.data.observed import Observed
from prognos.errors import PrognosError, Setting, check_between, listed
from prognos.measures.intervals import Z
from prognos.numerics.arrays import Flags, Floats, Ints
from prognos.numerics.draws import Purpose, stream
from prognos.numerics.fitting.design import Numbered, Shared, blocks
from prognos.numerics.fitting.firth import Firth, Profile
from prognos.numerics.fitting.likelihoods import Bernoulli
from prognos.numerics.fitting.penalised import LassoLikelihood, Nearby, RidgeLikelihood
from prognos.numerics.fitting.solver import CLOSE, EXACT, Solution, invert, maximise
from prognos.recipes.regression.data import RegressionData

FOLDS = 10
_STEPS = 20  # of the grid of strengths
_RIDGE_RATIO, _LASSO_RATIO = 2.5, 1.5
_RIDGE_TOP = 100  # times a patient's information: effects are then about 1% of their size
# The grid ends this many steps past the best strength, or at a deviance this much worse.
_PATIENCE, _HOPELESS = 4, 20
_FOLD_TOLERANCE = 1e-2
_ELEMENTS_AT_ONCE = 1_000_000

SHRINK = Setting("shrink", "heuristic", in_python=".shrink()")


@dataclass(frozen=True)
class _Strength:
    strength: float | None = None

    def __post_init__(self) -> None:
        if self.strength is not None:
            check_between(f"{type(self).__name__}'s strength", self.strength, 0, float("inf"))


@dataclass(frozen=True)
class Ridge(_Strength):
    """Minimise -loglik/n + strength * sum(b²)/2, over columns scaled to an SD of 1.

    Args:
        strength: glmnet's lambda. Without it, 10-fold cross-validation tunes it in every resample.

    Example:
        >>> recipe = pg.Logistic("age + study", penalty=pg.Ridge(0.02))
        >>> result = pg.develop(pg.datasets.nwtco(), pg.Binary("relapse"), recipe, validation=None)
        >>> result.table("coefficients")["coefficient"].round(3).tolist()
        [-1.718, 0.009, -0.135]
    """


@dataclass(frozen=True)
class Lasso(_Strength):
    """Minimise -loglik/n + strength * sum(|b|), over columns scaled to an SD of 1.

    Args:
        strength: glmnet's lambda. Without it, 10-fold cross-validation tunes it in every resample.

    Example:
        >>> recipe = pg.Logistic("age + study", penalty=pg.Lasso(0.02))
        >>> result = pg.develop(pg.datasets.nwtco(), pg.Binary("relapse"), recipe, validation=None)
        >>> result.table("coefficients")["coefficient"].round(3).tolist()
        [-2.038, 0.005, 0.0]
    """


Penalty = Literal["firth"] | Ridge | Lasso


def penalty_words(penalty: Penalty | None) -> str:
    """What a penalty adds to the name of a regression."""
    if isinstance(penalty, Ridge | Lasso):
        return f" with a {type(penalty).__name__.lower()} penalty"
    return " with Firth's penalty" if penalty else ""


def check_forms(penalty: Penalty | None, shaped: Sequence[str]) -> None:
    """Refuse fp() and shape() beside a ridge or lasso."""
    if shaped and isinstance(penalty, Ridge | Lasso):
        raise PrognosError(
            f"fp() and shape() choose the form of {listed(shaped)} by tests and AIC, which do not "
            f"hold under a {type(penalty).__name__.lower()} penalty.",
            remedy=(
                f"Use rcs({shaped[0]}, 4) with the penalty, or keep the form's choice and use ",
                SHRINK,
                ".",
            ),
            option="penalty",
        )


@dataclass
class Tuned:
    """A batch of penalised fits."""

    solution: Solution  # without covariances
    varying: Flags  # the columns that are not constant in the resample
    strength: Floats
    curve: pd.DataFrame | None = None  # the first resample's cross-validation
    df: float = 0  # the effective degrees of freedom of a final fit's predictors


@dataclass(frozen=True)
class Tuner:
    """Columns are scaled by their SD in the patients being fitted, whether resample or fold."""

    data: RegressionData
    penalty: Ridge | Lasso
    seed: int

    def run(self, counts: Floats, numbers: range | None) -> Tuned:
        """`numbers` are those of the resamples; None stands for the final, exact fit."""
        weights = self._weights(counts)
        start = self.data.null(counts).coefficients
        curve, unit = None, self.data.family.unit  # as in glmnet, a strength is in that unit
        if self.penalty.strength is None:
            places = [0] if numbers is None else [number + 1 for number in numbers]
            grid = self._grid(counts, start, weights)
            deviances = np.empty_like(grid)
            for some in blocks(len(counts), FOLDS * self._elements, _ELEMENTS_AT_ONCE):
                folds = self.folds(counts[some], places[some])
                deviances[some], start[some] = self._cross_validate(
                    counts[some], folds, grid[some], start[some]
                )
            strength = _lowest(grid, deviances)
            curve = pd.DataFrame({"strength": grid[0] * unit, "deviance": deviances[0]})
            curve = curve[np.isfinite(curve["deviance"])]
        else:
            strength = np.full(len(counts), self.penalty.strength / unit)
            if numbers is not None:
                start[:] = self.run(self.data.everyone, None).solution.coefficients
        drift, tolerance = np.zeros_like(start), EXACT if numbers is None else CLOSE
        for some in blocks(len(counts), self._elements, _ELEMENTS_AT_ONCE):
            start[some], drift[some] = self._finish(
                counts[some], start[some], weights[some] * strength[some, None], tolerance
            )
        df = self._effective_df(start, weights[0] * strength[0]) if numbers is None else 0
        solution = Solution.penalised(start, drift)
        return Tuned(solution, np.isfinite(weights), strength * unit, curve, df)

    def _effective_df(self, coefficients: Floats, weights: Floats) -> float:
        """The columns kept by a lasso, or the trace of ridge's hat matrix."""
        data = self.data
        if isinstance(self.penalty, Lasso):
            return int(np.count_nonzero(coefficients[0, data.predictors]))
        information = data.information_at(data.everyone, coefficients)[0]
        penalised = information + np.diag(weights)
        trace = np.sum(invert(penalised[None], np.isfinite(weights)[None]) * information)
        return max(float(trace - data.is_baseline.sum()), 0.0)

    @property
    def _elements(self) -> int:
        return self.data.design.size + self.data.design.width**2

    def _weights(self, counts: Floats) -> Floats:
        """Each column's penalty at a strength of 1; infinite for a constant one."""
        design, counts = self.data.design, self.data.family.case_weights(counts)
        patients = np.maximum(counts.sum(axis=1, keepdims=True), 1e-300)  # a fold may be empty
        squares = sum(
            counts[:, rows] @ design.matrix[rows] ** 2 for rows in blocks(design.size, design.width)
        )
        variance = squares / patients - (design.cross(counts) / patients) ** 2
        variance[~(variance > 1e-12 * squares / patients)] = np.inf
        weights = patients * (np.sqrt(variance) if isinstance(self.penalty, Lasso) else variance)
        return np.where(self.data.is_baseline, 0, weights)

    def _penalised(
        self, weights: Floats, nearby: Nearby, tolerance: float
    ) -> LassoLikelihood | RidgeLikelihood:
        kind = LassoLikelihood if isinstance(self.penalty, Lasso) else RidgeLikelihood
        return kind(self.data.likelihood, weights, nearby, tolerance)

    def _finish(
        self, counts: Floats, start: Floats, weights: Floats, tolerance: float
    ) -> tuple[Floats, Floats]:
        """The coefficients, and the drift of a baseline that diverges for lack of events."""
        nearby = Nearby(self.data.information_at(counts, start), np.arange(len(counts)))
        penalised, design = self._penalised(weights, nearby, tolerance), self.data.design
        fit = penalised.fit(design, counts, start)
        if isinstance(penalised, LassoLikelihood):
            return penalised.with_exact_zeros(design, counts, fit.coefficients), fit.drift
        return fit.coefficients, fit.drift

    def _grid(self, counts: Floats, null: Floats, weights: Floats) -> Floats:
        """Falling strengths, from one that leaves no effect or next to none."""
        data, lasso = self.data, isinstance(self.penalty, Lasso)
        if lasso:
            pull = 1.0001 * np.abs(data.likelihood.evaluate(data.design, counts, null).score)
        else:
            some = blocks(len(counts), self._elements, _ELEMENTS_AT_ONCE)
            diagonals = [
                data.information_at(counts[rows], null[rows]).diagonal(0, 1, 2).copy()
                for rows in some
            ]
            pull = _RIDGE_TOP * np.concatenate(diagonals)
        shares = pull[:, data.predictors] / weights[:, data.predictors]
        ratio = _LASSO_RATIO if lasso else _RIDGE_RATIO
        return shares.max(axis=1, keepdims=True, initial=1e-12) / ratio ** np.arange(_STEPS)

    def folds(self, counts: Floats, places: Sequence[int]) -> Ints:
        """A fold for each patient and all their copies, balanced by outcome and by copies."""
        observed = self.data.observed
        outcome = observed.status if observed.is_time_to_event else observed.value
        strata = counts if observed.kind == "continuous" else counts + 1e6 * outcome * (counts > 0)
        generators = (stream(self.seed, Purpose.TUNING, place) for place in places)
        return np.array(
            [observed.folds(FOLDS, *pair) for pair in zip(generators, strata, strict=True)]
        )

    def _cross_validate(
        self, counts: Floats, folds: Ints, grid: Floats, null: Floats
    ) -> tuple[Floats, Floats]:
        """The deviance along the grid, infinite past its end, and the best strength's mean fit."""
        training = counts[:, None] * (folds[:, None] != np.arange(FOLDS)[:, None])
        size, width = training.shape[2], null.shape[1]
        weights = self._weights(training.reshape(-1, size)).reshape(-1, FOLDS, width)
        fits, best = np.repeat(null[:, None], FOLDS, axis=1), null.copy()
        deviances = np.full(grid.shape, np.inf)
        going: Ints = np.arange(len(counts))
        for step in range(_STEPS):
            information = self.data.information_at(counts, fits.mean(axis=1)) * (1 - 1 / FOLDS)
            nearby = Nearby(information, np.repeat(np.arange(len(going)), FOLDS))
            penalties = (weights * grid[going, step, None, None]).reshape(-1, width)
            fit = self._penalised(penalties, nearby, _FOLD_TOLERANCE).fit(
                self.data.design, training.reshape(-1, size), fits.reshape(-1, width)
            )
            fits = fit.coefficients.reshape(fits.shape)
            deviances[going, step] = self._deviance(counts, training, fits)
            since = step - deviances[going].argmin(axis=1)
            best[going[since == 0]] = fits[since == 0].mean(axis=1)
            hopeful = deviances[going, step] < deviances[going].min(axis=1) + _HOPELESS
            if not (keep := hopeful & (since < _PATIENCE)).all():
                going, counts, training = going[keep], counts[keep], training[keep]
                weights, fits = weights[keep], fits[keep]
            if not len(going):
                break
        return deviances, best

    def _deviance(self, counts: Floats, training: Floats, fits: Floats) -> Floats:
        """Minus twice the log-likelihood of the held-out patients.

        A fold's partial likelihood is that of all patients less that of the training patients
        (Verweij and van Houwelingen 1993).
        """
        family, everyone = self.data.family, np.broadcast_to(counts[:, None], training.shape)

        def loglik(copies: Floats) -> Floats:
            rows, coefficients = copies.reshape(-1, counts.shape[1]), np.concatenate(fits)
            with np.errstate(all="ignore"):
                return self.data.loglik_at(rows, coefficients).reshape(-1, FOLDS).sum(axis=1)

        partial = family.risk_sets is not None
        held_out = loglik(everyone) - loglik(training) if partial else loglik(everyone - training)
        deviance = -2 * family.loglik(held_out, counts.sum(axis=1))
        return np.where(np.isfinite(deviance), deviance, np.inf)


def _lowest(grid: Floats, deviances: Floats) -> Floats:
    """The strength at the bottom of the parabola through the best step and its neighbours."""
    rows, best = np.arange(len(grid)), deviances.argmin(axis=1)
    padded = np.pad(deviances, ((0, 0), (1, 1)), constant_values=np.inf)
    before, at, after = (padded[rows, best + side] for side in range(3))
    with np.errstate(all="ignore"):
        shift = np.nan_to_num((before - after) / (2 * (before - 2 * at + after)))
    return grid[rows, best] * (grid[:, 1] / grid[:, 0]) ** shift


def fit_firth(data: RegressionData, counts: Floats, in_model: Flags, *, exact: bool) -> Solution:
    """Fit the `in_model` columns; the others get 0. Unless `exact`, covariances are approximate."""
    used: Flags = np.logical_or.reduce(in_model)
    design = data.design if used.all() else Shared(data.design.matrix[:, used])
    bernoulli, in_model = Bernoulli(data.observed.value, data.observed.offset), in_model[:, used]
    weights = _worth(data.observed)

    def fit(counts: Floats, in_model: Flags, start: Floats, covariance: Floats | None) -> Solution:
        return maximise(
            Firth(bernoulli, in_model),
            Numbered(design, np.arange(len(in_model))),
            counts * weights,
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


def _worth(observed: Observed) -> Floats | float:
    """Sampling weights, scaled so that the likelihood has the information that the sample has.

    Firth's penalty adds a fixed amount of information, so it depends on that scale.
    """
    if (weights := observed.relative_weights) is None:
        return 1.0
    residuals = observed.value - np.average(observed.value, weights=weights)
    return weights * (weights @ residuals**2) / (weights**2 @ residuals**2)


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
    kept = in_model[data.predictors]
    scale, centre = data.scale[kept], data.centre[kept]
    effects = Profile(
        Bernoulli(data.observed.value, data.observed.offset),
        Shared(data.design.matrix[:, in_model]),
        fit,
    )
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
