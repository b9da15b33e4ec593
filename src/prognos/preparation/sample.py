"""How the patients were sampled: from a verb's options and the user's columns to arrays."""

from dataclasses import dataclass
from typing import Any

import pandas as pd

from prognos.data.columns import Categories, find_names, read_columns
from prognos.data.missing_values import check_filled
from prognos.errors import bad_column
from prognos.numerics.arrays import Floats, Ints
from prognos.options.shared import Sampled
from prognos.preparation.identifiers import id_keys


@dataclass(frozen=True)
class Sample:
    """The columns that say how the patients were sampled. Without any, it is a simple sample."""

    weights: str | None = None
    cluster: str | None = None

    @classmethod
    def of(cls, call: Sampled) -> "Sample":
        """As a verb's options declare it."""
        return cls(call.weights, call.cluster or None)

    @property
    def columns(self) -> list[str]:
        """Those that it reads."""
        return [name for name in (self.weights, self.cluster) if name]

    def design(self, frame: pd.DataFrame) -> dict[str, Any]:
        """The fields of `Observed`, checked, with a value for each row of the table."""
        design: dict[str, Any] = {}
        if self.weights:
            design["weights"] = _weights(frame, self.weights)
        if self.cluster:
            design["clusters"] = _clusters(frame, self.cluster)
        return design


SIMPLE_SAMPLE = Sample()


def _weights(frame: pd.DataFrame, name: str) -> Floats:
    weights = read_columns(frame, [name])[name]
    if isinstance(weights, Categories):
        raise bad_column(name, "holds text, and weights must be numbers.")
    check_filled(name, ~(weights > 0))
    return weights


def _clusters(frame: pd.DataFrame, name: str) -> Ints:
    numbers = pd.factorize(id_keys(frame[find_names(frame, [name])[name]]), sort=True)[0]
    check_filled(name, numbers < 0)
    return numbers
