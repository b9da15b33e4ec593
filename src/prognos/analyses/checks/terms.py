"""Checks of a regression's terms: their effects, straightness, interactions and collinearity."""

from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from prognos.analyses.checks.refit import ChiSquareTest, UnpenalisedFit
from prognos.data.declarations import as_list
from prognos.errors import PrognosError, listed, suggestion
from prognos.expressions.basis import Term, design_matrix
from prognos.expressions.formula import Formula, parse_formula
from prognos.expressions.shapes import default_knots, spline_columns
from prognos.expressions.tree import Name, Node, names, walk
from prognos.models.parts import Part
from prognos.numerics.arrays import Floats

Interaction = tuple[str, str]
Reads = dict[str, tuple[str, ...]]  # the columns that each term is made from

FEWEST_VALUES = 6  # a predictor with fewer distinct values is not taken to be continuous
NON_LINEARITY, INTERACTION = "non-linearity", "interaction"
ADDED_CURVE, ADDED_INTERACTION = "added curve", "added interaction"
_MOST_ADDED_COLUMNS = 100


def main_effects(formula: Formula, parent: Part | None) -> Reads:
    """Those of the formula, and of the model that an update begins from."""
    old = () if parent is None else parent.coefficients
    inherited = {one.term: names(one.node) for one in old if ":" not in one.term}
    return inherited | {t[0].name: names(t[0].node) for t in formula.terms if len(t) == 1}


def read_interactions(asked: Any, factors: Reads, columns: Collection[object]) -> list[Interaction]:
    """The pairs of `factors` that texts such as 'age:size' name."""
    pairs: dict[frozenset[str], Interaction] = {}
    for text in as_list(asked):
        terms = parse_formula(text, columns).terms if isinstance(text, str) else ()
        if max(map(len, terms), default=0) != 2:
            raise PrognosError(
                f"interactions names pairs of predictors, such as 'age:sex', not {text!r:.80}.",
                remedy="To test three or more together, put their interaction in the formula.",
            )
        for term in terms:
            if len(term) == 2:
                first, second = (_main_effect(factor.name, factors) for factor in term)
                pairs.setdefault(frozenset([first, second]), (first, second))
    return list(pairs.values())


def _main_effect(name: str, factors: Reads) -> str:
    """A column's name also stands for the one term that is made from it, such as its logarithm."""
    made = [other for other, read in factors.items() if read == (name,)]
    if name in factors or len(made) == 1:
        return name if name in factors else made[0]
    raise PrognosError(
        f"interactions names '{name}', which is not a term of the formula."
        f"{suggestion(name, factors)} Its terms are: {listed(factors, 20)}."
    )


def inherited(term: Term) -> Term:
    """A term of the model that an update began from. No formula says its kind, but its names do."""
    if term.kind != "other":
        return term
    if ":" in term.name:
        return replace(term, kind="interaction", factors=frozenset(term.name.split(":")))
    if len(term.columns) > 1 and term.columns[-1].name.endswith("'"):
        columns = (replace(one, nonlinear=one.name.endswith("'")) for one in term.columns)
        return replace(term, kind="spline", columns=tuple(columns))
    if any(sign in term.columns[0].name for sign in "=<>"):
        return replace(term, kind="category")
    is_line = len(term.columns) == 1 and not term.name.endswith("'")
    return replace(term, kind="linear" if is_line else "fp")


def is_continuous(values: Floats) -> bool:
    """Whether there are enough distinct values for a curve."""
    return any(len(pd.unique(some)) >= FEWEST_VALUES for some in (values[:50], values))


def term_tests(refit: UnpenalisedFit, pairs: Sequence[Interaction]) -> list[ChiSquareTest]:
    """Wald tests of what the model holds, and score tests of what it might have held."""
    terms = refit.data.terms
    tests = [test for term in terms for test in _wald_tests(refit, term)]
    added = []
    for term in _straight_lines(terms):
        if is_continuous(values := _columns(refit, term)[0]):
            if (curve := _curve(values, term.name)) is None:
                note = "Too many of its values are tied to place the knots of a spline."
                tests.append(ChiSquareTest(term.name, ADDED_CURVE, note=note))
            else:
                added.append((term.name, ADDED_CURVE, curve))
    for pair in pairs:
        if all(term.factors != set(pair) for term in terms):
            product = _product(refit, pair)
            if isinstance(product, str):
                tests.append(ChiSquareTest(":".join(pair), ADDED_INTERACTION, note=product))
            else:
                added.append((":".join(pair), ADDED_INTERACTION, product))
    order = {term.name: place for place, term in enumerate(terms)}
    return sorted(tests + refit.score(added), key=lambda test: order.get(test.term, len(order)))


def _wald_tests(refit: UnpenalisedFit, term: Term) -> Iterator[ChiSquareTest]:
    """A term is tested with the interactions that hold it: alone, the coding would matter."""
    data = refit.data
    holds = np.array([other is term or term.factors < other.factors for other in data.terms])
    columns = holds[data.owners[data.predictors]]
    note = "Together with the interactions that hold it." if holds.sum() > 1 else ""
    test = INTERACTION if term.kind == "interaction" else "whole term"
    yield refit.wald(term.name, test, columns, note)
    if bends := {column.node for column in term.columns if column.nonlinear}:
        bent = [
            own and _holds_any(column.node, bends)
            for column, own in zip(data.columns, columns, strict=True)
        ]
        yield refit.wald(term.name, NON_LINEARITY, np.array(bent), note)


def _holds_any(node: Node, parts: Collection[Node]) -> bool:
    return any(part in parts for part in walk(node))


def _straight_lines(terms: Sequence[Term]) -> list[Term]:
    """Not those that share their predictor with another term, as in x + x^2."""
    alone = [term for term in terms if term.kind not in ("interaction", "other")]
    reads = [frozenset(names(term.columns[0].node)) for term in alone]
    uses = Counter(reads)
    pairs = zip(alone, reads, strict=True)
    return [term for term, read in pairs if term.kind == "linear" and uses[read] == 1]


def _columns(refit: UnpenalisedFit, term: Term) -> Floats:
    data = refit.data
    return data.design.matrix.T[data.of_term[data.terms.index(term)]]


def _curve(values: Floats, name: str) -> Floats | None:
    """The one column that makes a straight line a spline with three knots."""
    try:
        knots = default_knots(values, 3, name)
    except PrognosError:
        return None
    return design_matrix(spline_columns(Name(name), knots)[1:], {name: values}).T


def _product(refit: UnpenalisedFit, pair: Interaction) -> Floats | str:
    """The columns of an interaction, or why it cannot be tested."""
    sides = []
    for name in pair:
        own = [_columns(refit, term) for term in refit.data.terms if term.factors == {name}]
        if not own:
            return f"{name} is not in the final model."
        sides.append(np.concatenate(own))
    if len(sides[0]) * len(sides[1]) > _MOST_ADDED_COLUMNS:
        return f"It has more than {_MOST_ADDED_COLUMNS} degrees of freedom."
    return (sides[0][:, None] * sides[1]).reshape(-1, sides[0].shape[1])


def variance_inflation(refit: UnpenalisedFit) -> Floats:
    """The diagonal of the inverse of the estimates' correlations (Harrell 2015), by column."""
    return np.diag(np.linalg.inv(refit.standardised[1]))


def is_built_in(terms: Sequence[Term]) -> list[bool]:
    """By column, whether it is collinear by construction: part of a curve or an interaction."""
    crossed = {name for term in terms if term.kind == "interaction" for name in term.factors}
    numbers = [term for term in terms if term.kind in ("linear", "spline", "fp", "shape")]
    uses = Counter(names(column.node) for term in numbers for column in term.columns)
    return [
        not crossed.isdisjoint(term.factors) or uses[names(column.node)] > 1
        for term in terms
        for column in term.columns
    ]
