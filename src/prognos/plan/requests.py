"""Checks of the numbers that describe a planned study."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from prognos.errors import PrognosError, check_between, check_choice, check_count
from prognos.numerics.arrays import Floats

DEFAULT_PATIENTS = 10_000
MOST_PATIENTS = 10_000_000
MOST_ELEMENTS = 200_000_000  # patients times parameters
MOST_REPEATS = 1_000_000
RAREST = 1e-6
FEWEST_EVENTS = 5


Z = 1.96  # as in the published formulas
LARGEST = 10**12
_KINDS = {
    "binary": "binary",
    "time_to_event": "time_to_event",
    "survival": "time_to_event",
    "continuous": "continuous",
}


def as_list(option: str, values: Any) -> list[Any]:
    """One value or several, as a list of plain Python values."""
    items = list(values) if np.iterable(values) and not isinstance(values, str) else [values]
    if not items:
        raise PrognosError(f"{option} is empty.", remedy="Give at least one value.")
    return [item.item() if isinstance(item, np.generic) else item for item in items]


def numbers(option: str, values: Any, low: float = -1e12, high: float = 1e12) -> Floats:
    """One number or several, each strictly between `low` and `high`."""
    items = as_list(option, values)
    for item in items:
        check_between(option, item, low, high)
    return np.array(items, dtype=float)


def check_event_rate(event_rate: float) -> None:
    """Refuse a share that is not one, or is too extreme to integrate over."""
    check_between("event_rate", event_rate)
    check_between("event_rate", event_rate, RAREST, 1 - RAREST)


def require(purpose: str, **options: object) -> None:
    """Refuse if any of the options was left out."""
    if absent := [name for name, value in options.items() if value is None]:
        raise PrognosError(f"{purpose} needs {' and '.join(absent)}.")


def forbid(purpose: str, **options: object) -> None:
    """Refuse options that would otherwise be ignored."""
    if given := [name for name, value in options.items() if value is not None]:
        raise PrognosError(f"{purpose} does not use {' or '.join(given)}.", remedy="Leave it out.")


def only_one(**options: Any) -> tuple[str, Any]:
    """The name and value of the single option that was given."""
    given = [(name, value) for name, value in options.items() if value is not None]
    if len(given) != 1:
        raise PrognosError(f"Give exactly one of: {', '.join(options)}.")
    return given[0]


def check_simulation(repeats: int | None, patients: int | None, seed: int) -> None:
    """Refuse a simulation that cannot run, or a sample size that no simulation would use."""
    check_count("seed", seed)
    if repeats is not None:
        check_count("repeats", repeats, 1, MOST_REPEATS)
    if patients is not None:
        check_count("patients", patients, 20, MOST_PATIENTS)
        if repeats is None:
            raise PrognosError(
                "The exact route has no sample size.",
                remedy=f"Give repeats, such as 200, to simulate studies of {patients:,} patients, "
                "or leave patients out.",
            )


def check_events(patients: int, event_rate: float, parameters: int) -> None:
    """Refuse simulated cohorts too small to fit a model in, or too large to hold."""
    check_count(f"With {parameters} parameters, patients", patients, 1, MOST_ELEMENTS // parameters)
    rarer, needed = min(event_rate, 1 - event_rate), max(parameters + 1, FEWEST_EVENTS)
    if patients * rarer < needed:
        raise PrognosError(
            f"{patients:,} patients would include about {patients * rarer:.3g} with the rarer "
            f"outcome, too few to fit {parameters} parameters.",
            remedy=f"Set patients to {np.ceil(needed / rarer):,.0f} or more.",
        )


def outcome_kind(outcome: str, allowed: tuple[str, ...]) -> str:
    """The kind of outcome under its one name."""
    check_choice("outcome", outcome, [name for name, kind in _KINDS.items() if kind in allowed])
    return _KINDS[outcome]


def whole(patients: float) -> int:
    """Round up, but not for rounding error alone."""
    if not patients < LARGEST:
        raise PrognosError(
            f"This would take more than {LARGEST:,} patients.",
            remedy="Ask for less precision, or check the anticipated values.",
        )
    return math.ceil(round(patients, 8))


def smallest(enough: Callable[[int], bool], least: int) -> int:
    """The first size from `least` that is enough, where all larger ones are too."""
    too_few, size = least - 1, least
    while not enough(size):
        too_few, size = size, whole(2 * size)
    while size - too_few > 1:
        middle = (size + too_few) // 2
        too_few, size = (too_few, middle) if enough(middle) else (middle, size)
    return size
