"""A regression tree (Breiman 1984): grown by scikit-learn, pruned by cross-validation here.

On a 0/1 outcome, squared error is the Gini criterion, so one kind of tree serves every outcome.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from prognos.numerics.arrays import Flags, Floats, Ints

FOLDS = 10
_PENALTIES_TRIED = 40


@dataclass(frozen=True)
class Grown:
    """A tree before pruning. Nodes are numbered from the root, each after its parent."""

    nodes: Any  # scikit-learn's arrays
    parents: Ints
    collapses_at: Floats  # the penalty per leaf from which a node is a leaf; 0 for the leaves

    @classmethod
    def of(cls, ranks: Floats, values: Floats, weights: Floats, leaf: int, depth: int) -> "Grown":
        """Grow on the patients with weight, with at least `leaf` of them in each leaf."""
        from sklearn.tree import DecisionTreeRegressor

        rows = weights > 0
        tree = DecisionTreeRegressor(min_samples_leaf=leaf, max_depth=depth, random_state=0)
        nodes = tree.fit(ranks[rows], values[rows], weights[rows]).tree_
        parents = np.zeros(nodes.node_count, dtype=np.intp)
        inner = np.flatnonzero(nodes.children_left >= 0)
        parents[nodes.children_left[inner]] = parents[nodes.children_right[inner]] = inner
        return cls(nodes, parents, _weakest_links(nodes, parents))

    def splits(self, penalty: float) -> Flags:
        """The nodes that still split under this penalty. Their ancestors do too."""
        return self.collapses_at > penalty

    def leaves(self, ranks: Floats, penalties: Floats) -> Ints:
        """Each patient's leaf under each penalty: (penalties, patients)."""
        ends = np.zeros((len(penalties), len(self.parents)), dtype=np.intp)
        for node, parent in enumerate(self.parents[1:], 1):
            ends[:, node] = np.where(self.collapses_at[parent] > penalties, node, ends[:, parent])
        return ends[:, self.nodes.apply(ranks)]


def best_penalty(
    tree: Grown,
    ranks: Floats,
    values: Floats,
    weights: Floats,
    folds: Ints,
    leaf: int,
    depth: int,
    standard_error: Callable[[Floats], float],
) -> float:
    """The largest penalty whose held-out error is within one standard error of the least.

    That error is of the difference from the best penalty, patient by patient. `ranks` has a matrix
    for each imputation, and each fold takes one, so that no patient is on both sides of it.
    """
    steps = np.unique(tree.collapses_at)
    if len(steps) == 1:
        return 0.0
    penalties = np.append(np.sqrt(steps[:-1] * steps[1:]), np.inf)
    if len(penalties) > _PENALTIES_TRIED:  # every small tree, and ever fewer of the large ones
        places = np.geomspace(1, len(penalties), _PENALTIES_TRIED).round().astype(int)
        penalties = penalties[::-1][np.unique(places) - 1][::-1]
    errors = np.zeros((len(penalties), len(values)), dtype=np.float32)
    for fold in np.unique(folds[weights > 0]):
        held, others = (folds == fold) & (weights > 0), weights * (folds != fold)
        if others.any():
            own = ranks[fold % len(ranks)]
            inner = Grown.of(own, values, others, leaf, depth)
            means = inner.nodes.value.ravel()[inner.leaves(own[held], penalties)]
            errors[:, held] = (means - values[held]) ** 2
    errors -= errors[(errors @ weights).argmin()].copy()
    excess = errors @ weights
    errors -= (excess / weights.sum())[:, None]
    margins = np.array([standard_error(error * weights) for error in errors])
    return float(penalties[excess <= margins][-1])


def _weakest_links(nodes: Any, parents: Ints) -> Floats:
    """For each node, the least penalty per leaf at which its branch no longer pays.

    A branch's best cost is a concave, piecewise linear function of the penalty. Each branch is held
    as the penalties at which it loses leaves, with how many: a node's own goes on top of those of
    its children that lie below it.
    """
    error = nodes.impurity * nodes.weighted_n_node_samples / nodes.weighted_n_node_samples[0]
    collapses_at = np.zeros(len(parents))
    breaks: dict[int, list[tuple[float, int]]] = {}
    for node in np.flatnonzero(nodes.children_left >= 0)[::-1]:
        left, right = nodes.children_left[node], nodes.children_right[node]
        below = sorted(breaks.pop(left, []) + breaks.pop(right, []))
        gain, splits = error[node] - error[left] - error[right], 1
        while below and below[-1][0] >= gain / splits:
            penalty, more = below.pop()
            gain, splits = gain + penalty * more, splits + more
        collapses_at[node] = max(gain / splits, 0)
        breaks[node] = [*below, (collapses_at[node], splits)]
    for node, parent in enumerate(parents):
        collapses_at[node] = min(collapses_at[node], collapses_at[parent])
    return collapses_at
