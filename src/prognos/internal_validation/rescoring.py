"""Recipes that are fitted to everything, and scored by an earlier horizon or at one landmark."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from prognos.data.cohort import Cohort
from prognos.data.columns import Categories
from prognos.data.outcomes import Outcome, Rescored, TimeToEvent
from prognos.errors import PrognosError
from prognos.internal_validation.prepared_data import FittedRecipe, PreparedData
from prognos.internal_validation.schemes import Bootstrap, Scheme, columns_of
from prognos.measures.predictions import Predictions
from prognos.numerics.arrays import Floats, Ints
from prognos.recipes.flexible.tree import Tree
from prognos.recipes.procedure import FinalModel, Procedure, Recipe, Refits, Workers


@dataclass(frozen=True)
class _RescoredProcedure:
    """A procedure that is bound to the `whole` cohort, as one of only its `scored` rows."""

    procedure: Procedure
    whole: Cohort
    scored: Ints
    horizon: float
    scheme: Scheme | None
    seed: int

    @property
    def workers(self) -> Workers:
        return self.procedure.workers

    def final(self) -> FinalModel:
        return self.rescored(self.procedure.final())

    def rescored(self, final: FinalModel) -> FinalModel:
        return replace(final, predictions=self._own(final.predictions))

    def refit(self, counts: Floats, numbers: range) -> Refits:
        refits = self.procedure.refit(self._for_all_rows(counts, numbers), numbers)
        refits.predictions, refits.like_final = self._own(refits.predictions), None
        refits.in_resample = refits.in_resample and self._own(refits.in_resample)
        return refits

    def _own(self, predictions: Predictions) -> Predictions:
        is_earlier = self.horizon < self.whole.observed.horizon
        if is_earlier and predictions.curve:  # a batch whose fits all failed has no curve
            predictions = predictions.at(self.horizon)
        return predictions.take(self.scored)

    def _for_all_rows(self, counts: Floats, numbers: range) -> Floats:
        """A patient's other rows are drawn, or held out, with the one that is scored."""
        if len(self.scored) == self.whole.size:
            return counts
        clusters = self.whole.observed.clusters
        clusters = np.arange(self.whole.size) if clusters is None else clusters
        place = np.full(clusters.max() + 1, -1)
        place[clusters[self.scored]] = np.arange(len(self.scored))
        own = place[clusters]
        return np.where(own >= 0, counts[:, own], self._of_the_unscored(counts, numbers))

    def _of_the_unscored(self, counts: Floats, numbers: range) -> Floats:
        """Those who are not at this landmark are resampled too, or go with their cohort or date."""
        if isinstance(self.scheme, Bootstrap):
            return self.whole.observed.draw(self.seed + 1, numbers)
        for name in columns_of(self.scheme):
            column = self.whole.columns[name]
            values = column.codes if isinstance(column, Categories) else np.asarray(column)
            order = np.argsort(values[self.scored])
            following = np.searchsorted(values[self.scored][order], values)
            return counts[:, order[following.clip(max=len(order) - 1)]]
        return np.ones((1, self.whole.size))


def rescored(
    outcome: Rescored, data: PreparedData, recipes: Sequence[FittedRecipe]
) -> tuple[PreparedData, list[FittedRecipe]]:
    """The same imputations, fits and choice of a censoring model, with what is to be scored."""
    whole, keep = data.cohort, data.completed.keep
    if data.scored_rows is not None:
        keep = data.scored_rows if keep is None else keep & data.scored_rows
    completed = replace(data.completed, outcome=outcome, keep=keep, decided=None)
    scored = np.flatnonzero(np.isin(whole.rows, completed.first.rows))
    observed = replace(completed.first.observed, censoring=whole.observed.censoring)
    if observed.censoring.on in ("risk", "predictors"):
        observed = replace(
            observed, censoring_predictors=whole.observed.take(scored).censoring_predictors
        )
    fitted = []
    for recipe in recipes:
        procedure = _RescoredProcedure(
            recipe.procedure, whole, scored, outcome.horizon, data.scheme, data.seed
        )
        fitted.append(FittedRecipe(procedure, procedure.rescored(recipe.final), recipe.flexible))
    return replace(data, completed=completed.censored_as(observed)), fitted


def check_horizons_suit(recipes: Sequence[Recipe], outcome: Outcome) -> None:
    """Refuse several horizons for a tree, whose equation holds one risk in each leaf."""
    has_several = isinstance(outcome, TimeToEvent) and outcome.earlier_horizons
    if has_several and any(isinstance(own, Tree) for own in recipes):
        raise PrognosError(
            "A tree predicts the risk by one horizon, and the outcome has several.",
            remedy="Develop one for each horizon, or use a regression or a learner.",
            option="horizon",
        )
