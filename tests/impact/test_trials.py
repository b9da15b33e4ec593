"""Parallel and stepped-wedge trials."""

import numpy as np
import pandas as pd
import pytest
import r_answers
import simulated_impact as simulated
from scipy import stats
from scipy.linalg import block_diag, sqrtm

import prognos as pg
from prognos import impact

Y, MEASURED = pg.Binary("y"), pg.Continuous("y")
ROLES = {"arm": "arm", "cluster": "site"}


@pytest.fixture
def trial():
    return simulated.parallel(np.random.default_rng(1), cv=0.6, size=25, icc=0.1, means=(0.4, 0.25))


@pytest.fixture
def wedge():
    return simulated.wedge(np.random.default_rng(2), means=(0.3, 0.2))


def values(result):
    return result.table()[["value", "se", "lower", "upper", "p"]].fillna(0).to_numpy()


@pytest.mark.parametrize("name", r_answers.with_twins("gee_independence", "gee_exchangeable"))
def test_matches_geepack(name):
    case = r_answers.cases("agreement_cluster")[name]
    expected = case["expected"]
    result = impact.cluster_trial(
        r_answers.rows(case),
        pg.Binary("passed"),
        arm="treated",
        cluster="school",
        covariates="girl + lagscore10",
        correlation=case["inputs"]["correlation"],
    )
    table = result.table("coefficients").set_index("term")
    assert table["coefficient"].to_dict() == r_answers.near(case, expected["coef"])
    assert table["robust_se"].to_dict() == r_answers.near(case, expected["robust_se"])
    assert result.facts["scale"] == r_answers.near(case, expected["scale"])
    assert np.log(result["odds_ratio"].value) == r_answers.near(case, expected["coef"]["treated"])
    if expected["alpha"]:
        assert result["icc"].value == r_answers.near(case, expected["alpha"])


def test_mancl_derouen_errors_match_statsmodels(trial):
    import statsmodels.api as sm

    design = sm.add_constant(trial[["age", "arm"]])
    model = sm.GEE(
        trial.y, design, trial.site, None, sm.families.Binomial(), sm.cov_struct.Exchangeable()
    )
    theirs = model.fit(cov_type="bias_reduced", ddof_scale=0, ctol=1e-10)
    ours = impact.cluster_trial(trial, Y, **ROLES, covariates=["age"], errors="mancl_derouen")
    assert ours.table("coefficients")["se"].tolist() == pytest.approx(theirs.bse.tolist(), rel=1e-5)


def test_bias_reduced_errors_match_the_formula_with_whole_matrices(trial):
    result = impact.cluster_trial(trial, MEASURED, **ROLES, covariates="age")
    icc, sizes = result["icc"].value, trial.groupby("site").size()
    root = block_diag(*(np.linalg.inv(sqrtm(icc + (1 - icc) * np.eye(size))) for size in sizes))
    design, y = root @ np.c_[np.ones(len(trial)), trial.age, trial.arm], root @ trial.y
    inverse = np.linalg.pinv(design)
    left = np.eye(len(y)) - design @ inverse
    inside = [(trial.site == site).to_numpy() for site in sizes.index]
    loads = np.array(
        [inverse[-1, at] @ np.linalg.inv(sqrtm(left[np.ix_(at, at)])) @ left[at] for at in inside]
    )
    spectrum, effect = np.linalg.eigvalsh(loads @ loads.T), result["mean_difference"]
    assert icc > 0
    assert effect.value == pytest.approx(inverse[-1] @ y, rel=1e-5)
    assert effect.se == pytest.approx(np.linalg.norm(loads @ y), rel=1e-5)
    assert effect.df == pytest.approx(spectrum.sum() ** 2 / (spectrum @ spectrum), rel=1e-5)


def test_equal_clusters_give_the_t_test_and_the_anova_interval():
    data = simulated.parallel(np.random.default_rng(3), icc=0.15)
    result, means = impact.cluster_trial(data, Y, **ROLES), data.groupby(["arm", "site"]).y.mean()
    test = stats.ttest_ind(means[1], means[0])
    linear = impact.cluster_trial(data, MEASURED, **ROLES)
    assert result["risk_difference"].se == pytest.approx(linear["mean_difference"].se)
    for found in (linear["mean_difference"], result["cluster_level_difference"]):
        assert (found.p, found.df) == pytest.approx((test.pvalue, 10))
        assert (found.lower, found.upper) == pytest.approx(tuple(test.confidence_interval()))
    between = 50 * means.groupby("arm").var().mean()
    ratios = between / data.groupby("site").y.var().mean() / stats.f.ppf([0.975, 0.025], 10, 588)
    icc = linear["icc"]
    assert (icc.lower, icc.upper) == pytest.approx(tuple((ratios - 1) / (ratios + 49)), abs=1e-6)
    ratio = between / data.groupby("site").y.var().mean()
    assert linear["icc_corrected"].value == pytest.approx((ratio - 1) / (ratio + 49), abs=1e-6)


def test_row_order_names_and_units_do_not_matter(trial):
    expected = values(impact.cluster_trial(trial, Y, **ROLES, covariates="age"))
    other = trial.sample(frac=1, random_state=0)
    other = other.assign(age=other.age * 1e6 + 1e9, site="H" + other.site.astype(str))
    other["arm"] = other.arm.map({0: "Control", 1: "Alert"})
    found = impact.cluster_trial(other, Y, **ROLES, covariates="age")
    assert values(found) == pytest.approx(expected, abs=1e-6)
    days, costs = (
        impact.cluster_trial(trial.assign(y=trial.age * unit), MEASURED, **ROLES)["mean_difference"]
        for unit in (1, 1e-9)
    )
    assert (costs.value * 1e9, costs.p) == pytest.approx((days.value, days.p))


def test_the_treated_arm_is_never_guessed(trial):
    expected = impact.cluster_trial(trial, Y, **ROLES)["odds_ratio"].value
    trial["arm"] += 1
    with pytest.raises(pg.PrognosError, match=r"'arm' has the values 1, 2.*treated"):
        impact.cluster_trial(trial, Y, **ROLES)
    found = impact.cluster_trial(trial, Y, **ROLES, treated=1)
    assert found["odds_ratio"].value == pytest.approx(1 / expected)


def test_few_clusters_are_noted(trial):
    assert not impact.cluster_trial(trial[trial.site <= 8], Y, **ROLES).notes
    notes = impact.cluster_trial(trial[trial.site <= 7], Y, **ROLES).notes
    assert "fewer than four clusters per arm" in notes[0]


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        (lambda d: d.assign(site=d.site.replace(4, 3)), {}, "'site' 3 is in both arms of 'arm'"),
        (lambda d: d[d.site <= 3], {}, r"only one cluster \('site' 2\)"),
        (lambda d: d.assign(arm=d.site % 3), {}, "'arm' must have two values, but has 3"),
        (lambda d: d.assign(x=2 * d.arm), {"covariates": "x"}, "'arm' is determined by x"),
        (lambda d: d, {"covariates": "arm * age"}, "both as arm and as a covariate"),
        (lambda d: d.assign(y=d.y.mask(d.index == 4)), {}, "'y' in 1 .first in row 5"),
        (lambda d: d, {"errors": "robust"}, "errors cannot be 'robust'"),
    ],
)
def test_refusals(trial, change, options, message):
    with pytest.raises(pg.PrognosError, match=message):
        impact.cluster_trial(change(trial), Y, **ROLES, **options)


def test_an_arm_without_events_keeps_its_risk_difference(trial):
    trial.loc[trial.arm == 1, "y"] = 0
    result = impact.cluster_trial(trial, Y, **ROLES)
    assert result["odds_ratio"].value is None
    assert "'arm' separates" in result["odds_ratio"].note
    assert result["risk_difference"].value == pytest.approx(
        -trial.y[trial.arm == 0].mean(), abs=0.05
    )
    assert result["risk_difference"].upper < 0


def test_identical_clusters_give_no_interval_made_of_rounding_error():
    data = simulated.parallel(np.random.default_rng(0))
    result = impact.cluster_trial(data.assign(y=data.index % 5 == 0), Y, **ROLES)
    assert result["odds_ratio"].value == pytest.approx(1)
    assert result["odds_ratio"].p is result["cluster_level_difference"].p is None


def test_a_level_without_events_is_taken_at_its_limit(trial):
    trial["rare"] = (trial.y == 0) & (trial.index % 9 == 0)
    result = impact.cluster_trial(trial, Y, **ROLES, covariates="rare")
    rest = impact.cluster_trial(trial[~trial.rare], Y, **ROLES)
    assert result["odds_ratio"].value == pytest.approx(rest["odds_ratio"].value)
    share = 1 - trial.rare.mean()
    assert result["risk_difference"].value == pytest.approx(share * rest["risk_difference"].value)
    assert "no coefficient for rare" in result.notes[0]


def test_missing_values_are_left_out_or_imputed(trial):
    whole = impact.cluster_trial(trial, Y, **ROLES, covariates="age")["odds_ratio"]
    trial.loc[::7, "age"] = np.nan
    options = {**ROLES, "covariates": "age"}
    kept = impact.cluster_trial(trial, Y, **options, missing="complete_cases")
    assert values(kept) == pytest.approx(values(impact.cluster_trial(trial.dropna(), Y, **options)))
    pooled = impact.cluster_trial(trial, Y, **options, missing=pg.Impute(m=3))["odds_ratio"]
    assert pooled.value == pytest.approx(whole.value, rel=0.05)
    assert pooled.df < whole.df
    assert pooled.lower * pooled.upper == pytest.approx(pooled.value**2, rel=0.01)


def test_a_missing_indicator_keeps_every_patient(trial):
    missing_values = trial.index % 7 == 0
    by_hand = trial.assign(age=trial.age.mask(missing_values, 0), no_age=missing_values)
    expected = impact.cluster_trial(by_hand, Y, **ROLES, covariates="age + no_age")
    trial.loc[missing_values, "age"] = np.nan
    found = impact.cluster_trial(trial, Y, **ROLES, covariates="age", missing="indicator")
    assert values(found) == pytest.approx(values(expected), abs=1e-6)
    assert "age missing" not in trial


def test_a_wedge_is_not_fooled_by_a_trend():
    data = simulated.wedge(
        np.random.default_rng(4), size=200, means=(0, 0.3), trend=1, binary=False
    )
    result = impact.stepped_wedge(data, MEASURED, **ROLES, period="period")
    assert np.diff(result.table("arms")["mean"])[0] > 2
    assert result["mean_difference"].value == pytest.approx(0.3, abs=0.08)
    assert len(result.table("roll_out")) == 60


@pytest.mark.parametrize(
    "names",
    [["P8", "P9", "P10", "P11", "P12"], ["Q3 2020", "Q4 2020", "Q1 2021", "Q2 2021", "Q3 2021"],
     ["Jan", "Feb", "Mar", "Apr", "May"]],
)  # fmt: skip
def test_named_periods_keep_their_order(wedge, names):
    expected = impact.stepped_wedge(wedge, Y, **ROLES, period="period")
    wedge["period"] = pd.Series(names)[wedge.period - 1].to_numpy()
    result = impact.stepped_wedge(wedge, Y, **ROLES, period="period")
    assert result.table("periods")["period"].unique().tolist() == names
    assert values(result) == pytest.approx(values(expected))
    assert not result.notes


def test_a_period_confounded_with_treatment_is_refused(wedge):
    with pytest.raises(pg.PrognosError, match=r"'period' is confounded.*'arm'.*1, 2 .* 3, 4, 5"):
        impact.stepped_wedge(wedge.assign(arm=wedge.period > 2), Y, **ROLES, period="period")


def test_a_cluster_that_goes_back_is_noted(wedge):
    wedge.loc[(wedge.site == 5) & (wedge.period == 5), "arm"] = 0
    notes = impact.stepped_wedge(wedge, Y, **ROLES, period="period").notes
    assert "Cluster 5 went back" in notes[0]
