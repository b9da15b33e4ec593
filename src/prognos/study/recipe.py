"""The keys that make a recipe."""

from importlib import import_module
from typing import TYPE_CHECKING, Any, Literal

from pydantic import PositiveInt

import prognos as pg
from prognos.errors import Setting, inapplicable, listed
from prognos.options.shared import REGRESSIONS
from prognos.study.keys import FormulaText, Keys

_LEARNERS = {  # the stem of scikit-learn's class
    "random_forest": "RandomForest",
    "extra_trees": "ExtraTrees",
    "gradient_boosting": "GradientBoosting",
}
_TREE_KEYS = ("case_weight", "min_leaf", "max_depth")
_USUAL = {"binary": "logistic", "continuous": "linear", "survival": "cox", "competing": "fine_gray"}
# The families that each key applies to.
_APPLIES_TO = {
    "penalty": REGRESSIONS,
    "ties": ("cox", "cause_specific_cox"),
    "selection": REGRESSIONS,
    "shrink": REGRESSIONS,
    "case_weight": ("tree",),
    "n_estimators": _LEARNERS,
    **dict.fromkeys(("max_depth", "min_leaf"), ("tree", *_LEARNERS)),
}

if TYPE_CHECKING:
    FamilyName = str
else:
    FamilyName = Literal[*REGRESSIONS, "tree", *_LEARNERS]


class FormulaKeys(Keys):
    """The one formula of a recipe."""

    formula: FormulaText
    """The predictors, such as "rcs(age, 3) + sex + log(crp)"."""


class RecipeKeys(Keys):
    """A family of model, and the steps that learn from the outcome."""

    family: FamilyName | None = None
    """The kind of model: logistic, linear, cox or fine_gray, by the outcome, unless you say."""
    selection: Literal["backward", "forward", "stepwise"] | None = None
    """Select whole terms, by AIC unless p is given."""
    p: float | None = None
    """The P value at which selection keeps a term."""
    keep: list[str] | None = None
    """Terms that selection must keep."""
    shrink: Literal["heuristic", "bootstrap"] | None = None
    """Shrink all coefficients by one factor, found in this way."""
    penalty: Literal["firth", "ridge", "lasso"] | None = None
    """Penalise the fit. Ridge and lasso are tuned by cross-validation."""
    strength: float | None = None
    """For ridge and lasso: a fixed strength, instead of tuning."""
    ties: Literal["efron", "breslow"] = "efron"
    """How a Cox model treats tied times."""
    n_estimators: PositiveInt | None = None
    """For forests and boosting: the number of trees."""
    max_depth: PositiveInt | None = None
    """For trees, forests and boosting: the most splits above a leaf."""
    min_leaf: PositiveInt | None = None
    """For trees, forests and boosting: the fewest patients in a leaf."""
    case_weight: float | None = None
    """For a tree: how many false alarms one missed event is worth."""

    def check(self) -> None:
        if self.selection is None:
            self.refuse_idle(("Without ", Setting("selection", "backward")), "p", "keep")
        if self.penalty not in ("ridge", "lasso"):
            self.refuse_idle("Without a ridge or lasso penalty", "strength")
        if self.family is not None:
            self._check_keys_apply(self.family)

    def recipe(self, formula: str, outcome: Any) -> Any:
        """The recipe for this formula and kind of outcome."""
        family = self.family or _USUAL[outcome.kind]
        self._check_keys_apply(family)
        if family == "tree":
            return pg.Tree(formula, **self.specified(*_TREE_KEYS))
        if family in _LEARNERS:
            task = "Regressor" if outcome.kind == "continuous" else "Classifier"
            estimator = getattr(import_module("sklearn.ensemble"), _LEARNERS[family] + task)
            leaf = {"min_samples_leaf": self.min_leaf} if self.min_leaf else {}
            return pg.Learner(
                estimator(**self.specified("n_estimators", "max_depth"), **leaf), formula
            )
        options = self.specified("ties", "penalty")
        if self.penalty in ("ridge", "lasso"):
            options["penalty"] = getattr(pg, self.penalty.title())(self.strength)
        recipe = getattr(pg, REGRESSIONS[family])(formula, **options)
        if self.selection is not None:
            recipe = getattr(recipe, self.selection)(**self.specified("p", "keep"))
        return recipe if self.shrink is None else recipe.shrink(self.shrink)

    def _check_keys_apply(self, family: str) -> None:
        for key in self.specified(*_APPLIES_TO):
            if family not in _APPLIES_TO[key]:
                families = listed(_APPLIES_TO[key])
                raise inapplicable(key, f"does not apply to {family}, only to {families}.")
