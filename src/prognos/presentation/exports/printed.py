"""The equation as text that is enough to compute a risk by hand."""

from prognos.models.equation import Equation
from prognos.models.printing import describe_model


def printed_equation(model: Equation) -> str:
    """The model's description and, for a cause-specific model, its baseline hazards."""
    return "\n".join([describe_model(model), *model.link.baseline_listing(model.horizon), ""])
