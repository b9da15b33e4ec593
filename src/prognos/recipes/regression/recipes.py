"""The regression recipes: a formula, a family, and the steps that learn from the outcome."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable
from dataclasses import KW_ONLY, dataclass, replace
from typing import ClassVar, Literal, Self

import numpy as np

from prognos.data.cohort import Cohort
from prognos.data.declarations import as_list
from prognos.data.observed import Kind
from prognos.errors import PrognosError, check_between, check_choice
from prognos.expressions.formula import Formula, parse_formula
from prognos.numerics.fitting.risk_sets import PartialLikelihood, SubdistributionLikelihood
from prognos.recipes.procedure import Procedure, check_formula
from prognos.recipes.regression.families import (
    Family,
    HazardFamily,
    LinearFamily,
    LogisticFamily,
    WeibullFamily,
)
from prognos.recipes.regression.penalties import Lasso, Penalty, Ridge, check_penalty, penalty_words
from prognos.recipes.regression.procedure import RegressionProcedure
from prognos.recipes.regression.selection import Selection
from prognos.recipes.regression.steps import Shrinkage, Steps

_SUITED = {
    "binary": ("a binary outcome", "Use Logistic."),
    "continuous": ("a continuous outcome", "Use Linear."),
    "survival": ("time to event without competing events", "Use Cox or Weibull."),
    "competing": (
        "time to event with competing events",
        "Treating them as censored would overstate the risk: use FineGray or CauseSpecificCox.",
    ),
}


@dataclass(frozen=True)
class Regression(ABC):
    """What the regressions share. Each method returns a new recipe."""

    formula: str
    _: KW_ONLY
    selection: Selection | None = None
    shrinkage: Shrinkage | None = None
    penalty: Penalty | None = None

    kinds: ClassVar[tuple[Kind, ...]]

    def __post_init__(self) -> None:
        check_formula(self.formula)
        if not isinstance(self.selection, Selection | None):
            raise PrognosError("For selection, add .backward(), .forward() or .stepwise().")
        if self.shrinkage is not None:
            check_choice("shrink", self.shrinkage, ("heuristic", "bootstrap"))
        check_penalty(
            self.penalty,
            type(self).__name__,
            takes_firth=isinstance(self, Logistic),
            selects=self.selection is not None,
            shrinks=self.shrinkage is not None,
        )

    @property
    def is_flexible(self) -> bool:
        """Ridge and lasso take so many columns that they can memorise patients."""
        return isinstance(self.penalty, Ridge | Lasso)

    def backward(self, p: float | None = None, keep: Iterable[str] = ()) -> Self:
        """Drop terms from the full model, by AIC or while one has a P value above `p`."""
        return self._selecting("backward", p, keep)

    def forward(self, p: float | None = None, keep: Iterable[str] = ()) -> Self:
        """Add terms to those in `keep`, by AIC or while one has a P value below `p`."""
        return self._selecting("forward", p, keep)

    def stepwise(self, p: float | None = None, keep: Iterable[str] = ()) -> Self:
        """As `forward`, and after each addition drop the terms that no longer qualify."""
        return self._selecting("stepwise", p, keep)

    def shrink(self, method: Shrinkage = "heuristic") -> Self:
        """Multiply the coefficients by one factor, then fit the intercept or baseline again."""
        return replace(self, shrinkage=method)

    def parse(self, columns: Collection[object]) -> Formula:
        return parse_formula(self.formula, columns)

    def bind(self, formula: Formula, cohort: Cohort, seed: int) -> Procedure:
        kind = cohort.observed.kind
        if kind not in self.kinds:
            what, remedy = _SUITED[kind]
            raise PrognosError(f"{type(self).__name__} does not suit {what}. {remedy}")
        if isinstance(self.penalty, Ridge | Lasso) and not formula.predictors:
            raise PrognosError(
                "The formula has no predictors to penalise.", remedy="Leave out the penalty."
            )
        steps = Steps(self.selection, self.shrinkage, seed, self.penalty)
        method = self.describe() + penalty_words(self.penalty)
        return RegressionProcedure(method, self.families(cohort), steps, formula, cohort)

    @abstractmethod
    def describe(self) -> str:
        """The kind of regression, in words."""

    @abstractmethod
    def families(self, cohort: Cohort) -> list[Family]:
        """The likelihood: one, or one for each cause."""

    def _selecting(
        self,
        direction: Literal["backward", "forward", "stepwise"],
        p: float | None,
        keep: Iterable[str],
    ) -> Self:
        if p is not None:
            check_between("p", p)
        kept = tuple(map(str, as_list(keep)))
        return replace(self, selection=Selection(direction, p, kept))


@dataclass(frozen=True)
class Logistic(Regression):
    """Logistic regression, for a binary outcome. `penalty` is "firth", `Ridge()` or `Lasso()`."""

    penalty: Penalty | None = None

    kinds = ("binary",)

    def describe(self) -> str:
        return "logistic regression"

    def families(self, cohort: Cohort) -> list[Family]:
        return [LogisticFamily(cohort.observed)]


@dataclass(frozen=True)
class Linear(Regression):
    """Least squares, for a continuous outcome."""

    kinds = ("continuous",)

    def describe(self) -> str:
        return "linear regression"

    def families(self, cohort: Cohort) -> list[Family]:
        return [LinearFamily(cohort.observed)]


@dataclass(frozen=True)
class Cox(Regression):
    """Cox regression on all follow-up. `ties` also governs the baseline hazard."""

    ties: Literal["efron", "breslow"] = "efron"

    kinds: ClassVar[tuple[Kind, ...]] = ("survival",)

    def __post_init__(self) -> None:
        super().__post_init__()
        check_choice("ties", self.ties, ("efron", "breslow"))

    def describe(self) -> str:
        return f"Cox regression ({self.ties.title()} ties)"

    def families(self, cohort: Cohort) -> list[Family]:
        return [self._cause(cohort, 1)]

    def _cause(self, cohort: Cohort, status: int) -> Family:
        observed, efron = cohort.observed, self.ties == "efron"
        likelihood = PartialLikelihood(observed.time, observed.status == status, efron=efron)
        return HazardFamily(observed, likelihood)


@dataclass(frozen=True)
class CauseSpecificCox(Cox):
    """A Cox model for the event and one for the competing events, combined into one risk.

    Each cause is selected and shrunk on its own.
    """

    kinds = ("competing",)

    def describe(self) -> str:
        return f"cause-specific {super().describe()}"

    def families(self, cohort: Cohort) -> list[Family]:
        if not (cohort.observed.status == 2).any():
            raise PrognosError(
                "No patient has a competing event, so there is no second cause to model.",
                remedy="Use FineGray, or Cox without competing_values.",
            )
        return [self._cause(cohort, 1), self._cause(cohort, 2)]


@dataclass(frozen=True)
class FineGray(Regression):
    """Regression on the subdistribution hazard (Fine and Gray 1999), with Breslow ties."""

    kinds = ("competing", "survival")

    def describe(self) -> str:
        return "Fine-Gray regression (Breslow ties)"

    def families(self, cohort: Cohort) -> list[Family]:
        observed = cohort.observed
        return [HazardFamily(observed, SubdistributionLikelihood(observed.time, observed.status))]


@dataclass(frozen=True)
class Weibull(Regression):
    """Weibull regression. Coefficients are log time ratios; hazard ratios are given beside them."""

    kinds = ("survival",)

    def describe(self) -> str:
        return "Weibull regression"

    def families(self, cohort: Cohort) -> list[Family]:
        if len(at_zero := np.sort(cohort.rows[cohort.observed.time == 0])):
            raise PrognosError(
                f"A Weibull model needs times above 0, but '{cohort.outcome.columns[0]}' is 0 in "
                f"row {at_zero[0] + 1} ({len(at_zero):,} in all).",
                remedy="Give the time more finely, such as half a day, or use Cox.",
                row=at_zero[0] + 1,
            )
        return [WeibullFamily(cohort.observed)]
