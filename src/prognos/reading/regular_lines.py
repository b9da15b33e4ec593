"""Counting the fields of many lines at once, so that only unusual lines need be read one by one."""

import csv
import re

import numpy as np

from prognos.numerics.arrays import Flags, Ints

_BYTES_AT_ONCE = 250_000
_NEWLINE, _RETURN, _QUOTE = b'\n\r"'
_WRITING = re.compile(rb"[0-9A-Za-z]")
_IS_WRITING = np.array([bool(_WRITING.match(bytes([code]))) for code in range(256)])


def skip_regular_lines(
    content: bytes, offset: int, separator: str, width: int, leave: int
) -> tuple[int, int]:
    """Pass over lines that are each one row of `width` fields and not blank, but `leave` the last.

    Returns how many were passed, and the offset of the next.
    """
    lines, first = 0, offset
    while end := content.find(b"\n", offset + _BYTES_AT_ONCE) + 1:
        if not (count := _count_if_regular(content[offset:end], ord(separator), width)):
            break
        lines, offset = lines + count, end
    if lines <= leave:
        return 0, first
    for _ in range(leave):
        offset = content.rfind(b"\n", 0, offset - 1) + 1
    return lines - leave, offset


def _count_if_regular(block: bytes, separator: int, width: int) -> int:
    """The number of lines in a block that ends in a newline; 0 if any of them is unusual."""
    codes = np.frombuffer(block, np.uint8)
    ends = np.flatnonzero(codes == _NEWLINE)
    starts = np.append(0, ends[:-1] + 1)
    if (ends - starts).max() > csv.field_size_limit():
        return 0
    if _RETURN in block and (codes[np.flatnonzero(codes == _RETURN) + 1] != _NEWLINE).any():
        return 0
    is_separator = codes == separator
    # Short integers are added many times faster. The total shows if any sum has wrapped round.
    counts = np.add.reduceat(is_separator.view(np.uint8), starts, dtype=np.min_scalar_type(width))
    if counts.sum() != np.count_nonzero(is_separator):
        return 0
    fields = counts.astype(int) + 1
    if _QUOTE in block:
        quotes = np.flatnonzero(codes == _QUOTE)
        opening = codes[quotes[::2] - 1]
        follows_field = (opening == separator) | (opening == _NEWLINE) | (opening == _QUOTE)
        if not follows_field.all() or (np.searchsorted(quotes, ends) % 2).any():
            return 0
        fields -= _quoted(is_separator, quotes, ends, counts.dtype)
    if (fields != width).any():
        return 0
    near_edges = np.array([starts, np.minimum(starts + 1, ends), np.maximum(ends - 2, starts)])
    unsure = np.flatnonzero(~_IS_WRITING[codes[near_edges]].any(axis=0))
    is_filled = all(_WRITING.search(block, starts[line], ends[line]) for line in unsure)
    return len(ends) if is_filled else 0


def _quoted(is_separator: Flags, quotes: Ints, ends: Ints, kind: np.dtype[np.integer]) -> Ints:
    """How many separators of each line stand between a pair of quotes."""
    inside = np.add.reduceat(is_separator.view(np.uint8), quotes, dtype=kind)[::2]
    pairs = np.flatnonzero(inside)
    lines = np.searchsorted(ends, quotes[2 * pairs])
    return np.bincount(np.repeat(lines, inside[pairs]), minlength=len(ends))
