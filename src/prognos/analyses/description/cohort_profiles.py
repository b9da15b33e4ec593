"""The predictors of several cohorts, summarised for a paper's first table."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from prognos.data.columns import Categories, Column, Columns, Dates, as_categories, is_missing

_MOST_LEVELS, _MOST_PREDICTORS = 12, 40
_COLUMNS = ["cohort", "variable", "level", "patients", "share", "median", "q1", "q3"]


def cohort_profiles(cohorts: Mapping[str, Columns], predictors: Sequence[str]) -> pd.DataFrame:
    """A row for each measurement and each level, from the values known. Nothing is weighted."""
    rows = [
        {"cohort": cohort, "variable": name, **row}
        for name in predictors[:_MOST_PREDICTORS]
        for cohort, columns in cohorts.items()
        if name in columns
        for row in _summary(columns[name])
    ]
    return pd.DataFrame(rows, columns=_COLUMNS)


def _summary(column: Column) -> Iterator[dict[str, Any]]:
    known = column[~is_missing(column)]
    if not len(known) or isinstance(known, Dates):
        return
    if isinstance(known, Categories) or np.isin(known, (0, 1)).all():
        levels = as_categories(known)
        counts = np.bincount(levels.codes, minlength=len(levels.levels))
        for level, count in zip(levels.levels, counts, strict=True):
            if count and len(counts) <= _MOST_LEVELS:
                yield {"level": level, "patients": count, "share": count / len(known)}
    else:
        median, q1, q3 = np.quantile(known, [0.5, 0.25, 0.75])
        yield {"level": "", "patients": len(known), "median": median, "q1": q1, "q3": q3}
