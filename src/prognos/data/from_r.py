"""Use from R, through reticulate, which turns R's missing values into data before we see them."""

import sys
import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from prognos.errors import bad_column

MISSING_INTEGER = -(2**31)


def is_inside_r() -> bool:
    """Whether reticulate runs this Python."""
    return "rpytools" in sys.modules


def mend_conversions() -> None:
    """Have R's data frames arrive with their missing values."""
    session: Any = getattr(sys.modules["__main__"], "r", None)
    if type(session).__name__ == "R":
        session[Path(__file__).with_suffix(".R").read_text(encoding="utf-8")]
    else:
        warnings.warn(
            "The name r no longer stands for R, so a logical NA in an R data frame would be read "
            "as FALSE. Import prognos before you assign to r.",
            stacklevel=2,
        )


def check_list(columns: Mapping[Any, Any]) -> None:
    """In a list, unlike a data frame, NA has already become TRUE, "NA" or a number."""
    for name, values in columns.items():
        for value in values if isinstance(values, list) else [values]:
            if isinstance(value, int | str) and (value is True or value in ("NA", MISSING_INTEGER)):
                raise bad_column(
                    str(name),
                    f"has {value!r}, which is also what NA in an R list becomes.",
                    remedy="Give a data.frame() in place of the list().",
                )
