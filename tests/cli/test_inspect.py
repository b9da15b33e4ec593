"""`prognos inspect`, and what `init` makes of its findings."""

import json
import tomllib
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import prognos as pg
from prognos.analyses.inspection.finding import mend_lines
from prognos.cli.app import main
from prognos.study.file import load_study

SIZE = 200


def clean():
    random = np.random.default_rng(1)
    admitted = pd.Timestamp("2015-01-01") + pd.to_timedelta(random.integers(0, 900, SIZE), "D")
    seen = admitted + pd.to_timedelta(random.integers(100, 2000, SIZE), "D")
    return pd.DataFrame(
        {
            "record_id": np.arange(SIZE) + 7001,
            "admitted": admitted.strftime("%Y-%m-%d"),
            "last_seen": seen.strftime("%Y-%m-%d"),
            "age": random.integers(30, 90, SIZE),
            "sex": random.choice(["male", "female"], SIZE),
            "creatinine": random.lognormal(4.4, 0.25, SIZE).round(),
            "crp": random.lognormal(3, 0.6, SIZE).round(1),
            "died": random.integers(0, 2, SIZE),
        }
    ).astype(object)


def put(column, *values):
    def spoil(table):
        table.loc[10 : 9 + len(values), column] = values
        return table

    return spoil


def in_two_units(table):
    table.loc[:39, "creatinine"] = (table["creatinine"][:40] / 88.4).astype(float).round(3)
    return table


def readmitted(table):
    return pd.concat([table[:6].assign(admitted="2018-01-01", last_seen="2024-01-01"), table])


def as_visits(table):
    table = table.drop(columns=["admitted", "last_seen"])
    later = table.assign(redcap_event_name="month_6", age=table["age"] + 1)
    return pd.concat([table.assign(redcap_event_name="start"), later])


def with_short_years(table):
    return table.assign(admitted=[f"0{1 + row % 9}/0{1 + row % 7}/14" for row in range(SIZE)])


def mended(lines):
    Path("mended.toml").write_text(
        f'version = 1\n[data.patients]\nfile = "export.csv"\n{lines}\n'
        '[[analysis]]\nkind = "inspect"\n'
    )
    return load_study("mended.toml").workspace.table("patients")


def findings_in(table):
    table.to_csv("export.csv", index=False)
    return pg.inspect(pg.read_table("export.csv")).table("findings")


def missing(column, count):
    return lambda table: table[column].isna().sum() == count


def as_it_was(column):
    return lambda table: np.allclose(table[column], clean()[column].astype(float), rtol=1e-3)


FAULTS = [
    ("missing_code", put("age", 999, 999, -99), missing("age", 3)),
    ("missing_text", put("crp", "n.d.", "?"), missing("crp", 2)),
    ("text_among_numbers", put("crp", "haemolysed"), missing("crp", 1)),
    ("detection_limit", put("crp", "<5", "<5"), lambda table: table["crp"][10] == 2.5),
    ("outlier", put("age", 650), missing("age", 1)),
    ("mixed_units", in_two_units, as_it_was("creatinine")),
    ("spellings", put("sex", "Male", "F", "MALE."), lambda table: table["sex"].nunique() == 2),
    ("impossible_date", put("last_seen", "9999-12-31", "1900-01-01"), missing("last_seen", 2)),
    ("impossible_date", put("last_seen", "2020-02-31"), missing("last_seen", 1)),
    ("date_format", with_short_years, lambda table: table["admitted"].dtype.kind == "M"),
    ("dates_out_of_order", put("last_seen", "2001-01-01"), lambda table: len(table) == SIZE - 1),
    ("duplicate_rows", lambda table: pd.concat([table, table[:3]]), as_it_was("age")),
    ("repeated_id", readmitted, lambda table: table["admitted"].max().year == 2017),
    ("repeated_id", as_visits, as_it_was("age")),
]


@pytest.mark.parametrize(("kind", "spoil", "is_right"), FAULTS, ids=[own[0] for own in FAULTS])
def test_pasting_the_line_mends_the_fault(folder, kind, spoil, is_right):
    findings = findings_in(spoil(clean()))
    assert findings["kind"].tolist() == [kind]
    table = mended(findings["line"][0])
    assert is_right(table)
    assert set(pg.inspect(table).table("findings")["column"]) <= {
        "redcap_event_name"
    }  # now constant


def spoiled():
    table = put("sex", "Male", "F")(put("age", 999, 999)(in_two_units(clean())))
    table = put("crp", "<5", "n.d.", "ask Mrs Quill")(table)
    return pd.concat([table, table[-2:]]).assign(**{"<b>site</b>": "A"})


def test_all_lines_together_mend_all_faults(prognos):
    spoiled().to_csv("export.csv", index=False)
    table = mended(mend_lines(pg.inspect(pg.read_table("export.csv")).mends(guesses=True)))
    assert pg.inspect(table).table("findings")["kind"].tolist() == ["constant"]


@pytest.mark.parametrize("name", ["gbsg", "mgus2", "nwtco", "pbc", "rotterdam"])
def test_the_shipped_cohorts_raise_no_finding(name):
    assert pg.inspect(pg.read_table(pg.datasets.path(name))).table("findings").empty


def test_the_terminal_quotes_one_patients_text_but_the_page_gives_only_its_row(prognos):
    spoiled().to_csv("export.csv", index=False)
    assert "Quill" in prognos("inspect export.csv --out quality.html").out
    page = Path("quality.html").read_text()
    assert "Row 13." in page
    assert "missing_codes.age = [999]" in page
    assert "&lt;b&gt;site" in page
    assert not any(text in page for text in ("Quill", "<b>site", "7001", "7,001"))
    findings = json.loads(prognos("inspect export.csv --json").out)
    assert {"kind": "missing_code", "rows": "11, 12"}.items() <= findings[1].items()


@pytest.mark.parametrize("min_cell", [None, 11])
def test_no_bin_or_level_that_is_written_is_a_few_patients(min_cell):
    table = pd.DataFrame({"crp": np.random.default_rng(2).lognormal(3, 1, SIZE)})
    table["stage"] = ["early"] * 120 + ["late"] * 78 + ["odd"] * 2
    shared = pg.inspect(table).shared(min_cell)
    bins = shared.table("distributions").query("column == 'crp'")
    least = min_cell or 5
    assert bins["patients"].min() >= least
    assert bins["patients"].sum() == SIZE
    assert (table["crp"] <= bins["low"].min()).sum() >= least
    assert (table["crp"] >= bins["high"].max()).sum() >= least
    assert "odd" not in set(shared.table("distributions")["level"])


def test_rows_of_a_prepared_table_are_those_of_the_file():
    table = pg.prepare(put("age", 999)(clean()), exclude={"Early": "record_id < 7006"})
    assert pg.inspect(table).table("flagged_rows")["row"].tolist() == [11]


def test_it_copes_with_what_no_analysis_would_take():
    table = pd.DataFrame(
        [[[1], np.inf, None, 1, 1e200], [[2], 1.0, None, 2, 2.0]] * 6,
        columns=["lists", "endless", "void", "twice", "twice"],
    )
    result = pg.inspect(table)
    assert {"empty", "repeated_name"} <= set(result.table("findings")["kind"])
    pg.report(result)
    assert pg.inspect(table.iloc[:, :2]).table("findings")["kind"].tolist() == ["refused"] * 2


def started(prognos, table, flags=""):
    table.to_csv("export.csv", index=False)
    prognos(f"init export.csv {flags}")
    return tomllib.loads(Path("study.toml").read_text())


def test_init_mends_what_is_sure_and_leaves_out_what_is_not(prognos):
    study = started(prognos, spoiled())
    assert study["data"]["patients"]["missing_codes"]["age"] == [999]
    assert study["analysis"][0]["formula"] == "age + sex"
    text = Path("study.toml").read_text()
    assert "# columns.creatinine = " in text
    assert "Quill" not in text
    prognos("run study.toml --check")


def test_init_does_not_take_visits_for_patients(prognos):
    study = started(prognos, as_visits(clean()))
    assert "record_id" not in study["analysis"][0]["formula"]
    assert "first_by" in prognos("run study.toml --check", status=2).err


def test_init_tells_the_status_from_a_predictor_of_that_name(prognos):
    table = clean()[["age", "died"]].rename(columns={"died": "Status"})
    table.insert(0, "Estrogen Status", ["Positive", "Negative"] * 100)
    table["Prothrombin time"], table["Survival Months"] = clean()["crp"], clean()["creatinine"]
    study = started(prognos, table)
    assert (study["outcome"]["time"], study["outcome"]["status"]) == ("Survival Months", "Status")
    assert study["analysis"][0]["formula"] == "`Estrogen Status` + age + `Prothrombin time`"


def test_init_takes_follow_up_from_dates(prognos):
    table = clean()
    study = started(prognos, table.assign(death_date=table["last_seen"].where(table["died"] == 1)))
    dates = {"start": "admitted", "event": "death_date", "last_seen": "last_seen"}
    assert dates.items() <= study["outcome"].items()
    assert "died" not in study["analysis"][0]["formula"]
    prognos("run study.toml --check")


def test_init_takes_death_and_not_a_transplant_as_the_event(prognos):
    clinic = Path(__file__).parents[1] / "preparation" / "liver_clinic.xlsx"
    prognos("init", str(clinic))
    outcome = tomllib.loads(Path("study.toml").read_text())["outcome"]
    assert (outcome["event"], outcome["competing"]) == ("Date of death", "Date of transplant")


@pytest.mark.parametrize("subject", ["--risk predicted", "--model own.json"])
def test_init_starts_a_study_that_only_validates(prognos, subject):
    pg.Equation.logistic("-1 + 0.02*age").save("own.json")
    clean().assign(predicted=clean()["age"] / 100).to_csv("export.csv", index=False)
    prognos(f"init export.csv --outcome died {subject} --out deep/study.toml")
    analyses = tomllib.loads(Path("deep/study.toml").read_text())["analysis"]
    assert [analysis["kind"] for analysis in analyses] == ["validate"]
    prognos("run deep/study.toml --check")


def test_init_on_more_columns_than_patients_passes_its_own_check(prognos):
    table = pd.DataFrame(np.random.default_rng(3).normal(size=(SIZE, 400)).round(2))
    study = started(prognos, table.add_prefix("gene").assign(died=clean()["died"]))
    assert study["analysis"][0]["formula"].count("gene") == 5
    prognos("run study.toml --check")


@pytest.mark.parametrize("sign", [1, -1])
def test_the_range_and_median_of_two_distant_clusters_are_not_rounded_away(sign):
    values = sign * np.random.default_rng(0).lognormal(0, 0.2, 400) * np.repeat([1, 88], [280, 120])
    quality = pg.inspect({"creatinine": values})
    bins = quality.table("distributions")
    assert np.mean((values >= bins["low"].min()) & (values <= bins["high"].max())) > 0.9
    assert quality.table("columns")["median"][0] == pytest.approx(np.median(values), abs=0.1)


def test_init_takes_a_table_too_small_to_describe(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("few.csv").write_text("age,died,left\n54,0,9999-12-31\n61,1,\n47,0,\n70,1,2018-08-09\n")
    assert main(["init", "few.csv"]) == 0
    text = Path("study.toml").read_text()
    assert tomllib.loads(text)["analysis"][0]["formula"] == "age"
    assert "54" not in text and "2018" not in text


def test_pounds_among_kilograms_are_found_though_they_overlap():
    weight = np.exp(np.random.default_rng(0).normal(4.35, 0.21, 500)).round(1)
    assert "two clusters" not in repr(pg.inspect({"weight": weight}))
    weight[:150] = (weight[:150] * 2.2046).round(1)
    assert "as pounds and kilograms would" in repr(pg.inspect({"weight": weight}))
