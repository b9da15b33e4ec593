"""A model that was fitted by another library, as one of ours."""

from collections.abc import Mapping, Sequence
from copy import copy
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from prognos.data.columns import (
    Categories,
    Column,
    Columns,
    Dates,
    Durations,
    as_frame,
    is_missing,
    level_name,
)
from prognos.data.observed import Kind
from prognos.data.outcomes import Binary, Outcome, TimeToEvent
from prognos.errors import PrognosError, bad_column, check_between, check_choice, listed
from prognos.expressions.evaluate import level_number
from prognos.expressions.tree import Name, Node
from prognos.files import FilePath
from prognos.models import prediction
from prognos.models.estimators import checked_predictions, on_both_scales, refusing
from prognos.models.inputs import Input
from prognos.models.libraries import fitted_elsewhere
from prognos.models.provenance import Provenance
from prognos.numerics.arrays import Flags, Floats, Ints


class OutsideModel:
    """A model fitted by scikit-learn, XGBoost, LightGBM, statsmodels, lifelines or scikit-survival.

    `validate`, `compare`, `update` and `validate_cohorts` take such a model as it is. Wrap it in
    this only to say what it does not record, to name it, or to `predict` its risks.

    Args:
        fitted: The fitted estimator, booster or results.
        columns: The data's columns, in the order of the model's own. They are needed if it was
            fitted to an array, or under other names.
        event_class: The model's class that is the event, if that is not evident.
        horizon: The time by which a classifier predicts the event, for a time-to-event outcome.
        new_levels: "refuse" a level that it was not fitted to, or "native" to leave that to the
            model, which may take it for missing or for the reference.
        name: What tables call it.

    Example:
        >>> from sklearn.linear_model import LogisticRegression
        >>> nwtco = pg.datasets.nwtco()
        >>> fitted = LogisticRegression().fit(nwtco[["age"]].to_numpy(), nwtco["relapse"])
        >>> model = pg.OutsideModel(fitted, columns=["age"])
        >>> round(float(model.predict(nwtco).mean()), 2)
        0.14
    """

    inputs: ClassVar[tuple[Input, ...]] = ()
    fill_in: ClassVar[None] = None
    classes: ClassVar[None] = None
    is_flexible: ClassVar[bool] = True  # its curves are unknown, so imputing must allow for any
    accepts_missing: ClassVar[bool] = True

    def __init__(
        self,
        fitted: Any,
        *,
        columns: Sequence[str] | None = None,
        event_class: Any = None,
        horizon: float | None = None,
        new_levels: str = "refuse",
        name: str = "",
    ) -> None:
        check_choice("new_levels", new_levels, ("refuse", "native"))
        if (reader := fitted_elsewhere(fitted)) is None:
            raise PrognosError(
                f"A {type(fitted).__name__} is no fitted model of a library that prognos knows.",
                remedy="Add its risks to the data, and give the name of that column.",
                option="model",
            )
        self._fitted = own = reader(fitted)
        self.name, self.event_class, self.horizon = name or own.name, event_class, horizon
        self.predictors, self.new_levels = self._checked_columns(columns), new_levels
        self.kind: Kind = "binary" if own.classes else "continuous"
        if horizon is not None or own.last_time is not None:
            self.kind = "survival"
        self._check_settings()
        self.event_free_at, self.provenance = 0.0, Provenance(method=own.name)
        self._examples: Mapping[str, pd.Series[Any]] = {}
        self._passes_missing = False

    def __repr__(self) -> str:
        return f"OutsideModel({self.name}: {listed(self.predictors)})"

    @property
    def nodes(self) -> tuple[Node, ...]:
        return tuple(map(Name, self.predictors))

    def suited_to(self, frame: pd.DataFrame, outcome: Outcome | None = None) -> "OutsideModel":
        """The model that is given values of the table's own types, and asked for this outcome."""
        model = copy(self)
        # LightGBM records a space in a name as an underscore.
        spaced = {name.replace(" ", "_"): name for name in frame.columns}
        model.predictors = tuple(
            name if name in frame.columns else spaced.get(name, name) for name in self.predictors
        )
        present = frame.loc[:, frame.columns.isin(model.predictors)].items()
        model._examples = {**self._examples, **{str(name): _example(own) for name, own in present}}
        if outcome is None:
            return model
        if read := [name for name in outcome.columns if name in model.predictors]:
            raise PrognosError(
                f"This {self.name} was fitted with the outcome '{read[0]}' among its predictors.",
                remedy="Fit it without that column.",
                column=read[0],
            )
        if self._fitted.classes and outcome.kind != "continuous":
            event_value = getattr(outcome, "event_value", None)
            model.event_class = self._event(event_value, _outcome_values(frame, outcome))
        if isinstance(outcome, TimeToEvent):
            model.event_free_at = outcome.event_free_at
            if self._fitted.classes:
                self._check_time(outcome.horizon)
                model.kind = outcome.kind
        return model

    def missing_values(self, columns: Columns) -> dict[str, Flags]:
        needed = () if self._passes_missing else self.predictors
        return {name: is_missing(columns[name]) for name in needed}

    def score(
        self,
        columns: Columns,
        horizon: float | None = None,
        rows: Ints | None = None,
        kind: Kind | None = None,
    ) -> tuple[Floats, Floats]:
        fitted, time = self._fitted, self.horizon if horizon is None else horizon
        self._check_time(time)
        given = [_as_given(columns[name], self._examples.get(name)) for name in self.predictors]
        table = pd.DataFrame(dict(zip(fitted.columns or self.predictors, given, strict=True)))
        values = self._ask(table, time or 0) if len(table) else np.empty(0)
        if fitted.last_time is not None:
            event_free = self._ask(table, self.event_free_at) if self.event_free_at else 1.0
            values = 1 - values / np.maximum(event_free, np.finfo(float).tiny)
        elif fitted.classes and self._event() == fitted.classes[0]:
            values = 1 - values
        return on_both_scales(values, self.kind, kind)

    def outside_range(self, columns: Columns) -> dict[str, int]:
        return {}

    def predict(
        self, data: Any, horizon: float | None = None, *, missing: str = "refuse"
    ) -> "pd.Series[float]":
        """Each row's risk of the event, by the `horizon` for a survival model, or its mean.

        `missing` may be "refuse", "complete_cases", or "native" to pass missing values on.
        """
        model, missing = self.for_predicting(data, missing)
        return prediction.predict(model, data, horizon, missing)

    def for_predicting(self, data: Any, missing: str) -> tuple["OutsideModel", str]:
        """The model for this table, and the rule for the missing values that it is not passed."""
        check_choice("missing", missing, ("refuse", "complete_cases", "native"))
        model = self.suited_to(as_frame(data))
        model._passes_missing = missing == "native"
        return model, "refuse" if model._passes_missing else missing

    def save(self, path: FilePath) -> None:
        """Refused: only its own library can store it."""
        raise PrognosError(
            "A model that was fitted elsewhere has no model file: storing it would take code.",
            remedy="Save it with its own library or, for a regression, enter its coefficients as "
            "an Equation.",
        )

    def _ask(self, table: pd.DataFrame, time: float) -> Floats:
        remedy = "Give it columns that are coded as those that it was fitted to."
        if table.isna().any(axis=None):
            remedy = "If it does not take missing values, impute them."
        with refusing(f"{self.name} could not predict", remedy):
            if self.new_levels == "refuse":
                self._check_levels(table)
            found = self._fitted.predict(table, time)
        return checked_predictions(found, self.name, table, self.kind)

    def _check_levels(self, table: pd.DataFrame) -> None:
        known = self._fitted.levels(table)
        for name, (own_name, values) in zip(self.predictors, table.items(), strict=True):
            levels = known.get(str(own_name))
            if levels and len(new := values[values.notna() & ~values.isin(levels)]):
                raise bad_column(
                    name,
                    f"has '{new.iloc[0]}', a level that this {self.name} does not know.",
                    remedy=f"Recode it. The model's levels are: {listed(levels)}. If it is meant "
                    "to meet new ones, give OutsideModel(model, new_levels='native').",
                )

    def _checked_columns(self, columns: Sequence[str] | None) -> tuple[str, ...]:
        own = self._fitted.columns
        if columns is None and not own:
            raise PrognosError(
                f"This {self.name} does not record the names of any predictors.",
                remedy="Fit it to a data frame, or give OutsideModel(model, columns=[...]) with "
                "the names in the order that it takes them.",
                option="model",
            )
        given = (columns,) if isinstance(columns, str) else own if columns is None else columns
        names = tuple(map(str, () if given is None else given))
        if len(set(names)) != len(own or names) or (
            own and set(own) == set(names) and own != names
        ):
            raise PrognosError(
                f"Name one column for each of the model's, in order: {listed(own or ())}.",
                option="columns",
            )
        return names

    def _check_settings(self) -> None:
        classes = self._fitted.classes
        if len(classes) not in (0, 2):
            raise PrognosError(
                f"This {self.name} has the classes {listed(classes)}, and not two.",
                remedy="Add its probabilities to the data, and give those columns.",
                option="model",
            )
        if self.event_class is not None:
            check_choice("event_class", self.event_class, classes)
        if self.horizon is not None:
            check_between("horizon", self.horizon, 0, np.inf)
            if not classes and self._fitted.last_time is None:
                raise PrognosError(f"This {self.name} predicts a mean, so it has no horizon.")

    def _event(self, event_value: Any = None, values: Sequence[str] = ()) -> Any:
        """The class that is the event, given the keys of the outcome's `values` in order."""
        if self.event_class is not None:
            return self.event_class
        by_key = {_key(own): own for own in self._fitted.classes}
        wanted = "1" if event_value is None else _key(event_value)
        if by_key.keys() in ({"0", "1"}, {"-1", "1"}):
            # An event that sorts first may have been made 1 by hand, or 0 by a label encoder.
            sorts_first = wanted == "0" or (len(values) == 2 and wanted == values[0])
            if not sorts_first:
                return by_key["1"]
        # Of the classes 1 and 2, either may be the event of an outcome that is coded 0 and 1.
        elif wanted in by_key and (np.isnan(level_number(wanted)) or by_key.keys() <= set(values)):
            return by_key[wanted]
        raise PrognosError(
            f"It is unclear which class of this {self.name} is the event: "
            f"{listed(map(repr, self._fitted.classes))}.",
            remedy="Say which with OutsideModel(model, event_class=...).",
            option="model",
        )

    def _check_time(self, time: float | None) -> None:
        last = self._fitted.last_time
        if last is None and time != self.horizon:
            own = "no horizon" if self.horizon is None else f"only the horizon {self.horizon:g}"
            raise PrognosError(
                f"This {self.name} has {own}, and is asked for the risk by {time:g}.",
                remedy="If its classes are who had the event by that time, say so with "
                f"OutsideModel(model, horizon={time:g}).",
                option="horizon",
            )
        if last is not None and (time is None or time > last):
            raise PrognosError(
                f"This {self.name} needs a horizon within its follow-up, which ends at {last:g}.",
                remedy="Give one, in the unit of time that it was fitted in.",
                option="horizon",
            )


def as_our_model(given: Any, frame: pd.DataFrame, outcome: Outcome) -> Any:
    """Another library's model, ready for this table and outcome. Anything else is left as it is."""
    if fitted_elsewhere(given):
        given = OutsideModel(given)
    return given.suited_to(frame, outcome) if isinstance(given, OutsideModel) else given


def _outcome_values(frame: pd.DataFrame, outcome: Outcome) -> list[str]:
    """The keys of a binary outcome's values, in the order that a label encoder gives them."""
    if not isinstance(outcome, Binary) or list(frame.columns).count(outcome.column) != 1:
        return []
    keys = sorted(set(map(_key, frame[outcome.column].dropna().unique())))
    return keys if np.isnan(list(map(level_number, keys))).any() else sorted(keys, key=level_number)


def _key(value: Any) -> str:
    """Alike for 1, 1.0, '1', True and 'Yes'."""
    name = level_name(value)
    number = level_number({"true": "1", "false": "0"}.get(name.lower(), name))
    return name if np.isnan(number) else level_name(number)


def _example(values: "pd.Series[Any]") -> "pd.Series[Any]":
    """What `_as_given` needs of a column: its type and, unless they are numbers, its values."""
    return (
        values.iloc[:0].copy()
        if values.dtype.kind in "iufMm"
        else values.dropna().drop_duplicates()
    )


def _as_given(column: Column, example: "pd.Series[Any] | None") -> Any:
    """Reading made floats of truth values and of text that spells numbers, and trimmed levels. A
    model may take any such change for a level that it has not met, and say nothing."""
    if isinstance(column, Dates | Durations):
        days = pd.to_timedelta(np.asarray(column), unit="D")
        return days + pd.Timestamp(0) if isinstance(column, Dates) else days
    originals = [] if example is None else example.tolist()
    if isinstance(column, Categories):
        by_name = {level_name(value): value for value in originals}
        levels = pd.Series([by_name.get(level, level) for level in column.levels], dtype=object)
        values = pd.Series(column.codes).map(levels).infer_objects()
        if example is not None and isinstance(example.dtype, pd.CategoricalDtype):
            known = list(dict.fromkeys([*example.dtype.categories, *levels]))
            return pd.Categorical(values, known, example.dtype.ordered)
        return values
    numbers = pd.Series(column)
    by_number = {level_number(_key(value)): value for value in originals}
    if by_number and numbers.dropna().isin(list(by_number)).all():
        return numbers.map(by_number)
    is_whole = example is not None and example.dtype.kind in "iu" and not (column % 1 != 0).any()
    return numbers.astype(int) if is_whole else numbers
