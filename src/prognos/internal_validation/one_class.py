"""Recipes that are fitted to an outcome of several classes, and scored on one of them."""

from dataclasses import dataclass, replace

from prognos.data.outcomes import Binary
from prognos.errors import PrognosError, Setting
from prognos.internal_validation.choice import Choice
from prognos.internal_validation.prepared_data import FittedRecipe
from prognos.measures.class_predictions import ClassPredictions
from prognos.measures.predictions import Predictions
from prognos.missing.completed_data import CompletedData
from prognos.numerics.arrays import Floats
from prognos.recipes.procedure import FinalModel, Procedure, Recipe, Refits, Workers
from prognos.recipes.regression.recipe import Regression, family_named
from prognos.results.result import part


def check_takes_classes(recipe: Recipe) -> None:
    """Only a regression can be fitted to an outcome of several classes."""
    if not isinstance(recipe, Regression):
        one_class = Setting("event_value", in_python="Binary.of_class")
        raise PrognosError(
            f"A {type(recipe).__name__} does not take an outcome of several classes.",
            remedy=(
                "Use ",
                family_named("multinomial"),
                ", or take one class with ",
                one_class,
                ".",
            ),
            option="recipe",
        )


@dataclass(frozen=True)
class _OfOneClass:
    """`place` is the class's among those that are scored."""

    procedure: Procedure
    place: int

    @property
    def workers(self) -> Workers:
        return self.procedure.workers

    def final(self) -> FinalModel:
        return self.narrowed(self.procedure.final())

    def narrowed(self, final: FinalModel) -> FinalModel:
        return replace(final, predictions=self._own(final.predictions))

    def refit(self, counts: Floats, numbers: range) -> Refits:
        return self.procedure.refit(counts, numbers).mapped(self._own)

    def _own(self, predictions: Predictions) -> Predictions:
        assert isinstance(predictions, ClassPredictions)
        return predictions.binary[self.place]


def of_one_class(choice: Choice, completed: CompletedData) -> Choice:
    """The same fits and scheme, for the same patients with one class as their outcome."""
    outcome = completed.outcome
    assert isinstance(outcome, Binary) and outcome.among is not None
    place = outcome.among.scored_levels.index(outcome.event_value)

    def narrowed(recipe: FittedRecipe) -> FittedRecipe:
        procedure = _OfOneClass(recipe.procedure, place)
        return FittedRecipe(procedure, procedure.narrowed(recipe.final))

    spread = choice.for_instability and (
        choice.for_instability[0],
        narrowed(choice.for_instability[1]),
    )
    recipes = list(map(narrowed, choice.recipes))
    return Choice(replace(choice.data, completed=completed), recipes, part(), spread)
