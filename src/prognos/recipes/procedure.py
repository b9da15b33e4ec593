"""What resampling needs from a recipe: to be fitted once, and again on any batch of counts."""

from collections.abc import Collection
from dataclasses import dataclass, field
from functools import partial
from typing import Literal, Protocol, runtime_checkable

import numpy as np

from prognos.data.cohort import Cohort
from prognos.errors import PrognosError
from prognos.expressions.formula import Formula
from prognos.measures.class_predictions import ClassPredictions
from prognos.measures.predictions import Predictions
from prognos.models.prediction import linear_by
from prognos.numerics.arrays import Flags, Floats
from prognos.results.result import Result

Workers = Literal["threads", "processes"]
# What was odd about a resample, and the level or term that it concerns, or why it failed.
FitProblem = tuple[Literal["absent", "separated", "failed"], str]


@dataclass
class Refits:
    """The models of a batch of resamples, as their predictions for every patient."""

    predictions: Predictions
    included: dict[str, Flags] = field(default_factory=dict)  # by term, under selection
    fit_problems: dict[FitProblem, Flags] = field(default_factory=dict)
    forms: dict[tuple[str, str], Flags] = field(default_factory=dict)  # by term and kind of form
    # Under imputation, `predictions` are on the values that test the models. These are on the
    # values that each resample was fitted to, and on those that the final model was.
    in_resample: Predictions | None = None
    like_final: Predictions | None = None
    shrinkage: Floats | None = None  # the factor that multiplied all of a model's coefficients

    @property
    def failed(self) -> Flags:
        """The resamples that have no model. Their predictions are placeholders."""
        flags = [own for (cause, _), own in self.fit_problems.items() if cause == "failed"]
        return np.any([np.zeros(len(self.predictions)), *flags], axis=0)

    def flag(self, problem: FitProblem, resample: int | np.intp) -> None:
        """Record that one resample had this problem."""
        flags = self.fit_problems.setdefault(problem, np.zeros(len(self.predictions), bool))
        flags[resample] = True

    def refuse_failures(self, where: str) -> None:
        """For schemes in which every model is needed."""
        for cause, reason in self.fit_problems:
            if cause == "failed":
                raise PrognosError(f"No model could be fitted {where}: {reason}")


@dataclass
class FinalModel:
    """The model fitted to all patients. `summary` has it, with its tables, notes and methods."""

    predictions: Predictions
    summary: Result

    @property
    def shrinkage(self) -> float:
        """The factor by which it was shrunk (that of its first cause), or else 1."""
        if "update" in self.summary.facts:  # its factor leaves the parent's predictor whole
            return 1.0
        names = (name for name in self.summary if name.endswith("shrinkage_factor"))
        return next((float(self.summary[name]) for name in names), 1.0)

    @classmethod
    def of(cls, summary: Result, cohort: Cohort) -> "FinalModel":
        """With the predictions that the model itself gives."""
        kind = cohort.observed.kind
        if cohort.observed.levels:
            risks = summary.model.class_risks(cohort.columns, cohort.rows)
            return cls(ClassPredictions.of(risks, kind, cohort.rows), summary)
        risk, linear = summary.model.score(cohort.columns, rows=cohort.rows, kind=kind)
        curve = partial(linear_by, summary.model, cohort.columns, cohort.rows, kind)
        own = Predictions(kind=kind, linear=linear, risk=risk, rows=cohort.rows, curve=curve)
        return cls(own, summary)


class Procedure(Protocol):
    """A recipe bound to a cohort: parsed, checked and laid out as arrays."""

    @property
    def workers(self) -> Workers:
        """What suits `refit`: threads if it is mostly arithmetic on large arrays."""

    def final(self) -> FinalModel:
        """Fit to all patients, refusing where there is no sound model."""

    def refit(self, counts: Floats, numbers: range) -> Refits:
        """Repeat every step for each row of counts. `numbers` seed any inner draws."""


@runtime_checkable
class Recipe(Protocol):
    """Everything that turns data into a model."""

    @property
    def is_flexible(self) -> bool:
        """Whether it can memorise patients, which the bootstrap would not notice."""

    def parse(self, columns: Collection[object]) -> Formula:
        """Its formula, given the names of the data's columns."""

    def bind(self, formula: Formula, cohort: Cohort, seed: int) -> Procedure:
        """Prepare to fit, refusing an outcome that does not suit."""


def check_formula(formula: object) -> None:
    """Refuse a formula that is not text. It is parsed once the data's columns are known."""
    if not isinstance(formula, str):
        raise PrognosError(
            f"A formula is text, such as 'age + sex', not {formula!r:.80}.", option="formula"
        )


def is_recipe(given: object) -> bool:
    """Not a recipe's class, which has its methods too."""
    return isinstance(given, Recipe) and not isinstance(given, type)


def check_recipe(recipe: object, verb: str) -> None:
    """Refuse anything else, such as a formula or a fitted model."""
    if not is_recipe(recipe):
        raise PrognosError(
            f"{verb} needs a recipe, such as Logistic('age + sex'), not {recipe!r:.80}.",
            remedy="To score a model that exists, use validate.",
        )
