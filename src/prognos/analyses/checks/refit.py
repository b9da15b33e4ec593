"""The final model's columns fitted again without selection or penalty, and tests from that fit."""

from collections.abc import Sequence
from functools import cached_property
from itertools import groupby
from typing import NamedTuple

import numpy as np

from prognos.data.cohort import Cohort
from prognos.errors import PrognosError, listed
from prognos.expressions.basis import Term
from prognos.expressions.formula import Factor, Formula
from prognos.expressions.shapes import DesignColumn
from prognos.models.parts import Part
from prognos.numerics.arrays import Flags, Floats, Ints
from prognos.numerics.draws import Purpose, stream
from prognos.numerics.fitting.design import Shared
from prognos.recipes.regression.families import Family, LinearFamily
from prognos.recipes.regression.fitted import Coefficients
from prognos.recipes.regression.problem import RegressionData

_MOST_CELLS = 25_000_000
_FEWEST_SAMPLED = 100_000


class Test(NamedTuple):
    """A chi-square statistic. `note` is a caution or, on 0 df, says why there is none."""

    term: str
    test: str
    chi_square: float = np.nan
    df: int = 0
    note: str = ""
    residual_df: float = np.inf  # finite where chi_square / df is an F statistic


def affordable_rows(patients: int, columns: int, seed: int) -> Ints | None:
    """A random sample that bounds the cost of a side analysis, or None if all patients will do."""
    most = max(_MOST_CELLS // max(columns, 1), _FEWEST_SAMPLED)
    if patients <= most:
        return None
    return np.sort(
        stream(seed, Purpose.SIDE_SAMPLE).choice(patients, most, replace=False, shuffle=False)
    )


def terms_of(part: Part, formula: Formula) -> list[Term]:
    """A linear predictor's terms. One that the formula lacks, such as an indicator, is 'other'."""
    written: dict[str, Sequence[Factor]] = {}
    for term in formula.terms:
        written[":".join(factor.name for factor in term)] = term
        written[":".join(factor.full_name for factor in term)] = term
    terms = []
    for name, own in groupby(part.coefficients, lambda one: one.term):
        factors = written.get(name, ())
        kind = "interaction" if len(factors) > 1 else factors[0].kind if factors else "other"
        columns = tuple(
            DesignColumn(one.name, one.node, kind == "spline" and place > 0)
            for place, one in enumerate(own)
        )
        if kind == "linear" and columns[0].name != factors[0].name:
            kind = "category"
        terms.append(Term(name, frozenset([f.name for f in factors] or [name]), columns, kind))
    return terms


class Refit:
    """Maximum likelihood for the given terms. Refuses, with the reason, where it has none."""

    def __init__(self, family: Family, terms: Sequence[Term], cohort: Cohort) -> None:
        try:
            self.problem = problem = RegressionData(family, terms, cohort)
            problem.refuse_collinear()
        except PrognosError:
            raise PrognosError("some of the model's terms are collinear") from None
        self.solution = problem.whole
        if self.solution.separated[0]:
            names = problem.names(problem.diverging(self.solution.drift)[0])
            raise PrognosError(f"there is separation on {listed(names) or 'the event times'}")
        self.residual_df = np.inf
        if isinstance(family, LinearFamily):
            self.residual_df = cohort.size - len(problem.owners)
            if self.residual_df < 1 or -self.solution.loglik[0] < 1e-20 * cohort.size:
                raise PrognosError("the model fits every patient exactly")

    @cached_property
    def standardised(self) -> tuple[Floats, Floats]:
        """Each coefficient over its standard error, and the correlations of the estimates."""
        problem, fit = self.problem, self.solution
        in_model = np.ones(len(problem.owners), dtype=bool)
        covariance = problem.family.covariance(problem.design, problem.everyone, fit, in_model)
        fitted = Coefficients(problem, problem.terms, in_model, fit.coefficients[0], covariance)
        values, covariance = fitted.natural(0.0)
        se = np.sqrt(np.diag(covariance)[1:])
        if not (se > 0).all():
            raise PrognosError("there are too few patients for standard errors")
        return values[1:] / se, covariance[1:, 1:] / np.outer(se, se)

    def wald(self, term: str, test: str, columns: Flags, note: str = "") -> Test:
        """That the coefficients of the flagged predictors' columns are all 0."""
        z, correlation = self.standardised
        statistic, df = quadratic_form(z[columns], correlation[columns][:, columns])
        return Test(term, test, statistic, df, note, self.residual_df)

    def score(self, added: Sequence[tuple[str, str, Floats]]) -> list[Test]:
        """For each term, test and rows of further columns, the score test of adding those alone."""
        if not added:
            return []
        problem, fit, width = self.problem, self.solution, len(self.problem.owners)
        blocks = [columns - columns.mean(axis=1, keepdims=True) for *_, columns in added]
        owners = np.repeat(np.arange(len(added)), [len(block) for block in blocks])
        design = Shared(np.empty((problem.design.size, width + len(owners))))
        design.matrix[:, :width], design.matrix[:, width:] = (
            problem.design.matrix,
            np.concatenate(blocks).T,
        )
        at = np.pad(fit.coefficients, ((0, 0), (0, len(owners))))
        found = problem.family.likelihood.evaluate(design, problem.everyone, at, information=True)
        score, information = found.score[0, width:], found.information[0]
        groups = owners == np.arange(len(added))[:, None]
        crossed, own = information[:width, width:], information[width:, width:]
        statistics = score_statistics(score, fit.covariance[0], crossed, own, groups)
        return [
            self._scored(term, test, *statistic)
            for (term, test, _), statistic in zip(added, statistics, strict=True)
        ]

    def _scored(self, term: str, test: str, statistic: float, df: int) -> Test:
        left = self.residual_df - df
        if not df or left < 1:
            return Test(term, test, note="These data cannot tell it from the model's own terms.")
        if np.isfinite(left):  # least squares: the statistic is the fall in the sum of squares
            statistic /= max(-2 * self.solution.loglik[0] - statistic, 1e-20) / left
        return Test(term, test, statistic, df, "", left)


def score_statistics(
    score: Floats, covariance: Floats, crossed: Floats, own: Floats, groups: Flags
) -> list[tuple[float, int]]:
    """The statistic and its degrees of freedom for each group of columns that could be added.

    `covariance` is the fit's. `crossed` and `own` are the information between the fitted and the
    added columns, and among the added.
    """
    size = np.sqrt(np.maximum(np.diag(own), 1e-12 * np.diag(own).max(initial=1)))
    variance = (own - crossed.T @ covariance @ crossed) / np.outer(size, size)
    return [quadratic_form((score / size)[one], variance[one][:, one]) for one in groups]


def quadratic_form(values: Floats, variance: Floats) -> tuple[float, int]:
    """v' V⁻ v and the rank of V, whose diagonal is at most 1."""
    sizes, directions = np.linalg.eigh(variance)
    kept = sizes > 1e-11
    return float(((values @ directions[:, kept]) ** 2 / sizes[kept]).sum()), int(kept.sum())
