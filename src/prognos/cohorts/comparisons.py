"""Each two models of one outcome, side by side in the cohorts that they share."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cache
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd

from prognos.cohorts.cohort_result import CohortResult
from prognos.cohorts.combine import by_model, pool_measure
from prognos.cohorts.differences import ModelPair, compared_measure
from prognos.cohorts.meta_analysis import pool_cohorts, why_not_pooled
from prognos.errors import listed
from prognos.measures.catalogue import MEASURES
from prognos.results.estimate import Estimate
from prognos.results.result import Result

Differences = Mapping[str, Mapping[ModelPair, Estimate]]  # by cohort


def add_comparisons(
    result: Result,
    entries: Sequence[CohortResult],
    interval: str,
    paired: Differences | None = None,
) -> None:
    """Add the table `comparisons` and, given the `paired` differences, `cohort_differences`."""
    models = {
        model: {entry.cohort: entry for entry in own if not entry.reason}
        for model, own in by_model(entries).items()
    }

    @cache
    def pooled(model: str, measure: str, cohorts: tuple[str, ...]) -> tuple[float | None, set[str]]:
        estimate, weights = pool_measure([models[model][c] for c in cohorts], measure, interval)
        return estimate.value, set(weights)

    rows, within = [], []
    outcomes = result.facts["models"]
    for pair in combinations(models, 2):
        both = tuple(cohort for cohort in models[pair[0]] if cohort in models[pair[1]])
        if not both or outcomes[pair[0]] != outcomes[pair[1]]:
            continue
        measures = [name for name in models[pair[0]][both[0]].estimates if name in MEASURES]
        for measure in measures:
            usable = pooled(pair[0], measure, both)[1] & pooled(pair[1], measure, both)[1]
            shared = tuple(cohort for cohort in both if cohort in usable)
            if not shared:
                continue
            row = {"first": pair[0], "second": pair[1], "measure": measure}
            values = [pooled(model, measure, shared)[0] for model in pair]
            difference: dict[str, Any] = {}
            if paired is not None and measure == compared_measure(measures):
                each = {cohort: paired[cohort][pair] for cohort in shared}
                within += [
                    row | {"cohort": name} | _figures(estimate) for name, estimate in each.items()
                ]
                difference = _figures(_pooled_difference(each, interval))
            sides = {"cohorts": len(shared), "first_value": values[0], "second_value": values[1]}
            rows.append(row | sides | difference)
    for name, table in {"comparisons": rows, "cohort_differences": within}.items():
        if table:
            result.tables[name] = pd.DataFrame(table).fillna({"note": ""})
    if rows:
        method = "Models of the same outcome were compared in the cohorts that they share."
        if within:
            method += (
                " Their difference in discrimination was taken in the same patients within each "
                "cohort, and then pooled."
            )
        result.methods.append(method)


def _pooled_difference(each: Mapping[str, Estimate], interval: str) -> Estimate:
    fit = {
        name: estimate
        for name, estimate in each.items()
        if not why_not_pooled(estimate, "identity")
    }
    if not fit:
        return Estimate.undefined("The two models rank the patients alike, or share too few.")
    pooled = pool_cohorts(fit, "identity", interval)[0]
    if unfit := [name for name in each if name not in fit]:
        note = f"Without {listed(unfit)}, where the difference has no standard error."
        return replace(pooled, note=note)
    return pooled


def _figures(estimate: Estimate) -> dict[str, Any]:
    numbers = {"difference": estimate.value, "lower": estimate.lower, "upper": estimate.upper}
    return {key: np.nan if n is None else n for key, n in numbers.items()} | {"note": estimate.note}
