"""How well predictions separate those who have the event from those who do not.

A higher risk always means the event, and sooner; nothing is ever flipped. Each `..._influence`
takes a batch of one and gives the value with every patient's influence on it.
"""

import numpy as np

from prognos.measures.scored import Scored
from prognos.numerics.arrays import Floats
from prognos.numerics.concordance import (
    Pairs,
    area_under_curve,
    concordance,
    concordance_influence,
    placements,
)


def auc(scored: Scored) -> Floats:
    """The chance that a case has a higher risk than a control, ties counting half.

    For time to event, cases have the event by the horizon, controls are all others (competing
    events included), and both are weighted for censoring (Blanche and others 2013).
    """
    return area_under_curve(scored.predictions.ranking, scored.weights, scored.is_case)


def auc_influence(scored: Scored) -> tuple[float, Floats]:
    """DeLong's (1988) variance for a binary outcome, and Blanche's for time to event."""
    scored.observed.assert_without("weights")
    is_case, size = scored.is_case, scored.observed.size
    area, below = placements(scored.predictions.ranking, scored.weights, is_case)
    cases = scored.observed_mean[0] * size
    controls = size - cases
    terms = np.where(is_case, below - area * controls, (1 - area) * cases - below)
    events = np.count_nonzero(is_case)
    if min(events, np.count_nonzero(scored.weights) - events) < 2:
        return area, np.full(size, np.nan)  # a lone case or control shows nothing of their spread
    if scored.observed.is_time_to_event:
        return area, scored.influence(terms) * (size / (cases * controls))
    cases, controls = np.rint([cases, controls])
    divisors = np.sqrt([controls * (controls - 1), cases * (cases - 1)]) * [cases, controls]
    terms /= np.where(is_case, divisors[1], divisors[0])
    return area, terms


def harrell_c(scored: Scored) -> Floats:
    """The share of comparable pairs in which the earlier event has the higher risk.

    A pair is comparable if one has the event by the horizon and the other outlasts it: a censoring
    at the same time does, another event does not. A patient with a competing event outlasts every
    event (Wolbers and others 2009). For a binary outcome this is the AUC.
    """
    if not scored.observed.is_time_to_event:
        return auc(scored)
    return concordance(scored.predictions.ranking, _comparable(scored, scored.case_weights))


def harrell_influence(scored: Scored) -> tuple[float, Floats]:
    """The infinitesimal jackknife."""
    if not scored.observed.is_time_to_event:
        return auc_influence(scored)
    scored.observed.assert_without("weights")
    return concordance_influence(
        scored.predictions.ranking, _comparable(scored, scored.case_weights)
    )


def uno_c(scored: Scored) -> Floats:
    """Harrell's C with each pair weighted by 1/G(T−)², so that censoring does not affect it.

    Uno and others (2011). A pair with an earlier competing event is weighted by both patients'
    1/G(T−) (Wolbers and others 2014). Under a model of censoring, pairs are of patients whose
    outcome by the horizon is known, and each brings their own weight.
    """
    return concordance(scored.predictions.ranking, _uno_pairs(scored))


def uno_influence(scored: Scored) -> tuple[float, Floats]:
    """The infinitesimal jackknife. Kaplan-Meier's censoring weights are taken as known."""
    scored.observed.assert_without("weights")
    value, influence = concordance_influence(scored.predictions.ranking, _uno_pairs(scored))
    if scored.observed.models_censoring:
        influence += scored.observed.follow_up.censoring_influence(influence)
    return value, influence


def discrimination_slope(scored: Scored) -> Floats:
    """The mean risk of cases minus that of controls, weighted for censoring. The sign is kept."""
    in_cases, in_controls = _mean_risks(scored)
    return in_cases - in_controls


def discrimination_slope_influence(scored: Scored) -> tuple[float, Floats]:
    """The delta method."""
    (in_cases,), (in_controls,) = _mean_risks(scored)
    risk, rate = scored.predictions.risk[0], scored.observed_mean[0]
    terms = np.where(scored.is_case, (risk - in_cases) / rate, (in_controls - risk) / (1 - rate))
    return in_cases - in_controls, scored.influence(terms)


def model_based_c(scored: Scored) -> Floats:
    """The AUC expected in these patients if their risks were exactly right (van Klaveren 2016).

    It never looks at the outcomes, so it shows what the case mix alone allows.
    """
    scored.observed.assert_without("weights")
    order = scored.predictions.ranking.order
    risk = np.take_along_axis(scored.predictions.risk, order, axis=1)
    counts = np.take_along_axis(scored.counts, order, axis=1)
    cases, controls = counts * risk, counts * (1 - risk)
    with_self = np.vecdot(cases, 1 - risk)
    # Two patients of equal risk are as likely to be case and control either way round, so ties
    # need no rule of their own.
    concordant = np.vecdot(cases, controls.cumsum(axis=1) - controls / 2) - with_self / 2
    return concordant / (cases.sum(axis=1) * controls.sum(axis=1) - with_self)


def model_based_influence(scored: Scored) -> tuple[float, Floats]:
    """The infinitesimal jackknife."""
    value, risk = model_based_c(scored)[0], scored.predictions.sorted_risk
    cases, controls = risk.sum(), len(risk) - risk.sum()
    as_case = (1 - risk).cumsum() - (1 - risk) / 2 - value * controls
    as_control = (1 - value) * cases - risk.cumsum() + risk / 2
    terms = np.empty(len(risk))
    terms[scored.predictions.ranking.order[0]] = risk * as_case + (1 - risk) * as_control
    return value, (terms - terms.mean()) / (cases * controls)


def _mean_risks(scored: Scored) -> tuple[Floats, Floats]:
    cases, risk = np.flatnonzero(scored.is_case), scored.predictions.risk
    weights = scored.weights.take(cases, axis=1)
    of_cases, case_weight = np.vecdot(weights, risk.take(cases, axis=1)), weights.sum(axis=1)
    control_weight = scored.total - case_weight
    control_weight[control_weight < 1e-9 * scored.total] = np.nan
    return of_cases / case_weight, (np.vecdot(scored.weights, risk) - of_cases) / control_weight


def _comparable(scored: Scored, weights: Floats) -> list[Pairs]:
    scored.observed.assert_without("strata")
    slots, top = scored.observed.follow_up.event_slots
    reach = slots
    if scored.observed.kind == "competing":
        reach = np.where(scored.observed.status == 2, top, slots)
    return [Pairs(slots, weights * scored.observed.value, reach, weights, top)]


def _uno_pairs(scored: Scored) -> list[Pairs]:
    if scored.observed.models_censoring:
        return _comparable(scored, scored.weights)
    scored.observed.assert_without("strata")
    slots, top = scored.observed.follow_up.event_slots
    cases, weights = scored.weights * scored.observed.value, scored.case_weights
    pairs = [Pairs(slots, cases**2 / np.maximum(weights, 1e-300), slots, weights, top)]
    if scored.observed.kind == "competing":
        competing = scored.weights * (scored.observed.status == 2)
        pairs.append(Pairs(np.maximum(top - 1 - slots, 0), cases, top - slots, competing, top))
    return pairs
