"""Hopeless data and wrong options give a refusal, or figures with reasons, and never a warning."""

import inspect
from contextlib import nullcontext, suppress
from functools import partial

import numpy as np
import pandas as pd
import pytest
from every_verb import BRIEF, FAMILIES, Y, each, fitted, patients, refused
from hypothesis import example, given, settings
from hypothesis import strategies as st

import prognos as pg

pytestmark = pytest.mark.filterwarnings("error")

SCHEMES = [None, pg.Bootstrap(8), pg.CrossValidation(3, 1), pg.Split(), pg.LeaveCohortOut("arm")]
FAULTS = {
    "few rows": lambda data: data,
    "one event": lambda data: data.assign(cause=data.index == 0, y=data.index == 0, time=5),
    "all tied": lambda data: data.assign(time=5),
    "only events": lambda data: data.assign(cause=1, y=data.index > 0),
    "censored early": lambda data: data.assign(time=data.time.where(data.cause > 0, 1)),
    "one risk": lambda data: data.assign(p=0.3),
    "certain risks": lambda data: data.assign(p=data.p.round()),
    "huge": lambda data: data.assign(x=data.x * 1e27, level=data.level * 1e27),
    "tiny": lambda data: data.assign(x=data.x * 1e-50, level=data.level * 1e-50),
}
STEPS = {
    "plain": lambda family: family("x"),
    "selected": lambda family: family("x + g").backward().shrink(),
    "penalised": lambda family: family("x + g", penalty=pg.Ridge(0.1)),
    "tree": lambda family: pg.Tree("x + g", min_leaf=1),
}


def assert_figures_or_reasons(verb, *arguments, may_refuse=True, **options):
    with suppress(pg.PrognosError) if may_refuse else nullcontext():
        table = verb(*arguments, jobs=1, **options).table()
        assert not np.isinf(table.select_dtypes(float)).any(axis=None)
        assert (table.note != "")[table.value.isna()].all()
        assert may_refuse or table.value.notna().any()


@each("family", FAMILIES)
@settings(max_examples=12)
@given(
    size=st.sampled_from(range(12, 0, -1)),
    seed=st.integers(0, 1000),
    fault=st.sampled_from(list(FAULTS)),
    steps=st.sampled_from(list(STEPS)),
    scheme=st.sampled_from(SCHEMES),
    may_refuse=st.just(True),
)
@example(size=12, seed=0, fault="few rows", steps="plain", scheme=SCHEMES[1], may_refuse=False)
@example(size=12, seed=0, fault="all tied", steps="plain", scheme=None, may_refuse=False)
@example(size=12, seed=0, fault="huge", steps="penalised", scheme=None, may_refuse=False)
@example(size=12, seed=0, fault="few rows", steps="plain", scheme=SCHEMES[4], may_refuse=True)
def test_hopeless_data(family, size, seed, fault, steps, scheme, may_refuse):
    data = FAULTS[fault](patients(seed, size)).assign(event=lambda data: data.cause == 1)
    outcome, recipe = FAMILIES[family], STEPS[steps](family)
    check = partial(assert_figures_or_reasons, may_refuse=may_refuse)
    check(pg.develop, data, outcome, recipe, validation=scheme, resamples=0)
    check(pg.validate, data, outcome, "p", resamples=0)
    check(pg.compare, data, outcome, "p", "q")
    check(pg.update, data, outcome, "q", validation=scheme, **BRIEF)


def test_a_penalised_weibull_model_is_bootstrapped_with_one_event():
    data = FAULTS["one event"](patients(0, 12)).assign(event=lambda data: data.cause == 1)
    outcome, recipe = FAMILIES[pg.Weibull], STEPS["penalised"](pg.Weibull)
    assert_figures_or_reasons(pg.develop, data, outcome, recipe, validation=pg.Bootstrap(8))


def test_numbers_that_would_overflow_are_refused():
    with refused("'x'", "row 1", "too large"):
        fitted(patients().assign(x=lambda data: data.x * 1e300), Y, pg.Logistic("x"))
    with refused("'x'", "too extreme"):
        fitted(patients().assign(x=lambda data: data.x * 1e-300), Y, pg.Logistic("x"))


def test_a_recipe_must_suit_the_outcome(ten_followed):
    ten_followed.loc[2, "event"] = 2
    competing = pg.TimeToEvent("time", "event", horizon=5, event_value=1, competing_values=[2])
    with pytest.raises(pg.PrognosError, match="FineGray or CauseSpecificCox"):
        fitted(ten_followed, competing, pg.Cox("x"))
    with pytest.raises(pg.PrognosError, match="Use Logistic"):
        fitted(ten_followed, pg.Binary("x"), pg.Cox("r"))
    with pytest.raises(pg.PrognosError, match="'x' is the outcome"):
        fitted(ten_followed, pg.Binary("x"), pg.Logistic("r + x"))


def test_there_must_be_something_to_penalise():
    with refused("no predictors"):
        fitted(patients(), pg.Continuous("level"), pg.Linear("1", penalty=pg.Ridge()))


def test_an_estimate_serves_as_a_number_unless_it_is_undefined(ten_binary):
    result = pg.validate(ten_binary.assign(p=0.3), Y, "p", measures=["auc", "calibration_slope"])
    auc, slope = (result[name] for name in result)
    assert (float(auc), f"{auc:.2f}", f"{slope:.2f}") == (0.5, "0.50", str(slope))
    with refused("undefined", "same prediction"):
        float(slope)


WRONG = ["nonsense", -2.5, np.nan, [[1, 2], [3]], {"a": 1}, pd.Series([3, 4]), object(), 10**400]
DATA = patients()
CALLS = {
    pg.develop: ((DATA, Y, pg.Logistic("x")), {"validation": None, **BRIEF}),
    pg.validate: ((DATA, Y, "p"), BRIEF),
    pg.compare: ((DATA, Y, "p", "q"), BRIEF),
    pg.update: ((DATA, Y, "p"), {"validation": None, **BRIEF}),
    pg.validate_cohorts: ((DATA, Y, "p"), {"cohort": "arm", **BRIEF}),
    pg.Logistic: (("x",), {}),
    pg.Cox: (("x",), {}),
    pg.Bootstrap: ((), {}),
    pg.CrossValidation: ((), {}),
}


@each("call", CALLS)
def test_a_wrong_value_of_any_argument_is_refused(call):
    arguments, options = CALLS[call]
    names = inspect.signature(call).parameters
    for wrong in WRONG:
        for place in range(len(arguments)):
            with suppress(pg.PrognosError):  # a formula is only read once there are data
                call(*arguments[:place], wrong, *arguments[place + 1 :], **options)
                assert wrong == "nonsense" and call in (pg.Logistic, pg.Cox)
        for name in list(names)[len(arguments) :]:
            if name not in ("progress", "names"):  # anything is true or false, or can be a name
                with pytest.raises(pg.PrognosError):
                    call(*arguments, **options | {name: wrong})
                    pytest.fail(f"{name} took {wrong!r}")
