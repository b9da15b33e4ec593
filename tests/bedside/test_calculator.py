"""The calculator, in a browser the size of a phone, against `predict`."""

import numpy as np
import pandas as pd
import pytest
from export_cases import HOSTILE, NAMES, blank_as_none, case
from scipy.special import expit

import prognos as pg


@pytest.fixture(scope="module")
def phone(browser):
    return browser.new_page(viewport={"width": 320, "height": 640})


@pytest.fixture
def opened(phone, tmp_path):
    """Opens a model's calculator. Afterwards, it must have fetched nothing and logged no error."""
    file, seen = tmp_path / "calculator.html", []
    listeners = {
        "request": lambda request: seen.append(request.url),
        "pageerror": lambda error: seen.append(str(error)),
        "console": lambda message: seen.append(message.text),
    }
    for event, listener in listeners.items():
        phone.on(event, listener)

    def open_page(model, **options):
        phone.goto(pg.export(model, file, **options).as_uri())
        return phone

    yield open_page
    for event, listener in listeners.items():
        phone.remove_listener(event, listener)
    assert seen == [file.as_uri()]


def type_in(page, *answers):
    for answer in answers:
        page.keyboard.press("Tab")
        page.keyboard.type(answer)


def fill(page, **answers):
    """By the inputs' names."""
    names = page.evaluate("model.fields.map((field) => field.name)")
    for name, answer in answers.items():
        control = page.locator(f"#input-{names.index(name)}")
        if control.get_attribute("role") == "radiogroup":
            control.get_by_label(answer, exact=True).click()
        else:
            control.fill(str(answer))


def reasons(page):
    rows = page.locator("#contributions tr").all()
    return [
        " ".join(row.text_content().replace("+", " +").replace("−", " −").split()) for row in rows
    ]


def shown_value(page):
    return float(page.get_attribute("#result", "data-value"))


def fits_the_screen(page):
    return page.evaluate("document.documentElement.scrollWidth <= innerWidth")


@pytest.mark.parametrize("name", NAMES)
def test_the_calculator_matches_predict(opened, name):
    example = case(name)
    page = opened(example.model, fill_in=example.fill_in)
    cells = [["" if cell is None else str(cell) for cell in row] for row in example.rows]
    example.check(
        map(blank_as_none, page.evaluate("rows => rows.map((row) => calculate(row))", cells))
    )
    assert fits_the_screen(page)


def test_by_keyboard_alone_with_inputs_that_do_not_apply(opened):
    model = pg.load_model("poon2008")
    page = opened(model)
    assert page.inner_text("#result") == "–"
    for key in ("Tab", "ArrowDown", "Tab", *"27,5", "Tab", "ArrowDown", "Tab", "Space"):
        page.keyboard.press(key)
    woman = {"ethnicity": "black", "bmi": 27.5, "mother_pe": 1, "parous": 0, "previous_pe": np.nan}
    assert shown_value(page) == pytest.approx(model.predict(pd.DataFrame([woman]))[0], abs=1e-12)
    assert (
        page.get_by_label("Pre-eclampsia in a previous pregnancy").get_by_label("No").is_disabled()
    )
    assert page.locator("#result").bounding_box()["y"] < 640
    page.keyboard.press("ArrowDown")
    assert page.inner_text("#problem") == "Still needed: Pre-eclampsia in a previous pregnancy."
    page.click("text=Next patient")
    assert page.inner_text("#problem") == "Enter what is known."


def test_interval_range_check_and_contributions(opened, ten_binary):
    model = pg.develop(ten_binary, pg.Binary("y"), pg.Logistic("x"), validation=None).model
    page = opened(model, min_cell=1)
    type_in(page, "2")
    x = np.array([1, 2 - model.parts[0].coefficients[0].centre])
    margin = 1.959964 * np.sqrt(x @ np.array(model.parts[0].covariance) @ x)
    low, high = expit(-2.9903 + 2 * 0.5437 + np.array([-margin, margin]))
    assert page.inner_text("#result") == "13.0%"
    assert page.inner_text("#interval") == f"95% confidence interval {low:.1%} to {high:.1%}"
    assert reasons(page) == ["x 2, against 5.5 −37.0"]  # the risk at the median is 50%
    page.keyboard.type("0")
    assert "Outside the model's range, 1 to 10" in page.inner_text("#patient")
    page.keyboard.type(",000")
    assert page.inner_text("#caution") == "No result: x must be a number, such as 12.5."
    assert (page.inner_text("#result"), page.inner_text("#interval")) == ("–", "")


def test_hostile_labels_stay_text(opened):
    model = case("hostile").model
    page = opened(model)
    fill(page, ward=HOSTILE[0])
    page.fill("#input-1", "4")
    assert page.text_content("h1") == model.name
    assert page.locator(".buttons span").all_text_contents() == HOSTILE
    assert page.inner_text("#class") == f"Risk class: {HOSTILE[1]}"
    assert page.inner_text("#action") == HOSTILE[1]
    assert HOSTILE[0] in page.inner_text("#contributions")
    assert page.locator("img, b").count() == 0
    assert fits_the_screen(page)


def test_filled_in_values_are_shown(opened):
    page = opened(pg.Equation.logistic("-1 + x + z", fill_in={"x": 0.25, "z": 0}), fill_in=True)
    assert page.inner_text("#result") == "–"
    type_in(page, "", "0.75")
    assert shown_value(page) == 0.5
    assert page.inner_text("#input-0-hint") == "Left empty: taken as 0.25"


def test_a_date_is_entered_as_a_date(opened, ten_binary):
    patients = ten_binary.assign(seen=pd.date_range("2020-03-01", periods=10, freq="30D"))
    model = pg.develop(patients, pg.Binary("y"), pg.Logistic("seen"), validation=None).model
    page = opened(model, min_cell=1)
    page.get_by_label("Seen", exact=True).fill("2020-04-30")
    assert shown_value(page) == pytest.approx(model.predict(patients)[2], abs=1e-12)
    assert page.inner_text("#input-0-hint") == "2020-03-01 to 2020-11-26"
