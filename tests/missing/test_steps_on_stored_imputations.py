"""Shrinkage and internal validation under imputation equal refits on copies of the stored rows."""

import by_hand
import numpy as np
import pandas as pd
import pytest
from scipy import stats

import prognos as pg
from prognos.numerics.draws import Purpose, fold_numbers, stream

BINARY = pg.Binary("y")
FOLLOWED = pg.TimeToEvent("time", "event", horizon=1, follow_up="all", censoring="independent")
COMPETING = pg.TimeToEvent(
    "time", "cause", horizon=1, competing_values=[2], follow_up="all", censoring="independent"
)
FAMILIES = {
    pg.Logistic: BINARY,
    pg.Linear: pg.Continuous("amount"),
    pg.Cox: FOLLOWED,
    pg.Weibull: FOLLOWED,
    pg.FineGray: COMPETING,
    pg.CauseSpecificCox: COMPETING,
}
STORED = pg.Impute(stacked="imputation")
SLOPE = {"measures": "calibration_slope", "resamples": 0}
SIZE, M = 300, 3


def imputations():
    """No two times are tied. The imputations of x are noisy, so that they differ much."""
    random = np.random.default_rng(0)
    x, z, noise = random.normal(size=(3, SIZE))
    linear = 0.8 * x + 0.6 * z - 0.5
    ends = random.exponential([np.full(SIZE, 5), np.exp(-linear), 3 * np.exp(z)])
    data = pd.DataFrame({"x": x, "z": z, "noise": noise, "time": ends.min(axis=0)})
    data = data.assign(cause=ends.argmin(axis=0), event=1 * (ends.argmin(axis=0) == 1))
    data = data.assign(y=1 * (linear > random.logistic(size=SIZE)))
    data["amount"] = linear + random.normal(size=SIZE)
    data = data.sort_values("time", ignore_index=True)  # the order in which resamples count them
    x, missing = data.x, random.random(SIZE) < 0.3
    data["year"] = np.arange(SIZE) // 100
    return [data.assign(x=np.where(missing, random.normal(x, 1.2), x)) for _ in range(M)]


IMPUTATIONS = imputations()


def fitted(outcome, recipe, rows=slice(None)):
    """The recipe, pooled over the imputations of these rows."""
    data = by_hand.stacked(frame.iloc[rows] for frame in IMPUTATIONS)
    return pg.develop(data, outcome, recipe, missing=STORED, validation=None, **SLOPE)


def parameters(result):
    """The coefficients for the event of interest, and a Weibull model's log shape."""
    table = result.table("coefficients")
    table = table[table.cause == "event"] if "cause" in table else table
    shape = {"log_shape": np.log(result["shape"].value)} if "shape" in result else {}
    return pd.Series(dict(zip(table.term, table.coefficient, strict=True)) | shape)


def loglik(family, data, at):
    linear = at.get("Intercept", 0) + data[["x", "z"]].to_numpy() @ at[["x", "z"]].to_numpy()
    time, event = data.time.to_numpy(), data.event.to_numpy() == 1
    if family is pg.Logistic:
        return by_hand.binomial_loglik(data.y, linear)
    if family is pg.Linear:
        return -SIZE / 2 * np.log(np.mean((data.amount - linear) ** 2))
    if family is pg.Weibull:
        times = stats.weibull_min(np.exp(at.log_shape), scale=np.exp(linear))
        return np.where(event, times.logpdf(time), times.logsf(time)).sum()
    weights = 1.0 * (time >= time[event, None])
    if family is pg.FineGray:
        uncensored = stats.ecdf(stats.CensoredData.right_censored(time, data.cause != 0)).sf
        kept = uncensored.evaluate(time[event, None]) / uncensored.evaluate(time).clip(1e-12)
        weights = np.where(data.cause == 2, np.minimum(kept, 1), weights)
    return np.sum(linear[event] - np.log(weights @ np.exp(linear)))


@pytest.mark.parametrize("family", FAMILIES)
def test_each_family_is_selected_and_then_shrunk_by_d3(family):
    outcome, kept, candidates = FAMILIES[family], 2, 3
    separate = [
        pg.develop(frame, outcome, family("x + z"), validation=None, **SLOPE)
        for frame in IMPUTATIONS
    ]
    own = pd.DataFrame(map(parameters, separate))
    losses = [
        2 * (loglik(family, frame, own.loc[number]) - loglik(family, frame, own.mean()))
        for number, frame in enumerate(IMPUTATIONS)
    ]
    at_mean = np.mean([result.table("fit").chi_square[0] for result in separate]) - np.mean(losses)
    chi_square = at_mean / (1 + (M + 1) / (kept * (M - 1)) * np.mean(losses))

    plain = {"variance": "equal"} if family is pg.Linear else {}
    result = fitted(outcome, family("x + z + noise", **plain).backward(p=0.1).shrink())
    assert set(result.model.predictors) == {"x", "z"}
    assert result["shrinkage_factor"].value == pytest.approx(1 - candidates / chi_square)


# A cause-specific model's slope depends on its baseline hazards, and a resample takes those from
# its first imputation, where a final model pools them. No public call makes that model.
@pytest.mark.parametrize("family", [family for family in FAMILIES if family != pg.CauseSpecificCox])
def test_each_family_corrects_its_slope_by_repeating_every_step(family):
    """A resample's model is scored in its own first imputation, and tested in each in turn."""
    outcome, recipe = FAMILIES[family], family("x + z + noise").backward(p=0.1).shrink()

    def slope(model, data):
        return pg.validate(data, outcome, model, **SLOPE)["calibration_slope"].value

    data = by_hand.stacked(IMPUTATIONS)
    result = pg.develop(data, outcome, recipe, missing=STORED, validation=pg.Bootstrap(4), **SLOPE)
    apparent = [slope(result.model, frame) for frame in IMPUTATIONS]
    optimisms = []
    for number, rows in enumerate(by_hand.resampled_rows(SIZE, 4)):
        refit = fitted(outcome, recipe, rows)
        model = refit.model
        trained = slope(model, IMPUTATIONS[0].iloc[rows])
        relative_shrinkage = refit["shrinkage_factor"].value / result["shrinkage_factor"].value
        optimisms.append((trained - slope(model, IMPUTATIONS[number % M])) * relative_shrinkage)
    expected = np.mean(apparent) - np.mean(optimisms)
    assert result["calibration_slope"].value == pytest.approx(expected, abs=1e-4)


def auc(fitted_to, scored_in, performance, imputation=0):
    """The AUC in some rows, of the model pooled over the imputations of others."""
    model = fitted(BINARY, pg.Logistic("x + z + noise"), fitted_to).model
    data = IMPUTATIONS[imputation]
    if performance == "as_used":
        data = data.mask(IMPUTATIONS[0] != IMPUTATIONS[1])
    data = data.iloc[scored_in].reset_index(drop=True)
    return by_hand.concordant(data.y, model.predict(data, missing="fill_in")).mean()


def validated(scheme, performance):
    rule = pg.Impute(stacked="imputation", performance=performance)
    options = {"missing": rule, "validation": scheme, "measures": "auc"}
    return pg.develop(by_hand.stacked(IMPUTATIONS), BINARY, pg.Logistic("x + z + noise"), **options)


each_performance = pytest.mark.parametrize("performance", ["measured", "as_used"])


@each_performance
def test_the_bootstrap_scores_the_values_that_were_asked_for(performance):
    optimisms = [
        auc(rows, rows, performance) - auc(rows, slice(None), performance, number % M)
        for number, rows in enumerate(by_hand.resampled_rows(SIZE, 4))
    ]
    result = validated(pg.Bootstrap(4), performance)
    optimism = result.apparent["auc"].value - result["auc"].value
    assert optimism == pytest.approx(np.mean(optimisms), abs=1e-4)


@each_performance
def test_cross_validation_scores_the_values_that_were_asked_for(performance):
    folds = fold_numbers(IMPUTATIONS[0].y.to_numpy(), 4, stream(0, Purpose.FOLDS, 0))
    expected = np.mean([auc(folds != fold, folds == fold, performance) for fold in range(4)])
    result = validated(pg.CrossValidation(4, 1), performance)
    assert result["auc"].value == pytest.approx(expected, abs=1e-4)


@each_performance
def test_a_split_scores_the_values_that_were_asked_for(performance):
    result = validated(pg.Split(by="year", at=2), performance)
    expected = auc(slice(200), slice(200, None), performance)
    assert result["auc"].value == pytest.approx(expected, abs=1e-4)
