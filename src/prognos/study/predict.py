"""`kind = "predict"`: each patient's risk, beside the table as it was written."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING, Literal

from pydantic import PositiveFloat

from prognos.errors import PrognosError, Setting, listed
from prognos.files import write_text
from prognos.study.applied_model import ModelKeys
from prognos.study.keys import DataName
from prognos.study.section import Products, Section
from prognos.study.workspace import Workspace

if TYPE_CHECKING:
    import pandas as pd


class PredictSection(Section):
    """Give each row of a table its predicted risk."""

    PARTS = (ModelKeys,)

    data: DataName
    """The table, with a row for each patient."""
    horizon: PositiveFloat | None = None
    """The time by which risk is predicted, if not the model's own."""
    event_free_at: PositiveFloat | None = None
    """Give the risk from this time to the horizon, for a patient with no event by then."""
    interval: bool | None = None
    """Also give the 95% confidence limits of a regression's predictions."""
    missing: Literal["refuse", "complete_cases", "fill_in"] | None = None
    """For rows that lack an input: refuse, leave their risk empty, or use the model's rule."""
    name_column: str | None = None
    """What to call the new column, if the table already has one named risk."""
    details: bool | None = None
    """Also mark the rows with an input outside the range of the development data."""

    def file_names(self) -> list[str]:
        return ["predictions.csv"]

    def run(self, workspace: Workspace) -> Products:
        text = as_csv(self.predictions(workspace)[0])
        return Products(files={"predictions.csv": partial(write_text, text=text)})

    def predictions(self, workspace: Workspace) -> tuple[pd.DataFrame, list[str]]:
        """The table's values as text, followed by the new columns; and notes about them."""
        from prognos.models.class_links import class_link_of
        from prognos.models.equation import Equation
        from prognos.models.prediction import predict_table

        model = self.part(ModelKeys).applied(workspace, self.data)
        table = workspace.table(self.data)
        missing = self.specified("missing")
        if isinstance(model, Equation):
            model = model.at(self.horizon, self.event_free_at)
            added = model.predict_table(table, **missing)
        else:
            self.refuse_idle("For a learner", "event_free_at", "interval")
            added = predict_table(model, table, self.horizon, **missing)
        if self.interval:
            limits = model.predict(table, interval=True, **missing)
            if link := class_link_of(model):
                sides = ("", "_lower", "_upper")
                limits.columns = [name + side for name in link.risk_names for side in sides]
            added = added.assign(**limits.loc[:, limits.columns.str.endswith(("lower", "upper"))])
        notes = _notes(added)
        if not self.details:
            added = added.drop(columns="outside_range")
        if self.name_column:
            names = [f"{self.name_column}_{name}" for name in added.columns]
            added.columns = names if class_link_of(model) else [self.name_column, *names[1:]]
        written = workspace.data_sets[self.data].read_as_written(workspace)
        own = {name.strip().casefold() for name in written.columns}
        if taken := [name for name in added.columns if name.casefold() in own]:
            raise PrognosError(
                f"{self.data} already has a column {listed(map(repr, taken))}.",
                remedy=(
                    "Give the new one another name, as with ",
                    Setting("name_column", "new_risk"),
                    ".",
                ),
                column=taken[0],
            )
        return written.assign(**{name: added[name].array for name in added.columns}), notes


def as_csv(predictions: pd.DataFrame) -> str:
    """Every digit of the risks, and the user's values untouched."""
    return predictions.to_csv(index=False, lineterminator="\n")


def _notes(added: pd.DataFrame) -> list[str]:
    marks = {
        "have an input outside the range of the development data": added["outside_range"].eq(True),
        "lack an input, and have no prediction": added.iloc[:, 0].isna(),
    }
    if "filled" in added:
        marks["had an input filled in"] = added["filled"].eq(True)
    return [
        f"{rows.sum():,} of {len(rows):,} rows {what} (first in row {rows.argmax() + 1})."
        for what, rows in marks.items()
        if rows.any()
    ]
