"""Corrected figures by horizon and landmark, against each model's performance in new patients."""

import numpy as np
import pandas as pd
import pytest

import prognos as pg

OUTCOME = pg.TimeToEvent("time", "status", [1, 2], censoring="independent")
NOISE = [f"noise{number}" for number in range(6)]


def stacked_visits(generator, size):
    """A marker that drifts between yearly visits sets the hazard of the year that follows."""
    marker = generator.normal(size=(size, 1)) + generator.normal(0, 0.4, (size, 4)).cumsum(axis=1)
    waits = generator.exponential(6 * np.exp(-0.7 * marker))
    event = np.where(waits < 1, np.arange(4) + waits, np.inf).min(axis=1)
    censored = generator.uniform(0, 12, size).clip(max=4)
    patients = {"id": np.arange(size), "time": np.minimum(event, censored)}
    patients |= {"status": event < censored} | {name: generator.normal(size=size) for name in NOISE}
    visits = pd.concat(pd.DataFrame(patients | {"at": at, "x": marker[:, at]}) for at in range(3))
    return pg.landmarks(visits, OUTCOME, id="id", at="at", times=[0, 1, 2])


@pytest.mark.slow
def test_corrected_aucs_are_unbiased_and_their_intervals_cover():
    generator, options = np.random.default_rng(0), {"measures": "auc", "jobs": 1, "progress": False}
    new, recipe = stacked_visits(generator, 15_000), pg.Cox(" + ".join(["x", "landmark", *NOISE]))
    found = []
    for seed in range(100):
        table, scheme = stacked_visits(generator, 300), pg.Bootstrap(50)
        result = pg.develop(table, OUTCOME, recipe, validation=scheme, seed=seed, **options)
        truth = pg.validate(new, OUTCOME, result.model, **options).table("by_landmark")["value"]
        found.append(result.table("by_landmark").assign(truth=truth))
    rows = pd.concat(found)
    assert (rows["apparent"] - rows["truth"]).mean() > 0.012
    bias = (rows["value"] - rows["truth"]).groupby([rows["landmark"], rows["horizon"]]).mean()
    assert bias.abs().max() < 0.015
    assert 0.93 <= rows["truth"].between(rows["lower"], rows["upper"]).mean() <= 0.97
