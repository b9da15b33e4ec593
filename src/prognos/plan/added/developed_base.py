"""A development of the user's own, as the base that new predictors are added to."""

import numpy as np
from scipy.special import expit

from prognos.data.cohort import Cohort
from prognos.errors import PrognosError
from prognos.expressions.basis import design_matrix
from prognos.expressions.shapes import DesignColumn
from prognos.models.equation import Equation
from prognos.numerics.arrays import Floats
from prognos.plan.added.baseline import Base
from prognos.results.result import Result

_NOTABLE_OPTIMISM = 0.01
_INSTEAD = "Use plan.Baseline(auc=, event_rate=) with the model's corrected AUC instead."


def developed_base(development: object) -> Base:
    """The fitted risks of a development's patients, and the terms that a simulation refits."""
    cohort, model = _checked(development)
    assert isinstance(development, Result)
    _, linear = model.score(cohort.columns, rows=cohort.rows)
    if not np.isfinite(linear).all():
        raise PrognosError(
            f"This model gives some patients a risk of 0 or 1, which nothing can change. {_INSTEAD}"
        )
    terms = _terms_to_refit(model, cohort, linear)
    corrected, notes = {}, []
    for name in ("auc", "nagelkerke_r2"):
        validated = development.facts.get("validation") and name in development
        if validated and (value := development[name].value) is not None:
            corrected[name] = value
    if "auc" in corrected:
        apparent = development.apparent["auc"].value or 0
        if apparent - corrected["auc"] > _NOTABLE_OPTIMISM:
            notes.append(
                f"These figures take the base model's fitted risks as true, but its AUC falls from "
                f"{apparent:.3f} to {corrected['auc']:.3f} when corrected for optimism. Simulating "
                "in its own patients (repeats, without patients) allows for that."
            )
    refitted = "as one score" if terms is None else "term by term"
    method = (
        f"The base model was that developed in {cohort.size:,} patients with "
        f"{cohort.observed.events:,} events. Where it was refitted, it entered {refitted}."
    )
    facts = {"base": "development", "event_rate": float(expit(linear).mean())}
    facts["checksum"] = cohort.checksum
    weights = np.full(cohort.size, 1 / cohort.size)
    return Base(
        linear, weights, facts, method, cohort.observed.value, terms, corrected, tuple(notes)
    )


def _checked(development: object) -> tuple[Cohort, Equation]:
    if not isinstance(development, Result) or development.model is None:
        raise PrognosError(
            "base must be plan.Baseline(auc=, event_rate=) or the result of develop(...), not "
            f"{type(development).__name__}."
        )
    cohort, model = development.cohort, development.model
    if development.facts.get("sampling") == "case_control":
        raise PrognosError(f"A case-control sample is no population to plan for. {_INSTEAD}")
    if cohort is None:
        raise PrognosError(
            "A saved result holds no patients.", remedy=f"Run develop again. {_INSTEAD}"
        )
    if cohort.observed.kind != "binary":
        raise PrognosError(f"New predictors can be planned for a binary outcome only. {_INSTEAD}")
    if not isinstance(model, Equation):
        raise PrognosError(f"A learner's risks for its own patients are overconfident. {_INSTEAD}")
    return cohort, model


def _terms_to_refit(model: Equation, cohort: Cohort, linear: Floats) -> Floats | None:
    """The model's columns if it is their plain logistic fit. Refitting would undo a penalty."""
    columns = [DesignColumn(one.name, one.node, False) for one in model.parts[0].coefficients]
    terms = design_matrix(columns, cohort.columns, cohort.rows)
    residuals, centred = cohort.observed.value - expit(linear), terms - terms.mean(axis=0)
    scale = np.linalg.norm(centred, axis=0) * residuals.std()
    is_plain_fit = (np.abs(residuals @ centred) <= 1e-4 * scale).all()
    return terms if is_plain_fit and model.link.name == "logistic" else None
