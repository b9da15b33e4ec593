"""The query, run in each database, against `predict`."""

import sqlite3
from contextlib import closing

import duckdb
import pytest
from export_cases import NAMES, case

import prognos as pg


@pytest.fixture(params=["sqlite", "duckdb", "postgresql"])
def database(request):
    if request.param == "postgresql":
        connection = request.getfixturevalue("postgresql")
        connection.execute("DROP TABLE IF EXISTS patients")
        yield request.param, connection
    else:
        with closing((sqlite3 if request.param == "sqlite" else duckdb).connect(":memory:")) as own:
            yield request.param, own


def column_type(cells):
    kinds = {type(cell) for cell in cells if cell is not None}
    if str in kinds:
        return "TEXT"
    return "BOOLEAN" if kinds == {bool} else "INTEGER" if kinds == {int} else "DOUBLE PRECISION"


def results_of(database, folder, model, columns, rows, **options):
    dialect, connection = database
    types = [column_type(cells) for cells in zip(*rows, strict=True)]
    quoted = ['"' + name.replace('"', '""') + '"' for name in columns]
    declared = ", ".join(map(" ".join, zip(quoted, types, strict=True)))
    connection.execute(f"CREATE TABLE patients (id INTEGER, {declared})")
    marks = ", ".join(["%s" if dialect == "postgresql" else "?"] * (1 + len(columns)))
    cells = [
        str(cell) if kind == "TEXT" and cell is not None else cell
        for number, row in enumerate(rows)
        for cell, kind in zip([number, *row], ["INTEGER", *types], strict=True)
    ]
    connection.execute(
        f"INSERT INTO patients VALUES {', '.join([f'({marks})'] * len(rows))}", cells
    )
    file = pg.export(model, folder / "model.sql", dialect=dialect, keep=["id"], **options)
    cursor = connection.execute(file.read_text("utf-8"))
    names = [column[0] for column in cursor.description]
    found = [dict(zip(names, row, strict=True)) for row in cursor.fetchall()]
    return sorted(found, key=lambda row: row["id"])


@pytest.mark.parametrize("name", NAMES)
def test_the_query_matches_predict(database, name, tmp_path):
    example = case(name)
    example.check(
        results_of(
            database,
            tmp_path,
            example.model,
            example.columns,
            example.rows,
            fill_in=example.fill_in,
        )
    )


def test_a_row_that_cannot_be_scored_says_why(database, tmp_path):
    model = pg.Equation.logistic("log(x) + (g == 'a')", inputs={"g": {"levels": ["a", "b"]}})
    rows = [[None, "a"], [1, "c"], [0, "a"], ["<5", "a"], [1, ""], ["inf", "a"], [1, " b "]]
    found = results_of(database, tmp_path, model, ["x", "g"], rows)
    assert [row["problem"] for row in found] == [
        "x is missing",
        "g has a level that the model does not know",
        "log(x) is undefined",
        "x is not a number",
        "g is missing",
        "x is not a number",
        None,
    ]


def test_an_absent_column_is_an_error_rather_than_a_text(database, tmp_path):
    with pytest.raises(Exception, match="age"):
        results_of(database, tmp_path, pg.Equation.logistic("age"), ["years"], [[1]])


def test_many_levels_and_deep_nesting_stay_within_the_limits(database, tmp_path):
    nested = "max(" * 40 + "x" + "".join(f", {n}) + 0.01" for n in range(40))
    levels = " + ".join(f"{n / 300}*(g == {n})" for n in range(300))
    model = pg.Equation.linear(f"{nested} + {levels}")
    found = results_of(database, tmp_path, model, ["x", "g"], [[100, 150]])
    assert found[0]["mean"] == pytest.approx(100.9, abs=1e-9)
