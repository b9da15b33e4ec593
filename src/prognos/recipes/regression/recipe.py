"""The recipe of a regression: a formula, a family, and the steps that learn from the outcome."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable
from dataclasses import KW_ONLY, dataclass, replace
from typing import ClassVar, Literal, Self

from prognos.data.cohort import Cohort
from prognos.data.declarations import as_list
from prognos.data.observed import Kind
from prognos.errors import PrognosError, check_between, check_choice
from prognos.expressions.formula import Formula, parse_formula
from prognos.models.parts import Part
from prognos.recipes.procedure import Procedure, check_formula
from prognos.recipes.regression.family import Family
from prognos.recipes.regression.penalties import Lasso, Penalty, Ridge, check_penalty, penalty_words
from prognos.recipes.regression.procedure import RegressionProcedure
from prognos.recipes.regression.selection import Selection
from prognos.recipes.regression.steps import RegressionSteps, Shrinkage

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

    kinds: ClassVar[tuple[Kind, ...]]  # of outcome
    takes_firth: ClassVar[bool] = False
    tests_hazards: ClassVar[bool] = False  # whether the test of proportional hazards applies
    original: ClassVar[Part | None] = None  # unlike an update, it begins from no model

    def __post_init__(self) -> None:
        check_formula(self.formula)
        if not isinstance(self.selection, Selection | None):
            raise PrognosError(
                f"selection cannot be {self.selection!r:.80}.",
                remedy="For selection, add .backward(), .forward() or .stepwise().",
                option="selection",
            )
        if self.shrinkage is not None:
            check_choice("shrink", self.shrinkage, ("heuristic", "bootstrap"))
        check_penalty(
            self.penalty,
            type(self).__name__,
            takes_firth=self.takes_firth,
            selects=self.selection is not None,
            shrinks=self.shrinkage is not None,
        )

    @property
    def is_flexible(self) -> bool:
        """Ridge and lasso take so many columns that they can memorise patients."""
        return isinstance(self.penalty, Ridge | Lasso)

    def backward(self, p: float | None = None, keep: Iterable[str] = ()) -> Self:
        """Drop terms from the full model, by AIC or while one has a P value above `p`.

        Args:
            p: The P value of the likelihood-ratio test. Without it, AIC decides.
            keep: Terms that must stay.

        Example:
            >>> recipe = pg.Logistic("age + histology + study").backward(p=0.05)
            >>> pg.develop(pg.datasets.nwtco(), pg.Binary("relapse"), recipe).facts["selected"]
            ['age', 'histology']
        """
        return self._selecting("backward", p, keep)

    def forward(self, p: float | None = None, keep: Iterable[str] = ()) -> Self:
        """Add terms to those in `keep`, by AIC or while one has a P value below `p`.

        Args:
            p: The P value of the likelihood-ratio test. Without it, AIC decides.
            keep: Terms that are in the model from the start.

        Example:
            >>> recipe = pg.Logistic("age + histology + study").forward(keep=["study"])
            >>> pg.develop(pg.datasets.nwtco(), pg.Binary("relapse"), recipe).facts["selected"]
            ['age', 'histology', 'study']
        """
        return self._selecting("forward", p, keep)

    def stepwise(self, p: float | None = None, keep: Iterable[str] = ()) -> Self:
        """As `forward`, and after each addition drop the terms that no longer qualify.

        Args:
            p: The P value of the likelihood-ratio test. Without it, AIC decides.
            keep: Terms that are in the model from the start.

        Example:
            >>> recipe = pg.Logistic("age + histology + study").stepwise(keep=["study"])
            >>> pg.develop(pg.datasets.nwtco(), pg.Binary("relapse"), recipe).facts["selected"]
            ['age', 'histology', 'study']
        """
        return self._selecting("stepwise", p, keep)

    def shrink(self, method: Shrinkage = "heuristic") -> Self:
        """Multiply the coefficients by one factor, then fit the intercept or baseline again.

        Args:
            method: "heuristic" is (χ² - df)/χ², on the candidate degrees of freedom. "bootstrap"
                is the mean calibration slope of models fitted to resamples.

        Example:
            >>> recipe = pg.Logistic("age + histology").shrink()
            >>> result = pg.develop(pg.datasets.nwtco(), pg.Binary("relapse"), recipe)
            >>> round(result["shrinkage_factor"].value, 3)
            0.994
        """
        return replace(self, shrinkage=method)

    def parse(self, columns: Collection[object]) -> Formula:
        return parse_formula(self.formula, columns)

    def bind(self, formula: Formula, cohort: Cohort, seed: int) -> Procedure:
        kind = cohort.observed.kind
        if kind not in self.kinds:
            what, remedy = _SUITED[kind]
            raise PrognosError(f"{type(self).__name__} does not suit {what}.", remedy=remedy)
        if isinstance(self.penalty, Ridge | Lasso) and not formula.predictors:
            raise PrognosError(
                "The formula has no predictors to penalise.",
                remedy="Leave out the penalty.",
                option="penalty",
            )
        steps = RegressionSteps(self.selection, self.shrinkage, seed, self.penalty)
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
