"""Formulas, knots and design matrices."""

import numpy as np
import pandas as pd
import pytest
import r_answers

from prognos import PrognosError
from prognos.data.columns import read_columns
from prognos.expressions.basis import design_matrix, learn_basis
from prognos.expressions.formula import parse_formula
from prognos.expressions.shapes import power_columns
from prognos.expressions.tree import Name

FITS = r_answers.cases("fits")
DATA = pd.DataFrame(
    {
        "x": np.arange(1.0, 13),
        "z": [3, 1, 2] * 4,
        "g": ["a", "b", "c", "c"] * 3,
        "s": ["f", "m"] * 6,
        "age (years)": np.arange(12.0),
        "x-ray": [0, 1] * 6,
    }
)


def design(text, data=DATA):
    formula = parse_formula(text, data.columns)
    columns = read_columns(data, formula.predictors)
    basis = learn_basis(formula, columns)
    matrix = design_matrix(basis.columns, columns, size=len(data))
    return basis, pd.DataFrame(matrix, columns=[column.name for column in basis.columns])


@pytest.mark.parametrize("name", [name for name in FITS if name.startswith("knots_")])
def test_knots_and_spline_columns_are_those_of_hmisc(name):
    case = FITS[name]
    data, column = r_answers.rows(case), case["inputs"]["column"]
    for count in (3, 5, 4):
        basis, matrix = design(f"rcs({column}, {count})", data)
        expected = case["expected"]["knots"][f"k{count}"]
        assert list(basis.knots[column]) == r_answers.near(case, expected)
        assert bool(basis.notes) == (len(expected) < count)
    assert matrix[:10].to_numpy() == r_answers.near(case, np.array(case["expected"]["basis_k4"]))


@pytest.mark.parametrize("name", ["logistic_rcs5", "logistic_interaction", "cox_efron"])
def test_columns_are_named_and_ordered_as_in_r(name):
    case = FITS[name]
    _, matrix = design(case["inputs"]["formula"].split("~")[1], r_answers.rows(case))
    assert list(matrix) == [term for term in case["expected"]["coef"] if term != "Intercept"]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("1", []),
        ("x + x^2 + x", ["x", "x^2"]),
        ("x*s", ["x", "s=m", "x:s=m"]),
        ("(x + z)*s", ["x", "z", "s=m", "x:s=m", "z:s=m"]),
        ("x:s", ["x:s=f", "x:s=m"]),
        ("g:s", ["g=b:s=f", "g=c:s=f", "g=a:s=m", "g=b:s=m", "g=c:s=m"]),
        ("rcs(x, 3) + s + x:s", ["x", "x'", "s=m", "x:s=m"]),
        ("category(z, reference=2) + factor(g, 'c')", ["z=1", "z=3", "g=a", "g=b"]),
        ("z + x > 5 + (g == 'a')", ["z", "x > 5", 'g == "a"']),
        ("I(x * z) + (x - 5)^2 + x/z^2 + (x + 1)", ["x * z", "(x - 5)^2", "x / z^2", "x + 1"]),
        ("cut(x, 4, 8)", ["4 <= x < 8", "x >= 8"]),
        ("age (years) + x-ray + x", ["age (years)", "x-ray", "x"]),
        ("fp(x) + shape(z)", ["x", "z"]),
    ],
)
def test_columns_of_a_formula(text, expected):
    assert list(design(text)[1]) == expected


def test_terms_know_their_kind_and_margins():
    basis, matrix = design("rcs(x, [2, 6, 10])*s + cut(x, 4) + fp(z)")
    assert [(term.name, term.kind) for term in basis.terms] == [
        ("rcs(x, 2, 6, 10)", "spline"),
        ("s", "category"),
        ("cut(x, 4)", "cut"),
        ("z", "fp"),
        ("x:s", "interaction"),
    ]
    assert basis.terms[0].factors < basis.terms[-1].factors
    assert [column.nonlinear for column in basis.terms[-1].columns] == [False, True]
    assert matrix["x >= 4"].tolist() == [0] * 3 + [1] * 9
    assert matrix["x':s=m"][3] == (4 - 2) ** 3 / 64


def test_a_spline_is_the_same_at_any_scale():
    plain = design("rcs(x, 3)")[1]["x'"].to_numpy()
    assert design("rcs(x, 3)", DATA.assign(x=DATA.x + 1e9))[1]["x'"].to_numpy() == pytest.approx(
        plain
    )
    tiny = design("rcs(x, 3)", DATA.assign(x=DATA.x * 1e-9))[1]["x'"].to_numpy()
    assert tiny * 1e9 == pytest.approx(plain)


def test_a_conditional_predictor_is_learned_and_needed_only_where_it_applies():
    data = pd.DataFrame({"parous": [1] * 20 + [0] * 5, "interval": [*range(1, 21), *[None] * 4, 0]})
    basis, matrix = design("parous + when(parous, rcs(log(interval), 3))", data)
    assert basis.knots["log(interval)"][0] == np.log(5)
    assert not matrix[20:].to_numpy().any()
    formula = parse_formula("when(parous, interval)")
    assert not formula.missing_values(read_columns(data, data.columns))["interval"].any()
    assert "Add the term (parous)" in design(formula.text, data)[0].notes[0]


def test_fractional_powers():
    assert [column.name for column in power_columns(Name("x"), [0, 2, 2])] == [
        "log(x)",
        "x^2",
        "x^2 * log(x)",
    ]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("x + open('mark','w')", "no function 'open'"),
        ("y ~ x", "only the predictors"),
        ("", "write '1'"),
        ("x - 1", "cannot subtract"),
        ("2*x", "uses no column"),
        ("x + ", "a term on each side"),
        ("(x + z)^2", "write a.b for interactions"),
        ("x + rcs(x, 3)", "holds 'x' twice"),
        ("rcs(x, 2)", "Write it as in"),
        ("rcs(x, [5, 3, 9])", "must rise"),
        ("rcs(g, 3)", "'g' is used as a number"),
        ("log(rcs(x, 3))", "outermost"),
        ("fp(x):s", "cannot be part of an interaction"),
        ("category(g, 'd')", "no level 'd'.*a, b, c"),
        ("s == 'M'", "no level 'M'"),
        ("log(x - 1)", "undefined in row 1"),
    ],
)
def test_refusals(text, message):
    with pytest.raises(PrognosError, match=message):
        design(text)


def test_a_missing_value_is_refused_in_the_users_row():
    columns = {"x": np.array([1, np.nan])}
    basis = learn_basis(parse_formula("log(x)"), columns)
    with pytest.raises(PrognosError, match="row 8, because x is missing"):
        design_matrix(basis.columns, columns, rows=np.array([3, 7]))
