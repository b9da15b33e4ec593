"""An option that is written once reaches Python, the study file, the flag, schema and manual."""

import inspect
import runpy
from dataclasses import KW_ONLY
from pathlib import Path

import pytest

import prognos as pg
from prognos.options import models
from prognos.options.declaration import declared, option, optional, verb
from prognos.results.result import Result
from prognos.study.kinds import section_class


@declared
class WithNewOptions(models.Validate):
    """Validate, as it would be with two more options."""

    _: KW_ONLY
    burden: float = option(0.01, "The burden of testing.", least=0, below=1, is_share=True)
    weights: str | None = optional("Sampling weights.", points_at="column")


@pytest.fixture
def calls(monkeypatch):
    """What the body of `validate` is handed, once its declaration has the new options."""
    seen = []

    @verb(WithNewOptions)
    def validate(call):
        seen.append(call)
        return Result("validation", "Nothing")

    # This loads the real verb, which must not see the new declaration.
    monkeypatch.setattr(pg, "validate", validate)
    monkeypatch.setattr(models, "Validate", WithNewOptions)
    monkeypatch.setattr("prognos.study.running.save_study", lambda study, folder: None)
    monkeypatch.setattr("prognos.cli.summary.summary", str)
    section_class.cache_clear()
    yield seen
    section_class.cache_clear()


def test_it_reaches_python(calls):
    assert inspect.signature(pg.validate).parameters["burden"].default == 0.01
    pg.validate(None, None, None, burden=0.2)
    assert calls[0].burden == 0.2
    with pytest.raises(pg.PrognosError, match="burden must be a number of at least 0 and below 1"):
        pg.validate(None, None, None, burden=-1)


def test_it_reaches_the_study_file(calls, prognos, folder):
    study = 'outcome = "y"\ndata.ten = "ten.csv"\n[[analysis]]\nkind = "validate"\nrisk = "p"\n'
    (folder / "study.toml").write_text(study + 'burden = 0.3\nweights = "x"')
    prognos("run study.toml")
    assert (calls[0].burden, calls[0].weights, calls[0].model) == (0.3, "x", "p")
    (folder / "study.toml").write_text(study + 'burden = 3\nweights = "w"')
    assert "has 2 mistakes" in prognos("run study.toml --check", status=2).err


def test_it_reaches_the_flag_and_its_help(calls, prognos, monkeypatch):
    monkeypatch.setenv("COLUMNS", "200")
    prognos("validate ten.csv --outcome y --risk p --burden 0.4")
    assert calls[0].burden == 0.4
    (line,) = [line for line in prognos("validate --help").out.splitlines() if "--burden" in line]
    assert "The burden of testing. The default is 0.01." in line


def test_it_reaches_the_json_schema(calls):
    keys = section_class("validate").model_json_schema()["properties"]
    stated = {"type": "number", "minimum": 0, "exclusiveMaximum": 1, "default": 0.01}
    assert keys["burden"] == stated | {"title": "Burden", "description": "The burden of testing."}
    assert keys["weights"]["points_at"] == "column"
    assert keys["harm"]["exclusiveMaximum"] == 1


def test_it_reaches_the_api_page(calls):
    entry = runpy.run_path(str(Path(__file__).parents[2] / "docs/make_api.py"))["entry"]
    page = entry("### pg.validate", "validate", pg.validate)
    assert "burden=0.01" in page
    assert "- `burden`: The burden of testing. The default is 0.01." in page
