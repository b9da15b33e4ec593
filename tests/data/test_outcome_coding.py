"""An outcome is never reversed, thinned or moved off the horizon by the way it was kept."""

import numpy as np
import pandas as pd
import pytest

import prognos as pg
from prognos.data.columns import Categories
from prognos.data.event_coding import code_events

FIRST_IS_ZERO = np.array([0, 1, 1])


def labelled(*labels):
    return Categories(FIRST_IS_ZERO, labels, (0.0, 1.0))


@pytest.mark.parametrize(
    "labels",
    [("Died", "Censored"), ("Dead", "Alive"), ("Not censored", "Censored"), ("Tot", "Lebt")],
)
def test_codes_do_not_overrule_their_labels(labels):
    with pytest.raises(pg.PrognosError, match="event_value"):
        code_events(labelled(*labels), "status")
    assert code_events(labelled(*labels), "status", labels[0]).status.tolist() == [1, 0, 0]


@pytest.mark.parametrize("labels", [("Censored", "Died"), ("No relapse", "Relapse"), ("N", "Y")])
def test_labels_that_agree_with_their_codes_need_no_asking(labels):
    assert code_events(labelled(*labels), "status").level == labels[1]


@pytest.mark.parametrize("name", ["CNSR", "os_censored", "cens", "alive"])
def test_a_flag_of_censoring_is_not_taken_for_the_event(name):
    columns = {name: FIRST_IS_ZERO.astype(float)}
    with pytest.raises(pg.PrognosError, match="event_value"):
        pg.TimeToEvent("time", name, 1).events(columns)
    for meaning in ({"event_value": 0}, {"censored_values": [1]}):
        outcome = pg.TimeToEvent("time", name, 1, **meaning)
        assert outcome.events(columns).status.tolist() == [1, 0, 0]


def test_times_that_differ_by_rounding_are_tied():
    computed = np.array([64.4 - 59.4, 5 - 1e-14, 0.1 + 0.2, 0.3, 0.3 - 0.1 - 0.2, 2 + 1e-7, 2])
    assert computed[0] > 5 and computed[4] < 0
    times = pg.TimeToEvent("time", "status", 5).times({"time": computed})
    assert times.tolist() == [5, 5, 0.3, 0.3, 0, 2 + 1e-7, 2]


@pytest.fixture
def clinic():
    patients = pg.datasets.pbc()
    start = pd.Timestamp("2000-01-01")
    end = start + pd.to_timedelta((patients["years"] * 365.25).round(), unit="D")
    died = patients["status"] == 1
    return patients.assign(first=start, death=end.where(died), seen=end.mask(died), end=end)


def observed_risk(data, outcome, **options):
    model = pg.develop(data, outcome, pg.Cox("age"), validation=None, **options).model
    return model.predict(data).mean()


@pytest.mark.parametrize("missing", ["refuse", "complete_cases", pg.Impute(m=2)])
def test_follow_up_that_only_the_dead_have_is_refused(clinic, missing):
    outcome = pg.TimeToEvent(("first", "death"), "status", 5, unit="years")
    with pytest.raises(pg.PrognosError, match=r"'death' is empty in 257 of the 257.*from_dates"):
        observed_risk(clinic, outcome, missing=missing)
    only_events = clinic.assign(status=clinic["status"].where(clinic["status"] == 1))
    with pytest.raises(pg.PrognosError, match="none of the others is censored"):
        observed_risk(only_events, pg.TimeToEvent("years", "status", 5), missing=missing)


def test_the_remedy_keeps_the_survivors(clinic):
    outcome = pg.TimeToEvent.from_dates("first", "death", last_seen="seen", horizon=5, unit="years")
    right = observed_risk(clinic, pg.TimeToEvent("years", "status", 5))
    assert observed_risk(clinic, outcome) == pytest.approx(right)
    with pytest.raises(pg.PrognosError, match=r"^257 of 418 .*'seen'.*last contact\.$"):
        observed_risk(clinic.assign(seen=pd.NaT), outcome, missing="complete_cases")


def test_a_few_lost_dates_may_be_left_out(clinic):
    lost = clinic.assign(end=clinic["end"].mask(clinic.index % 10 == 0))
    outcome = pg.TimeToEvent(("first", "end"), "status", 5, unit="years")
    kept = observed_risk(lost.dropna(subset="end"), outcome)
    assert observed_risk(lost, outcome, missing="complete_cases") == pytest.approx(kept, abs=0.01)
