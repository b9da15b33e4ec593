"""The verb that makes a points score."""

from dataclasses import KW_ONLY
from typing import Any, Final, Literal

from prognos.options import shared
from prognos.options.declaration import declared, optional, required
from prognos.options.shared import Repeated

MOST_POINTS, USUAL_MAXIMUM = 2_000, 50
USUAL_DIALECT: Final = "sqlite"
USUAL_TABLE, USUAL_ROWS = "patients", 200  # of an exported query and workbook
_NumbersByPredictor = dict[str, list[float] | str]


@declared
class Points(Repeated):
    """Round a model to a score of whole points (Labarère 2014), and measure what that loses.

    Continuous predictors are cut into bands. Totals are mapped to the model's linear predictor by
    a straight line, without use of the outcome. `result.model` is the score, as an Equation.

    Example:
        >>> model = pg.Equation.logistic("-3 + 0.4*smoker + 1.2*(age >= 65)")
        >>> pg.points(model, flags=["smoker"]).table("points")["points"].tolist()
        [0, 1, 0, 3]
    """

    model: Any = required(
        "An Equation, a result that holds one, a model file or a name.", points_at="model"
    )
    data: Any = optional(
        """Patients in whom to measure the score against the full equation. Without them, a result
        of `develop` uses its own.""",
        points_at="data",
    )
    outcome: Any = shared.OUTCOME
    _: KW_ONLY
    rule: Literal["smallest", "tenfold"] | None = optional(
        "One point is the smallest effect, or 0.1 on the linear predictor. Unless you say, it is "
        f"the smallest if no bands are needed and totals stay within {USUAL_MAXIMUM}; otherwise "
        f"the maximum is {USUAL_MAXIMUM}."
    )
    maximum: int | None = optional(
        "The highest total, in place of a rule.", least=1, most=MOST_POINTS
    )
    bands: Any = optional(
        "For a continuous predictor, the values to cut it at.", key_type=_NumbersByPredictor
    )
    ranges: Any = optional(
        "For a measurement, the lowest and highest value.", key_type=_NumbersByPredictor
    )
    flags: Any = optional(
        "Inputs that are 0 or 1, if the model does not say so.", key_type=list[str]
    )
    cuts: Any = optional(
        "The totals, or the risks, at which higher classes start.", key_type=list[float]
    )
    class_names: Any = optional("The names of the risk classes.", key_type=list[str])
    actions: Any = optional("What to do in each risk class.", key_type=list[str])
    horizon: float | None = optional(
        "The time by which risk is predicted, if not the model's own.", above=0
    )
    missing: Any = shared.MISSING_RULE
