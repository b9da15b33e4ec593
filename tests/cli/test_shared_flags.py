"""A flag means the same in every command that has it."""

import json

import pandas as pd
import pytest

import prognos as pg


@pytest.mark.parametrize(
    "command",
    [
        "impact decision-rule {} --outcome y --model model.json --cuts 0.5 --decision treated",
        "compare-missing {} --outcome y --model model.json --strategies mean --measures brier",
    ],
)
def test_columns_points_a_model_at_the_table(prognos, ten_binary, command):
    table = ten_binary.assign(treated=[0, 1] * 5)
    table.to_csv("own.csv", index=False)
    table.assign(twice=2 * table["x"]).drop(columns="x").to_csv("other.csv", index=False)
    mapped = prognos(command.format("other.csv"), "--json", "--columns", "x=twice/2")
    assert mapped.out == prognos(command.format("own.csv"), "--json").out


def test_reliability_leaves_out_incomplete_rows_with_the_usual_flag(prognos):
    ratings = pd.DataFrame({"a": [0, 1, 1, 0, None], "b": [0, 1, 0, 0, 1]})
    ratings.to_csv("ratings.csv", index=False)
    line = "reliability ratings.csv --raters a b --min-cell 1"
    assert "--missing complete_cases" in prognos(line, status=2).err
    assert "2 ratings of 4 patients" in prognos(f"{line} --missing complete_cases").out


def test_curve_resamples_is_the_resamples_of_python(prognos):
    pg.datasets.gbsg().to_csv("gbsg.csv", index=False)
    line = "develop gbsg.csv --outcome status --formula age --validation none --measures ici --json"
    [record] = json.loads(prognos(f"{line} --curve-resamples 30").out)
    study = pg.datasets.gbsg(), pg.Binary("status"), pg.Logistic("age")
    expected = pg.develop(*study, validation=None, measures=["ici"], resamples=30)
    assert record["upper"] == pytest.approx(expected["ici"].upper)


def test_models_saves_a_model_or_the_list(prognos):
    prognos("models poon2008 --out poon.json")
    assert str(pg.load_model("poon.json")) == str(pg.load_model("poon2008"))
    assert "an input" in prognos("models poon.json --out poon.json --overwrite", status=2).err
    prognos("models --out catalogue")
    assert "poon2008" in set(pd.read_csv("catalogue/models.csv")["model"])


def test_two_imputations_of_a_study_keep_a_file_each(prognos, folder, ten_binary):
    ten_binary.assign(x=ten_binary["x"].mask(ten_binary.index == 3)).to_csv(
        "incomplete.csv", index=False
    )
    analysis = '[[analysis]]\nkind = "impute"\nimputations = {}\n'
    top = 'data.patients = "incomplete.csv"\nreport.figures = []\n'
    (folder / "study.toml").write_text(top + analysis.format(2) + analysis.format(3))
    prognos("run study.toml --out out")
    sizes = [len(pd.read_csv(f"out/imputations{ending}.csv")) for ending in ("", "-2")]
    assert sizes[0] < sizes[1]
