"""Recipes that are fitted up to the last of several horizons, and scored at an earlier one."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from prognos.data.outcomes import EarlierHorizon, Outcome, TimeToEvent
from prognos.errors import PrognosError
from prognos.internal_validation.prepared_data import FittedRecipe, PreparedData
from prognos.numerics.arrays import Floats
from prognos.recipes.procedure import FinalModel, Procedure, Recipe, Refits, Workers
from prognos.recipes.regression.recipe import Regression


@dataclass(frozen=True)
class _ScoredEarlier:
    """A procedure whose models predict by `horizon`."""

    procedure: Procedure
    horizon: float

    @property
    def workers(self) -> Workers:
        return self.procedure.workers

    def final(self) -> FinalModel:
        return _final_at(self.horizon, self.procedure.final())

    def refit(self, counts: Floats, numbers: range) -> Refits:
        refits = self.procedure.refit(counts, numbers)
        refits.predictions, refits.like_final = refits.predictions.at(self.horizon), None
        refits.in_resample = refits.in_resample and refits.in_resample.at(self.horizon)
        return refits


def _final_at(horizon: float, final: FinalModel) -> FinalModel:
    return replace(final, predictions=final.predictions.at(horizon))


def recipe_at(horizon: float, recipe: FittedRecipe) -> FittedRecipe:
    """The same fits, with their predictions by an earlier time."""
    return FittedRecipe(_ScoredEarlier(recipe.procedure, horizon), _final_at(horizon, recipe.final))


def data_at(earlier: EarlierHorizon, data: PreparedData) -> PreparedData:
    """The same patients, imputations and choice of a censoring model, with an earlier outcome."""
    chosen, completed = data.cohort.observed, replace(data.completed, outcome=earlier, decided=None)
    observed = replace(
        completed.first.observed,
        censoring=chosen.censoring,
        censoring_predictors=chosen.censoring_predictors,
    )
    return replace(data, completed=completed.censored_as(observed))


def check_horizons_suit(recipes: Sequence[Recipe], outcome: Outcome) -> None:
    """Refuse several horizons for a recipe that learns who had the event by one."""
    has_several = isinstance(outcome, TimeToEvent) and outcome.earlier_horizons
    if has_several and any(own.is_flexible and not isinstance(own, Regression) for own in recipes):
        raise PrognosError(
            "A tree or a learner predicts the risk by one horizon, and the outcome has several.",
            remedy="Develop one for each horizon, or use a regression.",
            option="horizon",
        )
