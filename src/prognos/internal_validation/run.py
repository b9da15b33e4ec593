"""The one internal validation, of one recipe or of several in the same resamples."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from prognos.data.cohort import Cohort
from prognos.data.columns import Categories, Dates
from prognos.errors import PrognosError, Setting
from prognos.internal_validation.bootstrap import correct_by_bootstrap, instability_alone
from prognos.internal_validation.choice import Choice
from prognos.internal_validation.corrections import (
    Validated,
)
from prognos.internal_validation.cross_validation import cross_validate
from prognos.internal_validation.explanation import MOST_EXPLAINED, Explainer
from prognos.internal_validation.leave_cohort_out import leave_cohorts_out
from prognos.internal_validation.prepared_data import Evaluator
from prognos.internal_validation.refits import Repeater, ResampleCounts
from prognos.internal_validation.schemes import Bootstrap, CrossValidation, LeaveCohortOut, Split
from prognos.measures.scored import Scored
from prognos.models.learned import LearnedModel
from prognos.numerics.arrays import Flags, Floats
from prognos.numerics.draws import Purpose, stream
from prognos.performance.options import Options
from prognos.preparation.sample import why_too_few_clusters
from prognos.recipes.procedure import FinalModel
from prognos.results.result import Result, merged, part
from prognos.results.tables import CELLS

_WHOLE_CLUSTERS = "In a split by time, a whole cluster goes with its earliest row."


def validate_internally(
    choice: Choice,
    apparent: Sequence[Result],
    evaluator: Evaluator,
    options: Options,
    *,
    instability: bool = False,
) -> Validated:
    """What each recipe's `apparent` estimates and curves will be in new patients.

    `evaluator` is what gave them. `instability` asks a bootstrap for that of the first recipe,
    and has a learner explained.
    """
    scheme, cohort = choice.data.scheme, choice.data.cohort
    finals = [recipe.final for recipe in choice.recipes]
    if scheme is None:
        report = part()
        report.notes.append("There was no internal validation, so these figures are optimistic.")
        by_model = [replace(part(), estimates=result.estimates) for result in apparent]
        return Validated(by_model, report, ResampleCounts())
    settings = options.settings(Scored(cohort.observed, finals[0].predictions))
    procedures = [recipe.procedure for recipe in choice.recipes]
    repeater = Repeater(procedures, cohort, settings, options.seed, options.jobs, options.progress)
    over_time = (own[name] for own in apparent for name in own if name.endswith("integrated_brier"))
    if any(estimate.value is not None for estimate in over_time):
        repeater = replace(repeater, keeps_curves=True)
    model = finals[0].summary.model
    if instability and isinstance(model, LearnedModel) and len(model.inputs) <= MOST_EXPLAINED:
        repeater = replace(repeater, explainer=Explainer.of(model.inputs, cohort, options.seed))
    if isinstance(scheme, Bootstrap):
        validated = correct_by_bootstrap(repeater, scheme, finals, apparent, options, instability)
    else:
        validated = _hold_out(repeater, scheme, finals, apparent, evaluator, options)
    report = merged(validated.report, choice.report)
    if repeater.explainer and (explanations := validated.frequencies.explanations):
        report = merged(report, repeater.explainer.report(explanations, cohort))
    if instability and choice.for_instability:
        bootstrap, recipe = choice.for_instability
        repeater = replace(repeater, procedures=[recipe.procedure])
        spread, frequencies = instability_alone(repeater, bootstrap, recipe.final, options.chosen)
        # Folds share most of their patients, so they would understate how much selection varies.
        report, validated = merged(report, spread), replace(validated, frequencies=frequencies)
    return replace(validated, report=report)


def _hold_out(
    repeater: Repeater,
    scheme: CrossValidation | Split | LeaveCohortOut,
    finals: Sequence[FinalModel],
    apparent: Sequence[Result],
    evaluator: Evaluator,
    options: Options,
) -> Validated:
    """The schemes that score models in patients whom they were not fitted to."""
    threshold = repeater.settings.threshold
    in_new_patients = replace(
        options, measures=list(apparent[0]), setting="external", threshold=threshold
    )
    if "net_benefit" in apparent[0].tables:  # with measures named, a curve needs its thresholds
        in_new_patients = replace(in_new_patients, thresholds=options.decision_thresholds())
    if len(apparent) == 1 and "net_benefit_curve" in apparent[0].tables:
        in_new_patients = replace(in_new_patients, whole_curve=True)
    if isinstance(scheme, CrossValidation):
        validated = cross_validate(repeater, scheme, finals, apparent, evaluator, in_new_patients)
    elif isinstance(scheme, Split):
        validated = _split(repeater, scheme, evaluator, in_new_patients)
    else:
        brief = options.measures is not None
        validated = leave_cohorts_out(repeater, scheme, finals[0], in_new_patients, brief=brief)
    curves = map(_held_out_curves, apparent, validated.held_out)
    return replace(validated, by_model=list(map(merged, validated.by_model, curves)))


def _split(repeater: Repeater, scheme: Split, evaluator: Evaluator, options: Options) -> Validated:
    held = _held_out_by_split(repeater.cohort, scheme, repeater.seed)
    predictions, frequencies = repeater.hold_out_once(held - 1)
    rows, observed = np.flatnonzero(held), repeater.observed.take(held)
    if observed.clusters is not None and (reason := why_too_few_clusters(observed.clusters)):
        raise PrognosError(
            f"The {scheme.describe()} holds out too little. {reason}",
            remedy="Use the bootstrap or cross-validation, which test in every cluster.",
            option="validation",
        )
    held_out = evaluator(observed, [everyone.take(rows) for everyone in predictions], options)
    report = frequencies.fit_problem_report()
    report.facts |= {"held_out": len(rows), "held_out_events": observed.events}
    report.methods.append(
        f"Performance in new patients was estimated by a {scheme.describe()} ({len(rows):,} "
        "patients), repeating every modelling step in the others. The final model uses them all."
    )
    if scheme.by and observed.clusters is not None:
        report.methods.append(_WHOLE_CLUSTERS)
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
                remedy=(
                    "To hold out centres, use ",
                    Setting("cohort", scheme.by, in_python=f"LeaveCohortOut({scheme.by!r})"),
                    " instead.",
                ),
                column=scheme.by,
            )
        if (clusters := cohort.observed.clusters) is not None:  # each goes with its first row
            when = pd.Series(when).groupby(clusters).transform("min").to_numpy().view(type(when))
        held = np.asarray(when) >= _first_held_out(when, scheme)
    if held.all() or not held.any():
        raise PrognosError(
            f"The {scheme.describe()} holds out {held.sum():,} of {cohort.size:,} patients.",
            remedy="Choose a split that leaves patients on both sides."
            + ("" if cohort.observed.clusters is None else f" {_WHOLE_CLUSTERS}"),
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
        ("corrected_net_benefit_curve", "net_benefit_curve", "threshold", "net_benefit"),
    ]:
        after, before = held_out.tables.get(source), apparent.tables.get(source)
        if after is not None and before is not None and len(before):
            table = after[[at, value, "lower", "upper"]].assign(note=after.get("note", ""))
            table.insert(1, "apparent", np.interp(after[at], before[at], before[value]))
            curves.tables[name] = table.rename(columns={"predicted": "risk", value: "corrected"})
    if len(table := held_out.tables.get("classification", pd.DataFrame())):
        curves.tables["corrected_classification"] = table.drop(
            columns=[*CELLS, "patients_above", "events_above"]
        )
    return curves
