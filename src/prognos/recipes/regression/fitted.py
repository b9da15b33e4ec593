"""A final fit, from the solver's standardised scale to the user's units and an Equation."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress
from typing import Literal

import numpy as np

from prognos.data.cohort import Cohort
from prognos.expressions.basis import Term
from prognos.expressions.formula import Formula
from prognos.models.equation import Equation
from prognos.models.links import (
    CauseSpecific,
    Identity,
    Link,
    Logit,
    ProportionalHazards,
    WeibullTime,
)
from prognos.models.parts import Part
from prognos.numerics.arrays import Flags, Floats
from prognos.recipes.regression.families import HazardFamily, LinearFamily, WeibullFamily
from prognos.recipes.regression.problem import RegressionData
from prognos.recipes.regression.steps import SelectedTerms

_FAR_FROM_ZERO = 1e4  # in SDs: such a column stays centred, or the intercept would lose digits


@dataclass(frozen=True)
class Coefficients:
    """One linear predictor, over the columns of `problem`'s standardised design."""

    problem: RegressionData
    terms: Sequence[Term]  # those in the model
    in_model: Flags
    coefficients: Floats
    covariance: Floats
    steps: Floats | None = None  # of the baseline hazard, for Cox and Fine-Gray
    residual_variance: float | None = None  # standardised, for a linear model

    @classmethod
    def of(cls, problem: RegressionData, chosen: SelectedTerms) -> "Coefficients":
        """From a batch of one. Shrinkage scales the covariance as it does the coefficients."""
        family, in_model = problem.family, chosen.in_model[0]
        coefficients, plain = chosen.solution.coefficients[0], chosen.unshrunk or chosen.solution
        covariance, parameters = (
            np.full((len(in_model), len(in_model)), np.nan),
            float(in_model.sum()),
        )
        if chosen.tuned is None:
            covariance = family.covariance(problem.design, problem.everyone, plain, in_model)
        else:
            parameters = problem.is_baseline.sum() + chosen.tuned.df
        if chosen.factor is not None:
            factors = np.where(problem.is_baseline, 1, chosen.factor[0])
            covariance = covariance * np.outer(factors, factors)
        kept = zip(problem.terms, problem.of_term, strict=True)
        terms = [_with_columns(term, in_model[own]) for term, own in kept if in_model[own].any()]
        steps = variance = None
        linear = problem.design.linear(coefficients[None])
        if isinstance(family, HazardFamily):
            steps = family.likelihood.baseline_steps(linear, problem.everyone)[0]
        if isinstance(family, LinearFamily):
            variance = float(
                ((family.values - linear) ** 2).sum() / max(linear.size - parameters, 1)
            )
        return cls(problem, terms, in_model, coefficients, covariance, steps, variance)

    @cached_property
    def centres(self) -> Floats:
        """The means of the model's columns."""
        return self.problem.centre[self.in_model[self.problem.predictors]]

    def natural(self, centres: Floats | float) -> tuple[Floats, Floats]:
        """An intercept at `centres` and the coefficients, in the user's units, with covariance.

        A Weibull model is put in its accelerated failure time form. A Cox model's intercept is 0 at
        the means, as its baseline hazard is for that patient.
        """
        problem, family = self.problem, self.problem.family
        effects = np.flatnonzero(self.in_model & ~problem.is_baseline)
        change = np.zeros((len(effects) + 1, len(self.in_model)))
        change[1:, effects] = np.diag(1 / problem.scale[self.in_model[problem.predictors]])
        change[0] = (centres - self.centres) @ change[1:]
        change[0, : min(len(family.start), 1)] = 1
        values = change @ self.coefficients
        if isinstance(family, LinearFamily):
            values, change = values * family.scale, change * family.scale
        if isinstance(family, WeibullFamily):
            shape = self.coefficients[1]
            values, change = -values / shape, -change / shape
            change[:, 1] = -values / shape
        if isinstance(family, LinearFamily | WeibullFamily):
            values[0] += family.centre
        return values, change @ self.covariance @ change.T

    def part(self) -> Part:
        """The linear predictor, as an Equation holds it.

        A baseline hazard's error, on the log scale at the horizon, stands as the intercept's.
        """
        spreads = self.problem.scale[self.in_model[self.problem.predictors]]
        stays = (np.abs(self.centres) > _FAR_FROM_ZERO * spreads) | (self.steps is not None)
        centres = self.centres * stays + 0.0
        values, covariance = self.natural(centres)
        if isinstance(family := self.problem.family, HazardFamily) and family.by_horizon:
            variance, gradient = family.baseline_error(self.problem.design, self.coefficients)
            change = np.vstack([gradient[self.in_model] * spreads, np.eye(len(spreads))])
            covariance = change @ covariance[1:, 1:] @ change.T
            covariance[0, 0] += variance
        return Part.of(self.terms, values[1:], values[0], centres, covariance)


def _with_columns(term: Term, kept: Flags) -> Term:
    """The term with just the columns of its chosen form, or those that a lasso kept."""
    return replace(term, columns=tuple(compress(term.columns, kept)))


def equation_of(
    fits: Sequence[Coefficients], cohort: Cohort, formula: Formula, method: str
) -> Equation:
    """The model of one fit, or of one for each cause."""
    parts = [fit.part() for fit in fits]
    return Equation.developed(cohort, formula, parts, _link(fits, cohort), method)


def _link(fits: Sequence[Coefficients], cohort: Cohort) -> Link:
    fit, family, observed = fits[0], fits[0].problem.family, cohort.observed
    if isinstance(family, LinearFamily) and fit.residual_variance is not None:
        return Identity(float(family.scale * np.sqrt(fit.residual_variance)))
    if isinstance(family, WeibullFamily):
        return WeibullTime(float(fit.coefficients[1]), "time", float(observed.time[-1]))
    if not isinstance(family, HazardFamily) or fit.steps is None:
        return Logit()
    last, times, other = float(observed.time[-1]), family.likelihood.times, fits[-1]
    if other is fit:
        kind: Literal["survival", "competing"] = (
            "competing" if observed.kind == "competing" else "survival"
        )
        return ProportionalHazards(tuple(times), tuple(np.cumsum(fit.steps)), last, kind)
    assert isinstance(other.problem.family, HazardFamily) and other.steps is not None
    times = np.union1d(times, other.problem.family.likelihood.times)
    event, competing = (
        family.on_grid(fit.steps, times),
        other.problem.family.on_grid(other.steps, times),
    )
    return CauseSpecific(tuple(times), tuple(event), tuple(competing), last)
