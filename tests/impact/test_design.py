"""Power, numbers of clusters and allocation."""

import numpy as np
import pandas as pd
import pytest
import simulated_impact as simulated
from scipy import stats

import prognos as pg
from prognos import impact
from prognos.impact.planned_trial import TESTS, p_values

EFFECT = {"difference": 0.3, "sd": 1, "cluster_size": 20, "icc": 0.05}


def test_parallel_power_follows_the_design_effect():
    shift = 0.3 / np.sqrt(2 * (1 + 19 * 0.05) / (20 * 8))
    critical = stats.t.ppf(0.975, 14)
    expected = stats.nct.sf(critical, 14, shift) + stats.nct.cdf(-critical, 14, shift)
    found = impact.cluster_trial_power(clusters_per_arm=8, **EFFECT)
    assert found["power"].value == pytest.approx(expected)
    assert found["patients"].value == 320


def test_a_large_wedge_follows_hussey_and_hughes():
    treated = np.repeat(np.triu(np.ones((4, 5)), 1), 100, axis=0)
    (clusters, periods), within, between = treated.shape, 0.95 / 20, 0.05
    u, w, v = treated.sum(), np.sum(treated.sum(axis=0) ** 2), np.sum(treated.sum(axis=1) ** 2)
    variance = clusters * within * (within + periods * between)
    variance /= (clusters * u - w) * within + (
        u**2 + clusters * periods * u - periods * w - clusters * v
    ) * between
    found = impact.stepped_wedge_power(
        steps=4, clusters_per_step=100, **EFFECT | {"difference": 0.05}
    )
    expected = stats.norm.cdf(0.05 / np.sqrt(variance) - 1.96)
    assert found["power"].value == pytest.approx(expected, abs=0.003)


@pytest.mark.parametrize("size_cv", [0, 0.6])
def test_the_fewest_clusters_that_reach_the_power_are_found(size_cv):
    found = impact.cluster_trial_power(power=0.9, size_cv=size_cv, **EFFECT)
    fewer = int(found["clusters_per_arm"].value) - 1
    short = impact.cluster_trial_power(clusters_per_arm=fewer, size_cv=size_cv, **EFFECT)
    assert short["power"].value < 0.9 <= found["power"].value


@pytest.mark.parametrize("means", [(0.4, 0.25), (0.3, 1e-9)])
@pytest.mark.parametrize("stepped", [False, True])
def test_simulated_trials_get_the_p_values_of_the_analysis(stepped, means):
    generator, roles = np.random.default_rng(2), {"arm": "arm", "cluster": "site"}
    if stepped:
        data = simulated.wedge(generator, cv=0.5, icc=0.1, means=means, trend=0)
        result = impact.stepped_wedge(data, pg.Binary("y"), period="period", **roles)
    else:
        data = simulated.parallel(generator, cv=0.5, icc=0.1, means=means).assign(period=1)
        result = impact.cluster_trial(data, pg.Binary("y"), **roles)
    cells = data.groupby(["site", "period"])
    risks, treated = (cells[name].mean().unstack().to_numpy() for name in ("y", "arm"))
    design = np.dstack([np.tile(np.eye(risks.shape[1]), (len(risks), 1, 1)), treated])
    found = p_values(design, risks[None], cells.size().unstack().to_numpy(float)[None, :, :1])
    expected = [result[name].p or result["risk_difference"].p for name in TESTS]
    assert found[:, 0] == pytest.approx(expected, rel=1e-3)


def test_few_clusters_need_more_than_the_formula_says():
    design = {"control_risk": 0.6, "treated_risk": 0.25, "cluster_size": 30, "icc": 0.15}
    found = impact.cluster_trial_power(power=0.77, **design)
    short = impact.cluster_trial_power(clusters_per_arm=6, **design)
    assert found["clusters_per_arm"].value == 7
    assert short["power"].value < 0.77 < short["power_by_formula"].value
    assert found.table("power_curve")["power"][:5].is_monotonic_increasing


def test_unequal_clusters_and_drift_cost_power():
    def power(**changes):
        return impact.stepped_wedge_power(steps=3, clusters_per_step=2, **EFFECT | changes)[
            "power"
        ].value

    assert power(cluster_size=[20] * 6) == pytest.approx(power())
    assert power(cluster_size=[5, 5, 10, 20, 30, 50]) < power() - 0.03
    assert power(cluster_autocorrelation=0.5) < power() - 0.03


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"control_risk": 0.3}, "State the effect in one way"),
        ({"icc": 5}, "icc must be a number of at least 0 and at most 0.99"),
        ({"power": 80}, "power must be"),
        ({"power": 0.8, "clusters_per_arm": 5}, "not both"),
        ({"difference": 0}, "Both arms have the same outcome"),
        ({"difference": 0.001}, "Not even 5,000 clusters"),
        ({"cluster_size": [10, 20, 30]}, "lists 3 clusters"),
    ],
)
def test_impossible_designs_are_refused(changes, message):
    with pytest.raises(pg.PrognosError, match=message):
        impact.cluster_trial_power(**EFFECT | changes)


def test_series_power_repeats_and_starts_from_the_level_of_the_test():
    design = {"before": 24, "after": 24, "sd": 3, "autocorrelation": 0.4, "repeats": 1000}
    rise, fall = (impact.time_series_power(level_change=change, **design) for change in (6, -6))
    assert rise["power"] == impact.time_series_power(level_change=6, **design)["power"]
    assert fall["power"].value == pytest.approx(rise["power"].value, abs=0.05)
    curve = rise.table("power_curve")["power"]
    assert curve.is_monotonic_increasing
    assert curve[0] == pytest.approx(0.05, abs=0.02)


def test_allocation_is_balanced_seeded_and_blind_to_row_order():
    sites = pd.DataFrame({"name": list("abcdefghijklmn"), "region": list("NNNNNSSSSSEEEW")})

    def arms(data, seed):
        result = impact.allocate(data, cluster="name", strata="region", seed=seed)
        return result.table("allocation").set_index("cluster")["arm"].sort_index()

    drawn = pd.DataFrame({seed: arms(sites, seed) == "control" for seed in range(100)})
    assert (drawn.sum() == 7).all()
    assert ((2 * drawn - 1).groupby(sites.region.to_numpy()).sum().abs() <= 1).all(axis=None)
    assert drawn.mean(axis=1).between(0.35, 0.65).all()
    assert arms(sites[::-1], 1).equals(arms(sites, 1))


def test_allocation_to_steps():
    steps = impact.allocate(10, steps=4).table("allocation")["step"]
    assert sorted(steps.value_counts()) == [2, 2, 3, 3]
    with pytest.raises(pg.PrognosError, match="Cluster a is listed twice"):
        impact.allocate(["a", "b", "a"])
