"""The one form of every fitted, published, updated and points model."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from html import escape
from typing import Any

import numpy as np
import pandas as pd

from prognos.data.cohort import Cohort
from prognos.data.columns import Columns
from prognos.data.observed import Kind
from prognos.data.outcomes import Outcome, TimeToEvent
from prognos.errors import PrognosError, check_between
from prognos.expressions.evaluate import missing_values
from prognos.expressions.formula import Formula
from prognos.expressions.text import number_text
from prognos.expressions.tree import Node, names
from prognos.files import FilePath
from prognos.models import prediction
from prognos.models.classes import RiskClasses
from prognos.models.fill_in import FillIn
from prognos.models.inputs import (
    Input,
    check_levels,
    conformed,
    count_outside_range,
    describe_inputs,
)
from prognos.models.links import Link, Logit, on_scale_of
from prognos.models.parts import Part
from prognos.models.provenance import Provenance, summarise_case_mix
from prognos.numerics.arrays import Flags, Floats, Ints


@dataclass(frozen=True, repr=False)
class Equation:
    """Linear predictors (`parts`: one, or one for each cause) and the `link` to a risk.

    Enter a published model with `Equation.logistic`, `.cox`, `.weibull`, `.gaussian_time` or
    `.linear`. Each takes the linear predictor as text or as a table of coefficients, and these
    options: `name`, `citation`, `population`, `predicts`, `notes`, `inputs` (for each: label,
    unit, levels, range, possible, flag, when), `knots` with `spline_scaling`, `classes`, `fill_in`
    (values for missing inputs) and `columns` (see `with_columns`).
    """

    parts: tuple[Part, ...]
    link: Link
    inputs: tuple[Input, ...] = ()
    horizon: float | None = None
    outcome: Outcome | None = None
    name: str = ""
    fill_in: FillIn | None = None
    classes: RiskClasses | None = None
    provenance: Provenance = field(default_factory=Provenance)

    def __post_init__(self) -> None:
        needed = len(self.link.linear_predictors)
        if len(self.parts) != needed:
            raise PrognosError(f"A {self.link.name} model has {needed} linear predictor(s).")
        if self.horizon is not None:
            check_between("horizon", self.horizon, 0, np.inf)
            if self.link.takes_horizon:  # writing the risk refuses a horizon that has no baseline
                self.link.risk(self.link.linear_predictors, self.horizon)
        if self.classes and not self.classes.points and self.kind != "continuous":
            for cut in self.classes.cuts:
                check_between("A cut between risk classes (a risk, not a percentage)", cut)
        read = set(self.predictors)
        kept = (one for one in self.inputs if read.issuperset(one.reads))
        object.__setattr__(self, "inputs", tuple(kept))

    @classmethod
    def logistic(cls, predictor: Any, **options: Any) -> "Equation":
        """Risk = 1 / (1 + exp(-LP)), as in `Equation.logistic("-6.25 + 0.084*bmi")`."""
        return _enter("logistic", predictor, options)

    @classmethod
    def linear(cls, predictor: Any, **options: Any) -> "Equation":
        """The mean of a measurement is LP. `residual_sd` is optional."""
        return _enter("linear", predictor, options)

    @classmethod
    def cox(cls, predictor: Any, **options: Any) -> "Equation":
        """Risk = 1 - S0^exp(LP - centre).

        `baseline_survival` is {time: S0}, or one S0 with its `horizon`. `centre` says whose
        survival that is: {input or term: value}, the mean LP, or 0 if uncentred. A Fine-Gray model
        takes `subdistribution=True`.
        """
        return _enter("cox", predictor, options)

    @classmethod
    def weibull(cls, predictor: Any, **options: Any) -> "Equation":
        """Risk = 1 - exp(-H), given the `shape` (or `sigma`, its inverse) and the `form`.

        H is (t / exp(LP))^shape in the form "time", and t^shape exp(LP) in the form "hazard".
        """
        return _enter("weibull", predictor, options)

    @classmethod
    def gaussian_time(cls, predictor: Any, **options: Any) -> "Equation":
        """Risk before time t = Φ((t - LP) / `sd`), as in Wright 2015. t is the `horizon`."""
        return _enter("gaussian_time", predictor, options)

    @classmethod
    def developed(
        cls, cohort: Cohort, formula: Formula, parts: Sequence[Part], link: Link, method: str = ""
    ) -> "Equation":
        """A model fitted to `cohort`, with the inputs, checksum and case mix of those data."""
        inputs = describe_inputs(cohort.columns, cohort.labels, formula)
        horizon = cohort.observed.horizon if cohort.observed.is_time_to_event else None
        equation = cls(tuple(parts), link, inputs, horizon, cohort.outcome)
        return equation.recording(cohort, method)

    def recording(self, cohort: Cohort, method: str, parent: str = "") -> "Equation":
        """The same equation, with `cohort` on record as its development data."""
        linear = None
        if not any(flags.any() for flags in self.missing_values(cohort.columns).values()):
            linear = self.parts[0].linear(conformed(self.inputs, cohort.columns), cohort.rows)
        case_mix = summarise_case_mix(self.inputs, cohort.columns, linear)
        provenance = replace(Provenance.of(cohort, method, case_mix), parent=parent)
        return replace(self, provenance=provenance)

    @property
    def kind(self) -> Kind:
        """The kind of outcome predicted."""
        return self.link.kind

    @cached_property
    def nodes(self) -> tuple[Node, ...]:
        """Every expression that a prediction evaluates."""
        nodes = [one.node for part in self.parts for one in part.coefficients]
        points = [self.classes.points] if self.classes and self.classes.points else []
        return (*nodes, *points)

    @cached_property
    def predictors(self) -> tuple[str, ...]:
        """The columns that the model reads."""
        return names(*self.nodes)

    def input(self, column: str) -> Input:
        """What is known about one of the predictors."""
        described = (one for one in self.inputs if one.name == column and one.source is None)
        return next(described, Input(column))

    def missing_values(self, columns: Columns) -> dict[str, Flags]:
        """For each predictor, the cells that are needed yet empty."""
        return missing_values(self.nodes, conformed(self.inputs, columns))

    def score(
        self,
        columns: Columns,
        horizon: float | None = None,
        rows: Ints | None = None,
        kind: Kind | None = None,
    ) -> tuple[Floats, Floats]:
        """The risk and its transform, which is computed without going by the risk.

        The transform suits an outcome of `kind`, by default the model's own: logit(risk) if
        binary, log(-log(1 - risk)) for time to event, the mean if continuous. `rows` are the
        positions in the user's table, for messages.
        """
        time = self.time_for(horizon)
        linears = self.linear_predictors(columns, rows)
        with np.errstate(over="ignore", divide="ignore"):
            risk, linear = self.link.score(linears, time)
            return risk, on_scale_of(kind or self.kind, self.kind, linear)

    def linear_predictors(self, columns: Columns, rows: Ints | None = None) -> list[Floats]:
        """The value of each part, as the equation is written."""
        columns = conformed(self.inputs, columns)
        check_levels(self.inputs, columns, rows)
        return [part.linear(columns, rows) for part in self.parts]

    def time_for(self, horizon: float | None) -> float:
        """The horizon to score at: the one asked for, or the model's; NaN if it takes none."""
        if horizon is not None:
            check_between("horizon", horizon, 0, np.inf)
        time = self.horizon if horizon is None else float(horizon)
        if self.link.takes_horizon:
            if time is None:
                raise PrognosError(
                    f"{self.name or 'This model'} needs a horizon, the time by which the risk is "
                    "wanted.",
                    remedy="Give horizon=, fix it with model.at(horizon), or write it after the "
                    "model's name or file, as in wright2015a@37.",
                )
        elif self.horizon is not None and time != self.horizon:
            raise PrognosError(
                f"This model gives the risk by time {number_text(self.horizon)} only, not "
                f"{horizon:g}.",
                remedy="Use that horizon, in the model's unit of time.",
            )
        return np.nan if time is None else time

    def outside_range(self, columns: Columns) -> dict[str, int]:
        """For each input that has any, the number of values outside the development range."""
        return count_outside_range(self.inputs, conformed(self.inputs, columns))

    def predict(
        self, data: Any, horizon: float | None = None, *, missing: str = "refuse"
    ) -> "pd.Series[float]":
        """Each row's risk (or mean), in the order and with the index of `data`.

        A missing predictor is refused, unless `missing` is "complete_cases" (no prediction for that
        row) or "fill_in" (the model's own rule). The result's `attrs` counts the values
        `outside_range` and lists the `filled_rows`; `predict_table` marks both row by row.
        """
        return prediction.predict(self.at(horizon), data, None, missing)

    def predict_table(
        self, data: Any, horizon: float | None = None, *, missing: str = "refuse"
    ) -> pd.DataFrame:
        """As `predict`, with columns for the risk class and for unusual or filled-in inputs."""
        return prediction.predict_table(self.at(horizon), data, missing=missing)

    def at(self, horizon: float | None) -> "Equation":
        """The same model with another default horizon."""
        if horizon is None:
            return self
        if self.horizon is None and not self.link.takes_horizon:
            raise PrognosError(
                f"A {self.link.name} model takes no horizon.", remedy="Leave it out."
            )
        time = self.time_for(horizon)
        # Cuts of the risk belong to the horizon that they were chosen for.
        keeps_classes = self.horizon in (None, time) or (self.classes and self.classes.points)
        moved = replace(self, horizon=time, classes=self.classes if keeps_classes else None)
        if self.horizon is None:
            return moved
        predicts = self.provenance.predicts.replace(self.by_horizon, moved.by_horizon)
        return replace(moved, provenance=replace(self.provenance, predicts=predicts))

    @property
    def by_horizon(self) -> str:
        """' by 5 years', say; empty for a model without a horizon."""
        if self.horizon is None:
            return ""
        if isinstance(self.outcome, TimeToEvent):
            return f" by {self.outcome.time_words(self.horizon)}"
        return f" by time {self.horizon:g}"

    def with_event_rate(self, rate: float) -> "Equation":
        """A case-control sample's model, for a population in which the event has this risk."""
        if self.link.gives_risk:
            raise PrognosError(
                "This model already gives risks.",
                remedy="To suit it to other patients, use update.",
            )
        check_between("The event rate (a risk, not a percentage)", rate)
        return replace(self.shifted(float(np.log(rate / (1 - rate)))), link=Logit())

    def shifted(self, amount: float, less_variance: float = 0.0) -> "Equation":
        """With `amount` added to the intercept, and `less_variance` taken off its variance."""
        part, origin = self.parts[0], self.provenance
        part = replace(part, intercept=float(part.intercept + amount))
        if part.covariance:
            (own, *others), *rest = part.covariance
            part = replace(part, covariance=((max(own - less_variance, 0.0), *others), *rest))
        if (mix := origin.case_mix) and mix.linear_mean is not None:
            mix = replace(mix, linear_mean=float(mix.linear_mean + amount))
        return replace(
            self, parts=(part, *self.parts[1:]), provenance=replace(origin, case_mix=mix)
        )

    def with_columns(
        self, columns: Mapping[str, str | float], known: Collection[str] = ()
    ) -> "Equation":
        """The same model reading your data: {input: expression of your columns}.

        For example {"height": "height_m * 100", "male": "sex == 'M'", "parous": 0}. Column names
        among `known` need no backticks.
        """
        from prognos.models.mapping import with_columns

        return with_columns(self, columns, known)

    def save(self, path: FilePath) -> None:
        """Write the model file, which `load_model` reads."""
        from prognos.models.file import save_model

        save_model(self, path)

    def __repr__(self) -> str:
        from prognos.models.printing import equation_text

        return equation_text(self)

    def _repr_html_(self) -> str:
        return f"<pre>{escape(repr(self))}</pre>"


def _enter(kind: str, predictor: Any, options: Mapping[str, Any]) -> Equation:
    from prognos.models.published import enter

    return enter(kind, predictor, options)
