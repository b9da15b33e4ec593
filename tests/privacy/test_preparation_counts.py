"""Counts taken midway through a preparation must not give back a small exclusion."""

import numpy as np
import pandas as pd
import pytest

import prognos as pg


@pytest.mark.parametrize("older", [0, 40], ids=["alone", "joined to a larger exclusion"])
def test_a_count_of_recoded_values_is_withheld(older, tmp_path):
    random = np.random.default_rng(0)
    export = pd.DataFrame({"sex": random.integers(1, 3, 300), "age": random.uniform(20, 80, 300)})
    export.loc[:2, "age"], export.loc[300 - older :, "age"] = 10, 95
    export["died"] = random.integers(0, 2, 300)
    patients = pg.prepare(
        export,
        recode={"sex": {1: "male", 2: "female"}},
        exclude={"Children": "age < 18 and sex in ('male', 'female')", "Over 90": "age > 90"},
    )
    recipe = pg.Logistic("age + sex")
    result = pg.develop(patients, pg.Binary("died"), recipe, validation=None, measures=["auc"])
    result.save(tmp_path / "usual.json")
    result.save(tmp_path / "strict.json", min_cell=10)
    assert "(300 values)" in (tmp_path / "usual.json").read_text(encoding="utf-8")
    strict = (tmp_path / "strict.json").read_text(encoding="utf-8")
    assert "recoded" in strict and "300 values" not in strict
