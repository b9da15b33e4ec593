"""`points`: a model as a chart of whole points, and what that costs in accuracy."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from prognos.bedside.items import by_predictor, items_of
from prognos.bedside.loss import Patients, patients_of, with_loss
from prognos.bedside.score import PointsScore, banded, classes_of
from prognos.errors import PrognosError, listed
from prognos.expressions.basis import known_numbers
from prognos.expressions.evaluate import Rows
from prognos.expressions.tree import check_limit
from prognos.models.equation import Equation
from prognos.models.fields import fields_of
from prognos.models.file import load_model
from prognos.models.inputs import describe_inputs
from prognos.options.bedside import MOST_POINTS, USUAL_MAXIMUM, Points
from prognos.options.declaration import verb
from prognos.results.result import Result


@verb(Points)
def points(call: Points) -> Result:
    if call.rule is not None and call.maximum is not None:
        raise PrognosError(
            "A score takes a rule or a maximum, not both.", remedy="Leave one out.", option="rule"
        )
    full = as_equation(call.model).at(call.horizon)
    if call.horizon is None and full.kind != "binary":
        full = full.at(getattr(call.outcome, "horizon", None))
    patients = patients_of(call, full)
    columns = patients.columns if patients else {}
    items = items_of(_described(full, patients), "points score", call.ranges, call.flags)
    predictors = (predictor for item in items for predictor in item.predictors)
    smooth = [predictor.field.name for predictor in predictors if not predictor.states]
    given = by_predictor("bands", call.bands, smooth)
    score = PointsScore.of(full, [banded(item, given, columns) for item in items])
    score, scaling = _scaled(score, call.rule, call.maximum, has_bands=bool(smooth))
    check_limit(score.maximum, MOST_POINTS, "The score", "points", "Give a maximum instead.")
    totals = known_numbers(score.total, Rows.of(columns)) if patients else None
    score = score.calibrated(totals, columns)
    classes, class_note = classes_of(score, totals, call.cuts, call.class_names, call.actions)
    result = Result("points", "Points score" + (f" for {full.name}" if full.name else ""))
    result.model = _derived(replace(score.equation(), classes=classes), full, scaling)
    result.tables = {"points": score.chart(), **_risk_tables(score, result.model)}
    result.facts = {
        "maximum": score.maximum,
        "unit": score.unit,
        "largest_error": score.largest_error(),
        "by_horizon": full.by_horizon,
        "outcome_kind": full.kind,
        "predicts": full.provenance.predicts,
        "summary_table": "points",
    }
    result.notes = [*_notes(full, result.model, score, call.maximum), *filter(None, [class_note])]
    result.methods = [
        f"The model was rounded to whole points, {scaling} (Labarère 2014)."
        + (" Continuous predictors were cut into bands." if smooth else "")
        + " Totals were mapped to the model's linear predictor by a straight line, without use of "
        "the outcome."
    ]
    return with_loss(result, full, patients)


def as_equation(model: Any) -> Equation:
    """An Equation, given as itself, as a result that holds one, as a file or by name."""
    if isinstance(model, Result) and model.model is not None:
        model = model.model
    if isinstance(model, str) or hasattr(model, "__fspath__"):
        model = load_model(model)
    if not isinstance(model, Equation):
        raise PrognosError(
            f"This needs a model that is an equation, not a {type(model).__name__}.",
            remedy="Give develop(...).model of a regression or a tree, or load_model(path).",
            option="model",
        )
    if not model.link.gives_risk:
        model.link.risk(model.link.linear_predictors, np.nan)  # refuses, and says what it lacks
    return model


def _described(model: Equation, patients: Patients | None) -> Equation:
    """The model, with the patients' ranges for the measurements that have none."""
    if patients is None:
        return model
    bare = {
        name: field
        for name, field in fields_of(model).items()
        if field.kind == "number" and field.low is None
    }
    found = [
        replace(
            bare[field.name], kind=field.kind, low=field.low, high=field.high, typical=field.typical
        )
        for field in describe_inputs({name: patients.columns[name] for name in bare})
        if not field.levels
    ]
    kept = [field for field in model.inputs if field.node not in [other.node for other in found]]
    return replace(model, inputs=(*found, *kept))


def _scaled(
    score: PointsScore, rule: str | None, maximum: int | None, has_bands: bool
) -> tuple[PointsScore, str]:
    if rule is None and maximum is None:
        fits = not has_bands and score.by_rule("smallest").maximum <= USUAL_MAXIMUM
        rule = "smallest" if fits else None
    if rule is not None:
        how = "dividing by the smallest effect" if rule == "smallest" else "multiplying by 10"
        return score.by_rule(rule), how
    score = score.up_to(maximum or USUAL_MAXIMUM)
    return score, f"scaled to a highest total of {score.maximum}"


def _derived(score: Equation, full: Equation, scaling: str) -> Equation:
    origin, mix = full.provenance, full.provenance.case_mix
    origin = replace(
        origin,
        method=f"points score, {scaling}",
        parent=full.name or origin.method or "a model",
        case_mix=mix and replace(mix, linear_mean=None, linear_sd=None),
    )
    name = f"{full.name} points" if full.name else "Points score"
    return replace(score, name=name, provenance=origin)


def _risk_tables(score: PointsScore, model: Equation) -> dict[str, pd.DataFrame]:
    classes, totals = model.classes, score.totals()
    assert classes is not None
    predicted = "mean" if model.kind == "continuous" else "risk"
    places = np.searchsorted(classes.cuts, totals, side="right")
    by_total = pd.DataFrame({"points": totals.astype(int), predicted: score.risks(totals)})
    by_total["risk_class"] = np.array(classes.names, dtype=object)[places]
    by_class = by_total.groupby("risk_class", sort=False, as_index=False).agg(
        points_from=("points", "min"),
        points_to=("points", "max"),
        predicted_from=(predicted, "min"),
        predicted_to=(predicted, "max"),
    )
    if classes.actions:
        actions = dict(zip(classes.names, classes.actions, strict=True))
        by_class["action"] = by_class["risk_class"].map(actions)
    return {"totals": by_total, "classes": by_class}


def _notes(full: Equation, model: Equation, score: PointsScore, maximum: int | None) -> list[str]:
    notes = []
    if dropped := [name for name in full.predictors if name not in model.predictors]:
        notes.append(f"These predictors round to 0 points and are left out: {listed(dropped)}.")
    if maximum not in (None, score.maximum):
        notes.append(f"No scaling gives a highest total of {maximum}, so it is {score.maximum}.")
    return notes
