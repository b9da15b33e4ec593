"""The updates of one model, from none to the fullest, as fits of one design.

The design holds the baseline, the parent's linear predictor, the parent's columns if they are to
be re-estimated, and any added columns. The linear predictor is an offset unless its slope is
being fitted, so the coefficients of the parent's columns are changes to the parent's.
"""

from collections.abc import Callable, Iterable, Sequence
from copy import copy
from dataclasses import dataclass

import numpy as np
from scipy.special import chdtrc, log_ndtr, ndtri

from prognos.data.cohort import Cohort
from prognos.data.observed import Observed
from prognos.errors import PrognosError
from prognos.expressions.text import label
from prognos.expressions.tree import Node, call, negative
from prognos.measures.predictions import Predictions
from prognos.measures.scored import Scored
from prognos.models import links
from prognos.models.equation import Equation
from prognos.models.parts import Part
from prognos.numerics import rubin
from prognos.numerics.arrays import Flags, Floats, Ints
from prognos.numerics.fitting.design import Design, Shared
from prognos.numerics.fitting.probit import Probit
from prognos.numerics.fitting.solver import CLOSE, EXACT, Solution, estimable, maximise
from prognos.recipes.regression import shrinkage
from prognos.recipes.regression.families import Family, HazardFamily, LinearFamily, WeibullFamily
from prognos.recipes.regression.problem import RegressionData
from prognos.recipes.regression.recipes import Cox, FineGray, Linear, Logistic, Regression, Weibull

Designs = Callable[[], Iterable[Shared]]  # the one design, or each imputation's

REVISIONS = ("refit", "extend")


class ProbitFamily(Family):
    """What a Gaussian time model is at one horizon. Predicts the logit of the risk."""

    def __init__(self, observed: Observed) -> None:
        self.likelihood = Probit(observed.value)
        self.baseline = np.ones((observed.size, 1))
        self.start = ndtri([observed.value.mean()])

    def predict(self, design: Design, coefficients: Floats, counts: Floats, new: Design) -> Floats:
        standard = new.linear(coefficients)
        return log_ndtr(standard) - log_ndtr(-standard)


@dataclass(frozen=True)
class Parent:
    """`part` is the model's logit, probit, mean or log cumulative hazard at the horizon."""

    model: Equation
    part: Part
    family: Family
    regression: str

    @classmethod
    def of(cls, model: Equation, cohort: Cohort) -> "Parent":
        """The regression of the model's own kind or, with competing events, Fine and Gray's."""
        observed, link, part = cohort.observed, model.link, model.parts[0]
        time = model.time_for(observed.horizon if observed.is_time_to_event else None)
        model = model.at(time) if observed.is_time_to_event else model
        if isinstance(link, links.GaussianTime):
            standard = part.rescaled(-1 / link.sd, time / link.sd)
            return cls(model, standard, ProbitFamily(observed), "probit regression")
        usual = {"binary": Logistic, "continuous": Linear, "survival": Cox, "competing": FineGray}
        recipe: Regression = usual[observed.kind]("1")
        if isinstance(link, links.DirectRisk):
            node = _transformed(part, observed)
            name = "cloglog" if observed.is_time_to_event else "logit"
            risk = label(part.coefficients[0].node)
            is_brief = len(part.coefficients) == 1 and len(risk) <= 40
            part = Part.direct(f"{name}({risk if is_brief else 'the original risk'})", node)
        elif isinstance(link, links.WeibullTime):
            slope = -link.shape if link.form == "time" else 1.0
            part = part.rescaled(slope, link.shape * np.log(time))
            recipe = Weibull("1") if observed.kind == "survival" else recipe
        elif isinstance(link, links.ProportionalHazards):
            if not link.baseline(time):
                raise PrognosError(
                    f"The model gives everyone a risk of 0 by time {time:g}.",
                    remedy="Use a later horizon.",
                )
            part = part.rescaled(1, np.log(link.baseline(time)))
        return cls(model, part, recipe.families(cohort)[0], recipe.describe())


def has_coefficients(model: Equation) -> bool:
    """False for a column of risks, a tree or a points chart, which give the risk outright."""
    return not isinstance(model.link, links.DirectRisk)


def _transformed(part: Part, observed: Observed) -> Node:
    first = part.coefficients[0]
    risk = first.node if part == Part.direct(first.name, first.node) else part.node
    in_model = call("+", 1, negative(risk))
    return call(
        "log",
        negative(call("log", in_model)) if observed.is_time_to_event else call("/", risk, in_model),
    )


@dataclass
class UpdateFit:
    """One update, fitted to a batch of resamples in each imputation."""

    in_model: Flags
    fits: list[Solution]
    loglik: Floats  # (imputations, resamples)
    parameters: Floats


@dataclass
class ClosedTest:
    """The rungs that were fitted, and the update that each resample ends with."""

    rungs: dict[str, UpdateFit]
    choice: Ints  # among the rungs
    each: list[Solution]  # by imputation
    in_model: Flags
    usable: Flags
    factor: Floats  # of shrinkage; NaN where there was none

    @property
    def solution(self) -> Solution:
        """The mean over the imputations."""
        return Solution(*(np.mean(a, axis=0) for a in zip(*map(_arrays, self.each), strict=True)))

    def chose(self, rung: str) -> Flags:
        """The resamples that end with that update."""
        return np.array(list(self.rungs))[self.choice] == rung


@dataclass(frozen=True)
class UpdatingMethods:
    """`rungs` rise from "original". The last is the update, unless `alpha` sets a closed test."""

    problem: RegressionData
    observed: Observed
    rungs: Sequence[str]
    added: Flags  # over the design's columns
    original: Floats  # the parent, as coefficients of the design
    alpha: float | None
    shrink: bool

    @property
    def slope(self) -> int:
        """The place of the parent's linear predictor in the design."""
        return self.problem.predictors.start

    def climb(self, designs: Designs, counts: Floats, *, final: bool) -> ClosedTest:
        """Make the update in each resample. A `final` one is exact, and fits every rung."""
        usable = np.all([self._usable(design, counts) for design in designs()], axis=0)
        needed = self.rungs
        if not final and self.alpha is None:
            needed = ["recalibrate"] * self.shrink + [self.rungs[-1]]
        tolerance = EXACT if final else CLOSE
        rungs = {name: self._fit(name, designs, counts, usable, tolerance) for name in needed}
        if "original" in rungs and isinstance(self.problem.family, HazardFamily):
            rungs["original"].loglik -= [self._level_test(one, counts) / 2 for one in designs()]
        *lower, top = fitted = list(rungs.values())
        choice = np.full(len(counts), len(lower))
        if self.alpha is not None:
            for place in reversed(range(len(lower))):
                choice[likelihood_ratio(top, lower[place])[2] > self.alpha] = place
        by_imputation = zip(*(rung.fits for rung in fitted), strict=True)
        each = [_picked(fits, choice) for fits in by_imputation]
        in_model = np.array([rung.in_model for rung in fitted])[choice, np.arange(len(counts))]
        climb = ClosedTest(rungs, choice, each, in_model, usable, np.full(len(counts), np.nan))
        if self.shrink:
            self._shrink(climb, designs, counts)
        return climb

    def parent_linear(self, design: Shared) -> Floats:
        """The parent's own linear predictor for the design's patients."""
        return design.matrix[:, self.slope] * self.problem.scale[0] + self.problem.centre[0]

    def _usable(self, design: Shared, counts: Floats) -> Flags:
        """The columns that each resample can estimate. Any other keeps the parent's coefficient."""
        grams = self.problem.grams(design, counts)
        varies = estimable(grams[:, :2, :2])[:, 1]
        if "refit" in self.rungs:  # the parent's columns span its linear predictor
            grams[:, 1] = grams[:, :, 1] = 0
        usable = np.ones((len(counts), len(self.added)), bool)
        usable[:, self.problem.predictors] = estimable(grams)[:, 1:]
        usable[:, self.slope] = varies
        return usable

    def _fit(
        self, name: str, designs: Designs, counts: Floats, usable: Flags, tolerance: float
    ) -> UpdateFit:
        problem, family = self.problem, self.problem.family
        is_slope = np.arange(len(self.added)) == self.slope
        in_model = (
            usable
            & {
                "original": np.zeros_like(is_slope),
                "intercept": problem.is_baseline,
                "recalibrate": problem.is_baseline | is_slope,
                "refit": ~is_slope & ~self.added,
                "extend": ~is_slope | ("refit" not in self.rungs),
            }[name]
        )
        start = np.where(problem.is_baseline & (name != "original"), problem.start, self.original)
        fits = [
            maximise(
                family.likelihood, design, counts, start, in_model=in_model, tolerance=tolerance
            )
            for design in designs()
        ]
        loglik = np.array([family.loglik(fit.loglik, counts.sum(axis=1)) for fit in fits])
        has_level = isinstance(family, HazardFamily) and name != "original"
        return UpdateFit(in_model, fits, loglik, in_model.sum(axis=1) + float(has_level))

    def _level_test(self, design: Shared, counts: Floats) -> Floats:
        """The chi-square of observed against the parent's mean risk at the horizon.

        A partial likelihood cannot see the baseline, so this stands for what a new one gains.
        """
        predictions = Predictions(kind=self.observed.kind, linear=self.parent_linear(design))
        scored = Scored(self.observed, predictions, counts)
        _, risk, variance = (part[:, 0] for part in scored.overall)
        with np.errstate(divide="ignore", invalid="ignore"):
            return np.nan_to_num((risk - scored.expected_mean) ** 2 / variance, posinf=1e6)

    def _shrink(self, climb: ClosedTest, designs: Designs, counts: Floats) -> None:
        """Pull revised coefficients towards the recalibrated ones (Steyerberg and others 2004)."""
        simple = climb.rungs["recalibrate"]
        for name in climb.rungs.keys() & REVISIONS:
            chi_square, df, _ = likelihood_ratio(climb.rungs[name], simple)
            factor = np.where(df > 0, shrinkage.heuristic_factor(chi_square, df), 0)
            climb.factor = np.where(climb.chose(name), factor, climb.factor)
        rows = np.flatnonzero(~np.isnan(climb.factor))
        for design, fit, recalibrated in zip(designs(), climb.each, simple.fits, strict=True):
            if len(rows):
                towards = copy(self.problem)
                towards.start = recalibrated.coefficients[rows]
                factor = climb.factor[rows]
                fit.put(
                    rows, shrinkage.shrunk(towards, design, counts[rows], fit.take(rows), factor)
                )


def likelihood_ratio(larger: UpdateFit, smaller: UpdateFit) -> tuple[Floats, Floats, Floats]:
    """Chi-square, df and P in each resample. Over imputations, the chi-square with D2's P."""
    each = np.maximum(2 * (larger.loglik - smaller.loglik), 0)
    df, chi_square = larger.parameters - smaller.parameters, each.mean(axis=0)
    if len(each) > 1 and df[0] > 0:  # imputations are of one resample
        chi_square = rubin.chi_square_d2(each, df[0]).chi_square
    return chi_square, df, np.where(df > 0, chdtrc(np.maximum(df, 1), chi_square), 1)


def original_coefficients(problem: RegressionData, weibull_shape: float) -> Floats:
    """The parent, whose linear predictor is the first of the problem's columns."""
    family, slope = problem.family, problem.predictors.start
    coefficients = np.zeros(len(problem.owners))
    coefficients[:slope][:1], coefficients[slope] = problem.centre[0], problem.scale[0]
    if isinstance(family, LinearFamily):
        coefficients[0] -= family.centre
        coefficients /= family.scale
    if isinstance(family, WeibullFamily):
        coefficients[0] -= weibull_shape * family.log_horizon
        coefficients[1] = weibull_shape
    return coefficients


def _arrays(solution: Solution) -> list[Floats]:
    return list(vars(solution).values())


def _picked(fits: Sequence[Solution], choice: Ints) -> Solution:
    by_field = zip(*map(_arrays, fits), strict=True)
    return Solution(*(np.array(field)[choice, np.arange(len(choice))] for field in by_field))
