"""Each step of `prepare`, on tables small enough to check by eye."""

import datetime
import pickle

import every_verb as verbs
import numpy as np
import pandas as pd
import pytest
from every_verb import each, refused

import prognos as pg
from prognos.data.prepared import preparation_of


def made(expression, **data):
    return pg.prepare(data, columns={"new": expression})["new"].tolist()


def left_out(table):
    steps = preparation_of(table).steps
    return {step["reason"]: step["left_out"] for step in steps if step["reason"]}


ADMISSIONS = {
    "id": ["007", "8", "7 ", "8", "9"],
    "admitted": ["2021-01-01", "2020-03-01", "2020-01-01", "2020-03-01", None],
    "x": [1, 2, 3, 2, 5],
}


def test_duplicates_go_and_the_first_or_last_row_stays():
    first = pg.prepare(ADMISSIONS, id="id", first_by="admitted")
    assert first["x"].tolist() == [2, 3, 5]
    assert left_out(first) == {"Exact duplicates": 1, "Not the patient's first row": 1}
    assert pg.prepare(ADMISSIONS, id="id", last_by="admitted")["x"].tolist() == [1, 2, 5]


def test_without_an_id_equal_rows_are_different_patients():
    assert len(pg.prepare({"x": [1, 1]})) == 2


def test_repeated_and_empty_ids_are_refused():
    with refused("id", "007", "row 1", "row 3", "first_by"):
        pg.prepare(ADMISSIONS, id="id")
    with refused("id", "row 2"):
        pg.prepare({"id": ["a", " "]}, id="id")


def test_a_tie_or_an_empty_date_is_refused_until_it_is_settled():
    data = {"id": [1, 1, 1], "day": [5, 5, 6], "hour": [9, 8, 1]}
    with refused("row 1", "row 2", "first_by"):
        pg.prepare(data, id="id", first_by="day")
    assert pg.prepare(data, id="id", first_by=["day", "hour"])["hour"].tolist() == [8]
    data["day"] = [5, None, 6]
    with refused("day", "row 2", "coalesce"):
        pg.prepare(data, id="id", first_by="day")
    assert pg.prepare(data, id="id", first_by="coalesce(day, 99)")["hour"].tolist() == [9]


def test_dates_left_as_text_are_not_sorted_as_words():
    with refused("day", "date_format"):
        pg.prepare({"id": [1, 1], "day": ["02/01/2020", "01/02/2020"]}, id="id", first_by="day")


@pytest.mark.parametrize("own", [[7, 8, 9], [7.0, 8.0, 9.0], ["007", "8 ", "9"]])
@pytest.mark.parametrize("other", [[8, 7, 99, None], ["08", "7 ", "99", ""]])
def test_ids_match_however_they_were_typed(own, other):
    join = pg.Join({"Study ID": other, "y": [80, 70, 1, 2]}, on="Study ID", name="deaths")
    table = pg.prepare({"id": own}, id="id", join=join)
    assert table["y"].fillna(-1).tolist() == [70, 80, -1]
    assert "had 2 of the 3 patients; 2 further rows matched" in preparation_of(table).methods()[0]
    assert table.attrs["notes"][0] == "These IDs are not in deaths: 9."
    assert "only in deaths: 99" in table.attrs["notes"][1]


def test_a_join_never_multiplies_rows():
    main, visits = {"id": [2, 1]}, {"id": [1, 1, 2, 2], "day": [4, 3, 7, 7]}
    with refused("table 2", "id", "row 1", "row 2", "first_by"):
        pg.prepare(main, id="id", join=pg.Join(visits))
    assert pg.prepare(main, id="id", join=pg.Join(visits, last_by="day"))["day"].tolist() == [7, 4]
    with refused("no ID in common"):
        pg.prepare(main, id="id", join=pg.Join({"id": ["A1"], "y": [1]}))


def test_a_table_of_sites_joins_on_its_own_column_with_its_declarations():
    sites = pg.declare({"site": ["a", "b"], "level": [1, 3]}, labels={"level": "Level of care"})
    main = {"id": [1, 2, 3], "site": list("bab")}
    table = pg.prepare(main, id="id", join=pg.Join(sites, on="site"))
    assert table["level"].tolist() == [3, 1, 3]
    assert table.attrs["labels"] == {"level": "Level of care"}


def test_columns_of_one_name_must_agree_or_be_told_apart():
    main, other = {"id": [1, 2], "sex": ["f", "m"]}, {"id": [2, 1], "sex": ["m", "f"]}
    assert list(pg.prepare(main, id="id", join=pg.Join(other))) == ["id", "sex"]
    other["sex"] = ["f", "f"]
    with refused("sex", "row 2", "suffix"):
        pg.prepare(main, id="id", join=pg.Join(other))
    table = pg.prepare(main, id="id", join=pg.Join(other, suffix="_2"))
    assert table["sex_2"].tolist() == ["f", "f"]


@pytest.mark.parametrize(
    ("born", "day", "years"),
    [
        ("2001-03-01", "2019-03-01", 18),  # 6,574 days, which is 17.999 years of 365.25
        ("2001-03-01", "2019-02-28", 17 + 364 / 365),
        ("2000-02-29", "2018-02-28", 17 + 364 / 365),
        ("2000-02-29", "2018-03-01", 18),
        ("2000-02-29", "2020-02-29", 20),
        ("1931-12-31 23:00", "1932-12-31 01:00", 1),
    ],
)
def test_age_is_whole_on_a_birthday(born, day, years):
    assert made("years_between(born, day)", born=[born], day=[day]) == [years]


def test_completed_years_and_months_agree_with_the_calendar():
    random = np.random.default_rng(0)
    born = [
        datetime.date(1950, 1, 1) + datetime.timedelta(int(n))
        for n in random.integers(0, 15000, 3000)
    ]
    seen = [day + datetime.timedelta(int(random.integers(0, 1500))) for day in born]
    months = [
        12 * (end.year - start.year) + end.month - start.month - (end.day < start.day)
        for start, end in zip(born, seen, strict=True)
    ]
    assert made("floor(months_between(a, b))", a=born, b=seen) == months
    assert made("floor(years_between(a, b))", a=born, b=seen) == [count // 12 for count in months]


def test_dates_stay_dates_and_their_differences_are_numbers():
    data = {"a": ["2020-02-27", None], "b": ["2020-03-01", "2021-01-01"]}
    assert made("b - a", **data)[0] == made("days_between(a, b)", **data)[0] == 3
    assert made("a + 2", **data)[0] == pd.Timestamp("2020-02-29")
    assert made("earliest(a, b)", **data) == list(pd.to_datetime(["2020-02-27", "2021-01-01"]))
    assert made("latest(a, b)", **data) == list(pd.to_datetime(data["b"]))
    assert made("year(b)", **data) == [2020, 2021]
    assert made("b >= '2021-01-01'", **data) == [0, 1]
    assert made("coalesce(a, '2019-05-06')", **data)[1] == pd.Timestamp("2019-05-06")
    assert pd.isna(made("if(year(b) == 2020, b, unknown())", **data)[1])
    for slip in ("b >= 2021-10-11", "b < x", "coalesce(a, x)"):
        with refused("quotes"):
            made(slip, x=[2015, 2016], **data)
    with refused("b", "row 1", "2020-03-01"):
        made("years_between(b, a)", **data)
    with refused("x", "dates"):
        made("years_between(x, b)", x=[1960, 1970], **data)
    with refused("years_between(born, admitted)"):
        made("years_between(a)", **data)


def test_a_unit_is_never_assumed():
    rule, values = "convert(x, unit, 'mg/dL', 88.4, 'umol/L', 1)", [1, 2, 90, None]
    converted = made(rule, x=values, unit=["mg/dL", "mg/dl", "umol/L", None])
    assert converted[:3] == [88.4, 176.8, 90] and np.isnan(converted[3])
    for odd, named in (("mmol/L", "mmol/L"), (None, "empty")):
        with refused("row 2", named):
            made(rule, x=values, unit=["mg/dL", odd, "umol/L", None])


def test_recode_mends_what_reading_would_refuse():
    data = {"sex": [1, 2, 1], "smokes": ["Never", "never", "Ex"], "crp": ["<5", "7", "12"]}
    recode = {"sex": {1: "male", 2: "female"}, "smokes": {"never": "Never"}, "crp": {"<5": 2.5}}
    table = pg.prepare(data | {"age": [50, 999, 60]}, recode=recode | {"age": {999: ""}})
    assert table.iloc[0].tolist() == ["male", "Never", 2.5, 50]
    assert table["smokes"].nunique() == 2 and table["age"].count() == 2


def test_a_recode_that_misses_a_limit_does_not_make_a_category():
    with refused("crp", "<3", "row 2"):
        data = {"crp": ["<5", "<3", "7", "9", "12"]}
        pg.prepare(data, recode={"crp": {"<5": 2.5}}, columns={"high": "crp > 8"})


@pytest.mark.parametrize(("rule", "low"), [("half", 2.5), ("sqrt2", 5 / 2**0.5), ("limit", 5)])
def test_results_beyond_a_limit(rule, low):
    for results in (["<5", "7.5", "> 100", None], ["≤ 5", "7,5", ">=100", ""]):
        table = pg.prepare({"crp": results}, detection_limits={"crp": rule})
        assert table["crp"].tolist() == pytest.approx([low, 7.5, 100, np.nan], nan_ok=True)
    with refused("crp", "clotted", "row 2"):
        pg.prepare({"crp": ["<5", "clotted"]}, detection_limits={"crp": rule})


def test_a_patient_counts_under_the_first_reason_and_cannot_stop_a_later_rule():
    data = {"consent": [0, 1, 1, 0, 1], "age": [10, 12, 40, None, 50], "x": [0, 0, 1, 1, 1]}
    exclude = {"No consent": "consent == 0", "Under 18": "age < 18", "Old": "age > 90"}
    table = pg.prepare(data, columns={"y": "log(x)"}, exclude=exclude)
    assert left_out(table) == {"No consent": 2, "Under 18": 1, "Old": 0}


def test_an_undecided_exclusion_is_refused_and_both_remedies_do_as_they_say():
    data = {"age": [10, 40, None]}
    with refused("Under 18", "age", "row 3", "coalesce(age < 18, 1) to leave them out"):
        pg.prepare(data, exclude={"Under 18": "age < 18"})
    assert len(pg.prepare(data, exclude={"Under 18": "coalesce(age < 18, 1)"})) == 1
    assert len(pg.prepare(data, exclude={"Under 18": "coalesce(age < 18, 0)"})) == 2
    with refused("No patient is left"):
        pg.prepare(data, exclude={"All": "1"})


def test_the_users_frame_is_left_alone():
    data = pd.DataFrame({"id": [1, 2], "x": [1, 2]})
    pg.prepare(data, id="id", columns={"x": "x * 2"})
    assert data["x"].tolist() == [1, 2] and not data.attrs


def prepared(data=None):
    """The usual patients, after three rows that are left out."""
    data = verbs.patients() if data is None else data
    export = pd.concat([verbs.patients().head(3).assign(x=10), data], ignore_index=True)
    export["id"] = [f"P{number}" for number in range(len(export))]
    return pg.prepare(
        export, id="id", columns={"twice": "2 * q"}, exclude={"Child": "coalesce(x < 18, 0)"}
    )


@each("verb", [verb for verb in verbs.READING_OUTCOMES if verb is not verbs.impute])
def test_every_verb_reports_the_steps_once(verb):
    table = prepared()
    result = (
        verb(table.assign(extra=1), verbs.Y)
        if verb is not verbs.develop_imputing
        else verb(table, verbs.Y)
    )
    [facts] = result.facts["preparation"]
    assert facts["supplied"] == 93
    assert sum("Child (coalesce(x < 18, 0)), 3 patients." in text for text in result.methods) == 1


@each("verb", [verb for verb in verbs.READING_PREDICTORS if verb is not verbs.impute])
def test_every_verb_names_the_row_of_the_users_file(verb):
    data = verbs.patients()
    table = prepared(data.assign(g=data["g"].mask(data.index == 4, "A")))
    table["g"] = table["g"].mask(table["id"] == "P7", "a.").replace("A", "a")
    with refused("row 8", "id P7"):
        verb(table, verbs.Y)


def test_an_error_in_a_joined_column_names_that_tables_row():
    data = verbs.patients().assign(id=range(90))
    risks = data[["id", "p"]].assign(p=data["p"].mask(data["id"] == 10))[::-1]
    table = pg.prepare(
        data.drop(columns="p"),
        id="id",
        join=pg.Join(risks, name="risks.csv"),
        exclude={"First": "id == 0"},
    )
    with pytest.raises(pg.PrognosError, match=r"row 11 \[id 10, row 80 of risks.csv\]") as caught:
        pg.validate(table, verbs.Y, "p")
    assert caught.value.row == 11


def test_a_filtered_table_stops_claiming_its_steps():
    table = prepared()
    for changed in (table[table["x"] > 50], table.sample(frac=1, replace=True, random_state=1)):
        result = pg.validate(changed, verbs.Y, "p", measures="auc", cluster=False)
        assert "preparation" not in result.facts and "Child" not in " ".join(result.methods)
        assert "filtered or changed" in result.notes[-1]
    for same in (
        table.reset_index(drop=True),
        table.sort_values("p"),
        pickle.loads(pickle.dumps(table)),
    ):
        assert preparation_of(same).rows.tolist() == [int(name[1:]) for name in same["id"]]
    assert "twice" not in " ".join(preparation_of(table.assign(twice=0)).methods())


def test_a_dict_of_its_columns_is_plain_data():
    table = prepared()
    result = verbs.validate({name: table[name] for name in ("y", "p")}, verbs.Y, "p")
    assert "preparation" not in result.facts


def test_a_date_that_stands_for_none_can_be_emptied():
    died = np.array(["2099-12-31", "2020-01-05", "1900-01-01"], "datetime64[s]")
    table = pg.prepare({"died": died}, recode={"died": {"2099-12-31": "", "1900-01-01": ""}})
    assert table["died"].dropna().tolist() == [pd.Timestamp("2020-01-05")]


def test_the_checklist_points_to_the_steps(folder):
    tables = pg.report(verbs.validate(prepared(), verbs.Y, "p")).save_tables("tables")
    [checklist] = [pd.read_csv(file, index_col=0) for file in tables if "tripod" in file.name]
    assert checklist.loc["20a", "Status"] == "Computed"
    assert "In part: Methods" in checklist.loc["7", "Where"]


def test_preparing_again_adds_to_the_record():
    once = prepared()
    twice = pg.prepare(once, exclude={"Site 0": "site == 0"})
    assert left_out(twice) == {"Child": 3, "Site 0": 15} and left_out(once) == {"Child": 3}
    assert preparation_of(twice).rows[0] == 4


def test_a_prepared_table_can_be_saved_by_pandas(tmp_path):
    pytest.importorskip("pyarrow")
    prepared().to_parquet(tmp_path / "table.parquet")
    assert len(pg.read_table(tmp_path / "table.parquet")) == 90


def test_each_cohort_has_its_own_steps_and_diagram():
    cohorts = {"North": prepared(), "South": prepared(verbs.patients(1, 60))}
    result = pg.validate_cohorts(cohorts, verbs.Y, "p", **verbs.BRIEF)
    supplied = {facts["table"]: facts["supplied"] for facts in result.facts["preparation"]}
    assert supplied == {"North": 93, "South": 63}
    assert pg.report(result).html().count("Flow of participants in") >= 2


@pytest.mark.parametrize(
    ("rules", "words"),
    [
        ({"exclude": {"Men": "sex == 'm'"}}, ["never 'm'", "spell it 'M'"]),
        ({"recode": {"sex": {"m": "male"}}}, ["never 'm'", "spell it 'M'"]),
        ({"recode": {"sex": {"M": "male"}}, "exclude": {"Men": "sex == 'M'"}}, ["to 'male'"]),
        ({"recode": {"arm": {1: 0, 2: 1}}, "columns": {"new": "arm == 2"}}, ["'2'", "to '1'"]),
        ({"columns": {"new": "log(crp)"}}, ["'<5'", "not missing", "detection_limits"]),
    ],
)
def test_a_slip_in_a_rule_is_refused_with_the_right_remedy(rules, words):
    with refused(*words):
        pg.prepare({"sex": ["M", "F", "F"], "arm": [1, 2, 2], "crp": ["<5", "7", "9"]}, **rules)


def test_a_rule_may_name_several_spellings_and_levels_that_nobody_has():
    table = pg.prepare({"sex": ["M", "F"]}, exclude={"Others": "sex in ('M', 'm', 'X')"})
    assert table["sex"].tolist() == ["F"]
