"""An outcome of several classes, for any verb: each class is scored again as a binary outcome.

The patients, the imputations, the resamples and the fitted models are those of the whole outcome.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np
import pandas as pd

from prognos.data.class_outcomes import ClassOutcome
from prognos.data.columns import as_frame
from prognos.data.observed import CLASS_KINDS, Kind
from prognos.data.outcomes import Binary
from prognos.errors import listed
from prognos.measures.catalogue import MEASURES, check_applies, measure_names
from prognos.missing.completed_data import CompletedData
from prognos.performance.class_columns import class_columns, holds_class_risks
from prognos.performance.options import Options
from prognos.progress import stage
from prognos.results.by_class import stacked_by_class
from prognos.results.facts import only
from prognos.results.result import Estimates, Result, merged, part

Call = TypeVar("Call")
_OWN_FACTS = (
    *("patients", "events", "outcome", "outcome_kind", "observed_risk", "mean_risk", "threshold"),
    *("net_benefit_threshold", "harm", "instability_threshold"),
)


def with_levels(call: Call) -> Call:
    """The verb's arguments, with the classes as declared, or the model's, or the data's."""
    arguments: Any = call
    if not isinstance(outcome := arguments.outcome, ClassOutcome):
        return call
    frame = as_frame(arguments.data)
    given = getattr(arguments, "model", getattr(arguments, "reference", None))
    made_for = getattr(given.model if isinstance(given, Result) else given, "outcome", None)
    if isinstance(made_for, type(outcome)) and not outcome.levels:
        outcome = replace(outcome, levels=made_for.levels)
    is_in_order = bool(outcome.levels) or outcome.kind == "ordinal"
    changes: dict[str, Any] = {"outcome": outcome.settled(frame)}

    def as_columns(risks: Any) -> Any:
        if holds_class_risks(risks):
            changes["data"], risks = class_columns(
                changes.get("data", frame),
                risks,
                changes["outcome"],
                arguments.percent,
                is_in_order,
            )
        return risks

    if hasattr(arguments, "rivals"):
        changes["reference"] = as_columns(given)
        changes["rivals"] = tuple(map(as_columns, arguments.rivals))
    elif hasattr(arguments, "percent"):
        changes["model"] = as_columns(given)
    settled: Call = replace(arguments, **changes)
    return settled


def split_options(options: Options, kind: Kind) -> tuple[Options, Options | None]:
    """Those for the outcome as a whole, and any for each of its classes."""
    if kind not in CLASS_KINDS:
        return options, None
    whole = replace(options, cuts=None, thresholds=None, harm=0.0, risk_groups=None)
    of_class: Options | None = options
    if options.measures is not None:
        names = measure_names(options.measures)
        suited = [own.name for own in MEASURES.values() if {kind, "binary"} & set(own.kinds)]
        for name in filter(MEASURES.__contains__, names):
            check_applies(name, kind, suited)
        binary = [name for name in names if name in suited and "binary" in MEASURES[name].kinds]
        overall = [name for name in names if name not in binary]
        asks_for_tables = options.cuts is not None or options.thresholds is not None
        if not binary and (asks_for_tables or options.harm or options.risk_groups):
            binary = ["auc"]
        whole = replace(whole, measures=overall or ["ordinal_c" if kind == "ordinal" else "pdi"])
        of_class = replace(options, measures=binary) if binary else None
    if of_class:
        of_class.check_suits("binary")
    return whole, of_class


def with_each_class(
    result: Result,
    completed: CompletedData,
    options: Options | None,
    analyse: Callable[[Options, CompletedData], Result],
) -> Result:
    """The result, with the classes' sizes and whatever `analyse` gives for each as a binary one."""
    outcome, together = completed.outcome, part()
    if not isinstance(outcome, ClassOutcome):
        return result
    sizes = np.mean(completed.each(lambda cohort: cohort.observed.class_sizes), axis=0)
    patients = np.diff(sizes.cumsum().round(), prepend=0).astype(int)
    together.tables["outcome_classes"] = pd.DataFrame(
        {"outcome_class": outcome.levels, "patients": patients}
    )
    if options is None:
        return merged(result, together)
    each: dict[str, Result] = {}
    for level in outcome.scored_levels:
        with stage(f"Class {level}"):
            binary = replace(completed, outcome=Binary.of_class(outcome, level), decided=None)
            each[level] = own = analyse(options, binary)
        facts = binary.first.facts() | own.facts
        together.facts.setdefault("classes", {})[level] = dict(only(facts, _OWN_FACTS))
        together.groups[level] = Estimates(own.estimates | result.groups.get(level, {}))
        told = (note for note in own.notes if note not in result.notes)
        together.notes += [f"For {outcome.words_for(level)}: {note}" for note in told]
    together.tables |= stacked_by_class({level: own.tables for level, own in each.items()})
    scored = listed(map(outcome.words_for, outcome.scored_levels), 20)
    together.methods.append(
        f"Performance was measured for each class against the rest, as a binary outcome: {scored}."
    )
    together.methods += [text for text in own.methods if text not in result.methods]
    return merged(result, together)
