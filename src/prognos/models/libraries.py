"""What each library's fitted models read, what they predict, and how to ask them for it.

No library is imported before one of its models is met.
"""

import json
import re
from abc import ABC, abstractmethod
from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

from prognos.errors import PrognosError
from prognos.models.estimators import is_for_survival, is_search, last_step, survival_by
from prognos.numerics.arrays import Floats

Levels = dict[str, list[Any]]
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

    def levels(self, table: pd.DataFrame) -> Levels:
        """Those that it records of the table's categories, if it might pass over any other."""
        return {}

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

    def levels(self, table: pd.DataFrame) -> Levels:
        encoded = _encoded_levels(self.model, list(table.columns))
        return encoded | _boosted_levels(self.model, table)


def _encoded_levels(estimator: Any, names: list[str]) -> Levels:
    """The levels of each encoder that is given some of these columns as they are, or imputed."""
    from sklearn.impute import SimpleImputer

    if is_search(estimator):
        return _encoded_levels(estimator.best_estimator_, names)
    if hasattr(estimator, "steps"):
        steps = [own for _, own in estimator.steps if hasattr(own, "fit")]
        unimputed = [own for own in steps if not isinstance(own, SimpleImputer)]
        return _encoded_levels(unimputed[0], names) if unimputed else {}
    names = list(getattr(estimator, "feature_names_in_", names))
    categories = getattr(estimator, "categories_", None)
    if isinstance(categories, dict):  # scikit-survival's encoder
        return {name: list(levels) for name, levels in categories.items()}
    if categories is not None and len(categories) == len(names):
        return dict(zip(names, map(list, categories), strict=True))
    # Histogram boosting keeps its encoder in a ColumnTransformer of its own.
    parts = [(getattr(estimator, "_preprocessor", None), names)]
    parts += [(own, names) for own in getattr(estimator, "named_estimators_", {}).values()]
    parts += _columns_by_transformer(estimator, names)
    found = (_encoded_levels(part, columns) for part, columns in parts if part is not None)
    return {name: levels for own in found for name, levels in own.items()}


def _columns_by_transformer(estimator: Any, names: Iterable[str]) -> list[tuple[Any, list[str]]]:
    """Each part of a ColumnTransformer, with the columns that it is given."""
    from sklearn.utils import _safe_indexing  # documented, despite its name

    header, parts = pd.DataFrame(columns=list(names)), []
    for _, transformer, columns in getattr(estimator, "transformers_", ()):
        if transformer != "drop":
            chosen = [columns] if isinstance(columns, str | int) else columns
            parts.append((transformer, list(_safe_indexing(header, chosen, axis=1).columns)))
    return parts


def _columns_used(estimator: Any) -> tuple[str, ...] | None:
    """Less those that a ColumnTransformer drops, among which may be the outcome."""
    if is_search(estimator):
        return _columns_used(estimator.best_estimator_)
    if steps := [own for _, own in getattr(estimator, "steps", ()) if hasattr(own, "fit")]:
        return _columns_used(steps[0])
    names = getattr(estimator, "feature_names_in_", None)
    if names is None or not hasattr(estimator, "transformers_"):
        return _unless_made_up(names)
    used = {name for _, own in _columns_by_transformer(estimator, names) for name in own}
    return tuple(name for name in map(str, names) if name in used)


def _unless_made_up(names: Iterable[str] | None) -> tuple[str, ...] | None:
    """LightGBM numbers the columns of an array."""
    found = () if names is None else tuple(map(str, names))
    return None if all(re.fullmatch(r"Column_\d+", name) for name in found) else found


def _boosted_levels(model: Any, table: pd.DataFrame) -> Levels:
    """Those of the categories that XGBoost or LightGBM was fitted to. Any other model has none."""
    model = getattr(model, "best_estimator_", model)
    libraries = _libraries_of(model)
    names = [str(name) for name, dtype in table.dtypes.items() if dtype.kind == "O"]
    if "lightgbm" in libraries:
        booster = getattr(model, "booster_", model)
        levels, settings = booster.pandas_categorical or [], booster.params
        if len(names) != len(levels):  # it records no names, and some categories come as numbers
            places = settings.get("categorical_column") or settings.get("categorical_feature")
            names = list(table.columns[places or []])
        return dict(zip(names, levels, strict=True)) if len(names) == len(levels) else {}
    if "xgboost" not in libraries:
        return {}
    booster = model.get_booster() if hasattr(model, "get_booster") else model
    if not (booster.feature_names and "c" in (booster.feature_types or ())):
        return {}
    if not hasattr(booster, "get_categories"):
        raise PrognosError(
            "Before version 3.1, XGBoost matches the levels of a category by their position.",
            remedy="Fit the model with a later version.",
        )
    recorded = booster.get_categories(export_to_arrow=True).to_arrow()
    try:
        return {name: levels.to_pylist() for name, levels in recorded if levels is not None}
    except UnicodeDecodeError:
        raise PrognosError(
            "XGBoost has garbled the levels of a category, as some have letters such as é.",
            remedy="Fit it with levels in plain letters, or add its risks to the data as a column.",
        ) from None


def _for_boosting(model: Any, table: pd.DataFrame) -> pd.DataFrame:
    """With its own categories. A new level is missing, as XGBoost would take it for another."""
    categories = {
        name: pd.Categorical(table[name]).set_categories(levels)
        for name, levels in _boosted_levels(model, table).items()
    }
    return table.assign(**categories)


class _Booster(Fitted):
    def levels(self, table: pd.DataFrame) -> Levels:
        return _boosted_levels(self.model, table)


class _XGBoostBooster(_Booster):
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


class _LightGBMBooster(_Booster):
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
        self._levels: Levels = {}
        strata, names = getattr(model, "strata", None) or [], set()
        for mapping in model.regressors.mappings.values():
            is_list = isinstance(mapping, list)
            names |= set(mapping if is_list else mapping.variables_by_source.get("data", ()))
            for factor, (_, state) in ({} if is_list else mapping.encoder_state).items():
                if "categories" in state:
                    self._levels[re.sub(r"^C\((\w+).*", r"\1", factor)] = list(state["categories"])
        self.columns = (*sorted(map(str, names - {"Intercept"})), *np.ravel(strata).tolist())
        self.last_time = float(np.max(model.durations))

    def levels(self, table: pd.DataFrame) -> Levels:
        return self._levels

    def predict(self, table: pd.DataFrame, time: float) -> Floats:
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
