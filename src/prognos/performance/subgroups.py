"""The same evaluation within each level of a column."""

from dataclasses import replace

import numpy as np
import pandas as pd

from prognos.data.cohort import Cohort
from prognos.data.columns import as_categories
from prognos.data.observed import Observed
from prognos.errors import PrognosError, Setting, listed
from prognos.measures.catalogue import RANK_MEASURES, choose_measures
from prognos.measures.predictions import Predictions
from prognos.performance.evaluate import evaluate
from prognos.performance.options import Options
from prognos.results.estimate import Estimate
from prognos.results.result import Estimates, Result, part

MOST_SUBGROUPS = 500
ENOUGH_EVENTS = 100


def by_subgroup(cohort: Cohort, predictions: Predictions, by: str, options: Options) -> Result:
    """Each subgroup's estimates, with censoring estimated within the subgroup."""
    result = part()
    column = as_categories(cohort.columns[by])
    sizes = np.bincount(column.codes, minlength=len(column.levels))
    if np.count_nonzero(sizes) > MOST_SUBGROUPS:
        raise PrognosError(
            (
                Setting("by", by),
                f" would make {np.count_nonzero(sizes):,} subgroups; the limit is "
                f"{MOST_SUBGROUPS}.",
            ),
            option="by",
            column=by,
            remedy=f"Group the values of '{by}' into a few categories first.",
        )
    options = replace(options, tables=False, setting=None, progress=None)
    members = np.split(np.argsort(column.codes, kind="stable"), np.cumsum(sizes)[:-1])
    rows = []
    for level, patients in zip(column.levels, members, strict=True):
        if len(patients):
            observed = cohort.observed.take(patients)
            result.groups[level] = estimates_within(observed, predictions.take(patients), options)
            note = short_follow_up(observed) or too_few_events(observed)
            rows.append((level, observed.size, observed.events, note))
    table = pd.DataFrame(rows, columns=["group", "patients", "events", "note"])
    continuous = cohort.observed.kind == "continuous"
    result.tables["subgroups"] = table.drop(columns="events") if continuous else table
    result.facts["by"] = by
    result.methods.append(f"The evaluation was repeated within each level of {by}.")
    if len(doubtful := table.group[table.note != ""]):
        result.notes.append(
            f"Estimates are imprecise or undefined in these subgroups of {by}: {listed(doubtful)}. "
            "The table of subgroups says why."
        )
    return result


def estimates_within(observed: Observed, predictions: Predictions, options: Options) -> Estimates:
    """The estimates of one subgroup or cohort. One that it cannot support has its reason."""
    if reason := short_follow_up(observed):
        measures = choose_measures(options.measures, observed.kind)
        return Estimates({measure.name: Estimate.undefined(reason) for measure in measures})
    estimates = evaluate(observed, predictions, options).estimates
    for name in RANK_MEASURES:
        if name in estimates and (value := estimates[name].value) in (0, 1):
            estimates[name] = Estimate.undefined(
                f"C is exactly {value:g} here, where its standard error cannot be estimated."
            )
    return estimates


def too_few_events(observed: Observed) -> str:
    """A caution below 100 events or 100 non-events (Vergouwe and others 2005), or ''."""
    if observed.kind == "continuous":
        return ""
    nonevents = observed.size - observed.events
    if observed.is_time_to_event:
        nonevents -= int((observed.status[observed.time < observed.horizon] == 0).sum())
    counts = {"event": observed.events, "non-event": nonevents}
    few = [f"{n} {name}{'' if n == 1 else 's'}" for name, n in counts.items() if n < ENOUGH_EVENTS]
    if not few:
        return ""
    when = " known by the horizon" if observed.is_time_to_event else ""
    return (
        f"Only {' and '.join(few)}{when}: estimates are imprecise below {ENOUGH_EVENTS} events "
        f"or {ENOUGH_EVENTS} non-events."
    )


def short_follow_up(observed: Observed) -> str:
    """Says so if no patient is followed to the horizon, or ''."""
    if not observed.is_time_to_event or observed.time[-1] >= observed.horizon:
        return ""
    return f"Follow-up ends at {observed.time[-1]:g}, before the horizon, {observed.horizon:g}."
