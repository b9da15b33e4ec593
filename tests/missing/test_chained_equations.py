"""The running cross-products of a chain, and the imputations that it gives one after another."""

from itertools import islice

import numpy as np
import pytest

from prognos.missing.chained_equations import Chain, Design, Variable, draw_coefficients
from prognos.models.fill_in import InputScale


def chain_of(values, counts, missing_values=None, method="linear"):
    missing_values = np.isnan(values) if missing_values is None else missing_values
    variables = [
        Variable(f"x{place}", method, row, lacking, row[None], InputScale())
        for place, (row, lacking) in enumerate(zip(values, missing_values, strict=True))
    ]
    return Chain(variables, counts, counts, iterations=10)


def test_cross_products_follow_every_change():
    random = np.random.default_rng(1)
    values, weights = random.normal(size=(5, 60)), random.integers(4, size=60) / 2
    design = Design(values, weights)
    for row in random.integers(5, size=200):
        patients = random.choice(60, 15, replace=False)
        values[row, patients] = random.normal(size=15).round()
        design.write(row, patients, values[row, patients])
    others = values[:, 10:]
    assert (design.values == values).all()
    assert design.products_without(np.arange(10)) == pytest.approx(others * weights[10:] @ others.T)


def test_a_column_that_is_zero_wherever_the_target_is_observed_predicts_nothing():
    """Its sum of squares there is the difference of two equal sums, and so is rounding error."""
    random = np.random.default_rng(2)
    for _ in range(30):
        values, weights = random.normal(size=(2, 200)), random.uniform(1, 3, 200)
        values[:, :50] = np.nan
        chain = chain_of(values, weights, np.isnan(values) & [[True], [False]])
        design = Design(chain.coded, chain.weights)
        fitted, drawn, _ = draw_coefficients(design, chain.steps[0].target, random)
        assert fitted[-1] == drawn[-1] == 0


@pytest.mark.parametrize("share", [0.1, 0.4])
def test_successive_imputations_vary_as_much_as_independent_ones(share):
    random = np.random.default_rng(3)
    values = random.normal(size=300) + random.normal(size=(3, 300))
    values[random.random(values.shape) < share] = np.nan
    chain = chain_of(values, np.ones(300))
    successive = np.array([filled[0].mean() for filled in islice(chain.runs(random), 400)])
    independent = np.array([next(chain.runs(random))[0].mean() for _ in range(400)])
    assert np.diff(successive).std() == pytest.approx(np.diff(independent).std(), rel=0.15)
    assert successive.mean() == pytest.approx(independent.mean(), abs=0.25 * independent.std())
