"""Like tables of several models, cohorts or strategies, as one."""

from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd


def stacked(tables: Mapping[Any, pd.DataFrame], keys: Sequence[str]) -> pd.DataFrame:
    """The tables one below the other, with columns in front that say whose each row is."""
    table = pd.concat(tables, names=[*keys, None])
    return table.reset_index(level=list(keys)).reset_index(drop=True)
