"""What the analyses ask of a model, be it an Equation or a fitted learner."""

from typing import Any, Protocol, runtime_checkable

import pandas as pd

from prognos.data.columns import Columns
from prognos.data.observed import Kind
from prognos.files import FilePath
from prognos.models.classes import RiskClasses
from prognos.models.fill_in import FillIn
from prognos.models.inputs import Input
from prognos.models.provenance import Provenance
from prognos.numerics.arrays import Flags, Floats, Ints


@runtime_checkable
class Model(Protocol):
    """`prediction.predict` gives any such model its `predict`."""

    @property
    def name(self) -> str:
        """A short name for tables; may be empty."""

    @property
    def kind(self) -> Kind:
        """The kind of outcome predicted."""

    @property
    def horizon(self) -> float | None:
        """The time by which risk is predicted, unless another is asked for."""

    @property
    def predictors(self) -> tuple[str, ...]:
        """The columns that the model reads."""

    @property
    def inputs(self) -> tuple[Input, ...]:
        """Their types, levels and ranges."""

    @property
    def fill_in(self) -> FillIn | None:
        """The rule for missing predictors, if there is one."""

    @property
    def classes(self) -> RiskClasses | None:
        """The risk classes, if there are any."""

    @property
    def provenance(self) -> Provenance:
        """Where the model came from."""

    def missing_values(self, columns: Columns) -> dict[str, Flags]:
        """For each predictor, the rows in which it is needed yet missing."""

    def score(
        self,
        columns: Columns,
        horizon: float | None = None,
        rows: Ints | None = None,
        kind: Kind | None = None,
    ) -> tuple[Floats, Floats]:
        """The risk, and its transform for an outcome of `kind` (by default, the model's own)."""

    def outside_range(self, columns: Columns) -> dict[str, int]:
        """For each input that has any, the number of values outside the development range."""

    def predict(
        self, data: Any, horizon: float | None = None, *, missing: str = "refuse"
    ) -> "pd.Series[float]":
        """Each row's risk or mean, in the order and with the index of `data`."""

    def save(self, path: FilePath) -> None:
        """Write the model file, or say why there is none."""
