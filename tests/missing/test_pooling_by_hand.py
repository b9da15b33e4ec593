"""Pooled tables, differences and tests equal their formulas, worked on stored imputations."""

import by_hand
import numpy as np
import pandas as pd
import pytest
from by_hand import Z
from scipy import stats

import prognos as pg
from prognos import impact

Y = pg.Binary("y")
STORED = pg.Impute(stacked="imputation")
OLD, NEW = pg.Equation.logistic("0.2 + 0.5*z"), pg.Equation.logistic("0.2 + 0.4*x + 0.9*z")
THRESHOLDS = [0.35, 0.5, 0.6]
M = 4


def imputations(size=240):
    """Two in five values of x are drawn anew each time, so that the imputations differ much."""
    random = np.random.default_rng(4)
    x, z = random.normal(size=(2, size))
    y = 1 * (1.3 * x + 0.4 * z - 0.3 > random.logistic(size=size))
    data = pd.DataFrame({"x": x, "z": z, "y": y, "site": np.resize([*"abc"], size)})
    missing = random.random(size) < 0.4
    return [data.assign(x=np.where(missing, random.normal(y - 0.5, 1.3), x)) for _ in range(M)]


IMPUTATIONS = imputations()
DATA = by_hand.stacked(IMPUTATIONS)


def pooled_limit(values, limits):
    """Rubin's limit on one side, from each imputation's own 95% limit on that side."""
    margins = np.subtract(limits, values)
    mean, se, df = by_hand.rubin(values, (margins / Z) ** 2)
    return mean + np.sign(margins[0]) * stats.t.ppf(0.975, df) * se


@pytest.mark.parametrize(
    ("name", "column"), [("net_benefit", "net_benefit"), ("calibration_groups", "observed")]
)
def test_the_limits_in_a_table_hold_the_variance_between_imputations(name, column):
    options = {"thresholds": THRESHOLDS, "risk_groups": 3, "resamples": 0}
    tables = [pg.validate(frame, Y, NEW, **options).table(name) for frame in IMPUTATIONS]
    pooled = pg.validate(DATA, Y, NEW, missing=STORED, **options).table(name)
    values = [table[column] for table in tables]
    assert pooled[column].values == pytest.approx(np.mean(values, axis=0))
    for side in ("lower", "upper"):
        expected = pooled_limit(values, [table[side] for table in tables])
        assert pooled[side].values == pytest.approx(expected)


def test_the_gain_in_net_benefit_is_pooled_by_rubins_rules():
    gains = np.array(
        [
            by_hand.benefits(frame.y, NEW.predict(frame), THRESHOLDS)
            - by_hand.benefits(frame.y, OLD.predict(frame), THRESHOLDS)
            for frame in IMPUTATIONS
        ]
    )
    gain, se, df = by_hand.rubin(gains.mean(axis=2), stats.sem(gains, axis=2, ddof=0) ** 2)
    result = pg.compare(DATA, Y, OLD, NEW, missing=STORED, thresholds=THRESHOLDS)
    table = result.table("delta_net_benefit")
    assert table.delta_net_benefit.values == pytest.approx(gain)
    assert table.se.values == pytest.approx(se)
    assert table.lower.values == pytest.approx(gain - stats.t.ppf(0.975, df) * se)
    assert table.upper.values == pytest.approx(gain + stats.t.ppf(0.975, df) * se)


def test_paired_differences_in_cohorts_hold_the_variance_between_imputations():
    """Each cohort is imputed on its own, as `impute` would under the same seed."""
    data = IMPUTATIONS[0].mask(IMPUTATIONS[0] != IMPUTATIONS[1])
    models, rule = {"old": OLD, "new": NEW}, pg.Impute(m=M)
    result = pg.validate_cohorts(data, Y, models, cohort="site", missing=rule, measures="auc")
    table = result.table("cohort_differences").set_index("cohort")
    for site in "abc":
        pairs = [
            by_hand.concordant(rows.y, NEW.predict(rows))
            - by_hand.concordant(rows.y, OLD.predict(rows))
            for rows in pg.impute(data.loc[data.site == site, ["y", "z", "x"]], m=M, outcome=Y)
        ]
        variances = [*map(by_hand.delong_variance, pairs)]
        gain, se, _ = by_hand.rubin(np.mean(pairs, axis=(1, 2)), variances)
        found = table.loc[site, ["difference", "lower", "upper"]].tolist()
        assert found == pytest.approx([gain, gain - Z * se, gain + Z * se])


def test_the_shrinkage_factor_comes_from_d3():
    """Meng and Rubin (1992)."""
    y, df = IMPUTATIONS[0].y.to_numpy(), 2
    designs = np.array([by_hand.design(frame, "xz") for frame in IMPUTATIONS])
    fits = np.array([by_hand.logistic(x, y) for x in designs])
    null = stats.bernoulli.logpmf(y, y.mean()).sum()
    at_own = 2 * (by_hand.binomial_loglik(y, np.einsum("mnk,mk->mn", designs, fits)) / M - null)
    at_mean = 2 * (by_hand.binomial_loglik(y, designs @ fits.mean(axis=0)) / M - null)
    chi_square = at_mean / (1 + (M + 1) / (df * (M - 1)) * (at_own - at_mean))
    factor = 1 - df / chi_square

    recipe = pg.Logistic("x + z").shrink("heuristic")
    result = pg.develop(DATA, Y, recipe, missing=STORED, validation=None, measures="auc")
    assert result["shrinkage_factor"].value == pytest.approx(factor)
    slopes = factor * fits.mean(axis=0)[1:]
    intercepts = [by_hand.logistic(x[:, :1], y, x[:, 1:] @ slopes) for x in designs]
    expected = [np.mean(intercepts), *slopes]
    assert result.table("coefficients").coefficient.values == pytest.approx(expected, abs=1e-6)


def d2_p(chi_squares, df):
    """Li, Meng, Raghunathan and Rubin (1991)."""
    increase = (1 + 1 / M) * np.var(np.sqrt(chi_squares), ddof=1)
    f = (np.mean(chi_squares) / df - (M + 1) / (M - 1) * increase) / (1 + increase)
    return stats.f.sf(f, df, df ** (-3 / M) * (M - 1) * (1 + 1 / increase) ** 2)


def logliks_of_updates(frame):
    y, x = frame.y.to_numpy(), by_hand.design(frame, "xz")
    ones, linear = x[:, :1], x @ [0.2, 0.4, 0.9]
    line = np.column_stack([ones, linear])
    updates = {
        "original": linear,
        "intercept": linear + by_hand.logistic(ones, y, linear),
        "recalibrate": line @ by_hand.logistic(line, y),
        "refit": x @ by_hand.logistic(x, y),
    }
    return {name: by_hand.binomial_loglik(y, updated) for name, updated in updates.items()}


def test_the_closed_test_pools_its_likelihood_ratios_by_d2():
    logliks = pd.DataFrame(map(logliks_of_updates, IMPUTATIONS))
    expected = {
        simpler: d2_p(2 * (logliks.refit - logliks[simpler]), df)
        for simpler, df in [("original", 3), ("intercept", 2), ("recalibrate", 1)]
    }
    options = {"method": "closed_test", "missing": STORED, "validation": None, "measures": "auc"}
    result = pg.update(DATA, Y, NEW, alpha=1.01 * max(expected.values()), **options)
    tests = result.table("update_tests").set_index(["update", "against"])
    assert tests.loc["refit"].p.to_dict() == pytest.approx(expected, rel=1e-6, abs=0)
    assert result.facts["update"] == "refit"
    stricter = pg.update(DATA, Y, NEW, alpha=0.99 * max(expected.values()), **options)
    assert stricter.facts["update"] == max(expected, key=expected.get)


def test_a_trials_coefficients_follow_rubins_rules():
    random = np.random.default_rng(2)
    ward, age = np.arange(240) % 12, random.normal(size=240)
    data = pd.DataFrame({"ward": ward, "arm": ward % 2, "age": np.where(ward < 8, age, np.nan)})
    data["y"] = 0.3 * age + 0.3 * data["arm"] + random.normal(size=240)
    outcome, roles = pg.Continuous("y"), {"arm": "arm", "cluster": "ward", "covariates": "age"}
    imputations = pg.impute(data, m=4, outcome=outcome)
    pooled = impact.cluster_trial(data, outcome, **roles, missing=imputations)
    each = pd.concat(
        impact.cluster_trial(frame, outcome, **roles).table("coefficients") for frame in imputations
    ).query("term == 'age'")
    row = pooled.table("coefficients").set_index("term").loc["age"]
    added, df = 1.25 * each["coefficient"].var(), each["df"].iloc[0]
    total = (each["se"] ** 2).mean() + added
    share = added / total
    df = 1 / (share**2 / 3 + (df + 3) / ((df + 1) * df * (1 - share)))
    assert row["df"] == pytest.approx(df)
    assert row["p"] == pytest.approx(2 * stats.t.sf(each["coefficient"].mean() / total**0.5, df))
    assert row["robust_se"] ** 2 == pytest.approx((each["robust_se"] ** 2).mean() + added)
    assert pooled.table("coefficients")["p"].iloc[-1] == pytest.approx(pooled["mean_difference"].p)


def test_a_ridges_residual_sd_counts_its_effective_degrees_of_freedom():
    random = np.random.default_rng(3)
    data = pd.DataFrame(random.normal(size=(30, 11)), columns=[*"abcdefghij", "y"])
    data.loc[:3, "a"] = np.nan
    outcome, recipe = pg.Continuous("y"), pg.Linear("+".join("abcdefghij"), penalty=pg.Ridge(5))
    imputations = pg.impute(data, m=3, outcome=outcome)
    result = pg.develop(data, outcome, recipe, missing=imputations, validation=None, measures="r2")
    squares = np.mean([((own["y"] - result.model.predict(own)) ** 2).sum() for own in imputations])
    df = result.table("fit")["df"].iloc[0]
    assert df < 8
    assert result.model.link.residual_sd == pytest.approx(np.sqrt(squares / (30 - 1 - df)))
