"""Digests that recognise a data set whatever its row order or file format.

Each value is hashed together with its patient's outcome, and the hashes are summed. Numbers count
at single precision, as Stata stores them. This tells data sets apart; it is not a signature.
"""

from collections.abc import Mapping
from hashlib import blake2b

import numpy as np
from numpy.typing import NDArray

from prognos.data.columns import Categories, Column, Columns
from prognos.data.observed import Observed

OUTCOME = "(outcome)"
_Hashes = NDArray[np.uint64]


def digests_of(columns: Columns, observed: Observed) -> dict[str, str]:
    """One digest for the outcome (over the full follow-up) and one for each column."""
    if observed.is_time_to_event:
        outcome = _mixed(_mixed(_bits(observed.time)) + observed.status.astype(np.uint64))
    else:
        outcome = _mixed(_bits(observed.value))
    sums = {OUTCOME: outcome.sum()}
    sums |= {name: _mixed(_bits(column) + outcome).sum() for name, column in columns.items()}
    return {name: f"{int(total):016x}" for name, total in sums.items()}


def digest_of_rows(columns: Columns) -> str:
    """One digest of a table whose outcome is not yet coded, and may have missing values."""
    rows = np.zeros(1, np.uint64)
    for name in sorted(columns):
        rows = _mixed(rows + _bits(columns[name]))
    return f"{int(rows.sum()):016x}"


def combined(digests: Mapping[str, str]) -> str:
    """One digest of several."""
    return _hash_text(repr(sorted(digests.items()))).hex()


def _hash_text(text: str) -> bytes:
    return blake2b(text.encode(errors="replace"), digest_size=8).digest()


def _bits(column: Column) -> _Hashes:
    if isinstance(column, Categories):
        hashes = [int.from_bytes(_hash_text(level)) for level in (*column.levels, "")]
        return np.array(hashes, dtype=np.uint64)[column.codes]
    with np.errstate(over="ignore"):
        single = np.asarray(column).astype(np.float32) + np.float32(0)  # -0 becomes 0
    single[np.isnan(single)] = np.nan
    return single.view(np.uint32).astype(np.uint64)


def _mixed(values: _Hashes) -> _Hashes:
    """The SplitMix64 step (Steele, Lea and Flood 2014), in place."""
    values += np.uint64(0x9E3779B97F4A7C15)
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        values ^= values >> np.uint64(shift)
        values *= np.uint64(factor)
    values ^= values >> np.uint64(31)
    return values
