"""How a model's AUC depends on the correlation between its predictors (Kundu 2017)."""

from collections.abc import Mapping
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from prognos.errors import PrognosError, check_count
from prognos.plan.populations.correlations import lowest_common_correlation
from prognos.plan.populations.population import Population
from prognos.plan.populations.transport import named_populations
from prognos.plan.requests import as_list
from prognos.results.estimate import Estimate
from prognos.results.result import Estimates, Result

MOST_POINTS = 10_000
_MEASURES = ("auc", "sd_linear_predictor")


def correlation_sweep(
    populations: Population | Mapping[str, Population],
    *,
    correlations: Any = None,
    control_correlations: Any = None,
) -> Result:
    """The exact AUC and SD of the linear predictor as all pairs of predictors change correlation.

    By default correlations run in steps of 0.05 over what is feasible, from −0.9 to 0.9 at most.
    With `control_correlations`, populations from classes hold their controls at each of those
    while the cases' correlation varies. See `result.table("sweep")`.
    """
    single = isinstance(populations, Population)
    named = named_populations({"population": populations} if single else populations)
    fixed = [None]
    if control_correlations is not None:
        fixed = as_list("control_correlations", control_correlations)
    axes = {name: _correlations(population, correlations) for name, population in named.items()}
    check_count("The number of points", len(fixed) * sum(map(len, axes.values())), 1, MOST_POINTS)
    rows, groups = [], {}
    for name, population in named.items():
        for in_controls, correlation in product(fixed, axes[name]):
            changed = population.with_correlation(correlation, in_controls)
            values = {measure: getattr(changed, measure) for measure in _MEASURES}
            place = {"population": name, "correlation": float(correlation)}
            label = f"{name}, correlation {correlation:g}"
            if in_controls is not None:
                place["control_correlation"] = float(in_controls)
                label += f" in cases and {in_controls:g} in controls"
            rows.append(place | values)
            groups[label] = Estimates({m: Estimate(v, method="exact") for m, v in values.items()})
    return Result(
        "correlation_sweep",
        "AUC against the correlation between predictors",
        groups=groups,
        tables={"sweep": pd.DataFrame(rows)},
        methods=list(dict.fromkeys(population.method for population in named.values())),
        facts={"summary_table": "sweep"},
    )


def _correlations(population: Population, given: Any) -> list[Any]:
    count = len(population.names)
    if count < 2:
        raise PrognosError("A sweep over correlation needs at least two predictors.")
    if given is not None:
        values = as_list("correlations", given)
        if any(np.iterable(value) for value in values):
            raise PrognosError("correlations must be single numbers, each used for all pairs.")
        return values
    steps = np.arange(-18, 19) / 20
    return steps[steps > lowest_common_correlation(count) + 1e-9].tolist()
