"""One thing that looks wrong, and its mend as keys of `[data.NAME]`."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from prognos.numerics.arrays import Ints
from prognos.options.toml_text import as_toml, toml_key


@dataclass(frozen=True, eq=False)
class Finding:
    """`problem` and `advice` quote no value, so they can always be written.

    `seen` and `mend` may quote values. `rarest` is the fewest patients who share one of them, or
    None if they are nobody's own, as a code for missing is not.
    """

    kind: str
    column: str
    problem: str
    advice: str
    rows: Ints = field(default_factory=lambda: np.zeros(0, dtype=np.int64))  # positions
    seen: str = ""
    mend: Mapping[str, Any] = field(default_factory=dict)
    is_guess: bool = False  # whether only someone who knows the data can tell that it is right
    rarest: int | None = None


def merged_mends(mends: Iterable[Mapping[str, Any]]) -> dict[str, Any]:
    """Several sets of keys as one. Lists are joined; of single values, the first holds."""
    merged: dict[str, Any] = {}
    for mend in mends:
        for key, value in mend.items():
            if isinstance(value, Mapping):
                merged[key] = merged_mends([merged.get(key, {}), value])
            elif isinstance(value, list):
                merged[key] = list(dict.fromkeys([*merged.get(key, ()), *value]))
            else:
                merged.setdefault(key, value)
    return merged


def mend_lines(mend: Mapping[str, Any]) -> str:
    """A line for each column, with dotted keys so that the lines of several can stand together."""
    lines = []
    for key, value in mend.items():
        if isinstance(value, Mapping):
            lines += [f"{key}.{toml_key(name)} = {as_toml(own)}" for name, own in value.items()]
        else:
            lines.append(f"{key} = {as_toml(value)}")
    return "\n".join(lines)
