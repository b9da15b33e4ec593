"""What the development values of a number say of it: its kind, its limits and its distribution."""

import math
import re

import numpy as np

from prognos.numerics.arrays import Floats
from prognos.results.disclosure.threshold import FEWEST_TO_DESCRIBE, round_step

Limits = tuple[float | None, ...]  # the lowest and the highest value; None where there is no limit
ValueGroups = tuple[tuple[float, ...], ...]  # in rising order, each with its patients and its mean

AGES: Limits = (0.0, 125.0)
DATES: Limits = (-25_567.0, 84_006.0)  # 1900 to 2200
_FEWEST_FOR_LIMITS = 20
_COUNTED = {"count", "number", "num", "nodes", "parity", "gravidity", "births", "visits"}
_COUNTED |= {"admissions", "episodes", "lesions", "comorbidities", "vessels", "grade", "stage"}
# Groups are finest in the tails, where a skewed value changes the risk most.
_TAIL = np.array([0.0025, 0.005, 0.01, 0.02, 0.035, 0.05, 0.075])
_EDGES = np.concatenate([_TAIL, np.arange(2, 19) / 20, 1 - _TAIL[::-1]])


def is_age(words: str, highest: float) -> bool:
    """Whether an input of this name, label and unit is a person's age in years."""
    found = set(_words(words))
    is_other_age = {
        "months",
        "weeks",
        "days",
        "hours",
        "gestational",
        "centred",
        "centered",
    } & found
    return "age" in found and not is_other_age and 18 <= highest <= 115


def is_count(words: str, ordered: Floats) -> bool:
    """Whole numbers alone do not make a count: ages and blood tests are recorded so too."""
    if not _COUNTED.intersection(_words(words)) or len(ordered) < _FEWEST_FOR_LIMITS:
        return False
    return bool(0 <= ordered[0] <= 1 and ordered[len(ordered) // 2] <= 20 and _are_whole(ordered))


def plausible_limits(words: str, ordered: Floats) -> Limits:
    """Round limits so far beyond these values that only a mistake passes them.

    They come from values with five patients at or beyond them, so they are no patient's own. An
    end that the outermost patient comes near is left open.
    """
    if ordered[0] >= 0 and is_age(words, ordered[-1]):
        return AGES
    if len(ordered) < _FEWEST_FOR_LIMITS:
        return (None, None)
    places = [FEWEST_TO_DESCRIBE - 1, len(ordered) // 2, -FEWEST_TO_DESCRIBE]
    low, median, high = ordered[places].tolist()
    lowest, highest = limits_around(low, median, high)
    # Values that thin out towards 0, as a bell curve does, may well go on below it.
    nears_zero = 0 < ordered[0] <= low < (high - low) / 2 and not _is_skewed(low, median, high)
    if ordered[0] < 0 <= low or (nears_zero and not _are_whole(ordered)):
        lowest = limits_around(low - high, median, high)[0]
    if lowest and ordered[0] < lowest / 2:
        lowest = None
    if highest is not None and ordered[-1] - high > (highest - high) / 2:
        highest = None
    return lowest, highest


def limits_around(low: float, median: float, high: float) -> Limits:
    """Five times the range beyond each end, or twenty for a long tail; not below 0 if none was."""
    floor = 0.0 if low >= 0 else None
    if not 1e-9 * abs(high) < high - low < 1e300:
        return floor, None
    reach = (20 if _is_skewed(low, median, high) else 5) * (high - low)
    step = round_step(reach)
    lowest = math.floor((low - reach) / step) * step if floor is None else floor
    highest = math.ceil(max(high + reach, 3 * high) / step) * step
    return float(f"{lowest:.12g}"), float(f"{highest:.12g}")


def value_groups(ordered: Floats) -> ValueGroups:
    """The distribution, as the rounded means of groups of at least ten patients."""
    size, least, starts = len(ordered), 2 * FEWEST_TO_DESCRIBE, [0]
    for start in (_EDGES * size).astype(int).tolist():
        if starts[-1] + least <= start <= size - least:
            starts.append(start)
    patients = np.diff(starts, append=size).astype(float)
    return _rounded(patients, np.add.reduceat(ordered, starts) / patients)


def coarser(groups: ValueGroups, least: int) -> ValueGroups:
    """With neighbours joined until each group has at least so many patients."""
    if all(patients >= least for patients, _ in groups):
        return groups
    patients, means = np.array(groups).T
    before, starts = np.cumsum(patients) - patients, [0]
    for place, count in enumerate(before):
        if before[starts[-1]] + least <= count <= patients.sum() - least:
            starts.append(place)
    joined = np.add.reduceat(patients, starts)
    return _rounded(joined, np.add.reduceat(patients * means, starts) / joined)


def _rounded(patients: Floats, means: Floats) -> ValueGroups:
    if len(means) < 3 or not 0 < np.ptp(means) < 1e300:
        return ()
    gaps = np.maximum(np.gradient(means), np.ptp(means) / 1e4)
    steps = 10.0 ** np.floor(np.log10(gaps / 2))
    pairs = zip(patients.tolist(), np.sort((means / steps).round() * steps).tolist(), strict=True)
    return tuple((float(count), float(f"{mean:.12g}")) for count, mean in pairs)


def _is_skewed(low: float, median: float, high: float) -> bool:
    return high - median > 2 * (median - low)


def _are_whole(values: Floats) -> bool:
    return not (values % 1).any()


def _words(text: str) -> list[str]:
    return re.findall(r"[a-z]+", text.lower())
