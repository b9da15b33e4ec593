"""By default nothing is learned from follow-up past the horizon."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import prognos as pg
from prognos.presentation.manuscript.participants import description_blocks

SURVIVAL = pg.TimeToEvent("years", "status", horizon=3)
COMPETING = pg.TimeToEvent("years", "status", horizon=10, competing_values=[2])
QUICK = {"validation": None, "resamples": 0}


def censored_by_hand(data, horizon):
    status = data.status.where(data.years <= horizon, 0)
    return data.assign(status=status, years=data.years.clip(upper=horizon))


@pytest.mark.parametrize("family", [pg.Cox, pg.Weibull, pg.FineGray, pg.CauseSpecificCox])
def test_a_development_is_that_of_patients_censored_at_the_horizon(family):
    data, outcome, recipe = pg.datasets.gbsg(), SURVIVAL, family("age + nodes")
    if "competing" in family.kinds:
        data, outcome, recipe = pg.datasets.mgus2(), COMPETING, family("age + sex")
    found = pg.develop(data, outcome, recipe, **QUICK)
    by_hand = censored_by_hand(data, outcome.horizon)
    expected = pg.develop(by_hand, replace(outcome, follow_up="all"), recipe, **QUICK)
    for name in {"coefficients", "characteristics", "proportional_hazards"} & found.tables.keys():
        pd.testing.assert_frame_equal(found.table(name), expected.table(name))
    assert found.table("characteristics").event_n[0] == found.facts["events"]
    assert found.facts["events_in_follow_up"] == (data.status == 1).sum()


def test_later_events_do_not_shape_the_imputations():
    data = pg.datasets.gbsg()
    data["nodes"] = data.nodes.mask(np.arange(len(data)) % 4 == 0)
    coefficients = [
        pg.develop(rows, SURVIVAL, pg.Cox("age + nodes"), missing=pg.Impute(m=2), **QUICK)
        .table("coefficients")
        .coefficient.tolist()
        for rows in (data, data.assign(status=data.status.where(data.years <= 3, 0)))
    ]
    assert coefficients[0] == pytest.approx(coefficients[1])


@pytest.mark.parametrize("developed", ["horizon", "all"])
@pytest.mark.parametrize("validated", ["horizon", "all"])
def test_development_data_are_recognised_whichever_follow_up_was_used(developed, validated):
    data, outcome = pg.datasets.gbsg(), replace(SURVIVAL, follow_up=developed)
    model = pg.develop(data, outcome, pg.Cox("nodes"), measures="auc", **QUICK).model
    result = pg.validate(
        data, replace(SURVIVAL, horizon=2, follow_up=validated), model, resamples=0
    )
    assert result.facts["setting"] == "development"


def test_a_horizon_before_the_first_event_is_refused():
    with pytest.raises(pg.PrognosError, match=r"no events by the horizon, 0\.1"):
        pg.develop(pg.datasets.gbsg(), replace(SURVIVAL, horizon=0.1), pg.Cox("nodes"))


@pytest.mark.parametrize(
    ("follow_up", "method", "footnote"),
    [
        ("horizon", "with follow-up censored at the horizon", "cover follow-up to the horizon"),
        ("all", "to all of follow-up", "cover all of follow-up"),
    ],
)
def test_the_report_says_which_follow_up_was_used(follow_up, method, footnote):
    outcome = replace(SURVIVAL, follow_up=follow_up)
    result = pg.develop(pg.datasets.gbsg(), outcome, pg.Cox("nodes"), **QUICK)
    assert any(method in sentence for sentence in result.methods)
    [table] = description_blocks(result)
    assert footnote in " ".join(table.footnotes)
