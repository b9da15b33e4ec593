"""The tables of a score: the risk at each total or band, and the worth of its cut-offs."""

from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

from prognos.measures import decision
from prognos.measures.score_totals import ScoreTotals
from prognos.measures.scored import Scored
from prognos.numerics.arrays import Floats
from prognos.numerics.ranking import group_sums
from prognos.performance import tables
from prognos.performance.classification import classification_table
from prognos.performance.options import Options
from prognos.performance.risk_group_curves import MOST_GROUPS, risk_group_curves

MOST_CUTOFF_CURVES = 40


def score_tables(scored: Scored, options: Options) -> dict[str, pd.DataFrame]:
    """Those that the options ask for. They must be `settled`, so that the bands are known."""
    made, everything = {}, options.measures is None
    if options.chosen is not None:
        made["net_benefit"] = cutoff_net_benefit(scored, np.array([options.chosen]), options)
    if options.cuts is not None:
        made["score_groups"] = score_groups(scored, options.cuts)
        if everything and scored.observed.is_time_to_event and len(options.cuts) < MOST_GROUPS:
            labels = made["score_groups"]["score"]
            made["risk_group_curves"] = risk_group_curves(scored, options.cuts, labels)
    if len(cutoffs := options.classified_at()):
        made["classification"] = classification_table(scored, cutoffs)
        if len(cutoffs) <= MOST_CUTOFF_CURVES:
            made["cutoff_net_benefit"] = cutoff_net_benefit(scored, cutoffs, options)
    if everything and not scored.obstacle():
        made["roc"] = tables.roc(scored)
    return made


def score_groups(scored: Scored, cuts: Floats) -> pd.DataFrame:
    """Observed risk and likelihood ratio in bands that start at the cuts, and any tabled risk."""
    totals = scored.predictions
    assert isinstance(totals, ScoreTotals)
    table = tables.strata(scored, cuts).drop(columns=["stratum", "risk_from", "risk_to"])
    table.insert(0, "score", _band_labels(totals.sorted_risk, cuts))
    table.insert(1, "score_from", [np.nan, *cuts])
    if totals.risks is None:
        return table.drop(columns="predicted")
    bands, weights = totals.categories(cuts), scored.baseline_weights
    expected, sizes = (
        group_sums(bands, amounts, len(table))[0]
        for amounts in (weights * totals.risks.risk, weights)
    )
    return table.assign(predicted=expected / sizes)


def _band_labels(ordered: Floats, cuts: Floats) -> list[str]:
    """'3' or '3 to 4' for whole points, and '3 to <5' for a measurement."""
    is_whole = not (ordered % 1).any() and not (cuts % 1).any()
    first = f"{cuts[0] - 1:g}" if is_whole and ordered[0] == cuts[0] - 1 else f"<{cuts[0]:g}"
    labels = [first]
    for start, end in pairwise(cuts):
        if not is_whole:
            labels.append(f"{start:g} to <{end:g}")
        else:
            labels.append(f"{start:g}" if end - start == 1 else f"{start:g} to {end - 1:g}")
    return [*labels, f"{'' if is_whole and ordered[-1] == cuts[-1] else '≥'}{cuts[-1]:g}"]


def cutoff_net_benefit(scored: Scored, cutoffs: Floats, options: Options) -> pd.DataFrame:
    """For each cut-off, the net benefit of treating those who reach it, at every risk threshold.

    A cut-off says who is treated. It does not say how a false positive weighs against a true one.
    """
    thresholds = options.decision_thresholds()
    curves = decision.decision_curve(scored, thresholds[:, None], cutoffs)
    columns: dict[str, Any] = {
        "cutoff": cutoffs,
        "threshold": thresholds[:, None],
        **curves._asdict(),
        "treat_all": decision.treat_all(scored, thresholds).T,
    }
    columns["interventions_avoided"] = decision.avoided(
        curves.net_benefit, columns["treat_all"], thresholds[:, None]
    )
    columns |= {**tables.counts_above(scored, cutoffs), "note": ""}
    if options.harm:
        columns["harm"] = options.harm
    shape = curves.net_benefit.shape
    return pd.DataFrame(
        {name: np.broadcast_to(own, shape).T.ravel() for name, own in columns.items()}
    )
