"""What an export says of its model: its name, and whom and what it is for."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from prognos.bedside.items import by_predictor
from prognos.bedside.points import as_equation
from prognos.models.equation import Equation
from prognos.presentation.wording import title
from prognos.results.result import Result


def described(
    model: Any,
    title: str = "",
    possible: Any = None,
    kinds: Mapping[str, str] | None = None,
    **words: str,
) -> Any:
    """The model with an export's words and limits. A result stays one, and keeps its patients."""
    if not (title or possible or kinds or words):
        return model
    equation = as_equation(model)
    known = list(dict.fromkeys([*equation.predictors, *(own.name for own in equation.inputs)]))
    inputs: dict[str, dict[str, Any]] = {name: {"kind": own} for name, own in (kinds or {}).items()}
    for name, limits in by_predictor("possible", possible, known).items():
        inputs.setdefault(name, {})["possible"] = limits
    equation = equation.described(name=title, inputs=inputs, **words)
    if not isinstance(model, Result):
        return equation
    facts = model.facts | {"predicts": equation.provenance.predicts}
    return replace(model, model=equation, title=title or model.title, facts=facts)


def heading(model: Equation) -> str:
    """Its name or, for want of one, what it predicts."""
    return model.name or _sentence(model.provenance.predicts) or title(model)


def purpose(model: Equation) -> dict[str, str]:
    """By heading, those of its disease, population and outcome that are known."""
    origin = model.provenance
    developed = (
        f"Patients like the {origin.patients:,} that it was made in" if origin.patients else ""
    )
    texts = {
        "Disease": origin.disease,
        "For": origin.population or developed,
        "Predicts": origin.predicts,
    }
    return {name: _sentence(text) for name, text in texts.items() if text}


def _sentence(text: str) -> str:
    """With a capital, unless it begins with a word such as eGFR."""
    return text[0].upper() + text[1:] if text.partition(" ")[0].islower() else text
