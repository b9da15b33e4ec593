"""Shared fixtures, and seeded, quick property-based tests."""

from types import SimpleNamespace

import pandas as pd
import pytest
from hypothesis import settings
from programs import program

import prognos as pg
from prognos.cli.app import main

settings.register_profile("quick", max_examples=25, derandomize=True, deadline=None, database=None)
settings.load_profile("quick")


@pytest.fixture
def ten_binary():
    """Ten invented patients with a predictor, a binary outcome and a risk."""
    return pd.DataFrame(
        {
            "x": range(1, 11),
            "y": [0, 0, 1, 0, 0, 1, 0, 1, 1, 1],
            "p": [0.1, 0.2, 0.3, 0.4, 0.4, 0.4, 0.6, 0.7, 0.8, 0.9],
        }
    )


@pytest.fixture
def ten_followed():
    """Ten invented patients with follow-up, a predictor and a risk by time 5."""
    return pd.DataFrame(
        {
            "time": [1, 2, 2, 3, 4, 5, 5, 6, 7, 8],
            "event": [1, 1, 0, 1, 0, 1, 0, 1, 0, 0],
            "x": [1, 1, 0, 0, 1, 1, 0, 0, 1, 0],
            "r": [0.8, 0.6, 0.7, 0.3, 0.5, 0.6, 0.2, 0.4, 0.3, 0.1],
        }
    )


@pytest.fixture
def folder(tmp_path, monkeypatch, ten_binary):
    """The working folder, with ten patients in ten.csv and a model for them in model.json."""
    monkeypatch.chdir(tmp_path)
    ten_binary.to_csv("ten.csv", index=False)
    pg.Equation.logistic("-3 + 0.5*x", fill_in={"x": 6}).save("model.json")
    return tmp_path


@pytest.fixture
def prognos(folder, capsys):
    """Runs a command line in this process, and checks its exit status."""

    def run(line, *more, status=0):
        capsys.readouterr()
        seen = main([*line.split(), *more])
        out, err = capsys.readouterr()
        assert seen == status, err
        assert not (status and out)
        return SimpleNamespace(out=out, err=err)

    return run


@pytest.fixture(scope="module")
def browser():
    chromium = program("chromium", "chromium-browser", "google-chrome")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture
def bare_fonts(monkeypatch):
    """As on a machine that has only matplotlib's own fonts."""
    from matplotlib import font_manager

    own = [font for font in font_manager.fontManager.ttflist if "mpl-data" in font.fname]
    monkeypatch.setattr(font_manager.fontManager, "ttflist", own)
    monkeypatch.setattr(font_manager, "findSystemFonts", list)
