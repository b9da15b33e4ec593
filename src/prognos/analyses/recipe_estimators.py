"""Our recipes as scikit-learn estimators, for its pipelines, searches and ensembles."""

from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils.validation import check_is_fitted, column_or_1d

from prognos.analyses.develop import develop
from prognos.data.columns import as_frame
from prognos.data.outcomes import Binary, Continuous
from prognos.errors import PrognosError, listed
from prognos.missing.rules import Missing
from prognos.numerics.arrays import Floats
from prognos.recipes.procedure import Recipe

_OUTCOME, _WEIGHT = "(outcome)", "(weight)"


class _RecipeEstimator(BaseEstimator):  # type: ignore[misc]
    def __init__(self, recipe: Recipe, *, missing: Missing = "refuse", seed: int = 0) -> None:
        self.recipe, self.missing, self.seed = recipe, missing, seed

    def _develop(self, X: Any, values: Any, outcome: Binary | Continuous, weights: Any) -> Self:
        frame = _frame(X)
        self.n_features_in_ = frame.shape[1]
        if hasattr(X, "columns"):
            self.feature_names_in_ = frame.columns.to_numpy(object)
        added = {_OUTCOME: values} | ({} if weights is None else {_WEIGHT: np.asarray(weights)})
        self.model_ = develop(
            frame.assign(**added),
            outcome,
            self.recipe,
            missing=self.missing,
            weights=None if weights is None else _WEIGHT,
            cluster=False,
            validation=None,
            measures="r2" if isinstance(outcome, Continuous) else "brier",
            resamples=0,
            seed=self.seed,
            jobs=1,
            progress=False,
        ).model
        return self

    def _predictions(self, X: Any) -> Floats:
        check_is_fitted(self, "model_")
        frame = _frame(X)
        if not hasattr(X, "columns") and hasattr(self, "feature_names_in_"):
            frame = frame.set_axis(self.feature_names_in_, axis=1)
        missing = "fill_in" if self.model_.fill_in else "refuse"
        return self.model_.predict(frame, missing=missing).to_numpy()


class RecipeClassifier(ClassifierMixin, _RecipeEstimator):  # type: ignore[misc]
    """A recipe as a scikit-learn classifier of two classes. `model_` is the fitted model.

    The formula names the columns of a data frame; those of an array are x0, x1 and so on.

    Args:
        recipe: Such as `Logistic("rcs(age, 3) + sex")`.
        missing: As in `develop`. The model's own rule then fills in new patients' values.
        seed: As in `develop`.

    Example:
        >>> from sklearn.model_selection import cross_val_score
        >>> nwtco, classifier = pg.datasets.nwtco(), pg.RecipeClassifier(pg.Logistic("histology"))
        >>> aucs = cross_val_score(classifier, nwtco, nwtco["relapse"], scoring="roc_auc")
        >>> round(float(aucs.mean()), 2)
        0.63
    """

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Develop the model, without validating it. The later of the two classes is the event."""
        self.classes_, events = np.unique(column_or_1d(y), return_inverse=True)
        if len(self.classes_) != 2:
            raise PrognosError(f"The outcome must have two classes, not {listed(self.classes_)}.")
        return self._develop(X, events, Binary(_OUTCOME), sample_weight)

    def predict_proba(self, X: Any) -> Floats:
        """A column for each of `classes_`."""
        risk = self._predictions(X)
        return np.column_stack([1 - risk, risk])

    def predict(self, X: Any) -> Any:
        """The likelier class."""
        likelier = self.predict_proba(X).argmax(axis=1)
        return self.classes_[likelier]


class RecipeRegressor(RegressorMixin, _RecipeEstimator):  # type: ignore[misc]
    """A recipe as a scikit-learn regressor, as `RecipeClassifier` is a classifier.

    Args:
        recipe: Such as `Linear("rcs(age, 3) + sex")`.
        missing: As in `develop`.
        seed: As in `develop`.

    Example:
        >>> regressor = pg.RecipeRegressor(pg.Linear("x0")).fit([[0], [1], [2], [3]], [1, 2, 5, 6])
        >>> regressor.predict([[4]]).round(1).tolist()
        [8.0]
    """

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Develop the model, without validating it."""
        return self._develop(X, column_or_1d(y), Continuous(_OUTCOME), sample_weight)

    def predict(self, X: Any) -> Floats:
        """Each row's mean."""
        return self._predictions(X)


def _frame(X: Any) -> pd.DataFrame:
    if hasattr(X, "columns"):
        return as_frame(X)
    return pd.DataFrame(X.toarray() if hasattr(X, "toarray") else X).add_prefix("x")
