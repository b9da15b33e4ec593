import json

import numpy as np
import pandas as pd
import pytest

import prognos as pg
from prognos.results.result import Estimates


@pytest.fixture
def result():
    table = pd.DataFrame(
        {
            "ratio": [0.1 + 0.2, np.inf, np.nan],
            "patients": [1, 2, 3],
            "note": ["é", None, "inf"],
            "flag": [True, False, True],
            "band": pd.Categorical(["low", "high", None], ["low", "high"], ordered=True),
            "day": pd.to_datetime(["2020-01-01", None, "2021-02-03"]),
            "count": pd.array([1, None, 3], dtype="Int64"),
        }
    )
    pooled = pg.Estimate(0.7, 0.1, -np.inf, np.inf, tau2=0.0, prediction_interval=(0.1, 0.9))
    return pg.Result(
        "validation",
        "A title",
        estimates=Estimates(auc=pooled, slope=pg.Estimate.undefined("constant risks")),
        apparent=Estimates(auc=pg.Estimate(0.0)),
        groups={"men": Estimates(auc=pg.Estimate(1 / 3, p=0.0, method="DeLong"))},
        tables={"plain": table, "indexed": table.set_index("patients"), "empty": table[:0]},
        patient_tables={"risks": pd.DataFrame({"secret": [0.123456]})},
        notes=["a note"],
        methods=["A method."],
        facts={"patients": np.int64(3), "cuts": [0.1, np.inf], "horizon": None},
    )


def test_a_result_comes_back_whole_except_for_its_patients(result, tmp_path):
    pg.save_results([result, result], tmp_path / "results.json", min_cell=1)
    text = (tmp_path / "results.json").read_text(encoding="utf-8")
    json.loads(text, parse_constant=pytest.fail)
    assert "secret" not in text
    _, loaded = pg.load_results(tmp_path / "results.json")
    for part in ("analysis", "title", "estimates", "apparent", "groups", "notes", "facts"):
        assert getattr(loaded, part) == getattr(result, part)
    for name, table in result.tables.items():
        pd.testing.assert_frame_equal(loaded.table(name), table, check_exact=True)


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda text: text[:200], "damaged"),
        (lambda text: "[" * 100_000, "damaged"),
        (lambda text: "[]", "not a prognos results file"),
        (lambda text: text.replace('"version": 1', '"version": 2'), "version 2"),
        (lambda text: text.replace('"notes"', '"nodes"'), "'notes' is missing"),
        (lambda text: text.replace('"se": 0.1', '"se": "x"'), "damaged"),
        (lambda text: text.replace('"float64"', '"nonsense"'), "damaged"),
    ],
)
def test_damaged_files_are_refused(result, tmp_path, damage, message):
    path = tmp_path / "results.json"
    result.save(path, min_cell=1)
    path.write_text(damage(path.read_text(encoding="utf-8")), encoding="utf-8")
    with pytest.raises(pg.PrognosError, match=message):
        pg.load_results(path)


def test_an_absent_file_is_refused(tmp_path):
    with pytest.raises(pg.PrognosError, match="Cannot read"):
        pg.load_results(tmp_path / "none.json")
