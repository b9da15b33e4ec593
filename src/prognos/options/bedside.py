"""The verb that makes a points score."""

from dataclasses import KW_ONLY, dataclass
from typing import Annotated, Any, Literal

from prognos.options.declaration import Option
from prognos.options.shared import MissingOption, OutcomeOption, Repeated

MOST_POINTS, USUAL_MAXIMUM = 2_000, 50
_NumbersByPredictor = dict[str, list[float] | str]


@dataclass(frozen=True)
class Points(Repeated):
    """Round a model to a score of whole points (Labarère 2014), and measure what that loses.

    Continuous predictors are cut into bands. Totals are mapped to the model's linear predictor by
    a straight line, without use of the outcome. `result.model` is the score, as an Equation.

    Example:
        >>> model = pg.Equation.logistic("-3 + 0.4*smoker + 1.2*(age >= 65)")
        >>> pg.points(model, flags=["smoker"]).table("points")["points"].tolist()
        [0, 1, 0, 3]
    """

    model: Annotated[
        Any,
        Option("An Equation, a result that holds one, a model file or a name.", points_at="model"),
    ]
    data: Annotated[
        Any,
        Option(
            """Patients in whom to measure the score against the full equation. Without them, a
            result of `develop` uses its own.""",
            points_at="data",
        ),
    ] = None
    outcome: OutcomeOption = None
    _: KW_ONLY
    rule: Annotated[
        Literal["smallest", "tenfold"] | None,
        Option(
            f"""One point is the smallest effect, or 0.1 on the linear predictor. Unless you say,
            it is the smallest if no bands are needed and totals stay within {USUAL_MAXIMUM};
            otherwise the maximum is {USUAL_MAXIMUM}."""
        ),
    ] = None
    maximum: Annotated[
        int | None, Option("The highest total, in place of a rule.", least=1, most=MOST_POINTS)
    ] = None
    bands: Annotated[
        Any,
        Option(
            "For a continuous predictor, the values to cut it at.", key_type=_NumbersByPredictor
        ),
    ] = None
    ranges: Annotated[
        Any,
        Option("For a measurement, the lowest and highest value.", key_type=_NumbersByPredictor),
    ] = None
    flags: Annotated[
        Any, Option("Inputs that are 0 or 1, if the model does not say so.", key_type=list[str])
    ] = None
    cuts: Annotated[
        Any,
        Option("The totals, or the risks, at which higher classes start.", key_type=list[float]),
    ] = None
    class_names: Annotated[Any, Option("The names of the risk classes.", key_type=list[str])] = None
    actions: Annotated[Any, Option("What to do in each risk class.", key_type=list[str])] = None
    horizon: Annotated[
        float | None,
        Option("The time by which risk is predicted, if not the model's own.", above=0),
    ] = None
    missing: MissingOption = "refuse"
