"""The forms among which fp() and shape() choose. They depend on the predictor alone."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import combinations_with_replacement

import numpy as np

from prognos.data.cohort import Cohort
from prognos.errors import PrognosError
from prognos.expressions.basis import Basis, Term, design_matrix
from prognos.expressions.shapes import (
    DesignColumn,
    band_columns,
    default_knots,
    power_columns,
    spline_columns,
)
from prognos.expressions.text import label, number_text
from prognos.expressions.tree import Node, call, shifted
from prognos.numerics.arrays import Floats

POWERS = (-2, -1, -0.5, 0, 0.5, 1, 2, 3)
OMITTED = "omitted"
_KINDS = ("fp", "shape")
_KNOTS = 4
# Distinct values needed, as in Royston and Sauerbrei 2008.
_FOR_ONE_POWER, _FOR_TWO_POWERS = 4, 6


@dataclass(frozen=True)
class Form:
    """One way to enter a predictor. In `df`, a power that is searched for counts as 1."""

    kind: str
    columns: tuple[DesignColumn, ...]
    df: int
    powers: tuple[float, ...] = ()
    knots: tuple[float, ...] = ()

    @property
    def name(self) -> str:
        """Such as 'FP2(-2, 0.5)'."""
        powers = ", ".join(number_text(power) for power in self.powers)
        return f"{self.kind}({powers})" if powers else self.kind


@dataclass(frozen=True)
class ShapedTerm(Term):
    """A term whose `columns` are those of all its `forms`. The first form is linear."""

    forms: tuple[Form, ...] = ()


def forms_of(term: Term) -> tuple[Form, ...]:
    """An ordinary term has just the one."""
    if isinstance(term, ShapedTerm):
        return term.forms
    return (Form(term.kind, term.columns, len(term.columns)),)


def shaped_names(terms: Iterable[Term]) -> list[str]:
    """The terms whose form is to be chosen."""
    return [term.name for term in terms if term.kind in _KINDS]


def candidate_df(term: Term) -> int:
    """Those of its most flexible form, whichever is chosen."""
    return max(form.df for form in forms_of(term))


def with_forms(basis: Basis, cohort: Cohort) -> tuple[Term, ...]:
    """The terms of the basis, those of fp() and shape() widened to all their forms."""
    return tuple(_shaped(term, cohort) if term.kind in _KINDS else term for term in basis.terms)


def _shaped(term: Term, cohort: Cohort) -> ShapedTerm:
    values = design_matrix(term.columns, cohort.columns, cohort.rows, cohort.size)[:, 0]
    plain, distinct = term.columns[0], np.unique(values)
    forms = [Form("linear", term.columns, 1)]
    if term.kind == "fp":
        forms += _polynomials(plain, distinct)
    elif len(distinct) > 2:
        forms += _shapes(plain, values)
    columns = tuple(dict.fromkeys(column for form in forms for column in form.columns))
    return ShapedTerm(term.name, term.factors, columns, term.kind, forms=tuple(forms))


def _polynomials(plain: DesignColumn, distinct: Floats) -> list[Form]:
    if len(distinct) < _FOR_ONE_POWER:
        return []
    positive = _positive(plain.node, distinct)

    def form(*powers: float) -> Form:
        columns = power_columns(positive, powers)
        columns = tuple(plain if column.node == positive else column for column in columns)
        return Form(f"FP{len(powers)}", columns, 2 * len(powers), powers)

    forms = [form(power) for power in POWERS]
    if len(distinct) >= _FOR_TWO_POWERS:
        forms += [form(*pair) for pair in combinations_with_replacement(POWERS, 2)]
    return forms


def _positive(node: Node, distinct: Floats) -> Node:
    """The predictor shifted above 0, and divided by a power of ten.

    One that starts at 0, such as a count, is shifted by its smallest other value. One with
    negative values has no such floor, so a quarter of its range is left for lower ones to come.
    """
    least, shift = distinct[0], 0.0
    if least <= 0:
        shift = distinct[1] if least == 0 else (distinct[-1] - least) / 4 - least
        rounded = float(f"{shift:.3g}")
        shift = rounded if abs(rounded - shift) < (shift + least) / 10 else float(shift)
    scale = float(f"1e{np.floor(np.log10(distinct[-1] + shift)):.0f}")
    moved = shifted(node, -shift)
    return moved if scale == 1 else call("/", moved, scale)


def _shapes(plain: DesignColumn, values: Floats) -> list[Form]:
    quartiles = np.quantile(values, [0.25, 0.5, 0.75], method="higher")
    square = call("^", shifted(plain.node, float(quartiles[1])), 2)
    forms = [Form("quadratic", (plain, DesignColumn(label(square), square, True)), 2)]
    if cuts := np.unique(quartiles[quartiles > values.min()]).tolist():
        bands = (replace(band, nonlinear=True) for band in band_columns(plain.node, cuts)[1:])
        forms.append(Form("categorical", tuple(bands), len(cuts)))
    with suppress(PrognosError):  # too few distinct values for a spline
        knots = default_knots(values, _KNOTS, plain.name)
        curves = spline_columns(plain.node, knots)[1:]
        forms.append(Form("spline", (plain, *curves), len(knots) - 1, knots=knots))
    return forms
