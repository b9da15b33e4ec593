"""Shares of pairs that the predictions put in the right order. Tied predictions count half."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from prognos.numerics.arrays import Flags, Floats, Ints
from prognos.numerics.ranking import Ranking, batch, group_sums


class Pairs(NamedTuple):
    """Comparable pairs: a case is paired with each partner whose reach exceeds the case's slot.

    A pair weighs the product of its two weights. Slots and reaches run from 0 to `top`.
    """

    slots: Ints
    case_weights: Floats
    reach: Ints
    partner_weights: Floats
    top: int

    def swapped(self) -> "Pairs":
        """The same pairs, with the partners in the place of the cases."""
        top = self.top
        return Pairs(
            top - self.reach, self.partner_weights, top - self.slots, self.case_weights, top
        )


def area_under_curve(ranking: Ranking, weights: Floats, is_case: Flags) -> Floats:
    """The weighted share of case-control pairs in which the case ranks higher, for each row."""
    return _case_control_pairs(ranking, weights, is_case, np.empty(0))


def placements(ranking: Ranking, weights: Floats, is_case: Flags) -> tuple[float, Floats]:
    """For a batch of one: the area, and the weight of the other class below each patient."""
    below = np.empty(len(is_case))
    return float(_case_control_pairs(ranking, weights, is_case, below)[0]), below


def concordance(ranking: Ranking, pair_sets: Sequence[Pairs]) -> Floats:
    """The weighted share of comparable pairs in which the case ranks higher, for each row."""
    concordant = comparable = np.zeros(1)
    for pairs in pair_sets:
        concordant = concordant + np.vecdot(_higher_cases(ranking, pairs), pairs.partner_weights)
        partners = group_sums(pairs.reach, pairs.partner_weights, pairs.top + 1)
        comparable = comparable + np.vecdot(_cases_in_reach(pairs), partners)
    with np.errstate(invalid="ignore"):
        return _settled(ranking, concordant / comparable)


def partners_of_cases(ranking: Ranking, pairs: Pairs) -> tuple[Floats, Floats]:
    """For a batch of one: the weight of each case's partners who rank lower, and of them all."""
    higher, everyone = _cases_of_partners(ranking, pairs.swapped())
    return everyone - higher, everyone


def concordance_influence(
    ranking: Ranking, pair_sets: Sequence[Pairs], partners: tuple[Floats, Floats] | None = None
) -> tuple[float, Floats]:
    """For a batch of one: the concordance and each patient's infinitesimal jackknife value.

    `partners` are the first set's `partners_of_cases`, if they are known already.
    """
    concordant, comparable = np.zeros((2, ranking.order.shape[1]))
    for pairs in pair_sets:
        as_case, partners = partners or partners_of_cases(ranking, pairs), None
        as_partner = _cases_of_partners(ranking, pairs)
        for weights, (agreeing, everyone) in (
            (pairs.case_weights[0], as_case),
            (pairs.partner_weights[0], as_partner),
        ):
            concordant += weights * agreeing
            comparable += weights * everyone
    with np.errstate(invalid="ignore"):
        share = _settled(ranking, concordant.sum() / comparable.sum())[0]
        return share, (concordant - share * comparable) / (comparable.sum() / 2)


def _cases_of_partners(ranking: Ranking, pairs: Pairs) -> tuple[Floats, Floats]:
    """The weight of each partner's cases who rank higher, and of them all."""
    return _higher_cases(ranking, pairs)[0], _cases_in_reach(pairs)[0].take(pairs.reach)


def _case_control_pairs(ranking: Ranking, weights: Floats, is_case: Flags, below: Floats) -> Floats:
    from prognos.numerics.kernels.concordance import count_case_control_pairs

    areas = np.empty(max(len(ranking.order), len(weights)))
    count_case_control_pairs(ranking.order, ranking.tied, batch(weights), is_case, areas, below)
    return _settled(ranking, areas)


def _settled(ranking: Ranking, shares: Floats) -> Floats:
    """Shares that are exactly 0 or 1 where only rounding says otherwise, and NaN if unranked."""
    nearest = np.rint(shares) + 0.0
    exact = np.where(np.abs(shares - nearest) < 1e-12, nearest, shares)
    return np.where(ranking.unranked, np.nan, exact)


def _cases_in_reach(pairs: Pairs) -> Floats:
    """The weight of the cases that each reach from 0 to the top is paired with."""
    by_slot = group_sums(pairs.slots, pairs.case_weights, pairs.top + 1)
    within = np.zeros_like(by_slot)
    np.cumsum(by_slot[:, :-1], axis=1, out=within[:, 1:])
    return within


def _higher_cases(ranking: Ranking, pairs: Pairs) -> Floats:
    from prognos.numerics.kernels.concordance import weigh_higher_partners

    nodes = [(pairs.top >> shift) + 1 for shift in range(4, max(pairs.top.bit_length(), 1) + 4, 4)]
    levels, tree = np.cumsum([0, *nodes[:-1]]), np.empty((sum(nodes), 16))
    weights = batch(pairs.case_weights)
    higher = np.empty((max(len(ranking.order), len(weights)), weights.shape[1]))
    slots, reach = batch(pairs.slots, np.int32)[0], batch(pairs.reach, np.int32)[0]
    room = np.empty((2, len(slots)), np.int32), np.empty((2, len(slots)))
    weigh_higher_partners(
        ranking.order, ranking.tied, slots, weights, reach, levels, tree, *room, higher
    )
    return higher
