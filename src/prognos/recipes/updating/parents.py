"""A model of two linear predictors, as the one sum that an update begins from."""

from prognos.data.outcomes import Outcome, TimeToEvent
from prognos.errors import PrognosError, Setting
from prognos.models.equation import Equation


def as_one_sum(model: Equation, outcome: Outcome, method: str | None) -> Equation:
    """A random intercept's model as for a new centre; effects over time as at the horizon."""
    if model.link.has_centres:
        return model.with_one_baseline()
    if model.kind != "survival" or len(model.parts) == 1 or not isinstance(outcome, TimeToEvent):
        return model
    if outcome.follow_up == "all" or outcome.horizons[1:] or method == "refit":
        raise PrognosError(
            "A model whose effects change with time is updated at one horizon: an update over "
            "follow-up would make its hazards proportional.",
            remedy=(
                *("Give one horizon, with ", Setting("follow_up", "horizon"), " and "),
                *(Setting("method", "recalibrate"), ". Or develop the model again."),
            ),
        )
    return model.at(outcome.horizon, outcome.event_free_at).with_one_baseline()
