"""What a report takes from a model that was not developed here: its labels, source and equation."""

from collections.abc import Iterable

from prognos.models.equation import Equation
from prognos.models.inputs import Input
from prognos.results.facts import Facts

_MOST_LINES = 40  # of an equation that a paper can print


def labels_of_inputs(inputs: Iterable[Input]) -> dict[str, str]:
    """Each with its unit, by the column that it reads."""
    return {
        used.name: f"{used.label} ({used.unit})"
        if used.unit and used.unit not in used.label and not used.is_date
        else used.label
        for used in inputs
        if used.label and not used.source
    }


def as_published(model: object) -> Facts:
    """Nothing of a model fitted to patients, since only its shared copy may be written."""
    if not isinstance(model, Equation) or model.provenance.method != "published":
        return {}
    facts: Facts = {"citations": [citation]} if (citation := model.provenance.citation) else {}
    return facts | {"equation": text} if (text := str(model)).count("\n") < _MOST_LINES else facts
