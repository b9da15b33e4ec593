"""How few patients are too few, and the rounding that keeps a figure from being one patient's."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from prognos.errors import check_count

FEWEST_TO_DESCRIBE = 5
LARGEST_MIN_CELL = 100


@dataclass(frozen=True)
class Threshold:
    """No group of under `group` patients is described, and no count from 1 to `cell` - 1 given."""

    group: int = FEWEST_TO_DESCRIBE
    cell: int = 1

    @classmethod
    def of(cls, min_cell: int | None) -> "Threshold":
        """What the option `min_cell` asks for."""
        if min_cell is None:
            return cls()
        check_count("min_cell", min_cell, least=1, most=LARGEST_MIN_CELL)
        return cls(1 if min_cell == 1 else max(int(min_cell), FEWEST_TO_DESCRIBE), int(min_cell))

    @property
    def hides_counts(self) -> bool:
        """Whether a small count is hidden even within a larger group."""
        return self.cell > 1

    def is_small_group(self, patients: Any) -> Any:
        """For one count or an array. A weighted count is taken to the nearest patient."""
        return (patients >= 0.5) & (patients < self.group - 0.5)

    def is_small_cell(self, count: Any) -> Any:
        """The like for a count within a group."""
        return (count >= 0.5) & (count < self.cell - 0.5)

    @property
    def reason(self) -> str:
        """What stands in place of a figure."""
        return f"Withheld, to protect groups of fewer than {self.group} patients."


def round_step(width: float) -> float:
    """The largest 1, 2 or 5 times a power of ten that fits in `width`."""
    power = 10.0 ** math.floor(math.log10(width) + 1e-9)
    return max(power * factor for factor in (1, 2, 5) if power * factor <= width * (1 + 1e-6))


def multiples(step: float, low: float, high: float) -> list[float]:
    """The multiples of `step` from `low` to `high`."""
    counts = range(math.ceil(low / step - 1e-9), math.floor(high / step + 1e-9) + 1)
    return [float(f"{count * step:.12g}") for count in counts]


def round_grid(low: float, high: float, points: int) -> list[float]:
    """At least about so many round numbers, evenly spaced from `low` to `high`."""
    if not high - low > 1e-9 * abs(high):
        return [float(significant(low, 2))]
    return multiples(round_step((high - low) / points), low, high)


def significant(values: Any, digits: int) -> Any:
    """A number, or an array of them, to so many significant digits."""
    return np.vectorize(lambda value: float(f"{value:.{digits}g}"), otypes=[float])(values)[()]
