"""The one internal validation, of one recipe or of several in the same resamples."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd

from prognos.data.cohort import Cohort
from prognos.data.columns import Categories, Dates
from prognos.errors import PrognosError
from prognos.internal_validation.bootstrap import correct_by_bootstrap
from prognos.internal_validation.corrections import (
    Validated,
    correctable,
    mean_if_defined,
    recentred,
)
from prognos.internal_validation.leave_cohort_out import leave_cohorts_out
from prognos.internal_validation.prepared_data import Evaluator, FittedRecipe, PreparedData
from prognos.internal_validation.refits import Repeater, ResampleCounts
from prognos.internal_validation.schemes import Bootstrap, CrossValidation, Split
from prognos.measures.catalogue import RANK_MEASURES
from prognos.measures.predictions import Predictions
from prognos.measures.scored import Scored
from prognos.numerics.arrays import Flags, Floats, Ints
from prognos.numerics.draws import Purpose, stream
from prognos.performance.batch_measures import BatchMeasures, MeasureValues
from prognos.performance.options import Options
from prognos.results.result import Estimates, Result, merged, part


def validate_internally(
    data: PreparedData,
    recipes: Sequence[FittedRecipe],
    apparent: Sequence[Result],
    evaluator: Evaluator,
    options: Options,
    *,
    instability: bool = False,
) -> Validated:
    """What each recipe's `apparent` estimates and curves will be in new patients.

    `evaluator` is what gave them. `instability` asks a bootstrap for that of the first recipe.
    """
    scheme, finals = data.scheme, [recipe.final for recipe in recipes]
    if scheme is None:
        report = part()
        report.notes.append("There was no internal validation, so these figures are optimistic.")
        by_model = [replace(part(), estimates=result.estimates) for result in apparent]
        return Validated(by_model, report, ResampleCounts())
    settings = options.settings(Scored(data.cohort.observed, finals[0].predictions))
    procedures = [recipe.procedure for recipe in recipes]
    workers = options.seed, options.jobs, options.progress
    repeater = Repeater(procedures, data.cohort, settings, *workers)
    if isinstance(scheme, Bootstrap):
        return correct_by_bootstrap(repeater, scheme, finals, apparent, options, instability)
    in_new_patients = replace(
        options, measures=list(apparent[0]), setting="external", threshold=settings.threshold
    )
    if isinstance(scheme, CrossValidation):
        validated = _cross_validate(repeater, scheme, apparent, evaluator, in_new_patients)
    elif isinstance(scheme, Split):
        validated = _split(repeater, scheme, evaluator, in_new_patients)
    else:
        brief = options.measures is not None
        validated = leave_cohorts_out(repeater, scheme, finals[0], in_new_patients, brief=brief)
    curves = map(_held_out_curves, apparent, validated.held_out)
    return replace(validated, by_model=list(map(merged, validated.by_model, curves)))


def _cross_validate(
    repeater: Repeater,
    scheme: CrossValidation,
    apparent: Sequence[Result],
    evaluator: Evaluator,
    options: Options,
) -> Validated:
    """Each figure is its mean over the repeats, with the standard error of the first repeat.

    A figure is of all held-out predictions together. One of rank is averaged within folds where
    each fold has one, as ranking across the folds' models is biased downwards.
    """
    observed = repeater.observed
    if scheme.folds > observed.size:
        raise PrognosError(
            f"{observed.size:,} patients cannot fill {scheme.folds:,} folds.",
            remedy="Use fewer folds.",
            option="folds",
        )
    names = list(map(correctable, apparent))
    of_rank = [[n for n in own if n.removeprefix("delta_") in RANK_MEASURES] for own in names]
    divisions = [partial(_folds, repeater, scheme, repeat) for repeat in range(scheme.repeats)]
    batches = repeater.hold_out(divisions, scheme.folds, BatchMeasures(of_rank))
    frequencies, repeats = ResampleCounts(), []
    first: Sequence[Predictions] = ()
    for predictions, batch in batches:
        first = first or predictions
        frequencies.add(batch.frequencies)
        together = repeater.score(BatchMeasures(names, options.cuts), predictions)
        repeats.append(list(map(_with_means_over_folds, together, batch.test)))
    held_out, by_model = evaluator(observed, first, options), []
    for result, own, values in zip(held_out, names, zip(*repeats, strict=True), strict=True):
        means = {name: mean_if_defined(np.array([v[name] for v in values]))[0] for name in own}
        estimates = {name: recentred(name, result[name], float(means[name])) for name in own}
        by_model.append(replace(part(), estimates=Estimates(estimates)))
    report = frequencies.fit_problem_report()
    report.methods.append(
        f"Performance in new patients was estimated by {scheme.describe()}, repeating every "
        "modelling step without each fold."
    )
    return Validated(by_model, report, frequencies, held_out)


def _folds(repeater: Repeater, scheme: CrossValidation, repeat: int) -> Ints:
    return repeater.observed.folds(scheme.folds, stream(repeater.seed, Purpose.FOLDS, repeat))


def _with_means_over_folds(together: MeasureValues, by_fold: MeasureValues) -> dict[str, float]:
    means = {name: values.mean() for name, values in by_fold.items()}
    defined = {name: mean for name, mean in means.items() if np.isfinite(mean)}
    return {name: values[0] for name, values in together.items()} | defined


def _split(repeater: Repeater, scheme: Split, evaluator: Evaluator, options: Options) -> Validated:
    held = _held_out_by_split(repeater.cohort, scheme, repeater.seed)
    predictions, frequencies = repeater.hold_out_once(held - 1)
    rows, observed = np.flatnonzero(held), repeater.observed.take(held)
    held_out = evaluator(observed, [everyone.take(rows) for everyone in predictions], options)
    report = frequencies.fit_problem_report()
    report.facts |= {"held_out": len(rows), "held_out_events": observed.events}
    report.methods.append(
        f"Performance in new patients was estimated by a {scheme.describe()} ({len(rows):,} "
        "patients), repeating every modelling step in the others. The final model uses them all."
    )
    by_model = [replace(part(), estimates=result.estimates) for result in held_out]
    only_problems = replace(frequencies, included=Counter(), forms=Counter())  # of one fit
    return Validated(by_model, report, only_problems, held_out)


def _held_out_by_split(cohort: Cohort, scheme: Split, seed: int) -> Flags:
    if scheme.by is None:
        held = cohort.observed.split(scheme.share, stream(seed, Purpose.FOLDS))
    else:
        when = cohort.columns[scheme.by]
        if isinstance(when, Categories):
            raise PrognosError(
                f"A temporal split needs dates or numbers, but '{scheme.by}' has levels such as "
                f"'{when.levels[0]}'.",
                remedy=f"To hold out centres, use LeaveCohortOut('{scheme.by}').",
                column=scheme.by,
            )
        held = np.asarray(when) >= _first_held_out(when, scheme)
    if held.all() or not held.any():
        raise PrognosError(
            f"The {scheme.describe()} holds out {held.sum():,} of {cohort.size:,} patients.",
            remedy="Choose a split that leaves patients on both sides.",
            option="validation",
        )
    return held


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
            f"To split on '{scheme.by}', at must be {example}, not {scheme.at!r}.", column=scheme.by
        ) from None


def _held_out_curves(apparent: Result, held_out: Result) -> Result:
    """The curves of the held-out predictions, beside the apparent ones."""
    curves = part()
    for name, source, at, value in [
        ("corrected_calibration", "calibration_curve", "predicted", "observed"),
        ("corrected_net_benefit", "net_benefit", "threshold", "net_benefit"),
    ]:
        after, before = held_out.tables.get(source), apparent.tables.get(source)
        if after is not None and before is not None and len(before):
            table = after[[at, value, "lower", "upper"]].assign(note=after.get("note", ""))
            table.insert(1, "apparent", np.interp(after[at], before[at], before[value]))
            curves.tables[name] = table.rename(columns={"predicted": "risk", value: "corrected"})
    return curves
