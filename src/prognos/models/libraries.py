"""What each library's fitted models read, what they predict, and how to ask them for it.

No library is imported before one of its models is met.
"""

import json
import re
from abc import ABC, abstractmethod
from collections.abc import Iterable
from importlib import import_module
from typing import Any

import numpy as np
import pandas as pd

from prognos.errors import PrognosError, bad_column, listed
from prognos.models.estimators import is_for_survival, is_search, last_step, survival_by
from prognos.numerics.arrays import Floats

_AS_A_COLUMN = "Add its predictions to the data, and give that column: as a Score, if not risks."
_NAME_IN_FORMULA = re.compile(r"""Q\(["'](.+?)["']\)|`(.+?)`|(?<![\w.'"])([^\W\d]\w*)(?![\w(])""")


class Fitted(ABC):
    """A model of two `classes`, of survival up to a `last_time`, or else of a mean.

    `columns` is None if it was fitted to an array without names.
    """

    columns: tuple[str, ...] | None = None
    classes: tuple[Any, ...] = ()
    last_time: float | None = None

    def __init__(self, model: Any) -> None:
        self.model, self.name = model, type(model).__name__

    @abstractmethod
    def predict(self, table: pd.DataFrame, time: float) -> Any:
        """The chance of the second class, or of surviving past `time`, or the mean."""

    def _refusal(self, problem: str) -> PrognosError:
        return PrognosError(f"This {self.name} {problem}.", remedy=_AS_A_COLUMN, option="model")


class _ScikitLearn(Fitted):
    """Also XGBoost's, LightGBM's and scikit-survival's estimators."""

    def __init__(self, model: Any) -> None:
        from sklearn.base import is_classifier
        from sklearn.exceptions import NotFittedError
        from sklearn.utils.validation import check_is_fitted

        super().__init__(model)
        self.name = type(last_step(model)).__name__
        try:
            check_is_fitted(model)
        except NotFittedError:
            raise PrognosError(
                f"This {self.name} has not been fitted.",
                remedy="Fit it first, or give develop a Learner of it.",
                option="model",
            ) from None
        self.columns = _columns_used(model)
        if is_for_survival(model):
            if not hasattr(last_step(model), "predict_survival_function"):
                raise self._refusal("ranks patients, but gives no risks")
            self.last_time = float(last_step(model).unique_times_[-1])
        elif is_classifier(model):
            if not hasattr(model, "predict_proba"):
                raise self._refusal("gives classes, but no risks")
            self.classes = tuple(np.asarray(model.classes_).tolist())

    def predict(self, table: pd.DataFrame, time: float) -> Any:
        features = _for_boosting(self.model, table) if self.columns else table.to_numpy()
        if self.last_time is not None:
            return survival_by(self.model, features, time)
        if self.classes:
            return self.model.predict_proba(features)[:, 1]
        return self.model.predict(features)


def _columns_used(estimator: Any) -> tuple[str, ...] | None:
    """Less those that a ColumnTransformer drops, among which may be the outcome."""
    from sklearn.utils import _safe_indexing  # documented, despite its name

    if is_search(estimator):
        return _columns_used(estimator.best_estimator_)
    if steps := [own for _, own in getattr(estimator, "steps", ()) if hasattr(own, "fit")]:
        return _columns_used(steps[0])
    names = getattr(estimator, "feature_names_in_", None)
    if names is None or not hasattr(estimator, "transformers_"):
        return _unless_made_up(names)
    header, used = pd.DataFrame(columns=names), set()
    for _, transformer, columns in estimator.transformers_:
        if transformer != "drop":
            chosen = [columns] if isinstance(columns, str | int) else columns
            used.update(_safe_indexing(header, chosen, axis=1).columns)
    return tuple(name for name in map(str, names) if name in used)


def _unless_made_up(names: Iterable[str] | None) -> tuple[str, ...] | None:
    """LightGBM numbers the columns of an array."""
    found = () if names is None else tuple(map(str, names))
    return None if all(re.fullmatch(r"Column_\d+", name) for name in found) else found


def _for_boosting(model: Any, table: pd.DataFrame) -> pd.DataFrame:
    """XGBoost and LightGBM take text only as categories, which they match by name."""
    libraries = _libraries_of(getattr(model, "best_estimator_", model))
    levelled = [name for name, dtype in table.dtypes.items() if dtype.kind == "O"]
    if not levelled or libraries.isdisjoint({"xgboost", "lightgbm"}):
        return table
    if "xgboost" in libraries and not hasattr(import_module("xgboost").Booster, "get_categories"):
        raise PrognosError(
            "Before version 3.1, XGBoost matches the levels of a category by their position.",
            remedy="Fit the model with a later version.",
        )
    return table.astype(dict.fromkeys(levelled, "category"))


class _XGBoostBooster(Fitted):
    def __init__(self, model: Any) -> None:
        super().__init__(model)
        objective = json.loads(model.save_config())["learner"]["objective"]["name"]
        if objective in ("binary:logistic", "reg:logistic"):
            self.classes = (0, 1)
        elif not objective.startswith("reg:"):
            raise self._refusal(f"has the objective {objective}, which gives no risk or mean")
        self.columns = _unless_made_up(model.feature_names)

    def predict(self, table: pd.DataFrame, time: float) -> Any:
        return self.model.inplace_predict(
            _for_boosting(self.model, table) if self.columns else table.to_numpy()
        )


class _LightGBMBooster(Fitted):
    def __init__(self, model: Any) -> None:
        super().__init__(model)
        objective = model.dump_model(num_iteration=1).get("objective", "custom").split()[0]
        if objective in ("binary", "cross_entropy"):
            self.classes = (0, 1)
        elif not objective.startswith(("regression", "huber", "gamma", "tweedie")):
            raise self._refusal(f"has the objective {objective}, which gives no risk or mean")
        self.columns = _unless_made_up(model.feature_name())

    def predict(self, table: pd.DataFrame, time: float) -> Any:
        return self.model.predict(_for_boosting(self.model, table))


class _Statsmodels(Fitted):
    def __init__(self, results: Any) -> None:
        from statsmodels.discrete.discrete_model import BinaryModel, MultinomialModel
        from statsmodels.duration.hazard_regression import PHReg
        from statsmodels.genmod.families import Binomial
        from statsmodels.miscmodels.ordinal_model import OrderedModel

        super().__init__(results)
        model = results.model
        self.name, self.formula = type(model).__name__, getattr(model, "formula", None)
        if isinstance(model, MultinomialModel | OrderedModel):
            raise self._refusal("predicts several classes")
        if any(getattr(model, name, None) is not None for name in ("offset", "exposure")):
            raise self._refusal("has an offset, whose column it does not record")
        if self.formula:
            found = _NAME_IN_FORMULA.findall(str(self.formula).partition("~")[2])
            words = dict.fromkeys("".join(groups) for groups in found)
            self.columns = tuple(word for word in words if word in model.data.frame)
        elif isinstance(model.data.orig_exog, pd.DataFrame | pd.Series):
            self.columns = tuple(np.array(model.exog_names)[~self._is_constant()].tolist())
        if isinstance(model, PHReg):
            if model.surv.nstrat > 1:
                raise self._refusal("has strata, whose column it does not record")
            self.last_time = float(np.nextafter(results.baseline_cumulative_hazard[0][0][-1], 0))
        elif isinstance(model, BinaryModel) or isinstance(getattr(model, "family", None), Binomial):
            self.classes = _binomial_classes(model.endog_names)

    def predict(self, table: pd.DataFrame, time: float) -> Any:
        design: Any = table
        if not self.formula:
            is_constant = self._is_constant()
            design = np.ones((len(table), len(is_constant)))
            design[:, ~is_constant] = table.to_numpy(float)
        if self.last_time is None:
            return self.model.predict(design)
        linear = self.model.predict(exog=design, pred_type="lhr").predicted_values
        times, hazard_before, _ = self.model.baseline_cumulative_hazard[0]
        return np.exp(-hazard_before[np.searchsorted(times, time, side="right")] * np.exp(linear))

    def _is_constant(self) -> Any:
        return (self.model.model.exog == 1).all(axis=0)


def _binomial_classes(outcome_names: Any) -> tuple[Any, ...]:
    """Given text or truth values, statsmodels predicts the first level, and not the last."""
    if isinstance(outcome_names, list):
        levels = [re.fullmatch(r".*\[(.*)\]", name) for name in reversed(outcome_names)]
        if all(levels):
            return tuple(level[1] for level in levels if level)
    return (0, 1)


class _Lifelines(Fitted):
    def __init__(self, model: Any) -> None:
        super().__init__(model)
        if not (hasattr(model, "predict_survival_function") and hasattr(model, "regressors")):
            raise self._refusal("gives no survival curve for each patient, or is not fitted")
        self.levels: dict[str, list[Any]] = {}
        strata, names = getattr(model, "strata", None) or [], set()
        for mapping in model.regressors.mappings.values():
            is_list = isinstance(mapping, list)
            names |= set(mapping if is_list else mapping.variables_by_source.get("data", ()))
            for factor, (_, state) in ({} if is_list else mapping.encoder_state).items():
                if "categories" in state:
                    self.levels[re.sub(r"^C\((\w+).*", r"\1", factor)] = list(state["categories"])
        self.columns = (*sorted(map(str, names - {"Intercept"})), *np.ravel(strata).tolist())
        self.last_time = float(np.max(model.durations))

    def predict(self, table: pd.DataFrame, time: float) -> Floats:
        for name in self.levels.keys() & set(table):  # lifelines would take it for the reference
            if len(unseen := table[name][~table[name].isin(self.levels[name])]):
                raise bad_column(
                    name,
                    f"has '{unseen.iloc[0]}', a level that this {self.name} does not know.",
                    remedy=f"Recode it. The model's levels are: {listed(self.levels[name])}.",
                )
        curves = self.model.predict_survival_function(table, times=[time])
        return curves.loc[:time].iloc[-1][table.index]  # with strata, the patients come reordered


def _libraries_of(model: object) -> set[str]:
    return {own.__module__.partition(".")[0] for own in type(model).__mro__}


def fitted_elsewhere(model: object) -> type[Fitted] | None:
    """The class that reads such a model, if there is one."""
    libraries = _libraries_of(model)
    if "lifelines" in libraries:
        return _Lifelines
    if "statsmodels" in libraries:
        return _Statsmodels if hasattr(model, "params") else None
    if isinstance(model, type):
        return None
    if hasattr(model, "get_params") and hasattr(model, "predict"):
        return _ScikitLearn
    if "xgboost" in libraries and hasattr(model, "inplace_predict"):
        return _XGBoostBooster
    return _LightGBMBooster if "lightgbm" in libraries and hasattr(model, "dump_model") else None
