"""Measures of all the classes of an outcome together.

Each `..._influence` takes a batch of one and gives the value with every patient's influence on it.
"""

import numpy as np

from prognos.measures.class_predictions import ClassPredictions
from prognos.measures.scored import Scored, once
from prognos.numerics.arrays import Floats
from prognos.numerics.concordance import Pairs, concordance, concordance_influence
from prognos.numerics.ranking import batch, group_sums


def ordinal_c(scored: Scored) -> Floats:
    """The mean, over all pairs of classes, of the C of the expected class (Van Calster 2012).

    Unlike `generalised_c` it does not depend on how common each class is.
    """
    share = concordance(scored.predictions.ranking, _pairs(scored, _within_classes(scored)))
    return np.where(_class_totals(scored).all(axis=1), share, np.nan)


def ordinal_c_influence(scored: Scored) -> tuple[float, Floats]:
    """The infinitesimal jackknife. A patient also adds to the total of their class."""
    weights, codes = _within_classes(scored), scored.observed.codes
    _, influence = concordance_influence(scored.predictions.ranking, _pairs(scored, weights))
    return ordinal_c(scored)[0], influence - weights[0] * np.bincount(codes, influence)[codes]


def generalised_c(scored: Scored) -> Floats:
    """Among patients of different classes, the share of pairs that the expected class puts in the
    right order (Harrell 2015)."""
    return concordance(scored.predictions.ranking, _pairs(scored, scored.weights))


def generalised_c_influence(scored: Scored) -> tuple[float, Floats]:
    """The infinitesimal jackknife."""
    return concordance_influence(scored.predictions.ranking, _pairs(scored, scored.weights))


def _pairs(scored: Scored, weights: Floats) -> list[Pairs]:
    top = len(scored.observed.levels) - 1
    from_the_top = top - scored.observed.codes
    return [Pairs(from_the_top, weights, from_the_top, weights, top)]


@once
def _class_totals(scored: Scored) -> Floats:
    return group_sums(scored.observed.codes, scored.weights, len(scored.observed.levels))


@once
def _within_classes(scored: Scored) -> Floats:
    """The weights, with a sum of 1 in each class that has any."""
    totals = _class_totals(scored)
    return scored.weights / np.where(totals > 0, totals, 1).take(scored.observed.codes, axis=1)


def pdi(scored: Scored) -> Floats:
    """The polytomous discrimination index (Van Calster 2012): in a set of one patient from each
    class, the chance that a class's patient has the highest risk of that class."""
    from prognos.numerics.kernels.classes import share_ranked_highest

    observed, rankings = scored.observed, _predictions(scored).class_rankings
    shares, weights = np.empty((len(rankings), scored.resamples)), batch(_within_classes(scored))
    codes, quadrature = batch(observed.codes, np.int32)[0], _quadrature(len(rankings))
    for place, (order, tied, unranked) in enumerate(rankings):
        room = np.empty((2, len(rankings)))
        share_ranked_highest(order, tied, weights, codes, place, *quadrature, room, shares[place])
        shares[place] = np.where(unranked, np.nan, shares[place])
    return np.where(_class_totals(scored).all(axis=1), shares.mean(axis=0), np.nan)


def pdi_influence(scored: Scored) -> tuple[float, Floats]:
    """The infinitesimal jackknife."""
    places = range(len(scored.observed.levels))
    influence = sum(class_pdi_influence(scored, place)[1] for place in places)
    return pdi(scored)[0], np.asarray(influence) / len(places)


def class_pdi_influence(scored: Scored, place: int) -> tuple[float, Floats]:
    """The index of one class.

    Breaking ties at random gives each patient a uniform draw. Given that of the class's own
    patient, the others' chances of ranking lower multiply, and quadrature averages the product.
    """
    codes, [weights] = scored.observed.codes, _within_classes(scored)
    count, ranking = len(scored.observed.levels), _predictions(scored).class_rankings[place]
    steps = np.empty(len(codes), dtype=np.intp)
    steps[ranking.order[0]] = np.cumsum(np.append(0, ~ranking.tied[0, 1:]))
    width = steps.max() + 1
    tied = np.bincount(codes * width + steps, weights, count * width).reshape(count, width)
    below = np.pad(tied.cumsum(axis=1)[:, :-1], ((0, 0), (1, 0)))
    wins = np.zeros((count, width))  # the index, were a class's patient at this step
    for draw, share in zip(*_quadrature(count), strict=True):
        lower = below + draw * tied
        lower[place] = 1
        product = lower.prod(axis=0)
        others = tied[place] * np.divide(product, lower, out=np.zeros_like(lower), where=lower > 0)
        above = others.sum(axis=1, keepdims=True) - others.cumsum(axis=1)
        wins += share * np.where(np.arange(count)[:, None] == place, product, above + draw * others)
    value = float(wins[place] @ tied[place])
    return value, weights * (wins[codes, steps] - value)


def _quadrature(classes: int) -> tuple[Floats, Floats]:
    """Points from 0 to 1 and their weights, exact for the product over the other classes."""
    points, weights = np.polynomial.legendre.leggauss(classes // 2 + 1)
    return (points + 1) / 2, weights / 2


def ranked_probability_score(scored: Scored) -> Floats:
    """The mean of the Brier scores of each class or a higher one (Epstein 1969)."""
    return scored.mean(_ranked_errors(scored))


def ranked_probability_influence(scored: Scored) -> tuple[float, Floats]:
    """The variance of a weighted mean."""
    return ranked_probability_score(scored)[0], scored.influence(_ranked_errors(scored))


def _ranked_errors(scored: Scored) -> Floats:
    binary, codes = _predictions(scored).binary, scored.observed.codes
    errors = ((own.risk - (codes > place)) ** 2 for place, own in enumerate(binary))
    return np.asarray(sum(errors)) / len(binary)


def multiclass_brier(scored: Scored) -> Floats:
    """The sum of the classes' Brier scores, from 0 to 2 (Brier 1950)."""
    return scored.mean(_squared_errors(scored))


def multiclass_brier_influence(scored: Scored) -> tuple[float, Floats]:
    """The variance of a weighted mean."""
    return multiclass_brier(scored)[0], scored.influence(_squared_errors(scored))


def scaled_multiclass_brier(scored: Scored) -> Floats:
    """One less its ratio to that of giving everyone the classes' shares."""
    return 1 - multiclass_brier(scored) / (1 - np.sum(_shares(scored) ** 2, axis=1))


def scaled_multiclass_influence(scored: Scored) -> tuple[float, Floats]:
    """The delta method."""
    [value], [shares] = scaled_multiclass_brier(scored), _shares(scored)
    of_shares = 1 - 2 * shares[scored.observed.codes] + shares @ shares
    terms = ((1 - value) * of_shares - _squared_errors(scored)) / (1 - shares @ shares)
    return value, scored.influence(terms)


def _shares(scored: Scored) -> Floats:
    return _class_totals(scored) / scored.total[:, None]


@once
def _squared_errors(scored: Scored) -> Floats:
    risks, codes = _predictions(scored).class_risks, scored.observed.codes
    return np.asarray(sum((own - (codes == place)) ** 2 for place, own in enumerate(risks)))


def _predictions(scored: Scored) -> ClassPredictions:
    assert isinstance(scored.predictions, ClassPredictions)
    return scored.predictions
