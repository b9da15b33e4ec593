"""A clinic's workbook and a two-file export each go, untouched, through one study file."""

import inspect
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import prognos as pg
from prognos.study.data_set import DataSet

LIVER = """
version = 1
out = "results"
missing = "impute"
imputations = 2

[report]
figures = ["svg"]

[data.clinic]
file = "liver_clinic.xlsx"
id = "Hospital No"
missing_codes = { Platelets = [999] }
detection_limits = { "Bilirubin (umol/L)" = "half" }
columns = { age = "years_between(DOB, First clinic)" }
exclude = { "No biopsy" = "missing(Stage)", "Over 75" = "age > 75" }

[outcome]
start = "First clinic"
event = "Date of death"
competing = ["Date of transplant"]
last_seen = "Last contact"
horizon = 5
unit = "years"

[[analysis]]
kind = "develop"
formula = "age + log(`Bilirubin (umol/L)`) + Platelets"
validation = "none"
measures = ["auc"]

[[analysis]]
kind = "prepare"
"""

REDCAP = """
version = 1
out = "results"

[report]
figures = ["svg"]

[data.registry]
file = "baseline.csv"
id = "record_id"
first_by = "admitted"
join = [{ file = "outcomes.csv", on = "Study ID", date_format = "%d/%m/%Y" }]
recode = { sex = { 1 = "male", 2 = "female" } }

[data.registry.columns]
age = "years_between(dob, admitted)"
creatinine = "convert(creat, creat_unit, 'mg/dL', 88.4, 'umol/L', 1)"

[data.registry.exclude]
"No consent" = "consent == 0"
"Under 18" = "age < 18"
"No follow-up" = "missing(earliest(stroke, death, last_contact))"

[outcome]
start = "admitted"
event = "stroke"
competing = "death"
last_seen = "last_contact"
end_of_study = 2024-12-31
horizon = 3
unit = "years"

[[analysis]]
kind = "develop"
formula = "age + sex + creatinine"
validation = "none"
measures = ["auc"]

[[analysis]]
kind = "predict"
model = "develop"
"""


def test_every_option_of_prepare_is_a_key():
    assert set(inspect.signature(pg.prepare).parameters) - {"data"} <= set(DataSet.model_fields)


def flow_of(report):
    """The diagram's text, which an SVG file may keep only in its comments."""
    [file] = Path("results/figures").glob("*flow.svg")
    assert "Flow of participants." in report
    return file.read_text("utf-8")


def test_the_liver_clinic(prognos):
    shutil.copy(Path(__file__).with_name("liver_clinic.xlsx"), ".")
    Path("study.toml").write_text(LIVER, encoding="utf-8")
    prognos("run study.toml --jobs 1")
    pbc = pg.datasets.pbc()
    eligible = pbc[pbc["stage"].notna() & (pbc["age"] <= 75)]
    [result] = pg.load_results("results/results.json")
    assert result.facts["outcome_kind"] == "competing"
    assert result.facts["patients"] == len(eligible)
    assert result.facts["events"] == eligible["status"][eligible["years"] <= 5].sum()
    saved = pg.read_table("results/prepared.csv")
    assert saved["age"].to_numpy() == pytest.approx(eligible["age"].to_numpy(), abs=0.012)
    report = Path("results/report.html").read_text("utf-8")
    assert "were set to half the limit" in report
    assert all(text in flow_of(report) for text in ("418 rows", "No biopsy: 6", "Over 75: 3"))


def write_export(size=240):
    """Two files with the usual faults, and the table of patients that they were made from."""
    random, ids = np.random.default_rng(3), np.arange(1, size + 1)
    age = np.where(ids % 40 == 1, 17, random.integers(18, 90, size))
    year, days = random.integers(2015, 2020, size), random.integers(1, 1800, size)
    truth = pd.DataFrame({"age": age, "sex": random.choice(["male", "female"], size)}).assign(
        creatinine=88.4 * random.integers(6, 20, size) / 10,
        years=days / 365.25,
        cause=random.choice([0, 1, 2], size),
    )
    admitted = pd.to_datetime([f"{number}-06-15" for number in year])
    baseline = pd.DataFrame(
        {
            "record_id": ids,
            "redcap_event_name": "admission_arm_1",
            "consent": (ids % 30 != 0).astype(int),
            "dob": [f"{number}-06-15" for number in year - age],
            "admitted": admitted,
            "sex": truth["sex"].map({"male": 1, "female": 2}),
            "creat": (truth["creatinine"] / np.where(ids % 2, 88.4, 1)).round(2),
            "creat_unit": np.where(ids % 2, "mg/dL", "umol/L"),
        }
    )
    again = baseline[:20].assign(admitted=admitted[:20] + pd.Timedelta(days=90), creat=1)
    pd.concat([again, baseline, baseline[50:55]]).to_csv("baseline.csv", index=False)
    end = pd.Series(admitted + pd.to_timedelta(days, unit="D")).dt.strftime("%d/%m/%Y")
    names = ["last_contact", "stroke", "death"]
    outcomes = {name: end.where(truth["cause"] == cause) for cause, name in enumerate(names)}
    outcomes = pd.DataFrame({"Study ID": [f"{number:04}" for number in ids], **outcomes})
    outcomes.loc[ids % 100 == 7, "Study ID"] += "00"
    outcomes[::-1].to_csv("outcomes.csv", index=False)
    return truth[(ids % 30 != 0) & (age >= 18) & (ids % 100 != 7)]


def test_a_two_file_export_gives_the_model_of_its_patients(prognos):
    truth = write_export()
    Path("study.toml").write_text(REDCAP, encoding="utf-8")
    assert "not in outcomes.csv: 7, 107, 207" in prognos("run study.toml --jobs 1").err
    outcome = pg.TimeToEvent("years", "cause", 3, event_value=1, competing_values=[2])
    recipe = pg.FineGray("age + sex + creatinine")
    expected = pg.develop(truth, outcome, recipe, validation=None, measures="auc").model
    risks = pd.read_csv("results/predictions.csv")["risk"]
    assert risks.to_numpy() == pytest.approx(expected.predict(truth).to_numpy(), abs=1e-8)
    report = Path("results/report.html").read_text("utf-8")
    counts = ("265 rows", "Exact duplicates: 5", "first row: 20", "No consent: 8", "Under 18: 6")
    assert all(text in flow_of(report) for text in (*counts, "No follow-up: 3", "223 patients"))
    assert "107" not in "".join(pg.load_results("results/results.json")[0].notes)


def test_the_same_steps_and_dates_as_flags(prognos):
    write_export()
    table = "baseline.csv --id record_id --first-by admitted"
    steps = ["--columns", "age=years_between(dob, admitted)", "--exclude", "Under 18=age < 18"]
    assert "6 patients. - That left 234 of the 265 rows." in " ".join(
        prognos(f"prepare {table} --out p.csv", *steps).out.split()
    )
    assert pd.read_csv("p.csv")["age"].min() == 18
    outcomes = pd.read_csv("outcomes.csv").rename(columns={"Study ID": "record_id"})
    outcomes.to_csv("ids.csv", index=False)
    dates = "--start admitted --event stroke --competing death --last-seen last_contact"
    line = f"develop {table} --join ids.csv {dates} --within 365 --formula age --validation none"
    refusal = prognos(line, *steps, status=2).err
    assert "of ids.csv]" in refusal and "--horizon 365 and --unit days" in refusal


def test_a_mistake_inside_a_join_is_listed_once(prognos):
    write_export()
    study = (
        'version = 1\n[data.patients]\nfile = "baseline.csv"\njoin = [{ file = "outcome.csv" }]\n'
    )
    Path("study.toml").write_text(study + '[[analysis]]\nkind = "prepare"\n', encoding="utf-8")
    refusal = prognos("run study.toml --check", status=2).err
    assert "Did you mean 'outcomes.csv'" in refusal and "Expected" not in refusal


def test_an_event_added_to_a_dropped_row_is_not_hidden_by_the_cache(prognos):
    rows = [f"{n},1,{n % 7},2020-01-01,{'' if n % 3 else '2020-01-09'}" for n in range(60)]
    dates = "--start start --event death --end-of-study 2021-01-01 --within 30"
    line = f"develop visits.csv --id id --first-by visit {dates} --formula x --validation none"
    line += " --measures auc --figures svg --out results"
    for death, status in (("", 0), ("2020-01-20", 2)):
        text = "\n".join(["id,visit,x,start,death", *rows, f"1,2,1,2020-01-15,{death}"])
        Path("visits.csv").write_text(text, encoding="utf-8")
        printed = prognos(line, status=status)
    assert "--across-rows death=earliest" in printed.err
