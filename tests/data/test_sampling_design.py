"""Resamples, folds and variances follow the way in which the patients were sampled."""

from dataclasses import replace

import numpy as np
import pytest

import prognos as pg
from prognos.data.cohort import make_cohort
from prognos.data.observed import Observed
from prognos.numerics.draws import bootstrap_counts, fold_numbers, stream

CLUSTERS = np.array([7, 3, 7, 9, 3, 7, 20, 9])  # labels need not be in order or consecutive
FIRST_ROWS, NUMBERS = [1, 0, 3, 6], [1, 0, 1, 2, 0, 1, 3, 2]
INDEPENDENT = Observed.binary([1, 0, 0, 1, 0, 0, 0, 0])
CLUSTERED = replace(INDEPENDENT, clusters=CLUSTERS)


def test_without_clusters_each_patient_is_drawn_and_dealt_alone():
    counts = INDEPENDENT.draw(3, range(2, 6))
    assert (counts == bootstrap_counts(8, 3, range(2, 6))).all()
    inner = INDEPENDENT.draw_within(counts[0], stream(1), 4000)
    assert inner.mean(axis=0) == pytest.approx(counts[0], rel=0.06)
    assert (INDEPENDENT.folds(3, stream(1)) == fold_numbers(INDEPENDENT.value, 3, stream(1))).all()
    assert INDEPENDENT.standard_error(np.array([3.0, -4, 0, 0, 0, 0, 0, 0])) == 5


def test_a_resample_draws_as_many_whole_clusters_as_there_are():
    counts = CLUSTERED.draw(3, range(50))
    assert (counts == bootstrap_counts(4, 3, range(50))[:, NUMBERS]).all()
    assert counts.flags.c_contiguous


def test_an_inner_resample_draws_whole_clusters_of_the_outer_one():
    outer = np.array([3.0, 0, 1, 0])[NUMBERS]
    inner = CLUSTERED.draw_within(outer, stream(1), 2000)
    by_cluster = inner[:, FIRST_ROWS]
    assert (inner == by_cluster[:, NUMBERS]).all()
    assert (by_cluster.sum(axis=1) == 4).all()
    assert by_cluster.mean(axis=0) == pytest.approx([3, 0, 1, 0], rel=0.06)


@pytest.mark.parametrize("seed", range(5))
def test_folds_and_splits_keep_clusters_whole_and_share_out_the_events(seed):
    for side in CLUSTERED.folds(2, stream(seed)), CLUSTERED.split(0.5, stream(seed)):
        assert (side == side[FIRST_ROWS][NUMBERS]).all()
        assert side[FIRST_ROWS].sum() == 2
        assert side @ CLUSTERED.value == 1


def test_influences_are_summed_within_clusters():
    # The mean is 1/4, and the clusters' residuals sum to -1/2, 1/4, 1/2 and -1/4.
    influence = (INDEPENDENT.value - 1 / 4) / np.sqrt(8 * 7)
    assert CLUSTERED.variance(influence) == pytest.approx(4 / 3 * (5 / 8) / 8**2)
    alone = replace(INDEPENDENT, clusters=np.arange(8))
    assert alone.variance(influence) == pytest.approx(INDEPENDENT.value.var(ddof=1) / 8)


def test_the_design_stays_with_its_patients_when_they_are_sorted_or_left_out():
    time = np.array([5.0, 1, 4, 2, 3])
    columns = {"time": time, "status": np.array([0.0, 1, 1, 0, 1])}
    design = {
        "weights": time / 2,
        "clusters": time.astype(int) // 2,
        "strata": time.astype(int) + 1,
        "entry": time - 1,
        "censoring_predictors": np.column_stack([time, -time]),
    }
    outcome = pg.TimeToEvent("time", "status", horizon=3, follow_up="all")
    cohort = make_cohort(columns, outcome, keep=time != 4, design=design)
    for part, rows in (cohort, [1, 3, 4, 0]), (cohort.take([3, 0, 0]), [1, 1, 0]):
        assert (part.observed.time == time[rows]).all()
        for name, values in design.items():
            assert (getattr(part.observed, name) == values[rows]).all()
