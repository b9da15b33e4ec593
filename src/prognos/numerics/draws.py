"""Seeded random draws. Each has its own stream, so none depends on chunks or workers."""

from enum import IntEnum, unique

import numpy as np

from prognos.numerics.arrays import Floats, Ints


@unique
class Purpose(IntEnum):
    """The first place of a stream, which keeps apart the kinds of draw within one analysis."""

    FOLDS = 7001
    SHRINKAGE = 7002
    PRUNING = 7003
    LEARNER = 7004
    EXPLANATION = 7005
    IMPUTATION_IN_RESAMPLE = 7101
    HELD_OUT = 7102
    TUNING = 7103
    SIDE_SAMPLE = 7301
    IMPUTATION = 2**31


def stream(seed: int, *place: int) -> np.random.Generator:
    """The generator for one place, such as (resample, imputation), under one seed."""
    return np.random.Generator(np.random.SFC64(np.random.SeedSequence(seed, spawn_key=place)))


def bootstrap_counts(size: int, seed: int, resamples: range) -> Floats:
    """How often each of `size` patients is drawn: one row for each of the numbered resamples."""
    from prognos.numerics.kernels.draws import draw_counts

    # One word of a counter-based generator starts each row: a generator per row would cost more
    # than the cheapest statistics do.
    states = np.random.Philox(seed).advance(resamples.start).random_raw((len(resamples), 4))
    counts = np.empty((len(resamples), size))
    drawn, hits = np.empty(size + size % 2, np.uint32), np.zeros(size, np.int32)
    draw_counts(np.ascontiguousarray(states[:, 0]).view(np.int64), drawn, hits, counts)
    return counts


def shuffled_within(strata: Floats, generator: np.random.Generator) -> Ints:
    """The patients by stratum, and in random order within each."""
    shuffled = generator.permutation(len(strata))
    return shuffled[np.argsort(strata[shuffled], kind="stable")]


def fold_numbers(strata: Floats, folds: int, generator: np.random.Generator) -> Ints:
    """A fold for each patient, dealt at random within `strata` (such as the outcome).

    Folds are of patients, so the copies of one patient in a resample stay together.
    """
    order = shuffled_within(strata, generator)
    numbers = np.empty(len(strata), dtype=np.intp)
    numbers[order] = generator.permutation(folds)[np.arange(len(strata)) % folds]
    return numbers
