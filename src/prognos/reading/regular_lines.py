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
    separators = _count_before(is_separator, ends)
    if _QUOTE in block:
        quotes = np.flatnonzero(codes == _QUOTE)
        opening = codes[quotes[::2] - 1]
        follows_field = (opening == separator) | (opening == _NEWLINE) | (opening == _QUOTE)
        quotes_before = np.searchsorted(quotes, ends)
        if not follows_field.all() or (quotes_before % 2).any():
            return 0
        inside = np.diff(_count_before(is_separator, quotes))[::2]
        separators -= np.append(0, inside.cumsum())[quotes_before // 2]
    if (np.diff(separators, prepend=0) != width - 1).any():
        return 0
    near_edges = np.array([starts, np.minimum(starts + 1, ends), np.maximum(ends - 2, starts)])
    unsure = np.flatnonzero(~_IS_WRITING[codes[near_edges]].any(axis=0))
    is_filled = all(_WRITING.search(block, starts[line], ends[line]) for line in unsure)
    return len(ends) if is_filled else 0


def _count_before(flags: Flags, places: Ints) -> Ints:
    """How many flags are set before each place. They are added up 64 at a time, as bits."""
    packed = np.packbits(flags, bitorder="little")
    words = np.append(packed, np.zeros(-len(packed) % 8, np.uint8)).view("<u8")
    through_word = np.bitwise_count(words).cumsum(dtype=np.intp)
    word, bit = places >> 6, (places & 63).astype(np.uint64)
    return through_word[word] - np.bitwise_count(words[word] >> bit)
