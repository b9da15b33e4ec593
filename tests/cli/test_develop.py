"""`prognos develop`: flags make the same recipe and validation as Python does."""

import json

import pytest

import prognos as pg
from prognos.study.recipe import RecipeKeys, ValidationKeys

BINARY, FOLLOWED = pg.Binary("y"), pg.TimeToEvent("t", "s", 5)
COMPETING = pg.TimeToEvent("t", "s", 5, competing_values=[2])


def test_flags_give_the_python_result(prognos):
    data = pg.datasets.path("pbc")
    line = f"develop {data} --time years --status status --horizon 5 --json --seed 4"
    line += " --selection backward --p 0.1 --keep sex --shrink heuristic --ties breslow"
    line += " --resamples 20 --missing complete_cases --measures auc calibration_slope"
    formula = "age + sex + log(bilirubin) + platelets"
    expected = pg.develop(
        pg.read_table(data),
        pg.TimeToEvent("years", "status", 5),
        pg.Cox(formula, ties="breslow").backward(p=0.1, keep=["sex"]).shrink(),
        validation=pg.Bootstrap(20),
        missing="complete_cases",
        measures=["auc", "calibration_slope"],
        seed=4,
    )
    rows = json.loads(prognos(line, "--formula", formula).out)
    assert [row["value"] for row in rows] == expected.table()["value"].tolist()


@pytest.mark.parametrize(
    ("keys", "outcome", "expected"),
    [
        ({}, BINARY, lambda: pg.Logistic("x")),
        ({}, FOLLOWED, lambda: pg.Cox("x")),
        ({}, COMPETING, lambda: pg.FineGray("x")),
        ({}, pg.Continuous("y"), lambda: pg.Linear("x")),
        (
            {"family": "weibull", "selection": "forward"},
            FOLLOWED,
            lambda: pg.Weibull("x").forward(),
        ),
        ({"family": "cause_specific_cox"}, COMPETING, lambda: pg.CauseSpecificCox("x")),
        ({"shrink": "bootstrap"}, BINARY, lambda: pg.Logistic("x").shrink("bootstrap")),
        ({"penalty": "firth"}, BINARY, lambda: pg.Logistic("x", penalty="firth")),
        ({"penalty": "lasso"}, FOLLOWED, lambda: pg.Cox("x", penalty=pg.Lasso())),
        (
            {"penalty": "ridge", "strength": 2},
            BINARY,
            lambda: pg.Logistic("x", penalty=pg.Ridge(2)),
        ),
        ({"family": "tree", "case_weight": 5}, BINARY, lambda: pg.Tree("x", case_weight=5)),
    ],
)
def test_keys_make_the_recipe(keys, outcome, expected):
    assert RecipeKeys(**keys).recipe("x", outcome) == expected()


@pytest.mark.parametrize(
    ("keys", "expected"),
    [
        ({"validation": "none"}, None),
        ({"validation": "bootstrap"}, pg.Bootstrap()),
        ({"folds": 5, "repeats": 2}, pg.CrossValidation(5, 2)),
        ({"split_by": "year", "split_at": "1990"}, pg.Split(by="year", at=1990)),
        ({"cohort": "centre"}, pg.LeaveCohortOut("centre")),
    ],
)
def test_keys_make_the_validation(keys, expected):
    assert ValidationKeys(**keys).scheme() == expected


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        ("--keep x", "--selection backward"),
        ("--ties breslow", "does not apply to logistic"),
        ("--family tree --shrink heuristic", "does not apply to tree"),
        ("--validation split --folds 3", "several validations"),
        ("--validation leave_cohort_out", "needs --cohort"),
        ("--resamples 1", "resamples must be"),
    ],
)
def test_a_flag_that_would_do_nothing_is_refused(prognos, flags, expected):
    assert expected in prognos(f"develop ten.csv --outcome y --formula x {flags}", status=2).err


def test_a_learner_is_reported_without_a_model_file(prognos, folder):
    line = f"develop {pg.datasets.path('nwtco')} --outcome relapse --formula stage+histology"
    run = prognos(f"{line} --family random_forest --n-estimators 5 --folds 2 --repeats 1 --out out")
    assert "no model file" in " ".join(run.out.split())
    assert (folder / "out/report.html").exists()
    assert not (folder / "out/model.json").exists()
