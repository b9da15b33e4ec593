"""Outcomes from dates: by hand, and against the same outcome given as time and status."""

import every_verb as verbs
import numpy as np
import pandas as pd
import pytest
from every_verb import each, refused

import prognos as pg
from prognos.presentation.manuscript import participants

START = pd.Timestamp("2020-01-01")
DATES = {"competing": "death", "last_seen": "seen"}
STROKE = pg.TimeToEvent.from_dates("start", "stroke", **DATES, horizon=5, unit="days")
NONE = np.nan


def table(*patients):
    """Each patient is the days from the start to a stroke, to death and to the last contact."""
    days = pd.DataFrame(patients, columns=["stroke", "death", "seen"], dtype=float)
    return days.apply(lambda column: START + pd.to_timedelta(column, unit="D")).assign(start=START)


def coded(data, **options):
    options = DATES | {"horizon": 5, "unit": "days"} | options
    outcome = pg.TimeToEvent.from_dates("start", "stroke", **options)
    return outcome.dates.added_to(data)[list(outcome.columns)].fillna(-1).to_numpy().tolist()


@pytest.mark.parametrize(
    ("days", "time", "status"),
    [
        ((NONE, NONE, 9), 9, 0),
        ((3, NONE, NONE), 3, 1),
        ((3, 8, 5), 3, 1),
        ((NONE, 4, NONE), 4, 2),
        ((6, 4, 9), 4, 2),
        ((4, 4, 4), 4, 1),
        ((NONE, 4, 4), 4, 2),
        ((4.9, 4.1, NONE), 4, 1),
        ((0, NONE, NONE), 0, 1),
        ((NONE, NONE, NONE), -1, -1),
    ],
)
def test_the_earliest_date_decides(days, time, status):
    assert coded(table(days)) == [[time, status]]


def test_nothing_counts_after_the_end_of_the_study():
    data = table((10, NONE, NONE), (11, NONE, NONE), (NONE, NONE, 20), (NONE, NONE, 4), (NONE,) * 3)
    end = {"end_of_study": "2020-01-11"}
    assert coded(data, **end) == [[10, 1], [10, 0], [10, 0], [4, 0], [-1, -1]]
    assert coded(data, **end, last_seen=None) == [[10, 1], *[[10, 0]] * 4]
    with refused("start", "row 1", "2019-12-31"):
        coded(data, end_of_study="2019-12-31")
    with refused("last_seen", "end_of_study"):
        coded(data, last_seen=None)


def test_dates_out_of_order_are_refused_by_row():
    with refused("stroke", "row 2", "2019-12-30", "2020-01-01"):
        coded(table((1, NONE, 3), (-2, NONE, 3)))
    with refused("row 1", "longer than a life"):
        coded(table((NONE, NONE, 60_000)))
    late = table((NONE, NONE, 3), (NONE, 8, 3))
    with refused("death", "seen", "row 2", "after_last_seen"):
        coded(late)
    assert coded(late, after_last_seen="count")[1] == [8, 2]
    assert coded(late, after_last_seen="censor")[1] == [3, 0]


def test_within_30_days_never_takes_a_short_follow_up_for_no_event():
    outcome = pg.Binary.from_dates("start", "stroke", **DATES, within=30)
    known = [(30, NONE, NONE), (31, NONE, NONE), (NONE, NONE, 30), (NONE, 2, NONE), (0, 1, 1)]
    data = table(*known, (NONE, NONE, 29), (NONE,) * 3).assign(p=np.linspace(0.1, 0.7, 7))
    status = outcome.dates.added_to(data)[outcome.column]
    assert status.fillna(-1).tolist() == [1, 0, 0, 0, 1, -1, -1]
    for missing in ("refuse", "complete_cases", pg.Impute(m=2)):
        with refused("1 of 7", "30 days", "row 6", "overstate", "horizon=30", "unit='days'"):
            pg.validate(data, outcome, "p", missing=missing)


def with_losses(lost):
    """Two arms of 100. In the first, some are lost on day 3, and one more has no dates."""
    arm = [(10, NONE, NONE)] * 20 + [(NONE, NONE, 90)] * 80
    patients = [*arm[: 100 - lost], *[(NONE, NONE, 3)] * lost, (NONE,) * 3, *arm]
    risks = np.random.default_rng(0).uniform(0.1, 0.4, 201)
    return table(*patients).assign(p=risks, arm=["a"] * 101 + ["b"] * 100)


def test_a_negligible_loss_within_a_window_may_be_left_out_and_is_counted():
    outcome = pg.Binary.from_dates("start", "stroke", **DATES, within=30)
    data, options = with_losses(4), {"missing": "complete_cases", "measures": "auc"}
    with refused("5 of 201", "competing", "complete_cases"):
        pg.validate(data, outcome, "p")
    data.loc[:5, "p"] = np.nan
    result = pg.validate(data, outcome, "p", **options)
    assert "5 of 201 patients" in result.notes[-1] and "overstated" in result.notes[-1]
    flow = participants._analysed(participants._flow(result)).leaving
    assert flow == ("11 left out", "Follow-up too short or unknown: 5", "Other missing values: 6")
    assert "not_followed" not in result.shared(min_cell=6).facts
    with refused("5 of 201", "horizon=30"):
        pg.validate(with_losses(5), outcome, "p", **options)


def test_each_cohort_is_judged_by_its_own_loss_within_a_window():
    outcome = pg.Binary.from_dates("start", "stroke", **DATES, within=30)
    options = {"cohort": "arm", "missing": "complete_cases", **verbs.BRIEF}
    notes = pg.validate_cohorts(with_losses(2), outcome, "p", **options).notes
    [note] = [note for note in notes if "overstated" in note]
    assert note.startswith("In cohort a: 3 of 101 patients")
    with refused("cohort a", "3 of 101", "row 98", "horizon=30"):
        pg.validate_cohorts(with_losses(3), outcome, "p", **options)


def test_methods_describe_each_preparation_once(tmp_path):
    older, younger = (
        pg.prepare(with_dates(), exclude={reason: condition})
        for reason, condition in (("Young", "x < 40"), ("Old", "x > 60"))
    )
    results = [pg.validate(data, STROKE, "p", **verbs.BRIEF) for data in (older, younger, older)]
    pg.report(*results).save(tmp_path / "report.html")
    report = (tmp_path / "report.html").read_text("utf-8")
    assert report.count("were excluded for the first reason") == 2
    assert (
        "In validation cohort 2, patients were excluded for the first reason that applied: Old"
        in report
    )


def test_a_window_of_a_year_ends_on_the_anniversary():
    outcome = pg.Binary.from_dates("start", "stroke", last_seen="seen", within=1, unit="years")
    data = table((366, NONE, NONE), (367, NONE, NONE), (NONE, NONE, 365))  # 2020 is a leap year
    assert outcome.dates.added_to(data)[outcome.column].fillna(-1).tolist() == [1, 0, -1]


def with_dates():
    data = verbs.patients()
    end = START + pd.to_timedelta(data["time"], unit="D")
    dates = {
        name: end.where(data["cause"] == cause)
        for cause, name in enumerate(["seen", "stroke", "death"])
    }
    early = (START + pd.to_timedelta(40 - 20 * data["y"], unit="D")).where(data["x"] > 0)
    return data.assign(start=START, **dates, readmitted=early)


def same(first, second):
    pd.testing.assert_frame_equal(first.table(), second.table())


@each("verb", [v for v in verbs.READING_OUTCOMES if v is not verbs.impute])
def test_every_verb_gives_what_it_gives_for_the_coded_outcome(verb):
    data = with_dates()
    within = pg.Binary.from_dates("start", "readmitted", end_of_study="2021-01-01", within=30)
    for dated, plain in ((STROKE, verbs.COMPETING), (within, verbs.Y)):
        if verbs.outcomes_for(verb, [plain]) and (verb, dated) != (verbs.grow_tree, STROKE):
            result = verb(data, dated)
            same(result, verb(data, plain))
            assert result.methods[0].startswith("Follow-up ran from start")


def test_only_a_patient_with_no_date_lacks_the_outcome():
    data = with_dates()[["x", "g", "start", "seen", "stroke", "death"]]
    assert not pg.impute(data, m=2, outcome=STROKE).imputations.rows
    data.loc[6, ["seen", "stroke", "death"]] = pd.NaT
    data.loc[9, "x"] = np.nan
    recipe = pg.FineGray("x + g")
    with refused("1 of 90", "row 7"):
        verbs.fitted(data, STROKE, recipe)
    assert verbs.fitted(data, STROKE, recipe, missing="complete_cases").facts["patients"] == 88
    for missing in (pg.Impute(m=2), pg.impute(data, m=2, outcome=STROKE)):
        assert verbs.fitted(data, STROKE, recipe, missing=missing).facts["patients"] == 89


def test_a_model_file_keeps_the_dates_and_the_options(tmp_path):
    options = {"follow_up": "all", "censoring": "x", "end_of_study": "2020-01-08"}
    outcome = pg.TimeToEvent.from_dates(
        "start", "stroke", **DATES, horizon=5, unit="days", **options
    )
    data = pg.declare(with_dates(), labels={"stroke": "Stroke"})
    model = verbs.fitted(data, outcome, pg.FineGray("x")).model
    model.save(tmp_path / "model.json")
    loaded = pg.load_model(tmp_path / "model.json")
    assert loaded.outcome == outcome and (outcome.follow_up, outcome.censoring) == ("all", "x")
    assert loaded.provenance.predicts == "Stroke by 5 days, with death as a competing event"
    same(verbs.validate(data, loaded.outcome, loaded), verbs.validate(data, outcome, model))


def test_cohorts_are_harmonised_before_their_dates_are_read():
    data = with_dates()
    rules = pg.Harmonise(columns={"stroke": "cva"}, exclude={"Old": "x > 70"})
    options = {"cohort": "arm", **verbs.BRIEF}
    renamed = data.rename(columns={"stroke": "cva"})
    same(
        pg.validate_cohorts(renamed, STROKE, "p", harmonise=rules, **options),
        pg.validate_cohorts(data[data["x"] <= 70], verbs.COMPETING, "p", **options),
    )


def test_two_windows_of_one_event_stay_apart_across_cohorts():
    data, end = with_dates(), {"end_of_study": "2021-01-01"}
    data["readmitted"] = START + pd.to_timedelta(10 * data["time"], unit="D")
    short, long = (pg.Binary.from_dates("start", "readmitted", **end, within=n) for n in (20, 50))
    options = {"cohort": "arm", **verbs.BRIEF}
    both = pg.validate_cohorts(data, short, "p", "q", outcomes={"q": long}, **options)
    plain = pg.Binary("short"), pg.Binary("long")
    data = data.assign(short=data["time"] <= 2, long=data["time"] <= 5)
    same(both, pg.validate_cohorts(data, plain[0], "p", "q", outcomes={"q": plain[1]}, **options))


@pytest.mark.parametrize("is_joined", [False, True])
def test_an_event_in_a_dropped_row_is_never_lost(is_joined):
    whole = with_dates().assign(id=range(90), visit=2)
    early = whole.assign(visit=1, stroke=pd.NaT, death=pd.NaT, seen=START)[:60]
    rows = pd.concat([whole, early], ignore_index=True)

    def prepared(**options):
        if not is_joined:
            return pg.prepare(rows, id="id", first_by="visit", **options)
        join = pg.Join(rows, first_by="visit", **options)
        return pg.prepare(whole[["id"]], id="id", join=[join])

    rules = {"seen": "latest", "stroke": "earliest", "death": "earliest"}
    with refused("dropped row", f"across_rows={rules}", "the join of" if is_joined else "[id 0]"):
        pg.validate(prepared(), STROKE, "p")
    options = {"after_last_seen": "count", "horizon": 5, "unit": "days"}
    outcome = pg.TimeToEvent.from_dates("start", "stroke", **DATES, **options)
    result = pg.validate(prepared(across_rows=rules), outcome, "p", **verbs.BRIEF)
    same(result, pg.validate(whole, verbs.COMPETING, "p", **verbs.BRIEF))
    assert "As death, each patient had the earliest date" in " ".join(result.methods)
    kept = pg.validate(
        prepared(across_rows=dict.fromkeys(rules, "kept")), STROKE, "p", **verbs.BRIEF
    )
    assert kept.facts["events"] == ((whole["cause"] == 1) & (whole["time"] <= 5))[60:].sum()


def test_the_flow_calls_no_follow_up_too_short_for_time_to_event():
    data = with_dates()
    data.loc[6, ["seen", "stroke", "death"]] = pd.NaT
    result = pg.validate(data, STROKE, "p", missing="complete_cases", **verbs.BRIEF)
    leaving = participants._analysed(participants._flow(result)).leaving
    assert leaving == ("1 left out", "Follow-up unknown: 1")


def test_the_dead_are_not_left_out_when_competing_is_forgotten():
    patients = [(2, NONE, NONE)] * 20 + [(NONE, 1, NONE)] * 40 + [(NONE, NONE, 9)] * 40
    data = table(*patients).assign(p=np.random.default_rng(0).uniform(0.1, 0.4, 100))
    outcomes = [
        pg.TimeToEvent.from_dates("start", "stroke", last_seen="seen", horizon=5, unit="days"),
        pg.Binary.from_dates("start", "stroke", last_seen="seen", within=5),
    ]
    condition = "missing(`stroke`) and missing(`seen`)"
    for outcome in outcomes:
        for missing in ("refuse", "complete_cases", pg.Impute(m=2)):
            with refused("40 of 100", "row 21", "competing", condition):
                pg.validate(data, outcome, "p", missing=missing)
    assert pg.validate(data, STROKE, "p", **verbs.BRIEF).facts["patients"] == 100
    assert len(pg.prepare(data, exclude={"No follow-up": condition})) == 60


def test_an_event_in_a_dropped_row_is_not_lost_to_a_date_that_a_rule_makes():
    whole = with_dates().assign(id=range(90), visit=2)
    whole["days"] = (whole["stroke"] - START).dt.days
    early = whole.assign(visit=1, stroke=pd.NaT, days=np.nan)[:60]
    rows = pd.concat([whole, early], ignore_index=True).rename(columns={"stroke": "infarct"})
    first = {"id": "id", "first_by": "visit"}
    from_date = {"copy": "infarct", "stroke": "copy + 0"}
    from_number = {"stroke": "start + days"}
    for columns, source in ((from_date, "infarct"), (from_number, "days")):
        with refused(f"is made from '{source}'", "dropped rows", "across_rows"):
            pg.validate(pg.prepare(rows, **first, columns=columns), STROKE, "p")
    right = pg.validate(whole, STROKE, "p", **verbs.BRIEF).facts["events"]
    mended = [
        pg.prepare(rows, **first, columns=from_date, across_rows={"infarct": "earliest"}),
        pg.prepare(
            pg.prepare(rows, columns=from_number), **first, across_rows={"stroke": "earliest"}
        ),
    ]
    for data in mended:
        assert pg.validate(data, STROKE, "p", **verbs.BRIEF).facts["events"] == right
    rows["seen"] = START + pd.Timedelta(days=99)
    kept = pg.prepare(rows, **first, columns=from_number, across_rows={"days": "kept"})
    assert pg.validate(kept, STROKE, "p", **verbs.BRIEF).facts["events"] < right
