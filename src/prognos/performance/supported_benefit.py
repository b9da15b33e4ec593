"""The thresholds at which a decision curve shows, beyond chance, that a model is of use.

A model beats treating no one where the risk among those it treats is above the threshold, and beats
treating everyone where the risk among the rest is below it. Both have a binomial test.
"""

import numpy as np
import pandas as pd
from scipy.special import betainc

from prognos.numerics.arrays import Flags, Floats


def is_supported(curve: pd.DataFrame, events: float, nonevents: float) -> Flags:
    """For each row of the table `net_benefit`, by Bonferroni's rule over the thresholds.

    `events` and `nonevents` are the patients whose outcome is known.
    """
    columns = ["threshold", "share_treated", "net_benefit", "treat_all", "lower"]
    threshold, share, benefit, treat_all, lower = curve[columns].to_numpy(float).T
    risk = threshold + treat_all * (1 - threshold)
    with np.errstate(divide="ignore", invalid="ignore"):
        # Under censoring or case-control sampling, the outcome that is seen less limits the size.
        patients = np.minimum(events / risk, nonevents / (1 - risk))
        patients = patients / _design_effect(curve, patients)
        treated, spared = patients * share, patients * (1 - share)
        in_treated = (patients * benefit * (1 - threshold) + treated * threshold).clip(0, treated)
        in_spared = (patients * risk - in_treated).clip(0, spared)
        against_none = betainc(in_treated, treated - in_treated + 1, threshold)
        against_all = betainc(spared - in_spared, in_spared + 1, 1 - threshold)
    divides = (share > 0) & (share < 1)
    level = 0.05 / max(divides.sum(), 2)
    return divides & (lower > 0) & (np.maximum(against_none, against_all) < level)


def _design_effect(curve: pd.DataFrame, patients: Floats) -> float:
    """How many times the curve's variance exceeds that in so many independent patients.

    The upper quartile over the thresholds is taken, as the untreated may be sampled more thinly.
    """
    columns = ["threshold", "share_treated", "net_benefit", "se"]
    threshold, share, benefit, se = curve.reindex(columns=columns).to_numpy(float).T
    odds = threshold / (1 - threshold)
    true = (benefit + share * odds) / (1 + odds)
    ratios = se**2 * patients / (true + (share - true) * odds**2 - benefit**2)
    ratios = ratios[np.isfinite(ratios)]
    return max(float(np.quantile(ratios, 0.75)), 1) if len(ratios) else 1
