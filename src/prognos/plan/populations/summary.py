"""The figures of a population, or of a sample from it."""

from typing import Any

import numpy as np
import pandas as pd

from prognos.numerics.arrays import Floats
from prognos.plan.populations.forms import NormalByClass, NormalOverall
from prognos.plan.populations.sample import Sample
from prognos.plan.weighted import Weighted
from prognos.results.estimate import Estimate
from prognos.results.result import Estimates, Result

People = NormalOverall | NormalByClass | Sample


def own_scores(people: People) -> Weighted:
    """The distribution of the linear predictor of the model fitted to these same people."""
    return people.scored_by(people.intercept, people.coefficients)


def own_figures(people: People) -> dict[str, float]:
    """That model's AUC, and the SD of its linear predictor."""
    return {
        "auc": float(own_scores(people).value("auc")[0]),
        "sd_linear_predictor": people.overall.sd_of(people.coefficients),
    }


def crude_odds_ratios(people: People) -> Floats:
    """Per unit, from the logistic regression on each predictor alone: its calibration slope."""
    means, sds = people.overall.means, people.overall.sds
    slopes = [
        people.scored_by(-mean / sd, picked / sd).value("calibration_slope")[0]
        for mean, sd, picked in zip(means, sds, np.eye(len(sds)), strict=True)
    ]
    return np.exp(slopes / sds)


def summary(people: People, names: tuple[str, ...], methods: list[str]) -> Result:
    """Moments by class, odds ratios, and the model's AUC and linear predictor."""
    groups = {"": people.overall, "case_": people.cases, "control_": people.controls}
    predictors: dict[str, Any] = {}
    first, second = np.triu_indices(len(names), 1)
    correlations = {"first": np.array(names)[first], "second": np.array(names)[second]}
    for prefix, moments in groups.items():
        predictors |= {f"{prefix}mean": moments.means, f"{prefix}sd": moments.sds}
        correlations[f"{prefix}correlation"] = moments.correlation[first, second]
    predictors["crude_odds_ratio"] = crude_odds_ratios(people)
    predictors["adjusted_odds_ratio"] = np.exp(people.coefficients)
    figures = own_figures(people) | {"intercept": people.intercept, "event_rate": people.event_rate}
    method = "one sample" if isinstance(people, Sample) else "exact"
    return Result(
        "population",
        "A hypothetical population",
        Estimates({name: Estimate(value, method=method) for name, value in figures.items()}),
        groups={
            name: Estimates(
                {key: Estimate(values[place], method=method) for key, values in predictors.items()}
            )
            for place, name in enumerate(names)
        },
        tables={
            "predictors": pd.DataFrame({"predictor": names} | predictors),
            "correlations": pd.DataFrame(correlations),
            "densities": own_scores(people).densities(),
        },
        methods=methods,
    )
