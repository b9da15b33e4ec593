"""Pooling what papers report, and sites without events."""

import numpy as np
import pandas as pd
import pytest

import prognos as pg

PAPERS = pd.DataFrame(
    {
        "Study": ["Smith", "Smith", "Jones", "Lee"],
        "N": [1002, 2400, 1500, 3000],
        "observed": [100, 96, 80, 150],
        "expected": [80, 104, None, 140],
        "C": [0.75, 0.81, 0.74, None],
        "se": [None, 0.02, None, None],
    }
)


def test_standard_errors_from_counts():
    result = pg.pool(PAPERS.iloc[[0, 1, 3]])
    by_hand = 0.75 * 0.25 * (1 + 500 * (0.25 / 1.25 + 0.75 / 1.75)) / (100 * 902)
    assert result["auc", "Smith (1)"].se == pytest.approx(by_hand**0.5)
    assert result["auc", "Smith (2)"].se == 0.02
    ratio = result["oe_ratio", "Smith (1)"]
    assert [ratio.value, ratio.se] == pytest.approx([1.25, 1.25 * (902 / 1002 / 100) ** 0.5])
    assert "Debray 2019" in result.methods[0]


def test_each_study_counts_for_what_it_reports():
    pooled = pg.pool(PAPERS).table("pooled").set_index("measure")
    assert pooled["patients"].to_dict() == {"auc": 4902, "oe_ratio": 6402}


def test_a_ratio_needs_only_its_events():
    table = pd.DataFrame({"measure": "oe_ratio", "value": [1.2, 0.9], "events": [100, 400]})
    assert pg.pool(table)["oe_ratio", "2"].se == pytest.approx(0.9 / 20)


@pytest.mark.parametrize(
    ("column", "second"),
    [({"year": [2012, 2013, 2013]}, "Smith (2013)"), ({"patients": [900, 800, 800]}, "Smith (2)")],
)
def test_the_rows_of_namesakes_are_matched(column, second):
    measures = ["auc", "auc", "calibration_slope"]
    rows = {"cohort": "Smith", "measure": measures, "value": [0.7, 0.8, 0.9], "se": 0.03}
    result = pg.pool(pd.DataFrame(rows | column))
    assert (result["auc", second].value, result["calibration_slope", second].value) == (0.8, 0.9)


@pytest.mark.parametrize(
    ("table", "message"),
    [
        (PAPERS.iloc[[0, 2, 0]], "Row 3 repeats an earlier row of cohort Smith"),
        (PAPERS.drop(columns="N"), r"Smith \(1\), there is neither a standard error"),
        (PAPERS.assign(N=90), "100 events in 90 patients"),
    ],
)
def test_refusals(table, message):
    with pytest.raises(pg.PrognosError, match=message):
        pg.pool(table)


@pytest.mark.parametrize("outcome", [pg.Binary("y"), pg.TimeToEvent("time", "y", horizon=1)])
def test_sites_without_events_count_in_net_benefit_and_the_brier_score(outcome, tmp_path):
    random = np.random.default_rng(0)
    data = pd.DataFrame({"site": np.repeat(range(8), 40), "risk": random.uniform(0, 0.08, 320)})
    data["y"] = random.random(320) < data.risk
    data["time"] = np.where(data.y, 0.5, 2)
    assert (data.groupby("site").y.sum() == 0).any()
    options = {"thresholds": [0.04], "measures": ["brier", "net_benefit", "oe_ratio"]}
    for name, own in data.groupby("site"):
        validation = pg.validate(own, outcome, "risk", no_events=True, **options)
        pg.site_summary(validation).save(tmp_path / f"{name}.json")
    pooled = pg.pool(sorted(tmp_path.iterdir()), measures=options["measures"])
    assert pooled.table("pooled").cohorts.tolist() == [8, 8, 8]
    benefit = ((data.risk >= 0.04) * (data.y - 0.04) / 0.96).mean()
    assert pooled["net_benefit"].value == pytest.approx(benefit)
    assert pooled["brier"].value == pytest.approx(((data.y - data.risk) ** 2).mean())
