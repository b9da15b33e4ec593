"""`export` from Python, the command line and the study file."""

import json
from pathlib import Path

import pytest
from export_cases import case

import prognos as pg
from prognos.cli.app import main


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path


def test_the_printed_equation_can_be_typed_back_in():
    text = pg.export("rea-icu", "a.txt").read_text("utf-8")
    typed = pg.Equation.logistic(text[text.index("LP =") : text.index("points =")])
    assert typed.parts == pg.load_model("rea-icu").parts


def test_a_cause_specific_equation_prints_its_baseline():
    model = case("cause_specific").model
    rows = pg.export(model, "a.txt").read_text("utf-8").split("h2\n")[-1].splitlines()
    total = sum(float(row.split()[1]) for row in rows)
    assert total == pytest.approx(model.shared().link.increments(10)[0].sum(), rel=1e-5)


@pytest.mark.parametrize(
    ("model", "path", "options", "words"),
    [
        ("rea-icu", "a.json", {}, "does not say what to export"),
        ("rea-icu", "a.html", {"to": "sql"}, "End the name with .sql"),
        ("rea-icu", "a.sql", {"dialect": "db2"}, "sqlite, duckdb, postgresql"),
        ("rea-icu", "a.sql", {"dialct": "duckdb"}, "Did you mean 'dialect'"),
        ("rea-icu", "a.sql", {"keep": ["risk"]}, "its own column risk"),
        ("rea-icu", "a.html", {"fill_in": True}, "no rule for filling in"),
        ("rea-icu", "a.xlsx", {"rows": 0}, "rows must be"),
        ("wright2015a", "a.html", {}, "needs a horizon"),
        (pg.Logistic("x"), "a.html", {}, "not a Logistic"),
    ],
)
def test_a_refusal_leaves_no_file(folder, model, path, options, words):
    with pytest.raises(pg.PrognosError, match=words):
        pg.export(model, path, **options)
    assert not list(folder.iterdir())


def test_a_horizon_past_follow_up_is_refused():
    with pytest.raises(pg.PrognosError, match="follow-up to time 4 only"):
        pg.export(case("weibull").model, "a.sql", horizon=100)


def test_the_command_prints_text_and_writes_files(capsys):
    assert main(["export", "wright2015a@37", "--to", "sql", "--dialect", "postgresql"]) == 0
    expected = pg.export("wright2015a", "a.sql", horizon=37, dialect="postgresql")
    assert capsys.readouterr().out == expected.read_text("utf-8")
    assert main(["export", "rea-icu", "--to", "calculator"]) == 0
    assert main(["export", "rea-icu", "--out", "calculator.html"]) == 2
    assert "--overwrite" in capsys.readouterr().err
    assert main(["export", "rea-icu", "--to", "xlsx", "equation", "--out", "out"]) == 0
    assert sorted(file.name for file in Path("out").iterdir()) == ["equation.txt", "model.xlsx"]
    assert main(["export", "rea-icu", "--to", "xlsx", "--dialect", "duckdb"]) == 2
    assert "only for sql" in capsys.readouterr().err
    assert main(["export", "rea-icu", "--to", "sql", "--missing", "fill_in"]) == 2
    assert "--fill-in" in capsys.readouterr().err


def test_the_command_makes_points(capsys):
    assert main(["export", "poon2008", "--to", "points", "--bands", "bmi=25,30", "--json"]) == 0
    assert "25 to < 30" in [row["value"] for row in json.loads(capsys.readouterr().out)]
    case("cox").model.save("model.json")
    data = ["--data", str(pg.datasets.path("gbsg")), "--time", "years", "--status", "status"]
    assert main(["export", "model.json", "--to", "points", *data, "--horizon", "4"]) == 0
    assert "for the full equation" in " ".join(capsys.readouterr().out.split())


def test_a_study_exports_its_model_and_validates_the_score():
    from prognos.study.file import load_study

    Path("study.toml").write_text(
        f"""
        version = 1
        outcome.column = "relapse"
        data.children.file = {json.dumps(str(pg.datasets.path("nwtco")))}
        [[analysis]]
        kind = "develop"
        formula = "age + histology"
        validation = "none"
        measures = ["auc"]
        [[analysis]]
        kind = "export"
        model = "develop"
        to = ["points", "calculator", "sql"]
        bands.age = [24, 60]
        [[analysis]]
        kind = "validate"
        model = "export"
        measures = ["auc"]
        """
    )
    study = load_study(Path("study.toml"))
    study.run()
    results = study.workspace.results
    assert results["validate"]["auc"].value == results["export"]["auc", "Points score"].value
    assert set(study.products["export"].files) >= {"points.pdf", "calculator.html", "model.sql"}
