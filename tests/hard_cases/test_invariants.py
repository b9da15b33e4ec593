"""What must change nothing, in every family. Resamples as counts: see development/."""

from dataclasses import replace

import every_verb
import numpy as np
import pandas as pd
import pytest
from every_verb import each, patients
from hypothesis import given, settings
from hypothesis import strategies as st

import prognos as pg

# By the horizon, some draws have a level without a competing event, which is refused.
FAMILIES = every_verb.FAMILIES | {
    pg.CauseSpecificCox: replace(every_verb.COMPETING, follow_up="all")
}
FORMULA = "rcs(x, 3) + g + log(q)"
RECIPES = {
    "plain": lambda family: family(FORMULA),
    "selected": lambda family: family(FORMULA).backward(keep="x").shrink("heuristic"),
    "ridge": lambda family: family("x + log(q)", penalty=pg.Ridge(0.1)),
}
SEEDS, UNITS = st.integers(0, 1000), st.integers(-8, 8).map(lambda power: 3.7 * 10.0**power)
few = settings(max_examples=4)
drawn = {"seed": SEEDS, "name": st.sampled_from(list(RECIPES))}
pytestmark = each("family", FAMILIES)


def analysis(data, outcome, recipe):
    """Each patient's prediction, then every measure of the model with its error."""
    model = pg.develop(data, outcome, recipe, validation=None, measures="calibration_slope").model
    table = pg.validate(data, outcome, model, resamples=0).table()
    return model.predict(data).sort_index().to_numpy(), table[["value", "se"]].to_numpy()


def assert_same(one, other):
    for found, expected in zip(one, other, strict=True):
        np.testing.assert_allclose(found, expected, rtol=1e-5, atol=1e-6)


@few
@given(**drawn)
def test_row_order(family, seed, name):
    data, outcome, recipe = patients(seed), FAMILIES[family], RECIPES[name](family)
    shuffled = data.sample(frac=1, random_state=seed)
    assert_same(analysis(shuffled, outcome, recipe), analysis(data, outcome, recipe))


@few
@given(**drawn, of_time=UNITS, of_x=UNITS)
def test_units_of_time_and_of_predictors(family, seed, name, of_time, of_x):
    data, outcome, recipe = patients(seed), FAMILIES[family], RECIPES[name](family)
    expected = analysis(data, outcome, recipe)
    data = data.assign(time=data.time * of_time, x=(32 - data.x) * of_x, q=data.q * of_x)
    if isinstance(outcome, pg.TimeToEvent):
        outcome = replace(outcome, horizon=outcome.horizon * of_time)
    assert_same(analysis(data, outcome, recipe), expected)


@few
@given(**drawn, levels=st.permutations("abc"))
def test_level_order(family, seed, name, levels):
    data, outcome, recipe = patients(seed), FAMILIES[family], RECIPES[name](family)
    reordered = data.assign(g=pd.Categorical(data.g, levels))
    assert_same(analysis(reordered, outcome, recipe), analysis(data, outcome, recipe))


@few
@given(**drawn)
def test_save_and_load(family, tmp_path_factory, seed, name):
    data, folder = patients(seed), tmp_path_factory.mktemp("saved")
    options = {"validation": None, "measures": "calibration_slope"}
    result = pg.develop(data, FAMILIES[family], RECIPES[name](family), **options)
    result.model.save(folder / "model.json", min_cell=1 if len(result.model.parts) > 1 else None)
    result.save(folder / "results.json")
    new = patients(seed + 1)
    assert pg.load_model(folder / "model.json").predict(new).equals(result.model.predict(new))
    [loaded] = pg.load_results(folder / "results.json")
    assert loaded.estimates == result.estimates
    assert loaded.table("coefficients").coefficient.tolist() == pytest.approx(
        result.table("coefficients").coefficient.tolist(), rel=1e-15
    )
