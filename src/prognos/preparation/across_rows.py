"""Dates that stand in a patient's other rows, as a death does in the last admission."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from prognos.data.calendar_time import dates_in
from prognos.data.columns import Dates, find_names, read_columns
from prognos.data.prepared import counted
from prognos.errors import bad_option, check_choice
from prognos.numerics.arrays import Ints
from prognos.preparation.steps import as_series
from prognos.results.preparation import PreparationStep

AcrossRows = Mapping[str, str] | None
_RULES = {"earliest": np.fmin, "latest": np.fmax, "kept": None}


class Gathered(NamedTuple):
    """The table with the gathered dates in every row of a patient."""

    frame: pd.DataFrame
    steps: list[PreparationStep]
    differing: dict[str, Ints]  # by column without a rule: kept rows that lack another's value


def gathered(
    frame: pd.DataFrame, keys: "pd.Series[Any]", kept: Ints, rules: AcrossRows
) -> Gathered:
    """Apply the rules, and find where else a date may leave with the rows that are not `kept`."""
    if not isinstance(rules, Mapping | None):
        raise bad_option("across_rows", "must name its columns, as in {'death': 'earliest'}.")
    rules, frame, steps = rules or {}, frame.copy(deep=False), []
    named = find_names(frame, list(rules))
    patient = pd.factorize(keys)[0]
    for given, rule in rules.items():
        check_choice("across_rows", rule, _RULES)
        if (choose := _RULES[rule]) is None:
            continue
        name = named[given]
        chosen = np.full(patient.max() + 2, np.nan)  # the last place is for rows without an ID
        choose.at(chosen, patient, dates_in(read_columns(frame, [name])[name], name))
        frame[name] = as_series(chosen[patient].view(Dates))
        sentence = f"As {name}, each patient had the {rule} date in any of their rows."
        steps.append(counted("dates", sentence, column=name))
    return Gathered(frame, steps, _differing(frame.drop(columns=[*named.values()]), patient, kept))


def _differing(frame: pd.DataFrame, patient: Ints, kept: Ints) -> dict[str, Ints]:
    dropped = np.delete(np.arange(len(frame)), kept)
    kept_row = np.zeros(patient.max() + 2, int)
    kept_row[patient[kept]] = kept
    stand_ins, differing = kept_row[patient[dropped]], dict[str, Ints]()
    for name, column in frame.items():
        # Any column may spell a date, or go into one that a rule makes.
        values = column.take(np.append(dropped, stand_ins))
        if values.dtype.kind in "iuf":  # hashing a million measurements would be slow
            comparable = values.to_numpy(dtype=float, na_value=np.nan)
        else:
            comparable = np.where(values.isna(), np.nan, pd.factorize(values)[0])
        other, own = np.split(comparable, 2)
        if (differs := ~np.isnan(other) & (other != own)).any():
            differing[str(name)] = np.flatnonzero(np.bincount(stand_ins[differs]))
    return differing
