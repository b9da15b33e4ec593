"""One invented table, and every way into prognos that reads its outcome, predictors or risks."""

import re
from contextlib import contextmanager
from functools import cache

import numpy as np
import pandas as pd
import pytest

import prognos as pg

Y = pg.Binary("y")
BY_FIVE = pg.TimeToEvent("time", "event", horizon=5)
ALL_FOLLOW_UP = pg.TimeToEvent("time", "event", horizon=5, follow_up="all")
COMPETING = pg.TimeToEvent("time", "cause", horizon=5, event_value=1, competing_values=[2])
LEVEL = pg.Continuous("level")
FAMILIES = {
    pg.Logistic: Y,
    pg.Linear: LEVEL,
    pg.Cox: BY_FIVE,
    pg.Weibull: BY_FIVE,
    pg.FineGray: COMPETING,
    pg.CauseSpecificCox: COMPETING,
}
RECIPES = {"binary": pg.Logistic, "continuous": pg.Linear}
RECIPES |= {"survival": pg.Cox, "competing": pg.FineGray}
EVENTS = [Y, BY_FIVE, COMPETING]
BRIEF = {"measures": "calibration_slope"}


def each(name, values):
    """Parametrise over outcomes, families or verbs, under readable names."""
    names = [getattr(value, "__name__", None) or value.kind for value in values]
    return pytest.mark.parametrize(name, list(values), ids=names)


def shown(expected):
    """Equal to the four places shown."""
    return pytest.approx(expected, abs=5e-5)


@contextmanager
def refused(*named):
    """Expects a refusal that names each of these, and not as part of a longer word or number."""
    with pytest.raises(pg.PrognosError) as caught:
        yield
    message = str(caught.value)
    assert all(re.search(rf"(?<!\w){re.escape(one)}(?!\w)", message) for one in named), message


def patients(seed=0, size=90):
    """Every kind of outcome, with tied times; predictors x and g; risks p and q; six sites."""
    random, row = np.random.default_rng(seed), np.arange(size)
    x = random.normal(60, 10, size).round()
    risk = 1 / (1 + np.exp((60 - x) / 15))
    data = pd.DataFrame({"x": x, "g": random.choice(["a", "b", "c"], size), "p": risk.round(2)})
    return data.assign(
        q=(0.8 * risk + 0.2 * random.random(size)).round(2),
        y=(random.random(size) < risk).astype(int),
        level=random.normal(x, 10).round(1),
        time=np.ceil(random.exponential(3 / risk)).clip(max=8),
        cause=random.choice([0, 1, 1, 1, 2], size),
        event=lambda data: (data.cause == 1).astype(int),
        site=row % 6,
        arm=row % 2,
        month=row // 3,
        later=(row // 30 > row % 2).astype(int),
        year=row // 30,
    )


def fitted(data, outcome, recipe, **options):
    return pg.develop(data, outcome, recipe, validation=None, **BRIEF | options)


def coefficients(data, outcome, recipe):
    return fitted(data, outcome, recipe).table("coefficients").coefficient.tolist()


@cache
def model_of(kind):
    return fitted(patients(), FAMILIES[RECIPES[kind]], RECIPES[kind]("x + g")).model


# Verbs that fit a formula.


def develop(data, outcome, formula="x + g"):
    return fitted(data, outcome, RECIPES[outcome.kind](formula))


def develop_imputing(data, outcome, formula="x + g"):
    recipe = RECIPES[outcome.kind](f"{formula} + gappy")
    gappy = np.where(np.arange(len(data)) % 10 == 9, np.nan, np.cos(np.arange(len(data))))
    return fitted(data.assign(gappy=gappy), outcome, recipe, missing=pg.Impute(m=2))


def compare_recipes(data, outcome, formula="x + g"):
    family = RECIPES[outcome.kind]
    return pg.compare(data, outcome, family("p"), family(formula), validation=None, **BRIEF)


def extend(data, outcome, formula="x + g"):
    return pg.update(data, outcome, "q", add=formula, validation=None, **BRIEF)


def cluster_trial(data, outcome, formula="x + g"):
    return pg.impact.cluster_trial(data, outcome, arm="arm", cluster="site", covariates=formula)


def stepped_wedge(data, outcome, formula="x + g"):
    design = {"arm": "later", "cluster": "site", "period": "year"}
    return pg.impact.stepped_wedge(data, outcome, covariates=formula, **design)


# Verbs that score a model or a column of risks.


def validate(data, outcome, source=None):
    return pg.validate(data, outcome, given(source, outcome), **BRIEF)


def compare(data, outcome, source=None):
    return pg.compare(data, outcome, "q", given(source, outcome), **BRIEF)


def update(data, outcome, source=None):
    return pg.update(data, outcome, given(source, outcome), validation=None, **BRIEF)


def validate_cohorts(data, outcome, source=None):
    return pg.validate_cohorts(data, outcome, given(source, outcome), cohort="arm", **BRIEF)


def decision_rule(data, outcome, source=None):
    rule = {"cuts": [0.5], "actions": ["wait", "treat"], "treat": ["treat"], "decision": "arm"}
    return pg.impact.decision_rule(data, outcome, given(source, outcome), **rule)


def given(source, outcome):
    return model_of(outcome.kind) if source is None else source


# Others.


def predict(data, outcome):
    return model_of(outcome.kind).predict(data)


def impute(data, outcome):
    return pg.impute(data[["x", "g", *outcome.columns]], m=2, outcome=outcome)


def grow_tree(data, outcome):
    return fitted(data, outcome, pg.Tree("x + g"))


def time_series(data, outcome):
    return pg.impact.interrupted_time_series(data, outcome, time="month", start=15)


TRIALS = [cluster_trial, stepped_wedge]
FITTING = [develop, develop_imputing, compare_recipes, extend, *TRIALS]
SCORING = [validate, compare, update, validate_cohorts, decision_rule]
READING_PREDICTORS = [*FITTING, *SCORING, predict, impute, grow_tree]
READING_OUTCOMES = [*FITTING, *SCORING, impute, grow_tree, time_series]


def outcomes_for(verb, outcomes=(*EVENTS, LEVEL)):
    """Those of the outcomes that the verb takes."""
    if verb in (*TRIALS, time_series):
        return [one for one in outcomes if one.kind in ("binary", "continuous")]
    return [one for one in outcomes if verb is not decision_rule or one.kind == "binary"]


def curved():
    """Forty patients whose risk bends upwards."""
    x = np.arange(1, 41)
    return pd.DataFrame({"x": x, "y": (x % 3 == 0) | ((x > 30) & (x % 5 != 0))})
