"""The catalogue and the user's units, from the command line."""

import json

import numpy as np
import pandas as pd
import pytest

import prognos as pg
from prognos.cli.app import main


@pytest.fixture
def patients(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    random, size = np.random.default_rng(0), 300
    ranges = {"age": (30, 95), "urea": (5, 40), "respiratory_rate": (14, 36), "confusion": (0, 2)}
    ranges |= {"systolic_bp": (80, 160), "diastolic_bp": (50, 95), "site": (0, 2)}
    table = pd.DataFrame({name: random.integers(*ends, size) for name, ends in ranges.items()})
    table["died"] = (random.random(size) < table.urea / 60).astype(int)
    table.to_csv("patients.csv", index=False)
    return table


def test_a_search_and_a_table(patients, capsys):
    assert main(["models", "fibrillation", "--json"]) == 0
    found = json.loads(capsys.readouterr().out)
    assert [row["model"] for row in found] == ["cha2ds2-vasc", "has-bled"]
    assert main(["models", "--data", "patients.csv"]) == 0
    complete, _, nearly = capsys.readouterr().out.partition("It lacks some for:")
    assert {"curb65", "crb65"} <= set(complete.split()) and "qsofa" not in complete
    assert "gcs" in nearly


@pytest.mark.parametrize("command", ["validate", "compare", "cohorts"])
def test_units_are_converted(patients, command):
    more = {"validate": [], "compare": ["crb65"], "cohorts": ["--cohort", "site"]}[command]
    words = [command, "patients.csv", "--outcome", "died", "--model", "curb65", *more]
    assert main([*words, "--units", "urea=mg/dL BUN", "--measures", "auc", "--out", "out"]) == 0
    [result] = pg.load_results("out/results.json")
    found = result["auc", "CURB-65"] if command == "compare" else result["auc"]
    converted = patients.assign(urea=patients.urea / 2.801)
    model, outcome = pg.load_model("curb65"), pg.Binary("died")
    if command == "cohorts":
        expected = pg.validate_cohorts(converted, outcome, model, cohort="site", measures="auc")
    else:
        expected = pg.validate(converted, outcome, model, measures="auc")
    assert found.value == pytest.approx(expected["auc"].value)
