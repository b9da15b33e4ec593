"""Turns repeated refits into corrected estimates, for any statistics of any recipes."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd

from prognos.data.cohort import Cohort
from prognos.data.columns import Categories, Dates
from prognos.data.observed import Observed
from prognos.errors import PrognosError
from prognos.internal_validation.refits import Repeater, ResampleCounts, Statistics
from prognos.internal_validation.schemes import CrossValidation, Split
from prognos.measures.intervals import SCALES, Scale, Z, wald_interval
from prognos.measures.predictions import Predictions
from prognos.measures.scored import Scored
from prognos.numerics.arrays import Flags, Floats, Ints
from prognos.numerics.draws import Purpose, fold_numbers, shuffled_within, stream
from prognos.parallel.workers import Progress
from prognos.results.estimate import Estimate

MOST_UNDEFINED = 0.1  # the share of resamples in which a corrected figure may be undefined


def mean_if_defined(values: Floats) -> tuple[Floats, Floats]:
    """The mean and SD over resamples; NaN where too many of them are undefined."""
    known = np.isfinite(values)
    count = known.sum(axis=0)
    with np.errstate(invalid="ignore", divide="ignore"):
        mean = values.sum(axis=0, where=known) / count
        sd = np.sqrt(((values - mean) ** 2).sum(axis=0, where=known) / (count - 1))
    enough = count >= (1 - MOST_UNDEFINED) * len(values)
    return np.where(enough, mean, np.nan), np.where(enough, sd, np.nan)


def corrected(apparent: Estimate, optimism: Floats, scale: Scale) -> Estimate:
    """The apparent value less the mean optimism.

    A resample's optimism is to its model what the unknown error of the apparent value is to ours,
    so its SD is the standard error of the corrected value as this model's true performance. That
    leaves out that the correction is least in data that flatter the model most, which matters for C
    and the slope. So the interval is never narrower than that of a fixed model in these patients.
    """
    if apparent.value is None:
        return apparent
    mean, sd = mean_if_defined(optimism)
    undefined = int(np.isnan(optimism).sum())
    where = f"undefined in {undefined:,} of {len(optimism):,} resamples"
    if np.isnan(mean):
        return Estimate.undefined(
            f"Withheld: it is {where}, more than {MOST_UNDEFINED:.0%}. That happens where a "
            "resample has too few events, or its model gives everyone the same risk or some a "
            "risk of 0 or 1."
        )
    value = apparent.value - float(mean)
    if scale != "identity":
        value = min(max(value, 0), 1 if scale == "logit" else np.inf)
    se = max(float(sd), _error_if_fixed(apparent, value, scale))
    estimate = wald_interval(value, se, scale, "corrected for optimism by bootstrap")
    return replace(estimate, note=f"It was {where}.") if undefined else estimate


def _error_if_fixed(apparent: Estimate, value: float, scale: Scale) -> float:
    """The standard error that gives an interval at `value` the apparent one's width on `scale`."""
    if apparent.lower is None or apparent.upper is None:
        return 0
    onto, _, slope = SCALES[scale]
    with np.errstate(all="ignore"):
        se = (onto(apparent.upper) - onto(apparent.lower)) / (2 * Z) / slope(np.float64(value))
    return float(se) if np.isfinite(se) else 0


def cross_validate(
    repeater: Repeater,
    scheme: CrossValidation,
    statistics: Statistics,
    rank_statistics: Statistics,
    progress: Progress | bool | None,
) -> tuple[dict[str, float], list[Predictions], ResampleCounts]:
    """Mean statistics over the repeats, the first repeat's held-out predictions, and the tally.

    Statistics are of all held-out predictions together. Those of rank are averaged within folds
    where each fold has one, as ranking across folds' models is biased downwards.
    """
    observed = repeater.observed
    if scheme.folds > observed.size:
        raise PrognosError(f"{observed.size:,} patients cannot fill {scheme.folds:,} folds.")
    divisions = [
        partial(_random_folds, observed, scheme.folds, repeater.seed, repeat)
        for repeat in range(scheme.repeats)
    ]
    frequencies, first, repeats = ResampleCounts(), None, []
    for held_out, batch in repeater.hold_out(divisions, scheme.folds, rank_statistics, progress):
        first = first or held_out
        frequencies.add(batch.frequencies)
        values = {name: one[0] for name, one in repeater.score(statistics, held_out).items()}
        within = {name: one.mean() for name, one in batch.test.items()}
        repeats.append(values | {name: one for name, one in within.items() if np.isfinite(one)})
    means = {
        name: float(mean_if_defined(np.array([values[name] for values in repeats]))[0])
        for name in repeats[0]
    }
    assert first is not None
    return means, first, frequencies


def recentred(estimate: Estimate, value: float, scale: Scale) -> Estimate:
    """The mean over repeats, with the standard error that one repeat's predictions give."""
    if np.isnan(value):
        reason = f"It is undefined in over {MOST_UNDEFINED:.0%} of the repeats."
        return Estimate.undefined(estimate.note if estimate.value is None else reason)
    if estimate.se is None:
        note = "" if estimate.value is None else estimate.note
        return Estimate(value, method="cross-validated", note=note)
    return wald_interval(value, estimate.se, scale, "cross-validated")


def held_out_once(
    repeater: Repeater, folds: Ints, progress: Progress | bool | None
) -> tuple[list[Predictions], ResampleCounts]:
    """Each patient's prediction by the model fitted without their fold (-1: never held out)."""
    division: Callable[[], Ints] = folds.copy
    [(held_out, batch)] = repeater.hold_out([division], folds.max() + 1, _no_statistics, progress)
    return held_out, batch.frequencies


def split_patients(cohort: Cohort, scheme: Split, seed: int) -> Flags:
    """Who is held out."""
    if scheme.by is None:
        places = np.empty(cohort.size)
        order = shuffled_within(_strata(cohort.observed), stream(seed, Purpose.FOLDS))
        places[order] = np.arange(cohort.size)
        held = np.floor((places + 1) * scheme.share + 0.5) > np.floor(places * scheme.share + 0.5)
    else:
        when = cohort.columns[scheme.by]
        if isinstance(when, Categories):
            raise PrognosError(
                f"A temporal split needs dates or numbers, but '{scheme.by}' has levels such as "
                f"'{when.levels[0]}'.",
                remedy=f"To hold out centres, use LeaveCohortOut('{scheme.by}').",
            )
        held = np.asarray(when) >= _first_held_out(when, scheme)
    if held.all() or not held.any():
        raise PrognosError(
            f"The {scheme.describe()} holds out {held.sum():,} of {cohort.size:,} patients.",
            remedy="Choose a split that leaves patients on both sides.",
        )
    return held


def _no_statistics(scored: Sequence[Scored]) -> dict[str, Floats]:
    return {}


def _strata(observed: Observed) -> Floats:
    return np.zeros(observed.size) if observed.kind == "continuous" else observed.value


def _random_folds(observed: Observed, folds: int, seed: int, repeat: int) -> Ints:
    return fold_numbers(_strata(observed), folds, stream(seed, Purpose.FOLDS, repeat))


def _first_held_out(when: Floats, scheme: Split) -> float:
    if scheme.at is None:
        return float(np.quantile(np.asarray(when), 1 - scheme.share, method="higher"))
    try:
        if isinstance(when, Dates):
            return float((pd.Timestamp(str(scheme.at)) - pd.Timestamp(0)) / pd.Timedelta(days=1))
        return float(str(scheme.at))
    except (TypeError, ValueError):
        example = "a date such as '2020-01-31'" if isinstance(when, Dates) else "a number"
        raise PrognosError(
            f"To split on '{scheme.by}', at must be {example}, not {scheme.at!r}."
        ) from None
