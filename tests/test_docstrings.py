"""Every public name describes its options, and has an example that shows its true output."""

import doctest
import inspect
import re
import runpy
from pathlib import Path

import pytest

import prognos as pg

API = runpy.run_path(str(Path(__file__).parents[1] / "docs/make_api.py"))
PUBLIC = {name: value for entries in API["contents"]().values() for name, value in entries.items()}


@pytest.mark.parametrize("name", PUBLIC)
def test_the_example_shows_its_true_output(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    text, report = inspect.getdoc(PUBLIC[name]) or "", []
    example = doctest.DocTestParser().get_doctest(text, {"pg": pg}, name, None, None)
    runner = doctest.DocTestRunner(verbose=False, optionflags=doctest.NORMALIZE_WHITESPACE)
    assert runner.run(example, out=report.append).failed == 0, "".join(report)


@pytest.mark.parametrize("name", PUBLIC)
def test_there_is_an_example(name):
    assert re.search(r"^Example:\n +>>> ", inspect.getdoc(PUBLIC[name]) or "", re.MULTILINE)


@pytest.mark.parametrize("name", PUBLIC)
def test_each_option_is_described(name):
    text = inspect.getdoc(PUBLIC[name]) or ""
    described = text.partition("Args:\n")[2].partition("Example:")[0]
    names = re.findall(r"\w+", " ".join(re.findall(r"^    ([*\w, ]+):", described, re.MULTILINE)))
    signature = API["shown_signature"](name.split(".")[-1], PUBLIC[name])
    parameters = signature.parameters.values() if signature else ()
    # Whatever `**options` takes is described by its own name.
    named = {parameter.name for parameter in parameters if parameter.kind != parameter.VAR_KEYWORD}
    assert named <= set(names)
