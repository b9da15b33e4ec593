"""Numbers, tables and references as they are printed."""

import numpy as np
import pandas as pd
import pytest

from prognos import Estimate
from prognos.presentation import wording
from prognos.presentation.blocks import Table
from prognos.presentation.formats.word import laid_out
from prognos.presentation.manuscript.compose import cited_in
from prognos.presentation.tables import estimates_table, frame_table, to_csv


@pytest.mark.parametrize(
    ("numbers", "text"),
    [
        ((0.7012, 0.6549, 0.75), "0.701 (0.655 to 0.750)"),
        ((1.5, 0.98, 2.31), "1.50 (0.98 to 2.31)"),
        ((-1e-17, -0.2, 0.2), "0.000 (−0.200 to 0.200)"),
        ((1.0004, 1.0002, 1.0006), "1.0004 (1.0002 to 1.0006)"),
        ((5.437e-10, 1e-10, 9e-10), "5.44e−10 (1.00e−10 to 9.00e−10)"),
        ((2.0, 0.5, np.inf), "2.00 (0.50 to ∞)"),
        ((12345.6, None, None), "12,346"),
        ((np.nan, 0, 1), "–"),
    ],
)
def test_an_interval_has_the_digits_that_tell_its_limits_apart(numbers, text):
    assert wording.with_interval(*numbers) == text


def test_a_small_share_is_not_printed_as_zero():
    assert [wording.percent(x) for x in (0, 0.00002, 0.1234)] == ["0.0%", "0.0020%", "12.3%"]


def test_a_frame_gets_plain_headings_and_joined_intervals():
    frame = pd.DataFrame(
        {
            "term": ["x"], "patients": [1200], "mean_risk": [0.25], "se": [0.01], "lower": [0.2],
            "upper": [0.3], "ratio": [2.0], "ratio_lower": [1.0], "ratio_upper": [4.0],
            "p": [1e-9], "kept": [True], "note": [""],
        }
    )  # fmt: skip
    assert frame_table("t", "", frame, percent=["mean_risk"]).cells.to_dict("records") == [
        {
            "Term": "x",
            "Patients": "1,200",
            "Mean risk (95% CI)": "25.0% (20.0 to 30.0)",
            "SE": "0.010",
            "Ratio (95% CI)": "2.00 (1.00 to 4.00)",
            "P": "< 0.001",
            "Kept": "Yes",
        }
    ]


def test_an_undefined_estimate_gives_its_reason():
    columns = {"A": {"auc": Estimate(0.8)}, "B": {"brier": Estimate.undefined("No events")}}
    table = estimates_table("t", "", columns)
    assert table.cells.to_numpy().tolist() == [
        ["AUC", "0.800", "–"],
        ["Brier score", "–", "undefined ᵃ"],
    ]
    assert table.footnotes == ("ᵃ No events.",)


def test_text_never_becomes_a_spreadsheet_formula():
    table = pd.DataFrame({"=a": ["=1+1", " @x", "-2+3", "+1", "-2.5", "b"], "n": -1.5})
    lines = to_csv(table).removeprefix("\ufeff").splitlines()
    assert [line.split(",")[0] for line in lines] == [
        "'=a", "'=1+1", "' @x", "'-2+3", "'+1", "-2.5", "b",
    ]  # fmt: skip
    assert lines[1].endswith(",-1.5")


def test_only_cited_works_are_listed():
    text = "Fine and Gray 1999; Uno et al. (2011); a Cox model in 1972 patients; van Buuren 2011."
    assert [reference.split()[0] for reference in cited_in(text)] == ["Fine", "Uno", "van"]


def test_a_crowded_table_keeps_each_interval_on_one_line():
    def layout(columns):
        cells = pd.DataFrame([["Slope", *["−0.123 (−0.456 to 0.789)"] * columns]]).rename(
            columns=str
        )
        return laid_out(Table("name", "Caption.", cells), [False, *[True] * columns])

    (_, row), is_crowded = layout(2)
    assert (row[1], is_crowded) == ("−0.123 (−0.456 to 0.789)", False)
    (_, row), is_crowded = layout(5)
    assert (row[1].split(" "), is_crowded) == (["−0.123", "(−0.456\xa0to\xa00.789)"], True)
