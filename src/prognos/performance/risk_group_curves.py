"""The observed risk over time in each risk group, with the numbers at risk."""

from dataclasses import replace

import numpy as np
import pandas as pd

from prognos.data.observed import Censoring
from prognos.measures.grouped import compare_groups
from prognos.measures.intervals import risk_limits
from prognos.measures.scored import Scored
from prognos.numerics.arrays import Floats
from prognos.results.disclosure.threshold import round_grid

MOST_GROUPS = 12  # more curves could not be told apart
_FEWEST_TIMES = 16


def risk_group_curves(scored: Scored, cuts: Floats, labels: "pd.Series[str]") -> pd.DataFrame:
    """One minus Kaplan-Meier, or Aalen-Johansen's cumulative incidence, at round times.

    Censoring is estimated within each stratum, with no model of it. Under delayed entry, patients
    are weighted as in every other figure.
    """
    strata, count = scored.predictions.categories(cuts), len(cuts) + 1
    observed = scored.observed
    if observed.entry is None:
        observed = replace(
            observed, censoring=Censoring(), censoring_predictors=None, censoring_strata=None
        )
    start, stop = observed.event_free_at, observed.horizon
    times = np.unique([start, *round_grid(start, stop, _FEWEST_TIMES), stop])
    columns = np.zeros((6, count, len(times)))
    for place, time in enumerate(times):
        is_at_risk = observed.time >= time
        if observed.entry is not None:
            is_at_risk &= observed.entry <= time
        columns[0, :, place] = np.bincount(strata.ravel()[is_at_risk], minlength=count)
        if time > start:
            found = compare_groups(Scored(observed.at(time), scored.predictions), strata, count)
            limits = risk_limits(found.observed, found.variance, found.patients, found.df)
            columns[1:, :, place] = found.events, found.observed, np.sqrt(found.variance), *limits
    names = ("at_risk", "events", "observed", "se", "lower", "upper")
    table = pd.DataFrame(dict(zip(names, columns.reshape(len(names), -1), strict=True)))
    table.insert(0, "stratum", np.repeat(labels.to_numpy(), len(times)))
    table.insert(1, "time", np.tile(times, count))
    has_patients = np.repeat(np.bincount(strata.ravel(), minlength=count) > 0, len(times))
    return table[has_patients].astype({"at_risk": int, "events": int}).reset_index(drop=True)
