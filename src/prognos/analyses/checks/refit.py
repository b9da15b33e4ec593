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
from prognos.recipes.regression.coefficients import Coefficients
from prognos.recipes.regression.data import RegressionData
from prognos.recipes.regression.family import Family
from prognos.recipes.regression.sample import CompleteSample, SelectedTerms

_MOST_ELEMENTS = 25_000_000
_FEWEST_SAMPLED = 100_000


class ChiSquareTest(NamedTuple):
    """A chi-square statistic. `note` is a caution or, on 0 df, says why there is none."""

    term: str
    test: str
    chi_square: float = np.nan
    df: int = 0
    note: str = ""
    residual_df: float = np.inf  # finite where chi_square / df is an F statistic


def affordable_rows(patients: int, columns: int, seed: int) -> Ints | None:
    """A random sample that bounds the cost of a side analysis, or None if all patients will do."""
    most = max(_MOST_ELEMENTS // max(columns, 1), _FEWEST_SAMPLED)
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
    for name, own in groupby(part.coefficients, lambda column: column.term):
        factors = written.get(name, ())
        kind = "interaction" if len(factors) > 1 else factors[0].kind if factors else "other"
        columns = tuple(
            DesignColumn(column.name, column.node, kind == "spline" and place > 0)
            for place, column in enumerate(own)
        )
        if kind == "linear" and columns[0].name != factors[0].name:
            kind = "category"
        terms.append(Term(name, frozenset([f.name for f in factors] or [name]), columns, kind))
    return terms


class UnpenalisedFit:
    """Maximum likelihood for the given terms. Refuses, with the reason, where it has none."""

    def __init__(self, family: Family, terms: Sequence[Term], cohort: Cohort) -> None:
        try:
            self.data = data = RegressionData(family, terms, cohort)
            data.refuse_collinear()
        except PrognosError:
            raise PrognosError("some of the model's terms are collinear") from None
        self.solution = data.whole
        if self.solution.separated[0]:
            names = data.names(data.diverging(self.solution.drift)[0])
            raise PrognosError(f"there is separation on {listed(names) or 'the event times'}")
        self.residual_df = family.residual_df(cohort.size, len(data.owners))
        is_exact = self.residual_df < 1 or -self.solution.loglik[0] < 1e-20 * cohort.size
        if family.variance_parameters and is_exact:
            raise PrognosError("the model fits every patient exactly")

    @cached_property
    def standardised(self) -> tuple[Floats, Floats]:
        """Each coefficient over its standard error, and the correlations of the estimates."""
        data, fit = self.data, self.solution
        sample, every = CompleteSample(data, data.everyone, None), np.ones(fit.drift.shape, bool)
        values, covariance = Coefficients.of(
            sample, SelectedTerms(fit, fit, every, every)
        ).natural()
        se = np.sqrt(np.diag(covariance)[1:])
        if not (se > 0).all():
            raise PrognosError("there are too few patients for standard errors")
        return values[1:] / se, covariance[1:, 1:] / np.outer(se, se)

    def wald(self, term: str, test: str, columns: Flags, note: str = "") -> ChiSquareTest:
        """That the coefficients of the flagged predictors' columns are all 0."""
        z, correlation = self.standardised
        statistic, df = quadratic_form(z[columns], correlation[columns][:, columns])
        return ChiSquareTest(term, test, statistic, df, note, self.residual_df)

    def score(self, added: Sequence[tuple[str, str, Floats]]) -> list[ChiSquareTest]:
        """For each term, test and rows of further columns, the score test of adding those alone."""
        if not added:
            return []
        data, fit, width = self.data, self.solution, len(self.data.owners)
        blocks = [columns - columns.mean(axis=1, keepdims=True) for *_, columns in added]
        owners = np.repeat(np.arange(len(added)), [len(block) for block in blocks])
        design = Shared(np.empty((data.design.size, width + len(owners))))
        design.matrix[:, :width], design.matrix[:, width:] = (
            data.design.matrix,
            np.concatenate(blocks).T,
        )
        at = np.pad(fit.coefficients, ((0, 0), (0, len(owners))))
        found = data.family.likelihood.evaluate(design, data.everyone, at, information=True)
        score, information = found.score[0, width:], found.information[0]
        groups = owners == np.arange(len(added))[:, None]
        crossed, own = information[:width, width:], information[width:, width:]
        statistics = score_statistics(score, fit.covariance[0], crossed, own, groups)
        return [
            self._scored(term, test, *statistic)
            for (term, test, _), statistic in zip(added, statistics, strict=True)
        ]

    def _scored(self, term: str, test: str, statistic: float, df: int) -> ChiSquareTest:
        left = self.residual_df - df
        if not df or left < 1:
            return ChiSquareTest(
                term, test, note="These data cannot tell it from the model's own terms."
            )
        if np.isfinite(left):  # least squares: the statistic is the fall in the sum of squares
            statistic /= max(-2 * self.solution.loglik[0] - statistic, 1e-20) / left
        return ChiSquareTest(term, test, statistic, df, "", left)


def score_statistics(
    score: Floats, covariance: Floats, crossed: Floats, own: Floats, groups: Flags
) -> list[tuple[float, int]]:
    """The statistic and its degrees of freedom for each group of columns that could be added.

    `covariance` is the fit's. `crossed` and `own` are the information between the fitted and the
    added columns, and among the added.
    """
    size = np.sqrt(np.maximum(np.diag(own), 1e-12 * np.diag(own).max(initial=1)))
    variance = (own - crossed.T @ covariance @ crossed) / np.outer(size, size)
    return [quadratic_form((score / size)[group], variance[group][:, group]) for group in groups]


def quadratic_form(values: Floats, variance: Floats) -> tuple[float, int]:
    """v' V⁻ v and the rank of V, whose diagonal is at most 1."""
    sizes, directions = np.linalg.eigh(variance)
    kept = sizes > 1e-11
    return float(((values @ directions[:, kept]) ** 2 / sizes[kept]).sum()), int(kept.sum())
