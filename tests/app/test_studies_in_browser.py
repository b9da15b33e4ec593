"""Whole studies, from a raw file to the downloads, against the library's numbers."""

import zipfile

import numpy as np
import pandas as pd
import pytest
from running_app import write_export

import prognos as pg
from prognos.cli.app import main
from prognos.presentation.wording import estimate_text, number


@pytest.mark.slow
def test_a_development_survives_a_reload_and_a_restart(user, app, tmp_path):
    write_export(tmp_path)
    user.start("Develop")
    user.upload(tmp_path / "export.csv")
    for mend in ("Treat as missing", "Merge the spellings", "Use half the limit"):
        user.click(mend)
        user.expect(user.find("button", mend)).to_have_count(0)
    user.next()
    user.choose("Patient ID", "Study ID")
    user.upload(tmp_path / "outcomes.xlsx")
    user.choose("Its column of IDs", "record")
    user.click("Add an exclusion")
    user.type("Reason", "No consent")
    user.type("Condition", "consnt == 'no'")
    user.sees("Did you mean 'consent'?", within="[data-key=exclude]")
    user.type("Condition", "consent == 'no'")
    table = pg.prepare(
        pg.read_table(tmp_path / "export.csv", missing_codes={"age": [999]}),
        id="Study ID",
        join=[pg.Join(pg.read_table(tmp_path / "outcomes.xlsx"), on="record")],
        detection_limits={"CRP (mg/L)": "half"},
        recode={"sex": {"Male": "male"}},
        exclude={"No consent": "consent == 'no'"},
    )
    user.sees(f"No consent: {600 - len(table)}", within=".flow")

    user.page.reload()
    user.connected()
    user.expect(user.find("textbox", "Reason")).to_have_value("No consent")
    user.next()
    user.click("Use this")
    user.sees("it is unclear which is the event", within="[data-key=event_value]")
    user.choose("Value that marks the event", "Dead")
    user.expect(user.figure("Events")).to_have_text(str((table["died"] == "Dead").sum()))
    user.next()
    for column in ("age", "sex", "CRP (mg/L)", "height"):
        user.find("checkbox", column).click()
    user.expect(user.figure("Parameters")).to_have_text("4")

    app.kill()
    app.start()
    user.open("?study=study.toml&screen=analysis&item=0")
    user.click("Undo")
    user.expect(user.find("checkbox", "height")).not_to_be_checked()
    user.choose("Shape of CRP (mg/L)", "Logarithm")
    user.choose("Missing values", "Leave those patients out")
    user.page.get_by_text("Internal validation", exact=True).click()
    user.type("Resamples", "20")
    user.click("Run")
    recipe = pg.Logistic("age + sex + log(`CRP (mg/L)`)")
    outcome, scheme = pg.Binary("died", event_value="Dead"), pg.Bootstrap(20)
    expected = pg.develop(table, outcome, recipe, missing="complete_cases", validation=scheme)
    user.sees(estimate_text(expected["auc"]), within=".report")

    user.go("Report and downloads")
    [saved] = pg.load_results(user.download("All results"))
    assert saved.estimates == expected.shared().estimates
    complete = table.dropna(subset="age")
    risks = pg.load_model(user.download("model.json")).predict(complete)
    assert list(risks) == pytest.approx(list(expected.model.predict(complete)), abs=1e-12)
    for title in ("Manuscript", "Supplement"):
        assert "word/document.xml" in zipfile.ZipFile(user.download(title)).namelist()
    assert any(
        "calibration" in name for name in zipfile.ZipFile(user.download("Figures")).namelist()
    )


@pytest.mark.slow
def test_a_catalogue_score_with_its_threshold_and_calculator(user, app, tmp_path):
    patients = write_export(tmp_path).drop(columns=["age", "CRP (mg/L)"])
    patients["systolic_bp"] = (patients["systolic_bp"] / 7.50062).round(2)
    patients.to_excel(tmp_path / "ward.xlsx", index=False)
    user.start("Validate")
    user.upload(tmp_path / "ward.xlsx")
    user.sees("600 rows")
    user.go("Outcome")
    user.choose("Outcome column", "died")
    user.choose("Value that marks the event", "Dead")
    user.go("Validate")
    user.click("Catalogue")
    user.sees("CURB-65", within=".entries")
    user.find("textbox", "Search by name, disease or outcome").fill("sepsis")
    user.expect(user.page.locator(".entries")).not_to_contain_text("CURB-65")
    user.click("Use qSOFA")
    user.choose("Unit of Systolic blood pressure", "kPa")
    user.click("Run")
    model = pg.load_model("qsofa").with_columns({"respiratory_rate": "RR"})
    model = model.with_units({"systolic_bp": "kPa"})
    expected = pg.validate(patients, pg.Binary("died", event_value="Dead"), model)
    user.sees(estimate_text(expected["auc"]), within=".report")

    user.settled()
    rows = list(expected.shared().table("classification").itertuples())
    for _ in range(len(rows) // 2):  # it starts in the middle
        user.slide("ArrowLeft")
    for row in rows:
        user.sees(f"{row.threshold:g} or more", within=".chosen")
        user.sees(f"{row.true_positives}true positives{row.false_positives}false", ".two-by-two")
        user.expect(user.figure("Specificity")).to_contain_text(f"{row.specificity:.1%}")
        if row is not rows[-1]:
            user.slide("ArrowRight")

    user.go("Report and downloads")
    user.click("Make a calculator for “qsofa”")
    assert "qSOFA" in user.download("Calculator").read_text(encoding="utf-8")
    study = str(app.folder / "study.toml")
    assert main(["run", study, "--out", str(tmp_path / "again"), "--no-cache"]) == 0
    [from_command] = pg.load_results(tmp_path / "again" / "results.json")
    assert pg.load_results(user.download("All results"))[0].estimates == from_command.estimates


@pytest.mark.slow
def test_levels_are_matched_by_pointing_and_a_reported_threshold_still_moves(user, app, tmp_path):
    patients = write_export(tmp_path)[["RR", "systolic_bp", "died"]]
    confused = patients.index % 5 == 0
    patients = patients.assign(mind=np.where(confused, "muddled", "clear"), urea=6, age=70)
    patients.assign(diastolic_bp=70).to_csv(app.folder / "ward.csv", index=False)
    (app.folder / "study.toml").write_text("""
        data.ward = "ward.csv"
        outcome = { column = "died", event_value = "Dead" }
        [[analysis]]
        kind = "validate"
        model = "curb65"
        columns = { respiratory_rate = "RR", confusion = "mind" }
    """)
    user.open("?study=study.toml&screen=analysis&item=0")
    user.choose("Meaning of muddled for New confusion", "Yes")
    user.click("Run")
    user.sees("is 'clear' in row 2", within=".input:has-text('New confusion')")
    user.choose("Meaning of clear for New confusion", "No")
    user.click("Run")
    points = 1 + confused + (patients["RR"] >= 30) + (patients["systolic_bp"] < 90)

    def sees_cutoff(cutoff):
        found = ((points >= cutoff) & (patients["died"] == "Dead")).sum()
        user.sees(f"{cutoff} or more", within=".chosen")
        user.sees(f"Positive{found}true positives", within=".two-by-two")

    sees_cutoff(3)
    user.settled()
    user.click("Report this threshold")
    user.click("Run again")
    user.sees("Taking a score of 3 or more", within=".findings")
    user.settled()
    user.slide("ArrowLeft")
    sees_cutoff(2)

    app.kill()
    app.start()
    written = (app.folder / "study-results" / "results.json").read_bytes()
    user.open("?study=study.toml&screen=analysis&item=0")
    user.click("Try other thresholds")
    user.find("button", "Report this threshold").wait_for()
    user.slide("ArrowLeft")
    sees_cutoff(2)
    user.settled()
    assert app.study()["analysis"][0]["thresholds"] == [3]
    assert (app.folder / "study-results" / "results.json").read_bytes() == written


@pytest.mark.slow
def test_a_typed_cox_equation_with_net_benefit_following_the_threshold(user, app):
    user.start("Validate")
    user.upload(pg.datasets.path("gbsg"))
    user.sees("686 rows")
    user.go("Outcome")
    user.click("Time to event")
    user.choose("Follow-up time", "years")
    user.choose("How follow-up ended", "status")
    user.type("Predict the risk by", "50")
    user.sees("lies past the last follow-up", within="[data-key=horizon]")
    user.type("Predict the risk by", "5")
    user.go("Validate")
    user.click("Type an equation")
    user.choose("Kind of model", "Cox")
    user.type("Equation", "0.05×positive − 0.002×pgr")
    user.type("Horizon", "5")
    user.type("Baseline survival", "0.5")
    user.click("Use this equation")
    user.sees("centring is not stated", within="[data-key=centre]")
    user.type("Centre", "0")
    user.click("Use this equation")
    user.choose("Column for positive", "nodes")
    user.click("Run")
    model = pg.Equation.cox("0.05*nodes - 0.002*pgr", baseline_survival={5: 0.5}, centre=0)
    expected = pg.validate(pg.datasets.gbsg(), pg.TimeToEvent("years", "status", 5), model).shared()
    user.sees(estimate_text(expected["auc"]), within=".report")
    benefit = expected.table("net_benefit").set_index("threshold")["net_benefit"]
    seen = set()
    for _ in range(3):
        text = user.page.locator(".chosen").inner_text()
        seen.add(threshold := float(text.partition("%")[0]) / 100)
        user.expect(user.figure("Net benefit")).to_contain_text(number(benefit[threshold], 3))
        user.slide("ArrowLeft")
    assert len(seen) == 3
    image = user.page.locator(".report img").first
    image.scroll_into_view_if_needed()
    user.page.wait_for_function("document.querySelector('.report img').naturalWidth > 100")


@pytest.mark.slow
def test_formulas_are_compared_and_missing_values_mended_at_their_field(user, app):
    pg.datasets.pbc().to_csv(app.folder / "pbc.csv", index=False)
    user.start("Compare")
    user.choose("File in the folder", "pbc.csv")
    user.sees("418 rows")
    user.go("Outcome")
    user.click("A measurement")
    user.choose("Outcome column", "albumin")
    user.go("Compare")
    for count, formula in enumerate(["age", "age + log(copper)"], 1):
        user.click("Add a formula")
        user.expect(user.find("textbox", "Formula")).to_have_count(count)
        user.type("Formula", formula)
    user.click("Run")
    user.sees("have missing values", within="[data-key=missing]")
    user.click("Leave those patients out")
    user.click("Run")
    user.sees("Findings")
    user.go("Report and downloads")
    recipes = pg.Linear("age"), pg.Linear("age + log(copper)")
    table = pg.read_table(app.folder / "pbc.csv")
    expected = pg.compare(table, pg.Continuous("albumin"), *recipes, missing="complete_cases")
    assert pg.load_results(user.download("All results"))[0].groups == expected.shared().groups


@pytest.mark.slow
def test_a_sample_size_by_keyboard_alone(user, app):
    keyboard = user.page.keyboard

    def tab_to(role, name):
        target = user.find(role, name).first
        target.wait_for()
        for _ in range(60):
            if target.evaluate("element => element === document.activeElement"):
                return
            keyboard.press("Tab")
        pytest.fail(f"Tab never reaches {name}")

    user.open()
    tab_to("button", "To develop")
    with user.page.expect_navigation():
        keyboard.press("Enter")
    user.connected()
    typed = {"Candidate parameters": "24", "Share with the event": "17%", "Expected AUC": "0.8"}
    for name, text in typed.items():
        tab_to("textbox", name)
        keyboard.type(text)
    size = pg.plan.development_size(parameters=24, event_rate=0.17, auc=0.8)
    user.sees(f"{size['n_recommended'].value:,.0f} patients", within=".findings")
    tab_to("button", "Study file and Python")
    keyboard.press("Enter")
    tab_to("combobox", "Missing values")
    keyboard.type("multiple")
    user.page.locator(".q-manual-focusable--focused").wait_for()
    keyboard.press("Enter")
    user.sees('missing = "impute"', within="pre")
    tab_to("button", "Python")
    keyboard.press("Control+z")
    user.expect(user.page.locator("pre")).not_to_contain_text("impute")


@pytest.mark.slow
def test_the_example_is_one_click_away(user):
    user.start("Open the example")
    user.sees("developed in 2,982 patients")
    user.go("Calculator")
    user.click("Go to the downloads")
    assert "<script" in user.download("Calculator").read_text(encoding="utf-8")


@pytest.mark.slow
def test_an_outcome_from_dates_and_then_one_of_grades(user, app, tmp_path):
    patients = write_export(tmp_path, 300)[["RR", "gcs", "died"]]
    admitted = pd.Timestamp("2020-01-01") + pd.to_timedelta(patients.index, "D")
    ended = pd.Series(admitted + pd.to_timedelta(patients.index * 37 % 900 + 1, "D"))
    patients = patients.assign(admitted=admitted, last_seen=ended)
    patients["death_date"] = ended.where(patients.pop("died") == "Dead")
    patients.to_stata(tmp_path / "ward.dta", write_index=False)
    user.start("Develop")
    user.upload(tmp_path / "ward.dta")
    user.sees("300 rows")
    user.go("Outcome")
    user.click("Use this")
    user.expect(user.find("button", "From dates")).to_have_attribute("aria-pressed", "true")
    user.choose("Unit", "Days")
    user.type("Predict the risk by", "400")
    days = (patients["death_date"] - patients["admitted"]).dt.days
    user.expect(user.figure("Events")).to_have_text(str((days <= 400).sum()))

    user.click("Ordered grades")
    user.sees("Grades")
    user.choose("Outcome column", "gcs")
    user.go("Develop")
    user.find("checkbox", "RR").click()
    user.sees("not for grades or classes")
    user.click("Run")
    expected = pg.develop(patients, pg.Ordinal("gcs"), pg.ProportionalOdds("RR"))
    user.sees(estimate_text(next(iter(expected.estimates.values()))), within=".report")
