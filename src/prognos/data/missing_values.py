"""The one refusal of missing values, and the rows that are left without them."""

import numpy as np
import pandas as pd

from prognos.errors import PrognosError, Setting, check_choice, listed
from prognos.numerics.arrays import Flags

COMPLETE_CASES = Setting("missing", "complete_cases")
IMPUTE = Setting("missing", "impute", python="Impute()")


def complete_rows(
    missing_values: dict[str, Flags],
    missing: str,
    frame: pd.DataFrame,
    *,
    can_impute: bool = True,
    among: int | None = None,
) -> Flags:
    """The rows with no missing value. With `missing="refuse"`, any other row is an error.

    `missing_values` flags, for each column, the values that are needed yet missing. `among` is how
    many rows were looked at, if not all.
    """
    check_choice("missing", missing, ("refuse", "complete_cases"))
    missing_values = {name: flags for name, flags in missing_values.items() if flags.any()}
    complete = np.ones(len(frame), dtype=bool)
    for flags in missing_values.values():
        complete &= ~flags
    if not missing_values or (missing == "complete_cases" and complete.any()):
        return complete
    remedy: tuple[str | Setting, ...] = ("Leave those rows out with ", COMPLETE_CASES)
    if not complete.any():
        remedy = ("Leave out the columns that are mostly empty",)
    if can_impute:
        remedy += (", or use multiple imputation with ", IMPUTE)
    name, flags = next(iter(missing_values.items()))
    raise PrognosError(
        f"{len(frame) - complete.sum():,} of {among or len(frame):,} rows have missing values: "
        f"{describe_missing(missing_values, frame)}.",
        remedy=(*remedy, "."),
        column=name,
        row=flags.argmax() + 1,
    )


def describe_missing(missing_values: dict[str, Flags], frame: pd.DataFrame) -> str:
    """Where values are missing, and which markers in the file were read as missing."""
    return listed(_describe(name, flags, frame) for name, flags in missing_values.items())


def _describe(name: str, flags: Flags, frame: pd.DataFrame) -> str:
    text = f"'{name}' in {flags.sum():,} (first in row {flags.argmax() + 1}"
    if markers := frame.attrs.get("markers_read", {}).get(name):
        text += f"; {listed(map(repr, markers))} was read as missing, see missing_markers"
    return text + ")"
