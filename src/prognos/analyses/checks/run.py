"""What a statistician checks in a new model. Nothing here changes the model."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, get_args

import numpy as np
import pandas as pd
from scipy.special import chdtrc, fdtrc

from prognos.analyses.checks import notes, terms
from prognos.analyses.checks.hazards import check_hazards
from prognos.analyses.checks.refit import Refit, Test, affordable_rows, terms_of
from prognos.data.cohort import Cohort
from prognos.errors import PrognosError, check_choice
from prognos.expressions.basis import Term, design_matrix
from prognos.expressions.formula import Formula
from prognos.expressions.shapes import DesignColumn
from prognos.missing.completed_data import CompletedData
from prognos.models.equation import Equation
from prognos.models.inputs import conformed
from prognos.models.links import GaussianTime, WeibullTime
from prognos.models.parts import Part
from prognos.numerics.arrays import Floats
from prognos.numerics.fitting.proportional_hazards import TimeTransform
from prognos.numerics.rubin import chi_square_d2
from prognos.recipes.procedure import Recipe
from prognos.recipes.regression.families import Family, HazardFamily
from prognos.recipes.regression.recipes import Cox, FineGray, Regression
from prognos.recipes.regression.summary import CAUSES
from prognos.recipes.updating.methods import Parent
from prognos.recipes.updating.recipe import Updating
from prognos.results.result import Result

_MOST_IMPUTATIONS = 10
_MOST_COLUMNS = 500


@dataclass
class _Found:
    """The checks of one linear predictor in one completed data set."""

    tests: list[Test]
    inflation: Floats
    hazards: list[Test] = field(default_factory=list)
    residuals: pd.DataFrame | None = None


@dataclass(frozen=True)
class Checks:
    """The checks asked of one recipe."""

    recipe: Recipe
    formula: Formula
    pairs: Sequence[terms.Interaction]
    transform: TimeTransform
    wanted: bool

    @classmethod
    def of(
        cls,
        recipe: Recipe,
        formula: Formula,
        columns: Collection[object],
        interactions: Any = None,
        time_transform: TimeTransform | None = None,
        measures: Any = None,
    ) -> "Checks":
        """Refuse unsuitable options before any work. With `measures` named, checks run only if
        one of their own options is too.
        """
        if interactions is not None and not isinstance(recipe, Regression | Updating):
            raise PrognosError(
                f"interactions are tested in a regression; a {type(recipe).__name__} finds its "
                "own.",
                remedy="Leave the option out.",
            )
        if time_transform is not None:
            check_choice("time_transform", time_transform, get_args(TimeTransform))
            if not (isinstance(recipe, Cox | FineGray) or _updates_hazards(recipe)):
                raise PrognosError(
                    "time_transform is for the test of proportional hazards in Cox, "
                    "CauseSpecificCox and FineGray.",
                    remedy="Leave it out.",
                )
        parent = recipe.model.parts[0] if isinstance(recipe, Updating) else None
        pairs = terms.read_interactions(interactions, terms.main_effects(formula, parent), columns)
        wanted = measures is None or bool(pairs or time_transform)
        return cls(recipe, formula, pairs, time_transform or "km", wanted)

    def add_to(self, result: Result, cohort: Cohort, completed: CompletedData, seed: int) -> None:
        """Check `result.model`. `cohort` is the first of the completed `completed`."""
        if not self.wanted:
            return
        notes.add_events_per_df(result, cohort.observed, len(getattr(result.model, "parts", ())))
        result.notes += notes.cut_in_two(self.formula, cohort)
        if isinstance(self.recipe, Regression | Updating):
            self._add_tests(result, cohort, completed, seed)

    def _terms(self, model: Equation, cohort: Cohort) -> list[list[Term]]:
        """Those of each linear predictor."""
        if isinstance(self.recipe, Regression):
            return [terms_of(part, self.formula) for part in model.parts]
        part, read = Parent.of(model, cohort).part, conformed(model.inputs, cohort.columns)
        varying = tuple(  # the original may have a level that these patients lack
            one
            for one in part.coefficients
            if np.ptp(design_matrix([DesignColumn(one.name, one.node)], read, size=cohort.size))
        )
        return [list(map(terms.inherited, terms_of(Part(0.0, varying), self.formula)))]

    def _families(self, model: Equation, cohort: Cohort) -> list[Family]:
        if isinstance(self.recipe, Regression):
            return self.recipe.families(cohort)
        return [Parent.of(model, cohort).family]

    def _add_tests(
        self, result: Result, first: Cohort, completed: CompletedData, seed: int
    ) -> None:
        model = result.model
        parts = self._terms(model, first)
        width = max(len(part.coefficients) for part in model.parts)
        if width > _MOST_COLUMNS:
            result.notes.append(f"The terms were not tested: there are over {_MOST_COLUMNS}.")
            return
        rows, imputations = affordable_rows(first.size, width, seed), len(completed)
        found: dict[int, list[_Found]] = {place: [] for place, own in enumerate(parts) if own}
        for number in range(min(imputations, _MOST_IMPUTATIONS)):
            cohort = completed[number] if number else first
            cohort = cohort if rows is None else cohort.take(rows)
            cohort = replace(cohort, columns=conformed(model.inputs, cohort.columns))
            families = self._families(model, cohort)
            for place in list(found):
                try:
                    found[place].append(self._check(families[place], parts[place], cohort))
                except PrognosError as reason:
                    del found[place]
                    cause = CAUSES[place] if len(parts) > 1 else ""
                    result.notes.append(notes.not_tested(str(reason), cause, rows))
        if found:
            _add_tables(result, parts, found)
            result.notes += notes.findings(result.tables)
            used = min(imputations, _MOST_IMPUTATIONS)
            result.methods += notes.methods(result.tables, self.transform, used, rows)
            result.facts["checks"] = {
                "imputations": used,
                "patients": first.size if rows is None else len(rows),
                "time_transform": self.transform,
                "data_driven": getattr(self.recipe, "selection", None) is not None
                or any(factor.kind in ("fp", "shape") for factor in self.formula.factors),
            }

    def _check(self, family: Family, own: Sequence[Term], cohort: Cohort) -> _Found:
        refit = Refit(family, own, cohort)
        found = _Found(terms.term_tests(refit, self.pairs), terms.variance_inflation(refit))
        if isinstance(family, HazardFamily):
            found.hazards, found.residuals = check_hazards(
                refit, family.likelihood, cohort.observed.time, self.transform
            )
        return found


def _updates_hazards(recipe: Recipe) -> bool:
    """Whether it is an update by Cox or Fine-Gray regression."""
    if not isinstance(recipe, Updating) or recipe.model.kind not in ("survival", "competing"):
        return False
    return not isinstance(recipe.model.link, GaussianTime | WeibullTime)


def _add_tables(result: Result, parts: list[list[Term]], found: dict[int, list[_Found]]) -> None:
    pieces: dict[str, list[pd.DataFrame]] = {}
    for place, each in found.items():
        tables = {
            "term_tests": _pooled([one.tests for one in each]),
            "variance_inflation": _inflation(parts[place], [one.inflation for one in each]),
        }
        if (residuals := each[0].residuals) is not None:
            hazards = _pooled([one.hazards for one in each]).drop(columns="test")
            tables |= {"proportional_hazards": hazards, "schoenfeld_residuals": residuals}
        for name, table in tables.items():
            if len(table):
                marked = table.assign(cause=CAUSES[place]) if len(parts) > 1 else table
                pieces.setdefault(name, []).append(marked)
    for name, own in pieces.items():
        result.tables[name] = pd.concat(own, ignore_index=True) if len(own) > 1 else own[0]


def _inflation(own: Sequence[Term], factors: Sequence[Floats]) -> pd.DataFrame:
    return pd.DataFrame(
        {
            "term": [column.name for term in own for column in term.columns],
            "vif": np.mean(factors, axis=0),
            "note": np.where(terms.is_built_in(own), notes.BUILT_IN, ""),
        }
    )


def _pooled(imputations: Sequence[Sequence[Test]]) -> pd.DataFrame:
    """One row for each test. Over imputations, `chi_square` is D2 times its degrees of freedom."""
    alike: dict[tuple[str, str], list[Test]] = {}
    for tests in imputations:
        for test in tests:
            alike.setdefault((test.term, test.test), []).append(test)
    rows = [(*key, *_statistic(tests)) for key, tests in alike.items()]
    return pd.DataFrame(rows, columns=["term", "test", "chi_square", "df", "p", "note"])


def _statistic(tests: Sequence[Test]) -> tuple[float, float, float, str]:
    test = min(tests, key=lambda one: one.df)
    if not test.df:
        return np.nan, np.nan, np.nan, test.note
    if len(tests) > 1:
        df = max(one.df for one in tests)
        pooled = chi_square_d2(np.array([one.chi_square for one in tests]), df)
        return float(pooled.f * df), df, float(pooled.p), test.note
    p = chdtrc(test.df, test.chi_square)
    if np.isfinite(test.residual_df):
        p = fdtrc(test.df, test.residual_df, test.chi_square / test.df)
    return test.chi_square, test.df, float(p), test.note
