"""The keys that make a recipe, and those that choose its internal validation."""

from datetime import date
from importlib import import_module
from typing import TYPE_CHECKING, Any, Literal

from pydantic import PositiveInt

import prognos as pg
from prognos.errors import PrognosError, Setting, inapplicable, listed
from prognos.options.shared import REGRESSIONS, USUAL_BOOTSTRAP
from prognos.study.keys import ColumnName, FormulaText, Keys, Value

LEARNERS = {  # the stem of scikit-learn's class
    "random_forest": "RandomForest",
    "extra_trees": "ExtraTrees",
    "gradient_boosting": "HistGradientBoosting",
}
_BOOSTED_DEPTH = 3
_TUNABLE = {"ridge": "Ridge", "lasso": "Lasso", "elastic_net": "ElasticNet"}
_TREE_KEYS = ("case_weight", "min_leaf", "max_depth")
_USUAL = {
    "binary": "logistic",
    "continuous": "linear",
    "survival": "cox",
    "competing": "fine_gray",
    "ordinal": "proportional_odds",
    "nominal": "multinomial",
}
# The families that each key applies to.
_APPLIES_TO = {
    "penalty": REGRESSIONS,
    "ties": ("cox", "cause_specific_cox"),
    "variance": ("linear",),
    **dict.fromkeys(("df", "knots", "time_varying"), ("royston_parmar",)),
    "selection": REGRESSIONS,
    "shrink": REGRESSIONS,
    "case_weight": ("tree",),
    **dict.fromkeys(("n_estimators", "calibrate"), tuple(LEARNERS)),
    **dict.fromkeys(("max_depth", "min_leaf"), ("tree", *LEARNERS)),
}

if TYPE_CHECKING:
    FamilyName = str
else:
    FamilyName = Literal[*REGRESSIONS, "tree", *LEARNERS]
# Each scheme's class, and its keys with the options that they set.
_SCHEMES = {
    "bootstrap": ("Bootstrap", {"resamples": "resamples"}),
    "cross_validation": ("CrossValidation", {"folds": "folds", "repeats": "repeats"}),
    "split": ("Split", {"share": "share", "split_by": "by", "split_at": "at"}),
    "leave_cohort_out": ("LeaveCohortOut", {"cohort": "column", "pooled_interval": "interval"}),
}

SchemeName = Literal["bootstrap", "cross_validation", "split", "leave_cohort_out", "none"]


class FormulaKeys(Keys):
    """The one formula of a recipe."""

    formula: FormulaText
    """The predictors, such as "rcs(age, 3) + sex + log(crp)"."""


class RecipeKeys(Keys):
    """A family of model, and the steps that learn from the outcome."""

    family: FamilyName | None = None
    """The kind of model. Unless you say, the outcome decides: logistic, linear, cox, fine_gray,
    proportional_odds or multinomial."""
    selection: Literal["backward", "forward", "stepwise"] | None = None
    """Select whole terms, by AIC unless p is given."""
    p: float | None = None
    """The P value at which selection keeps a term."""
    keep: list[str] | None = None
    """Terms that selection must keep."""
    shrink: Literal["heuristic", "bootstrap"] | None = None
    """Shrink all coefficients by one factor, found in this way."""
    penalty: Literal["firth", "ridge", "lasso", "elastic_net"] | None = None
    """Penalise the fit. All but firth are tuned by cross-validation."""
    strength: float | None = None
    """For ridge, lasso and elastic_net: a fixed strength, instead of tuning."""
    mix: float | None = None
    """For elastic_net: the lasso's share of the penalty, 0.5 unless you say."""
    unpenalised: list[str] | None = None
    """For ridge, lasso and elastic_net: terms that are fitted in full."""
    whole_terms: bool = False
    """For lasso and elastic_net: keep or drop all the columns of a category or spline together."""
    ties: Literal["efron", "breslow"] = "efron"
    """How a Cox model treats tied times."""
    variance: Literal["unequal", "equal"] = "unequal"
    """For linear regression: equal gives the textbook errors and tests, which assume it."""
    df: PositiveInt = 3
    """For royston_parmar: the degrees of freedom of the baseline. With 1 it is a Weibull model."""
    knots: list[float] | None = None
    """For royston_parmar: the times of the baseline's knots, the two outer ones included."""
    time_varying: list[str] | None = None
    """For royston_parmar: terms whose effects change with time."""
    n_estimators: PositiveInt | None = None
    """For forests and boosting: the number of trees."""
    max_depth: PositiveInt | None = None
    """For trees, forests and boosting: the most splits above a leaf."""
    min_leaf: PositiveInt | None = None
    """For trees, forests and boosting: the fewest patients in a leaf."""
    calibrate: bool = False
    """For forests and boosting: recalibrate the predictions in an inner cross-validation."""
    case_weight: float | None = None
    """For a tree: how many false alarms one missed event is worth."""

    def check(self) -> None:
        if self.selection is None:
            self.refuse_idle(("Without ", Setting("selection", "backward")), "p", "keep")
        if self.penalty not in _TUNABLE:
            self.refuse_idle("Without a ridge or lasso penalty", "strength", "unpenalised")
        if self.penalty not in ("lasso", "elastic_net"):
            self.refuse_idle("Without a lasso or elastic_net penalty", "whole_terms")
        if self.penalty != "elastic_net":
            self.refuse_idle(("Without ", Setting("penalty", "elastic_net")), "mix")
        if self.family is not None:
            self._check_keys_apply(self.family)

    def recipe(self, formula: str, outcome: Any) -> Any:
        """The recipe for this formula and kind of outcome."""
        family = self.family or _USUAL[outcome.kind]
        self._check_keys_apply(family)
        if family == "tree":
            return pg.Tree(formula, **self.specified(*_TREE_KEYS))
        if family in LEARNERS:
            estimator = self._estimator(family, outcome.kind)
            return pg.Learner(estimator, formula, calibrate=self.calibrate)
        options = self.specified("ties", "variance", "df", "knots", "time_varying", "penalty")
        if self.penalty in _TUNABLE:
            settings = self.specified("strength", "mix", "unpenalised", "whole_terms")
            options["penalty"] = getattr(pg, _TUNABLE[self.penalty])(**settings)
        recipe = getattr(pg, REGRESSIONS[family])(formula, **options)
        if self.selection is not None:
            recipe = getattr(recipe, self.selection)(**self.specified("p", "keep"))
        return recipe if self.shrink is None else recipe.shrink(self.shrink)

    def _estimator(self, family: str, kind: str) -> Any:
        settings = {"max_depth": self.max_depth, "min_samples_leaf": self.min_leaf}
        if family == "gradient_boosting":
            # Early stopping would hold out rows without regard to their clusters.
            fixed = {"max_depth": _BOOSTED_DEPTH, "early_stopping": False}
            settings["max_iter"] = self.n_estimators
        else:
            fixed, settings["n_estimators"] = {}, self.n_estimators
        task = "Regressor" if kind == "continuous" else "Classifier"
        estimator = getattr(import_module("sklearn.ensemble"), LEARNERS[family] + task)
        return estimator(**fixed | {key: value for key, value in settings.items() if value})

    def _check_keys_apply(self, family: str) -> None:
        for key in self.specified(*_APPLIES_TO):
            if family not in _APPLIES_TO[key]:
                families = listed(_APPLIES_TO[key])
                raise inapplicable(key, f"does not apply to {family}, only to {families}.")


class ValidationKeys(Keys):
    """`validation` and its settings. A setting alone is enough to choose its scheme."""

    validation: SchemeName | None = None
    """Internal validation: by default the bootstrap, or cross-validation where it flatters."""
    resamples: int = USUAL_BOOTSTRAP
    """The size of the validating bootstrap, Bootstrap(N) in Python."""
    folds: int | None = None
    """For cross-validation: the number of folds."""
    repeats: int | None = None
    """For cross-validation: how often it is repeated."""
    share: float | None = None
    """For a split: the share of patients held out."""
    split_by: ColumnName | None = None
    """For a split in time: the column of dates or years. The latest are held out."""
    split_at: Value | date | None = None
    """For a split in time: the first date or year that is held out."""
    cohort: ColumnName | None = None
    """For leave_cohort_out: the column that names each patient's cohort."""
    pooled_interval: Literal["hartung_knapp", "hksj"] | None = None
    """For leave_cohort_out: hksj lets the pooled standard error fall below the ordinary one."""

    def check(self) -> None:
        self.scheme()

    def scheme(self) -> Any:
        """The value of `validation=`."""
        implied = [name for name, (_, keys) in _SCHEMES.items() if self.specified(*keys)]
        named = list(dict.fromkeys(filter(None, [self.validation, *implied])))
        if len(named) > 1:
            raise PrognosError(
                f"These settings ask for several validations: {listed(named)}.",
                remedy="Keep the settings of one.",
                option="validation",
            )
        if named in ([], ["none"]):
            return None if named else "default"
        if named == ["leave_cohort_out"] and self.cohort is None:
            needed = ": the column that names the cohorts."
            raise PrognosError(("leave_cohort_out needs ", Setting("cohort"), needed))
        scheme, keys = _SCHEMES[named[0]]
        options = {keys[key]: value for key, value in self.specified(*keys).items()}
        return getattr(pg, scheme)(**options)
