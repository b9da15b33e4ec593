"""The table that a learner's estimator sees."""

import re
from collections.abc import Collection
from dataclasses import dataclass

import numpy as np
import pandas as pd

from prognos.data.columns import Columns
from prognos.expressions.basis import Term, known_numbers
from prognos.expressions.evaluate import Rows
from prognos.expressions.shapes import DesignColumn
from prognos.expressions.tree import names
from prognos.numerics.arrays import Floats, Ints

_NOT_IN_NAMES = re.compile(r'[\[\]{}<,:"]')  # XGBoost or LightGBM refuses each of these


@dataclass(frozen=True)
class Features:
    """A formula's terms as named columns.

    Those `named` by the estimator keep their exact name and, if categories, come as one column of
    levels in place of indicators. The predictors that it `may_lack` can be NaN.
    """

    terms: tuple[Term, ...]
    named: Collection[str] = ()
    may_lack: frozenset[str] = frozenset()

    @property
    def columns(self) -> tuple[DesignColumn, ...]:
        """Those of the design matrix."""
        return tuple(column for term in self.terms for column in term.columns)

    def matrix(self, columns: Columns, rows: Ints | None = None) -> Floats:
        """The design matrix. `rows` are the positions in the user's table, for messages."""
        everyone = Rows.of(columns, rows)
        values = [
            known_numbers(column.node, everyone)
            if self.may_lack.isdisjoint(names(column.node))
            else everyone.numbers(column.node)
            for column in self.columns
        ]
        return np.array(values).T

    def table(self, matrix: Floats) -> pd.DataFrame:
        """A design matrix, as the estimator takes it."""
        table = pd.DataFrame(matrix, columns=self._names())
        start = 0
        for term in self.terms:
            if term.kind == "category" and term.name in self.named:
                indicators = matrix[:, start : start + len(term.columns)]
                first = table.shape[1] - matrix.shape[1] + start
                table = table.drop(columns=table.columns[first : first + len(term.columns)])
                table.insert(first, term.name, _levels(term, indicators))
            start += len(term.columns)
        return table

    def _names(self) -> list[str]:
        given: dict[str, None] = {}
        for name in (column.name for column in self.columns):
            allowed = name if name in self.named else _NOT_IN_NAMES.sub("_", name)
            while allowed in given:
                allowed += "_"
            given[allowed] = None
        return list(given)


def _levels(term: Term, indicators: Floats) -> "pd.Series[str]":
    assert term.reference is not None
    levels = [own.name.removeprefix(f"{term.name}=") for own in (term.reference, *term.columns)]
    codes = np.nan_to_num(indicators @ np.arange(1, len(levels)), nan=-1).astype(int)
    return pd.Series(pd.Categorical.from_codes(codes, pd.Index(levels)))
