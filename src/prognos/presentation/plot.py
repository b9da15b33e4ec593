"""One figure of a result, by name."""

from typing import Any

from prognos.models.equation import Equation
from prognos.presentation.blocks import chart_named
from prognos.presentation.figures.style import Figure
from prognos.presentation.sections import missing_data, section_of
from prognos.results.result import Result


def plot(result: Result | Equation, name: str | None = None, **options: Any) -> Figure:
    """Draw one figure, as a matplotlib Figure that can be changed and saved.

    Args:
        result: The result of any analysis, or a model. A model has the figure "nomogram", and so
            has a result that holds one.
        name: The figure, such as "calibration" or "decision_curve". The default is the result's
            first. A name that it lacks is refused with the list of those that it has.
        options: Those of that figure, such as `limits=(0, 0.5)` for its axes.

    Example:
        >>> size = pg.plan.development_size(parameters=10, event_rate=0.2, auc=0.8)
        >>> pg.plot(size, "criteria").savefig("criteria.png")
    """
    blocks = []
    if not isinstance(result, Equation):
        blocks = [*section_of(result).blocks(result), *missing_data.blocks(result)]
    if isinstance(model := result if isinstance(result, Equation) else result.model, Equation):
        from prognos.presentation.figures.nomogram import nomogram_chart

        blocks.append(nomogram_chart(model))
    return chart_named(blocks, name).figure(**options)
