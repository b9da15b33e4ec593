"""The command of docs/accuracy.md keeps working, and its truths and marks are right."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, logit

import prognos as pg

ROOT = Path(__file__).parent.parent


@pytest.fixture(autouse=True)
def importable(monkeypatch):
    monkeypatch.syspath_prepend(ROOT)


def rows(text):
    """The scenario, repeats, figure, mark and four cells of each row."""
    lines = (line.split("|")[1:-1] for line in text.splitlines() if line.startswith("| "))
    table = [[cell.strip() for cell in line] for line in lines if len(line) == 8]
    return table[1:]


def simulate(words):
    command = [sys.executable, "-m", "simulations", *words.split()]
    return subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=True).stdout


@pytest.mark.slow
def test_the_manual_has_every_figure_that_is_simulated_and_its_repeats():
    from simulations.scenarios import PUBLISHED, SCENARIOS

    def layout(table):
        return [(row[0], *row[2:4], *map(bool, row[4:])) for row in table]

    published = rows((ROOT / "docs/accuracy.md").read_text(encoding="utf-8"))
    assert layout(rows(simulate("--repeats 2 --jobs 1"))) == layout(published)
    repeats = [f"{SCENARIOS[name].repeats:,}" for name in PUBLISHED]
    assert [row[1] for row in published if row[1]] == repeats


@pytest.mark.slow
def test_intervals_cover_and_the_table_does_not_depend_on_the_processes():
    words = "--scenarios validate-100 waning dropout --outcomes competing --repeats 300 --jobs "
    alone, shared = (simulate(words + jobs) for jobs in "12")
    assert alone == shared
    shares = [float(row[6].split()[0].strip("*")) for row in rows(alone) if "covers" in row[3]]
    assert len(shares) > 15 and min(shares) > 90  # 4 Monte Carlo standard errors below 95


@pytest.mark.parametrize("kind", ["binary", "censored", "competing"])
def test_the_true_risks_are_those_of_the_outcomes_drawn(kind):
    from simulations.awkward_populations import AwkwardPopulation

    population = AwkwardPopulation(kind, late_effect=0.3, dropout=1.5)
    patients = population.sample(50_000, np.random.default_rng(0))
    names = ["oe_ratio", "calibration_slope"]
    result = pg.validate(patients, population.outcome, "risk", measures=names)
    assert [result[name].value for name in names] == pytest.approx([1, 1], abs=0.035)


def test_true_figures_by_hand():
    from simulations.awkward_populations import true_figures

    risks = np.array([0.2, 0.6])
    figures = true_figures("binary", expit(2 * logit(risks)), risks)
    # A quarter of cases and two thirds of controls are at the lower risk.
    assert figures["auc"] == pytest.approx(3 / 4 * 2 / 3 + (1 / 4 * 2 / 3 + 3 / 4 * 1 / 3) / 2)
    assert figures["calibration_slope"] == pytest.approx(0.5)
    assert figures["oe_ratio"] == pytest.approx(0.8 / (1 / 17 + 9 / 13))
    squared_hazard = -np.expm1(-(np.log1p(-risks) ** 2))
    timed = true_figures("censored", squared_hazard, risks)
    assert timed["calibration_slope"] == pytest.approx(0.5)


@pytest.mark.parametrize(("stretch", "shift"), [(2, 1), (0.5, -0.5)])
def test_each_claim_is_recognised_where_it_is_true(stretch, shift):
    """Otherwise a change of wording would pass for a finding that is never wrong."""
    from simulations.awkward_studies import CLAIMS_IN_WORDS, claims_made

    random = np.random.default_rng(0)
    score = random.normal(size=5000)
    patients = pd.DataFrame(
        {"status": random.binomial(1, expit(score)), "risk": expit(stretch * score + shift)}
    )
    validation = pg.validate(patients, pg.Binary("status"), "risk", resamples=0)
    assert claims_made(validation) == set(CLAIMS_IN_WORDS)


@pytest.mark.parametrize(
    ("covered", "text"), [(95, "95.0 (2.2)"), (90, "*90.0* (3.0)"), (80, "**80.0** (4.0)")]
)
def test_a_miss_is_bold_only_beyond_chance(covered, text):
    from simulations.table import COVERS, cell

    assert cell(COVERS, [100] * covered + [0] * (100 - covered)) == text
