"""Every screen with awkward data, every option, and work that is cancelled."""

import time

import numpy as np
import pandas as pd
import psutil
import pytest
from running_app import HOSTILE, SECONDS

from prognos.study.kinds import KINDS, section_class

pytestmark = pytest.mark.slow

STUDY = """\
# Ours
[data.ward]
file = "ward.csv"  # from the clinic

[outcome]
column = "y"

[[analysis]]
kind = "develop"
formula = "x"
"""


def begin(user, text=STUDY, screen="analysis&item=0", **more):
    random = np.random.default_rng(0)
    x = random.normal(size=400)
    ward = pd.DataFrame({"x": x, "y": (x + random.logistic(size=400) > 0).astype(int), **more})
    ward.to_csv(user.app.folder / "ward.csv", index=False)
    (user.app.folder / "study.toml").write_text(text, encoding="utf-8")
    user.open(f"?study=study.toml&screen={screen}")


def fits_the_window(user):
    wide = "[document.documentElement, ...document.querySelectorAll('.pane, .scroll')]"
    return user.page.evaluate(f"{wide}.every(part => part.scrollWidth <= part.clientWidth)")


def test_every_key_of_every_analysis_has_a_field(user):
    begin(user, STUDY + "".join(f'[[analysis]]\nkind = "{kind}"\n' for kind in KINDS))
    # These exclude each other, so only the chosen way of naming a model has its fields.
    by_choice = {"risk", "score", "percent", "units", "outcome_kind"}
    for place, kind in enumerate(KINDS, 1):
        user.go("", 3 + place)
        user.page.wait_for_function("!document.querySelector('.pending')")
        folds = user.page.locator(".scroll .fold:not(.nested .fold) > * > .q-item")
        for number in range(folds.count()):
            folds.nth(number).click()
        for key in set(section_class(kind).model_fields) - by_choice:
            user.expect(
                user.page.locator(f"[data-key={key}]").first, f"{kind}: {key}"
            ).to_be_visible()
        assert fits_the_window(user), kind
    assert user.app.study()["analysis"][1:] == [{"kind": kind} for kind in KINDS]


def test_an_analysis_is_added_moved_and_removed(user, app):
    begin(user)
    user.click("Add an analysis")
    user.click("Validate a model")
    user.expect(user.find("combobox", "Model")).to_have_value("develop (from this study)")
    user.click("Move up")
    user.sees("develop", within="[data-key=model] .problem")
    assert [keys["kind"] for keys in app.study()["analysis"]] == ["validate", "develop"]
    user.click("Remove this analysis")
    user.sees("Nothing to download")
    assert app.study()["analysis"] == [{"kind": "develop", "formula": "x", "name": "develop"}]


def test_text_from_the_data_stays_text(user):
    formula = f"x + `{HOSTILE.replace('`', '``')}`"
    text = (
        STUDY.replace('"x"', f"'''{formula}'''") + f"resamples = 10\n[report]\ntitle = '{HOSTILE}'"
    )
    begin(user, text, **{HOSTILE: [HOSTILE, "<b>plain</b>"] * 200})
    user.click("Run")
    user.sees(HOSTILE, within=".report")
    for step in ("Develop", "Data", "Prepare", "Study file"):
        user.go(step)
        user.sees(HOSTILE)
        assert user.page.locator("[onerror], b:text-is('plain')").count() == 0
    user.open()
    user.sees(HOSTILE)
    assert user.page.title() == "prognos"


def test_a_very_wide_table_is_paged_and_searched(user):
    name = "a_very_long_name_of_a_gene_expression_measurement_"
    begin(user, **{f"{name}{number}": np.arange(400) % 7 for number in range(2000)})
    for step in ("Data", "Prepare", "Develop"):
        user.go(step)
        user.sees("of 2,00")
        assert fits_the_window(user), step
    user.find("textbox", "Find a predictor").fill("_1999")
    user.find("checkbox", f"{name}1999").click()
    user.expect(user.find("textbox", "Formula")).to_have_value(f"x + {name}1999")


@pytest.mark.parametrize(
    ("name", "content", "said"),
    [("empty.csv", b"", "empty"), ("broken.xlsx", b"\x00\x01not a workbook", "broken.xlsx")],
)
def test_a_wrong_file_is_refused_at_its_field(user, tmp_path, name, content, said):
    (tmp_path / name).write_bytes(content)
    user.start("Develop")
    user.upload(tmp_path / name)
    user.sees(said, within="[data-key=file] .problem")
    user.sees("cannot be read yet", within=".output")


def test_an_upload_replaces_nothing(user, app, tmp_path):
    begin(user, screen="data&item=ward")
    before = (app.folder / "ward.csv").read_bytes()
    (tmp_path / "ward.csv").write_text("x,y\n1,0\n2,1\n")
    user.upload(tmp_path / "ward.csv")
    user.sees("2 rows")
    assert (app.folder / "ward.csv").read_bytes() == before
    assert 'file = "ward-2.csv"  # from the clinic' in (app.folder / "study.toml").read_text()


def test_what_is_typed_just_before_the_tab_closes_is_saved(user, app):
    begin(user, screen="report")
    user.find("textbox", "Title").press_sequentially("Last words")
    user.page.close()
    deadline = time.monotonic() + SECONDS
    while app.study().get("report") != {"title": "Last words"}:
        assert time.monotonic() < deadline
        time.sleep(0.1)


def test_a_page_whose_app_has_stopped_takes_no_more_edits(user, app):
    begin(user, screen="report")
    user.find("textbox", "Title").wait_for()
    app.process.kill()
    user.expect(user.page.locator("#popup")).to_be_visible()
    user.expect(user.find("textbox", "Title")).to_be_hidden()


def test_landmarks_are_counted_as_rows(user):
    study = """
        outcome = { time = "years", status = "y", horizon = 1 }
        data.ward = { file = "ward.csv", id = "id", landmarks = [0, 1], visit_time = "visit" }
        analysis = [{ kind = "develop", formula = "x" }]
    """
    begin(user, study, "outcome", id=range(400), visit=0, years=[0.5, 1.5, 3, 3] * 100)
    user.expect(user.figure("Rows")).to_have_text("700")
    user.sees("700 rows at 2 landmarks", within=".flow")


def test_a_study_without_a_manuscript_offers_one(user, app):
    begin(user, STUDY + 'validation = "none"\nmeasures = ["auc"]\n', "report")
    user.click("Run")
    user.click("Write the manuscript for Word")
    assert user.download("Manuscript").suffix == ".docx"


def test_a_formula_may_start_as_in_excel_and_a_centre_be_random(user, app):
    begin(user, screen="prepare&item=ward", centre=list("abcdefgh") * 50)
    user.click("Add a column")
    user.type("Name", "double")
    user.type("Formula", "=x * 2")
    user.sees("double", within=".sheet")
    user.go("Develop")
    user.find("checkbox", "centre").click()
    user.choose("Shape of centre", "Random effect")
    user.sees("can understate how many are needed")
    assert app.study()["analysis"][0]["formula"] == "x + random(centre)"
    assert app.study()["data"]["ward"]["columns"] == {"double": "x * 2"}


def test_the_page_follows_another_editor(user, app):
    begin(user)
    (app.folder / "study.toml").write_text(STUDY + "formula = ")
    user.sees("cannot be read")
    (app.folder / "study.toml").write_text(STUDY + "sead = 1\n")
    user.sees("Did you mean 'seed'?")
    user.click("Clear “Sead”")
    user.expect(user.page.locator(".problem")).to_have_count(0)
    assert (app.folder / "study.toml").read_text() == STUDY


@pytest.mark.parametrize("stop", ["cancel", "kill"])
def test_long_work_shows_progress_and_can_be_stopped(user, app, stop):
    begin(user, STUDY + 'resamples = 100000\nshrink = "bootstrap"\n')
    user.click("Run")
    user.sees("develop", within=".progress")
    user.go("Data")
    user.sees("400 rows")
    children = psutil.Process(app.process.pid).children(recursive=True)
    working = [child for child in children if "resource_tracker" not in " ".join(child.cmdline())]
    assert working
    if stop == "cancel":
        user.click("Cancel")
        user.expect(user.find("button", "Run")).to_be_visible()
    else:
        app.process.kill()
    deadline = time.monotonic() + SECONDS
    while any(map(is_alive, working)):
        assert time.monotonic() < deadline
        time.sleep(0.1)
    assert not (app.folder / "study-results" / "report.html").exists()


def is_alive(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False
