"""What trees and learners share: they fit a value and a weight per patient, one resample at a time.

For time to event the value is the event by the horizon and the weight is the inverse chance of
being uncensored, so any classifier estimates the risk, with or without competing events.
"""

from collections.abc import Callable

import numpy as np

from prognos.data.cohort import Cohort
from prognos.data.observed import Observed
from prognos.errors import PrognosError
from prognos.expressions.basis import Basis, learn_basis
from prognos.expressions.formula import Formula
from prognos.measures.predictions import Predictions
from prognos.measures.scored import Scored
from prognos.numerics.arrays import Floats
from prognos.recipes.procedure import Refits
from prognos.results.result import Result

_CENSORING = (
    "The outcome was the event by the horizon, weighted by the inverse Kaplan-Meier probability of "
    "remaining uncensored."
)


def plain_basis(formula: Formula, cohort: Cohort, recipe: str) -> Basis:
    """The formula's columns, refusing the markers that only a regression can act on."""
    basis = learn_basis(formula, cohort.columns, cohort.rows)
    if not basis.terms:
        raise PrognosError(f"{recipe} needs at least one predictor in its formula.")
    for term in basis.terms:
        if term.kind in ("fp", "shape"):
            raise PrognosError(
                f"{term.kind}({term.name}) is for regressions.",
                remedy=f"For {recipe}, write {term.name}.",
            )
    return basis


def outcome_weights(observed: Observed, counts: Floats) -> Floats:
    """Counts times censoring weights, for one row of counts."""
    anything = Predictions(kind=observed.kind, linear=counts)
    weights = Scored(observed, anything, counts).weights[0]
    if not np.isfinite(weights).all():
        raise PrognosError(f"No patient is followed to the horizon, {observed.horizon:g}")
    if np.ptp(observed.value[weights > 0]) == 0:
        raise PrognosError("All patients have the same outcome")
    return weights


def refit_each(
    observed: Observed, counts: Floats, numbers: range, fit: Callable[[Floats, int], Floats]
) -> Refits:
    """`fit` turns one row of counts, and its number, into a prediction for every patient."""
    risks = np.full(counts.shape, 0.5)
    failures: dict[str, list[int]] = {}
    for place, number in enumerate(numbers):
        try:
            risks[place] = fit(counts[place], number + 1)
        except PrognosError as error:
            failures.setdefault(str(error), []).append(place)
    refits = Refits(Predictions(kind=observed.kind, risk=risks))
    for reason, places in failures.items():
        refits.fit_problems["failed", reason] = np.isin(np.arange(len(counts)), places)
    return refits


def summarise_flexible_fit(
    model: object, method: str, sentence: str, basis: Basis, cohort: Cohort
) -> Result:
    """The start of a development's result."""
    result = Result("development", f"Development: {method}", model=model, notes=list(basis.notes))
    result.methods = [sentence, *[_CENSORING] * cohort.observed.is_time_to_event]
    result.facts = {"recipe": method, "candidate_df": len(basis.columns)}
    return result
