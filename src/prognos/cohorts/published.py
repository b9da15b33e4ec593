"""A table of published estimates becomes results to pool."""

from typing import Any

import numpy as np
import pandas as pd

from prognos.cohorts.cohort_result import CohortResult
from prognos.cohorts.published_estimates import (
    check_measure,
    estimates_frame,
    published_estimates,
)
from prognos.cohorts.tables import naming
from prognos.data.columns import Categories, read_columns
from prognos.data.declarations import as_list
from prognos.errors import PrognosError
from prognos.results.result import Estimates


def published_results(table: Any, measures: Any, se_scale: str) -> list[CohortResult]:
    """One result for each model and cohort. `measures` picks rows, or names the only one."""
    frame = estimates_frame(table)
    named = as_list(measures)
    if "measure" not in frame:
        if len(named) != 1:
            raise PrognosError(
                "Say which measure the table holds: add a column measure, or name one as measures, "
                "such as auc, calibration_slope or oe_ratio."
            )
        frame["measure"] = named[0]
    if "model" not in frame:
        frame["model"] = "the model"
    for name in named:
        if check_measure(name) not in set(frame["measure"]):
            raise PrognosError(
                f"The table has no estimate of {name}.", remedy="Leave it out of measures."
            )
    frame = frame.assign(**{name: _counts(frame, name) for name in ("patients", "events")})
    frame = frame[frame["measure"].isin(named)] if named else frame
    if frame.empty:
        raise PrognosError("The table of estimates has no rows.")
    return [
        entry
        for model, rows in frame.groupby("model", sort=False)
        for entry in _model_results(str(model), rows, se_scale)
    ]


def _counts(frame: pd.DataFrame, name: str) -> Any:
    if name not in frame:
        return np.nan
    column = read_columns(frame, [name])[name]
    if isinstance(column, Categories) or (column < 0).any():
        raise PrognosError(f"Column '{name}' must hold counts, or be left out.", column=name)
    return column


def _model_results(model: str, rows: pd.DataFrame, se_scale: str) -> list[CohortResult]:
    estimates = {cohort: Estimates() for cohort in rows["cohort"]}
    for measure in map(check_measure, dict.fromkeys(rows["measure"])):
        with naming(f"the {measure} of {model}"):
            found = published_estimates(rows, None, None, None, measure, se_scale)
        for cohort, estimate in found.items():
            estimates[cohort][measure] = estimate
    counts = rows.groupby("cohort")[["patients", "events"]].first()
    entries = []
    for cohort, own in estimates.items():
        patients, events = (None if np.isnan(n) else int(n) for n in counts.loc[cohort].to_numpy())
        entries.append(CohortResult(model, cohort, "", patients, events, estimates=own))
    return entries
