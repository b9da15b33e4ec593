"""`points`: a model as a chart of whole points, and what that costs in accuracy."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from prognos.bedside.bands import banded
from prognos.bedside.items import by_predictor, items_of
from prognos.bedside.loss import Patients, patients_of, with_loss
from prognos.bedside.score import MOST_POINTS, RULES, Score, classes_of
from prognos.data.outcomes import Outcome
from prognos.errors import PrognosError, check_choice, check_count, listed
from prognos.expressions.basis import known_numbers
from prognos.expressions.evaluate import Rows
from prognos.expressions.limits import check_limit
from prognos.missing.rules import Missing
from prognos.models.equation import Equation
from prognos.models.fields import fields_of
from prognos.models.file import load_model
from prognos.models.inputs import describe_inputs
from prognos.models.links import LikelihoodRatio
from prognos.parallel.workers import Progress
from prognos.results.result import Result

_USUAL_MAXIMUM = 50


def points(
    model: Any,
    data: Any = None,
    outcome: Outcome | None = None,
    *,
    rule: str | None = None,
    maximum: int | None = None,
    bands: Any = None,
    ranges: Any = None,
    flags: Any = None,
    cuts: Any = None,
    class_names: Any = None,
    actions: Any = None,
    horizon: float | None = None,
    missing: Missing = "refuse",
    seed: int = 0,
    jobs: int | None = None,
    progress: Progress | bool | None = None,
) -> Result:
    """Round a model to a score of whole points. The result's `.model` is the score, an Equation.

    One point is the smallest effect (`rule="smallest"`) or 0.1 on the linear predictor
    (`"tenfold"`), as in Labarère 2014; or it is set so that the highest total is `maximum`. The
    default is "smallest" where no bands are needed and it stays within 50, otherwise `maximum=50`.

    `bands` gives the cuts of continuous predictors, as in {"age": [50, 70]}. `ranges` and `flags`
    describe inputs that a published model leaves undescribed. `cuts` divide the risk classes, as
    totals or as risks; the classes may have `class_names` and `actions`.

    The loss against the full equation is measured in `data` or, if `model` is the result of
    `develop`, in its patients.
    """
    if rule is not None and maximum is not None:
        raise PrognosError("Give a rule or a maximum, not both.")
    full = as_equation(model).at(horizon)
    if horizon is None and getattr(outcome, "horizon", None) and full.kind != "binary":
        full = full.at(getattr(outcome, "horizon", None))
    patients = patients_of(model, full, data, outcome, missing, seed, jobs, progress)
    columns = patients.columns if patients else {}
    items = items_of(_described(full, patients), "points score", ranges, flags)
    smooth = [one.field.name for item in items for one in item.predictors if not one.states]
    given = by_predictor("bands", bands, smooth)
    score = Score.of(full, [banded(item, given, columns) for item in items])
    score, scaling = _scaled(score, rule, maximum, has_bands=bool(smooth))
    check_limit(score.maximum, MOST_POINTS, "The score", "points", "Give a maximum instead.")
    totals = known_numbers(score.total, Rows.of(columns)) if patients else None
    score = score.calibrated(totals, columns)
    classes, class_note = classes_of(score, totals, cuts, class_names, actions)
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
    result.notes = [*_notes(full, result.model, score, maximum), *filter(None, [class_note])]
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
            "This needs a model that is an equation, such as develop(...).model of a regression or "
            f"a tree, or load_model(path); not a {type(model).__name__}."
        )
    if isinstance(model.link, LikelihoodRatio):
        raise model.link.refusal()
    return model


def _described(model: Equation, patients: Patients | None) -> Equation:
    """The model, with the patients' ranges for the measurements that have none."""
    if patients is None:
        return model
    bare = {n: f for n, f in fields_of(model).items() if f.kind == "number" and f.low is None}
    found = [
        replace(bare[one.name], kind=one.kind, low=one.low, high=one.high, typical=one.typical)
        for one in describe_inputs({name: patients.columns[name] for name in bare})
        if not one.levels
    ]
    kept = [one for one in model.inputs if one.node not in [other.node for other in found]]
    return replace(model, inputs=(*found, *kept))


def _scaled(
    score: Score, rule: str | None, maximum: int | None, has_bands: bool
) -> tuple[Score, str]:
    if rule is None and maximum is None:
        fits = not has_bands and score.by_rule("smallest").maximum <= _USUAL_MAXIMUM
        rule = "smallest" if fits else None
    if rule is not None:
        check_choice("rule", rule, RULES)
        how = "dividing by the smallest effect" if rule == "smallest" else "multiplying by 10"
        return score.by_rule(rule), how
    maximum = _USUAL_MAXIMUM if maximum is None else maximum
    check_count("maximum", maximum, least=1, most=MOST_POINTS)
    score = score.up_to(maximum)
    return score, f"scaled to a highest total of {score.maximum}"


def _derived(score: Equation, full: Equation, scaling: str) -> Equation:
    origin = replace(
        full.provenance,
        method=f"points score, {scaling}",
        parent=full.name or full.provenance.method or "a model",
        case_mix=full.provenance.case_mix
        and replace(full.provenance.case_mix, linear_mean=None, linear_sd=None),
    )
    return replace(
        score, name=f"{full.name} points" if full.name else "Points score", provenance=origin
    )


def _risk_tables(score: Score, model: Equation) -> dict[str, pd.DataFrame]:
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


def _notes(full: Equation, model: Equation, score: Score, maximum: int | None) -> list[str]:
    notes = []
    if dropped := [name for name in full.predictors if name not in model.predictors]:
        notes.append(f"These predictors round to 0 points and are left out: {listed(dropped)}.")
    if maximum not in (None, score.maximum):
        notes.append(f"No scaling gives a highest total of {maximum}, so it is {score.maximum}.")
    return notes
