"""A fixed model, or risks made elsewhere, becomes predictions for a cohort."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from prognos.data.cohort import Cohort, make_cohort
from prognos.data.columns import Categories, as_frame, read_columns
from prognos.data.observed import Kind
from prognos.data.outcomes import Outcome
from prognos.errors import PrognosError, check_choice, listed
from prognos.measures.predictions import Predictions
from prognos.missing.required_values import RequiredValues
from prognos.models.inputs import check_possible, conformed
from prognos.models.model import Model
from prognos.numerics.arrays import Floats
from prognos.numerics.quantiles import quantiles
from prognos.results.result import Result

Source = Model | str  # a model, or the name of a column of predictions

_PREDICTS = {
    "binary": "the risk of a binary outcome",
    "survival": "the risk by a horizon",
    "competing": "the risk by a horizon",
    "continuous": "the mean of a measurement",
}


def as_source(data: Any, model: Any, outcome: Outcome) -> tuple[pd.DataFrame, Source]:
    """The user's table and what to score. Risks given beside the table become a column of it."""
    frame = as_frame(data)
    if isinstance(model, Result) and model.model is not None:
        model = model.model
    if isinstance(model, str):
        return frame, model
    if isinstance(model, Model):
        _check_suits(model, outcome)
        _check_values(model, frame)
        return frame, model
    if isinstance(model, list | tuple) or hasattr(model, "dtype"):
        return _with_risks(frame, model)
    raise PrognosError(
        "Give a model, such as develop(...).model or load_model(path), or the name of a column of "
        f"predicted risks, not {type(model).__name__}. A recipe must be fitted by develop first."
    )


def check_percent(percent: object, kind: Kind, sources: Sequence[Source]) -> None:
    """Refuse `percent` where no source is a column of risks."""
    check_choice("percent", percent, (False, True))
    if percent and (kind == "continuous" or not any(isinstance(one, str) for one in sources)):
        raise PrognosError(
            "percent=True is for a column of risks from 0 to 100.", remedy="Leave it out."
        )


def predictions_of(source: Source, cohort: Cohort, *, percent: bool = False) -> Predictions:
    """One row of predictions, in the cohort's order. `percent` declares a column to be 0 to 100."""
    observed = cohort.observed
    check_percent(percent, observed.kind, [source])
    if isinstance(source, str):
        risk = _risk_column(source, cohort, percent)
        return Predictions(risk=risk, kind=observed.kind, rows=cohort.rows)
    horizon = observed.horizon if observed.is_time_to_event else None
    risk, linear = source.score(cohort.columns, horizon, cohort.rows, observed.kind)
    return Predictions(risk=risk, linear=linear, kind=observed.kind, rows=cohort.rows)


def spread_of(predictions: Predictions) -> dict[str, Any]:
    """Facts on the linear predictor: its quartiles and range, and whether it is constant."""
    ordered = predictions.linear[0].take(predictions.ranking.order[0])
    values = quantiles(ordered, np.linspace(0, 1, 5))
    with np.errstate(invalid="ignore"):  # a risk of 0 or 1 has an infinite linear predictor
        constant = not ordered[-1] - ordered[0] > 1e-10
    names = ("lowest", "lower_quartile", "median", "upper_quartile", "highest")
    return {
        "linear_predictor": dict(zip(names, values.tolist(), strict=True)),
        "constant": constant,
    }


def is_development_data(source: Source, cohort: Cohort, frame: pd.DataFrame) -> bool:
    """Whether the model was developed on these patients, however either side dealt with gaps."""
    if isinstance(source, str) or not source.provenance.digests:
        return False
    record = source.provenance
    if record.patients == cohort.size and cohort.matches(record.digests):
        return True
    needs = RequiredValues([cohort.outcome], [source])
    columns = read_columns(frame, needs.names)
    missing_values = needs.missing_values(columns)
    if not missing_values:
        return False
    # A column with gaps may have been filled in, so only the others are sure to be the same.
    whole = {name: digest for name, digest in record.digests.items() if name not in missing_values}
    telling = whole.keys() & set(source.predictors) or cohort.observed.kind != "binary"
    for needed in (needs.outcome_columns, needs.names):
        rows = np.ones(len(frame), bool)
        for name in missing_values.keys() & needed:
            rows &= ~missing_values[name]
        if rows.sum() == record.patients:
            as_given = make_cohort(columns, cohort.outcome, rows)
            return as_given.matches(whole if telling else record.digests)
    return False


def model_notes(source: Source, cohort: Cohort, outside: dict[str, int]) -> list[str]:
    """Where a model is used beyond what it was made for. `outside` is from `outside_range`."""
    if isinstance(source, str):
        return []
    observed, notes = cohort.observed, []
    if outside:
        counts = listed(f"{count:,} of {name}" for name, count in outside.items())
        notes.append(f"Some values lie outside the range of the development data: {counts}.")
    if observed.is_time_to_event and source.horizon not in (None, observed.horizon):
        notes.append(
            f"The model was made for a horizon of {source.horizon:g} and is scored at "
            f"{observed.horizon:g}. Both must be in the same unit of time."
        )
    if (source.kind, observed.kind) == ("survival", "competing"):
        notes.append("The model ignores competing events, so it tends to overstate these risks.")
    if (source.kind, observed.kind) == ("competing", "survival"):
        notes.append(
            "The model allows for competing events, but the outcome declares none. If they are "
            "coded as censored, observed risks are overstated: declare competing_values."
        )
    return notes


def _check_values(model: Model, frame: pd.DataFrame) -> None:
    """Refuse impossible values before any are imputed. An absent column is refused later."""
    present = set(frame.columns)
    bounded = [one for one in model.inputs if one.possible and present.issuperset(one.reads)]
    if reads := list(dict.fromkeys(name for one in bounded for name in one.reads)):
        check_possible(bounded, conformed(model.inputs, read_columns(frame, reads)))


def _check_suits(model: Model, outcome: Outcome) -> None:
    predicts, needs = _PREDICTS[model.kind], _PREDICTS[outcome.kind]
    if predicts == needs:
        return
    remedy = "Check the outcome and the model."
    if "continuous" not in (model.kind, outcome.kind):
        remedy = "If its risks do refer to this outcome, give model.predict(data) in its place."
    raise PrognosError(
        f"The model predicts {predicts}, but the outcome is {type(outcome).__name__}, which needs "
        f"{needs}. {remedy}"
    )


def _with_risks(frame: pd.DataFrame, risks: Any) -> tuple[pd.DataFrame, str]:
    if isinstance(risks, list | tuple):
        risks = np.array(risks, dtype=object)
    if np.ndim(risks) != 1 or len(risks) != len(frame):
        raise PrognosError(
            f"The predictions must be one for each of the {len(frame):,} rows, "
            f"but their shape is {np.shape(risks)}."
        )
    if isinstance(risks, pd.Series) and not risks.index.equals(frame.index):
        raise PrognosError(
            "The index of the predictions does not match the index of the data, so it is unclear "
            "which belongs to which patient.",
            remedy="Put them in the data as a column, and give its name.",
        )
    name = str(getattr(risks, "name", None) or "risk")
    while name in frame.columns:
        name += " (given)"
    frame = frame.copy(deep=False)
    frame[name] = risks if isinstance(risks, pd.Series) else np.asarray(risks)
    return frame, name


def _risk_column(name: str, cohort: Cohort, percent: bool) -> Floats:
    column = cohort.columns[name]
    if name in cohort.outcome.columns:
        raise PrognosError(
            f"Column '{name}' is the outcome.",
            remedy="Name the column of predictions.",
            column=name,
        )
    if isinstance(column, Categories):
        raise PrognosError(
            f"Column '{name}' must hold predictions as numbers, but row {cohort.rows[0] + 1} has "
            f"'{column.levels[column.codes[0]]}'.",
            column=name,
            row=cohort.rows[0] + 1,
        )
    if cohort.observed.kind == "continuous":
        return column
    lowest, highest, top = column.min(), column.max(), 100 if percent else 1
    if lowest < 0 or highest > top:
        remedy = (
            "If they are percentages, declare that with percent=True."
            if lowest >= 0 and highest <= 100
            else "A score or a linear predictor must first be turned into a risk."
        )
        raise PrognosError(
            f"Column '{name}' must hold risks from 0 to {top}, but ranges from {lowest:g} to "
            f"{highest:g} (first outside in row "
            f"{cohort.rows[(column < 0) | (column > top)].min() + 1}). {remedy}",
            column=name,
            row=cohort.rows[(column < 0) | (column > top)].min() + 1,
        )
    if percent and highest <= 1 and cohort.observed.events > 0.05 * cohort.size:
        raise PrognosError(
            f"Column '{name}' is declared as percent, but its highest risk is {highest:g}%, while "
            f"{cohort.observed.events / cohort.size:.0%} had the event: it seems to run from 0 to "
            "1.",
            remedy="Give all risks from 0 to 1, and leave out percent=True.",
            column=name,
        )
    return column / 100 if percent else column
