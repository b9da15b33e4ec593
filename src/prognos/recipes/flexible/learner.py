"""Any scikit-learn estimator as a recipe."""

import warnings
from collections.abc import Collection
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from prognos.data.cohort import Cohort
from prognos.data.observed import Observed
from prognos.errors import PrognosError, Setting, listed
from prognos.expressions.formula import Formula
from prognos.models.learned import AveragedEstimators, LearnedModel, predictions_of
from prognos.numerics.arrays import Floats, Ints
from prognos.numerics.draws import Purpose, stream
from prognos.recipes.flexible.weighted_fits import FlexibleFormula, Predictor, WeightedProcedure
from prognos.recipes.procedure import check_formula
from prognos.results.result import Result

_USUAL_FOLDS = 5  # scikit-learn's


@dataclass(frozen=True)
class Learner:
    """A scikit-learn estimator on the formula's columns, validated by cross-validation.

    Put any scaling or tuning inside the estimator (a Pipeline, a search), so that it is repeated
    too. The estimator itself is never changed, and any `random_state` left unset follows `seed`.

    Args:
        estimator: A classifier with `predict_proba` or, for a continuous outcome, a regressor.
        formula: The predictors, such as "age + sex".

    Example:
        >>> from sklearn.naive_bayes import GaussianNB
        >>> learner = pg.Learner(GaussianNB(), "age + histology")
        >>> round(pg.develop(pg.datasets.nwtco(), pg.Binary("relapse"), learner)["auc"].value, 2)
        0.71
    """

    estimator: Any
    formula: str

    is_flexible: ClassVar[bool] = True

    def __post_init__(self) -> None:
        methods = (hasattr(self.estimator, name) for name in ("fit", "get_params"))
        if isinstance(self.estimator, type) or not all(methods):
            raise PrognosError(
                f"Learner needs a scikit-learn estimator, not {self.estimator!r:.80}.",
                remedy="Give it before the formula: Learner(RandomForestClassifier(), 'age').",
            )
        check_formula(self.formula)

    def parse(self, columns: Collection[object]) -> Formula:
        return FlexibleFormula.parse(self.formula, columns)

    def bind(self, formula: Formula, cohort: Cohort, seed: int) -> "_LearnerProcedure":
        from sklearn.base import is_classifier

        name, estimator = type(self.estimator).__name__, self.estimator
        if cohort.observed.kind == "continuous":
            if is_classifier(estimator):
                raise PrognosError(
                    f"{name} is a classifier.", remedy="A continuous outcome needs a regressor."
                )
        elif not hasattr(estimator, "predict_proba"):
            raise PrognosError(
                f"{name} gives no risks.", remedy="Use a classifier that has predict_proba."
            )
        return _LearnerProcedure(estimator, formula, cohort, seed)


class _LearnerProcedure(WeightedProcedure):
    def __init__(self, estimator: Any, formula: Formula, cohort: Cohort, seed: int) -> None:
        super().__init__("Learner", formula, cohort, seed)
        self.estimator, self.name = estimator, type(estimator).__name__

    def summarise(self) -> Result:
        fitted, complaints = self._fit(np.ones(self.cohort.size), 0)
        model = LearnedModel.developed(fitted, self.name, self.columns, self.formula, self.cohort)
        sentence = f"The model was scikit-learn's {' '.join(repr(self.estimator).split())}."
        summary = self.summary(model, self.name, sentence)
        if len(self.matrices) > 1:
            summary.methods.append(
                "It was fitted to each imputation, and the predictions were averaged."
            )
        summary.notes += [f"{self.name} warned: {text}" for text in complaints]
        summary.notes.append("A learner has no model file, printed equation or bedside export.")
        return summary

    def learn(self, counts: Floats, number: int) -> Predictor:
        fitted = self._fit(counts, number)[0]
        return lambda matrix: predictions_of(fitted, matrix, self.cohort.observed.kind)

    def _fit(self, counts: Floats, number: int) -> tuple[Any, list[str]]:
        """The fitted estimator, and what it warned of.

        Each imputation has its own. In a stack of them, the estimator's inner folds would have
        a patient on both sides.
        """
        weights, generator = self.weights(counts), stream(self.seed, Purpose.LEARNER, number)
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            fits = [
                self._fitted_copy(matrix, own, generator)
                for matrix, own in zip(self.matrices, weights, strict=True)
            ]
        complaints = list(dict.fromkeys(str(item.message).split("\n")[0] for item in caught))
        return fits[0] if len(fits) == 1 else AveragedEstimators(tuple(fits)), complaints

    def _fitted_copy(self, matrix: Floats, weights: Floats, generator: np.random.Generator) -> Any:
        """A patient's copies in a resample go in as one weighted row."""
        from sklearn.base import clone

        observed, estimator = self.cohort.observed, clone(self.estimator)
        for name, value in estimator.get_params().items():
            if name.endswith("random_state") and value is None:
                estimator.set_params(**{name: int(generator.integers(2**31))})
        # Shuffled, or unshuffled inner folds would follow the order of follow-up.
        rows = generator.permutation(np.flatnonzero(weights))
        if observed.clusters is not None:
            _fold_by_cluster(estimator, observed, rows, generator)
        options = {}
        if (weights[rows] != 1).any():
            options[_weight_option(estimator)] = weights[rows]
        values = observed.value if observed.kind == "continuous" else observed.value.astype(int)
        try:
            estimator.fit(matrix[rows], values[rows], **options)
        except (ValueError, TypeError, np.linalg.LinAlgError) as error:
            raise PrognosError(f"{self.name} could not be fitted: {str(error)[:300]}") from error
        return estimator


def _fold_by_cluster(
    estimator: Any, observed: Observed, rows: Ints, generator: np.random.Generator
) -> None:
    """Give a search or a calibration inside the estimator folds that keep clusters whole."""
    from sklearn.model_selection import PredefinedSplit

    inner = {
        name: cv for name, cv in estimator.get_params().items() if name.split("__")[-1] == "cv"
    }
    if not inner:
        return
    if len(inner) > 1:
        raise PrognosError(
            f"{type(estimator).__name__} has several cross-validations ({listed(inner)}), and only "
            "one can be made to keep clusters whole.",
            remedy="Fix the settings that the others tune.",
            option="cluster",
        )
    [(name, given)] = inner.items()
    count = given if isinstance(given, int) else getattr(given, "n_splits", _USUAL_FOLDS)
    present = np.bincount(rows, minlength=observed.size)
    balance = present if observed.kind == "continuous" else present * (1 + 1e6 * observed.value)
    folds = observed.folds(count, generator, balance.astype(float))
    estimator.set_params(**{name: PredefinedSplit(folds[rows])})


def _weight_option(estimator: Any) -> str:
    """The name under which `fit` takes weights, looking inside pipelines and searches."""
    from sklearn.utils.validation import has_fit_parameter

    if has_fit_parameter(estimator, "sample_weight"):
        return "sample_weight"
    if hasattr(estimator, "steps"):
        name, last = estimator.steps[-1]
        return f"{name}__{_weight_option(last)}"
    if hasattr(estimator, "cv") and hasattr(estimator, "estimator"):
        return _weight_option(estimator.estimator)
    raise PrognosError(
        f"{type(estimator).__name__} takes no sample_weight, which sampling weights, censoring "
        "and the bootstrap need.",
        remedy=(
            "Choose an estimator that does or, without weights or censoring, use ",
            Setting("validation", "cross_validation", python="CrossValidation()"),
            ".",
        ),
    )
