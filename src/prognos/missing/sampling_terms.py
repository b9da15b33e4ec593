"""What an imputation model takes from the way that its patients were sampled.

Without the weights, weighted figures of imputed data are biased (Kim 2006). Without the clusters,
imputed values are less alike within a cluster than measured ones.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from prognos.data.class_outcomes import ClassOutcome
from prognos.data.columns import Columns
from prognos.data.outcomes import Continuous, Outcome, TimeToEvent
from prognos.missing.chained_equations import Variable
from prognos.models.fill_in import InputScale
from prognos.numerics.arrays import Floats, Ints


def weights_given_outcome(
    weights: Floats, columns: Columns, outcomes: Sequence[Outcome]
) -> Floats | None:
    """Each weight over the mean of those with the same outcome; None if that leaves them equal.

    The imputation model holds the outcome, so sampling by it alone needs no weights. They sum to
    their effective number, so that the parameters are drawn with the spread that they have.
    """
    groups = np.zeros(len(weights), int)
    outcome = outcomes[0] if outcomes else None
    if isinstance(outcome, ClassOutcome):
        groups = outcome.codes(columns) + 1
    elif outcome and not isinstance(outcome, Continuous):
        status = outcome.events(columns).status
        if isinstance(outcome, TimeToEvent):
            status = outcome.learned_from(outcome.times(columns), status)[1]
        groups = (status == 1).astype(int)
    relative = weights * np.bincount(groups)[groups] / np.bincount(groups, weights)[groups]
    return relative * relative.sum() / (relative @ relative) if np.ptp(relative) > 1e-9 else None


def sampling_terms(
    variables: Sequence[Variable], weights: Floats | None, clusters: Ints | None
) -> Iterator[Variable]:
    """Further predictors: the weight, and each incomplete variable in the rest of the cluster."""
    if weights is not None:
        yield _predictor("(weight)", np.log(weights)[None])
    for variable in variables:
        if clusters is not None and variable.missing_values.any():
            yield _predictor(f"({variable.name} in the cluster)", _in_others(variable, clusters))


def _in_others(variable: Variable, clusters: Ints) -> Floats:
    """The mean of the cluster's other observed values, drawn towards everyone's where few."""
    known = ~np.isnan(variable.values)
    coded = np.where(known, variable.coded, 0.0)
    deviations = np.where(known, coded - coded.sum(axis=1, keepdims=True) / max(known.sum(), 1), 0)
    sums = np.array([np.bincount(clusters, row)[clusters] for row in deviations])
    others = np.bincount(clusters, known)[clusters] - known
    return np.asarray((sums - deviations) / (others + 1))


def _predictor(name: str, coded: Floats) -> Variable:
    size = coded.shape[1]
    return Variable(name, "pmm", np.zeros(size), np.zeros(size, bool), coded, InputScale())
