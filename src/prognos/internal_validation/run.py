"""Chooses a development's scheme of internal validation, and carries it out."""

from dataclasses import replace
from typing import Literal

import numpy as np

from prognos.errors import PrognosError
from prognos.internal_validation import corrections as internal
from prognos.internal_validation.bootstrap import MeasureValues, correct_by_bootstrap
from prognos.internal_validation.leave_cohort_out import leave_cohorts_out
from prognos.internal_validation.refits import Repeater, add_choices, report_fit_problems
from prognos.internal_validation.schemes import Bootstrap, CrossValidation, Scheme, Split
from prognos.measures.catalogue import MEASURES, RANK_MEASURES
from prognos.measures.predictions import Predictions
from prognos.measures.smooth import DISTANCES
from prognos.performance.evaluate import evaluate
from prognos.performance.options import Options
from prognos.results.estimate import Estimate
from prognos.results.result import Estimates, Result

Validation = Scheme | Literal["default"] | None


def is_default(validation: object) -> bool:
    """Whether the choice was left to the recipe."""
    return isinstance(validation, str) and validation == "default"


def choose_scheme(validation: Validation, flexible: bool) -> Scheme | None:
    """The scheme asked for, or the one that suits the recipe."""
    if is_default(validation):
        return CrossValidation(10, 1) if flexible else Bootstrap()
    if validation is None or isinstance(validation, Scheme):
        return validation
    raise PrognosError(
        "validation must be Bootstrap(), CrossValidation(), Split(), LeaveCohortOut(column) or "
        f"None, not {validation!r:.80}."
    )


def validate_internally(
    result: Result, repeater: Repeater, scheme: Scheme | None, final: Predictions, options: Options
) -> None:
    """Put the validated figures before the recipe's own estimates."""
    own, result.estimates = result.estimates, Estimates()
    held_out_options = replace(
        options,
        measures=list(result.apparent),
        setting="external",
        threshold=repeater.settings.threshold,
    )
    if scheme is None:
        result.estimates.update(result.apparent)
        result.notes.append("There was no internal validation, so these figures are optimistic.")
    elif isinstance(scheme, Bootstrap):
        correct_by_bootstrap(result, repeater, scheme, final, options)
    elif isinstance(scheme, CrossValidation):
        _cross_validate(result, repeater, scheme, held_out_options)
    elif isinstance(scheme, Split):
        _split(result, repeater, scheme, held_out_options)
    else:
        brief = options.measures is not None
        pooled = leave_cohorts_out(result, repeater, scheme, held_out_options, brief=brief)
        _add_held_out_curves(result, pooled)
    if options.measures is not None:
        for name in result.apparent:
            reason = f"A test cannot be corrected for optimism: see result.apparent['{name}']."
            result.estimates.setdefault(name, Estimate.undefined(reason))
    result.estimates.update(own)


def _cross_validate(
    result: Result, repeater: Repeater, scheme: CrossValidation, options: Options
) -> None:
    names = [name for name in result.apparent if not MEASURES[name].is_test]
    ranks = MeasureValues([name for name in names if name in RANK_MEASURES])
    means, [held_out], frequencies = internal.cross_validate(
        repeater, scheme, MeasureValues(names), ranks, options.progress
    )
    held_out.rows = result.cohort.rows
    first = evaluate(repeater.observed, held_out, options)
    for name in names:
        estimate = internal.recentred(first[name], means[name], MEASURES[name].scale)
        if name in DISTANCES and estimate.lower is not None:
            estimate = replace(estimate, lower=max(estimate.lower, 0), note=first[name].note)
        result.estimates[name] = estimate
    _add_held_out_curves(result, first)
    result.methods.append(
        f"Performance in new patients was estimated by {scheme.describe()}, repeating every "
        "modelling step without each fold."
    )
    add_choices(result, frequencies)
    report_fit_problems(result, frequencies)


def _split(result: Result, repeater: Repeater, scheme: Split, options: Options) -> None:
    held = internal.split_patients(result.cohort, scheme, repeater.seed)
    [predictions], frequencies = internal.held_out_once(repeater, held - 1, options.progress)
    predictions.rows = result.cohort.rows
    rows, observed = np.flatnonzero(held), repeater.observed.take(held)
    evaluation = evaluate(observed, predictions.take(rows), options)
    result.estimates.update(evaluation.estimates)
    _add_held_out_curves(result, evaluation)
    result.facts |= {"held_out": len(rows), "held_out_events": observed.events}
    result.methods.append(
        f"Performance in new patients was estimated by a {scheme.describe()} ({len(rows):,} "
        "patients), repeating every modelling step in the others. The final model uses them all."
    )
    report_fit_problems(result, frequencies)


def _add_held_out_curves(result: Result, held_out: Result) -> None:
    """The curves of the held-out predictions, beside the apparent ones."""
    for name, source, at, value in [
        ("corrected_calibration", "calibration_curve", "predicted", "observed"),
        ("corrected_net_benefit", "net_benefit", "threshold", "net_benefit"),
    ]:
        curve, apparent = held_out.tables.get(source), result.tables.get(source)
        if curve is not None and apparent is not None and len(apparent):
            table = curve[[at, value, "lower", "upper"]].assign(note=curve.get("note", ""))
            table.insert(1, "apparent", np.interp(curve[at], apparent[at], apparent[value]))
            result.tables[name] = table.rename(columns={"predicted": "risk", value: "corrected"})
