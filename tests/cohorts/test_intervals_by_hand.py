"""Cohorts that agree more than chance predicts: τ² is 0, and the two pooled intervals differ."""

import by_hand
import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.special import expit, logit

import prognos as pg

each_interval = pytest.mark.parametrize("interval", ["hartung_knapp", "hksj"])


def pooled_auc(aucs, ses, interval):
    """The value, its standard error and its limits, pooled on the logit scale."""
    aucs, df = np.array(aucs), len(aucs) - 1
    weights = (aucs * (1 - aucs) / ses) ** 2
    mean = np.average(logit(aucs), weights=weights)
    scatter = weights @ (logit(aucs) - mean) ** 2 / df
    assert scatter < 0.5
    se = np.sqrt((scatter if interval == "hksj" else 1) / weights.sum())
    auc = expit(mean)
    return [auc, se * auc * (1 - auc), *expit(stats.t.interval(0.95, df, mean, se))]


def figures(estimate):
    return [estimate.value, estimate.se, estimate.lower, estimate.upper]


@each_interval
def test_published_estimates(interval):
    aucs, ses = [0.70, 0.72, 0.71, 0.73], [0.03, 0.02, 0.025, 0.04]
    found = pg.meta_analyse(aucs, ses, measure="auc", interval=interval)
    assert figures(found) == pytest.approx(pooled_auc(aucs, ses, interval))


@each_interval
def test_cohorts_left_out_in_turn(patients, interval):
    """Each centre has the same patients but for a few, so that their AUCs are close."""
    centres = [patients[30 * number : 400].assign(centre=number) for number in range(4)]
    data = pd.concat(centres, ignore_index=True)
    pairs = [
        by_hand.concordant(held.y, by_hand.logistic_risks(data.drop(held.index), held, "xz"))
        for _, held in data.groupby("centre")
    ]
    ses = np.sqrt([*map(by_hand.delong_variance, pairs)])
    expected = pooled_auc([*map(np.mean, pairs)], ses, interval)
    options = {"validation": pg.LeaveCohortOut("centre", interval), "measures": "auc"}
    found = pg.develop(data, pg.Binary("y"), pg.Logistic("x + z"), **options)["auc"]
    assert figures(found) == pytest.approx(expected)
