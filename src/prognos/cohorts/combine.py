"""The results of all models in all cohorts become one result, whoever computed them.

In pooled net benefit a cohort has one weight at all thresholds, for the model and for treating all.
Weights from each threshold's own standard error would favour the cohorts where few are treated, and
would set the model against treating all in a different mix of cohorts.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import logit, stdtrit

from prognos.cohorts.cohort_result import CURVES, CohortResult
from prognos.cohorts.meta_analysis import describe_pooling, pool_cohorts, why_not_pooled
from prognos.errors import PrognosError, listed
from prognos.measures.catalogue import scale_of
from prognos.numerics.arrays import Floats
from prognos.numerics.random_effects import random_effects, scatter_error
from prognos.results.estimate import Estimate
from prognos.results.result import Estimates, Result
from prognos.results.tables import stacked

MOST_NAMED = 6  # cohorts in one note; the tables name them all
BENEFIT_METHOD = (
    "Net benefit (Vickers 2006) was averaged over cohorts with the same weights at every "
    "threshold: those of a random-effects meta-analysis of the observed risk on the logit scale."
)
_COLUMNS = ["net_benefit", "se", "treat_all", "share_treated", "lower", "upper"]


def combine(entries: Sequence[CohortResult], interval: str) -> Result:
    """Pool each measure of each model over the cohorts that give it, and say which do not."""
    if all(entry.reason for entry in entries):
        reasons = " ".join(f"{c.model} in {c.cohort}: {c.reason}" for c in entries[:MOST_NAMED])
        raise PrognosError(f"Nothing can be validated in any cohort. {reasons}")
    models = by_model(entries)
    measures = dict.fromkeys(name for entry in entries for name in entry.estimates)
    result = Result("cohorts", "")
    pooled_rows, cohort_rows, benefits = [], [], {}
    for model, own in models.items():
        used = [entry for entry in own if not entry.reason]
        pooled = Estimates()
        for measure in dict.fromkeys(name for entry in own for name in entry.estimates):
            pooled[measure], weights = pool_measure(used, measure, interval)
            pooled_rows.append(_pooled_row(model, measure, pooled[measure], used, weights))
            cohort_rows += [_cohort_row(entry, measure, weights) for entry in used]
        if not used:
            reason = f"No cohort can validate it. In cohort {own[0].cohort}: {own[0].reason}"
            pooled.update(dict.fromkeys(measures, Estimate.undefined(reason)))
            brief = Estimate.undefined("No cohort can validate it.")
            pooled_rows += [_pooled_row(model, name, brief, [], {}) for name in pooled]
        if len(models) == 1:
            result.estimates = pooled
        else:
            result.groups[model] = pooled
        for entry in own:
            group = entry.cohort if len(models) == 1 else f"{model} in {entry.cohort}"
            result.groups[group] = Estimates({name: _given(entry, name) for name in pooled})
        benefits[model] = pooled_benefit(used, interval)
    result.tables = {
        "pooled": _counted(pd.DataFrame(pooled_rows)),
        "eligibility": _counted(pd.DataFrame(map(_eligibility_row, entries))),
        "by_cohort": _counted(pd.DataFrame(cohort_rows)),
    }
    result.tables |= _curves(entries, benefits)
    result.notes = [note for model, own in models.items() for note in _notes(model, own)]
    scales = {scale_of(row["measure"]) for row in pooled_rows}
    result.methods = [describe_pooling(scales, interval)]
    result.methods += [BENEFIT_METHOD] if "net_benefit" in result.tables else []
    cohorts = list(dict.fromkeys(entry.cohort for entry in entries))
    outcomes = {model: own[0].outcome for model, own in models.items()}
    result.facts = {"models": outcomes, "cohorts": cohorts, "interval": interval}
    result.facts |= {"summary_table": "pooled"} if len(models) > 1 else {}
    subject = f"{len(models)} models" if len(models) > 1 else entries[0].model
    result.title = f"Validation of {subject} in {len(cohorts)} cohort{'s' if cohorts[1:] else ''}"
    return result


def by_model(entries: Sequence[CohortResult]) -> dict[str, list[CohortResult]]:
    """Each model's results."""
    models: dict[str, list[CohortResult]] = {}
    for entry in entries:
        models.setdefault(entry.model, []).append(entry)
    return models


def pool_measure(
    entries: Sequence[CohortResult], measure: str, interval: str
) -> tuple[Estimate, dict[str, float]]:
    """One model's measure over the cohorts that give it, and each cohort's weight."""
    usable = [entry for entry in entries if not _why_not(entry, measure)]
    if entries and not usable:
        where, why = entries[0].cohort, _why_not(entries[0], measure)
        return Estimate.undefined(f"No cohort gives it. In cohort {where}: {why}"), {}
    fit = {entry.cohort: entry.estimates[measure] for entry in usable}
    return pool_cohorts(fit, scale_of(measure), interval)


def _why_not(entry: CohortResult, measure: str) -> str:
    if measure not in entry.estimates:
        return entry.reason or "It was not reported."
    return why_not_pooled(entry.estimates[measure], scale_of(measure))


def _given(entry: CohortResult, measure: str) -> Estimate:
    return entry.estimates.get(measure) or Estimate.undefined(_why_not(entry, measure))


def _total(counts: Sequence[int | None]) -> int | None:
    return None if None in counts else sum(filter(None, counts))


def _pooled_row(
    model: str,
    measure: str,
    pooled: Estimate,
    entries: list[CohortResult],
    weights: Mapping[str, float],
) -> dict[str, Any]:
    entries = [entry for entry in entries if entry.cohort in weights]
    low, high = pooled.prediction_interval or (None, None)
    return {
        "model": model,
        "measure": measure,
        "cohorts": len(entries),
        "patients": _total([entry.patients for entry in entries]),
        "events": _total([entry.events for entry in entries]),
        **{name: getattr(pooled, name) for name in ("value", "lower", "upper", "tau2", "i2")},
        "prediction_lower": low,
        "prediction_upper": high,
        "note": pooled.note,
    }


def _cohort_row(entry: CohortResult, measure: str, weights: Mapping[str, float]) -> dict[str, Any]:
    estimate = entry.estimates.get(measure)
    return {
        "model": entry.model,
        "cohort": entry.cohort,
        "measure": measure,
        "patients": entry.patients,
        "events": entry.events,
        **{name: getattr(estimate, name, None) for name in ("value", "se", "lower", "upper")},
        "weight": weights.get(entry.cohort, 0.0),
        "note": _why_not(entry, measure),
    }


def _why_unpooled(entry: CohortResult) -> str:
    """The measures of a validation that stay out of the pooling, each with its reason."""
    reasons: dict[str, list[str]] = {}
    for measure in entry.estimates:
        if reason := _why_not(entry, measure):
            reasons.setdefault(reason, []).append(measure)
    return " ".join(f"Not pooled for {listed(names)}: {why}" for why, names in reasons.items())


def _eligibility_row(entry: CohortResult) -> dict[str, Any]:
    return {
        "model": entry.model,
        "cohort": entry.cohort,
        "validated": not entry.reason,
        "patients": entry.patients,
        "events": entry.events,
        "note": entry.reason or _why_unpooled(entry),
    }


def _counted(table: pd.DataFrame) -> pd.DataFrame:
    """Counts as whole numbers and the rest as floats, though some are missing."""
    texts = ["model", "cohort", "measure", "note", "validated", "cohorts"]
    table = table.astype(dict.fromkeys(table.columns.difference(texts), float))
    whole = table.filter(["patients", "events"]).dropna(axis=1).columns
    return table.astype(dict.fromkeys(whole, int))


def _curves(
    entries: Sequence[CohortResult], benefits: Mapping[str, pd.DataFrame | None]
) -> dict[str, pd.DataFrame]:
    tables = {}
    spreads = [{"model": c.model, "cohort": c.cohort, **c.linear} for c in entries if c.linear]
    if spreads:
        tables["linear_predictor"] = pd.DataFrame(spreads)
    for name in ("net_benefit", *CURVES):
        own = {(c.model, c.cohort): c.tables[name] for c in entries if name in c.tables}
        if own:
            tables[f"cohort_{name}"] = stacked(own, ["model", "cohort"])
    if curves := {model: curve for model, curve in benefits.items() if curve is not None}:
        tables["net_benefit"] = stacked(curves, ["model"])
    return tables


def _notes(model: str, entries: Sequence[CohortResult]) -> list[str]:
    left_out: dict[str, list[str]] = {}
    for entry in entries:
        if entry.reason:
            left_out.setdefault(entry.reason, []).append(entry.cohort)
    notes = [
        f"{model} was not validated in {listed(cohorts, MOST_NAMED)}. {reason}"
        for reason, cohorts in left_out.items()
    ]
    notes += [
        f"{model} in cohort {entry.cohort}. {_why_unpooled(entry)}"
        for entry in entries
        if _why_unpooled(entry)
    ]
    alone: dict[str, list[str]] = {}
    for measure in dict.fromkeys(name for entry in entries for name in entry.estimates):
        giving = [entry.cohort for entry in entries if not _why_not(entry, measure)]
        if len(giving) == 1:
            alone.setdefault(giving[0], []).append(measure)
    notes += [
        f"Only cohort {cohort} gives {listed(names)} for {model}, so that is shown and not pooled."
        for cohort, names in alone.items()
    ]
    return notes + _twin_notes(model, entries)


def _twin_notes(model: str, entries: Sequence[CohortResult]) -> list[str]:
    notes = []
    seen: dict[tuple[Any, ...], str] = {}
    for entry in (entry for entry in entries if entry.linear):
        values = (estimate.value for estimate in entry.estimates.values())
        figures = (entry.patients, entry.events, *entry.linear.values(), *values)
        if (twin := seen.setdefault(figures, entry.cohort)) != entry.cohort:
            notes.append(
                f"Cohorts {twin} and {entry.cohort} give the very same figures for {model}. If "
                "they are one study, leave one out."
            )
    return notes


def pooled_benefit(entries: Sequence[CohortResult], interval: str) -> pd.DataFrame | None:
    """One model's decision curve, at the thresholds that all its cohorts have."""
    if not entries or not all("net_benefit" in entry.tables for entry in entries):
        return None
    curves = [entry.tables["net_benefit"].set_index("threshold") for entry in entries]
    thresholds = sorted(set.intersection(*(set(curve.index) for curve in curves)))
    if not thresholds:
        return None
    figures = np.array([curve.loc[thresholds, _COLUMNS].to_numpy(float) for curve in curves])
    weights, names = _weights(entries), np.array([entry.cohort for entry in entries])
    rows = []
    for threshold, at in zip(thresholds, figures.swapaxes(0, 1), strict=True):
        known = ~np.isnan(at[:, 0])
        note = f"Without {listed(names[~known])}: no one at this risk is followed to the horizon."
        mean = _mean(at[known], weights[known], interval)
        rows.append((threshold, *mean, int(known.sum()), "" if known.all() else note))
    columns = ["net_benefit", "lower", "upper", "treat_all", "share_treated"]
    return pd.DataFrame(rows, columns=["threshold", *columns, "cohorts", "note"])


def _weights(entries: Sequence[CohortResult]) -> Floats:
    if len(entries) == 1:
        return np.ones(1)
    risk, events = np.array([(entry.observed_risk, entry.events) for entry in entries], float).T
    risk = np.minimum(risk, events / (events + 0.5))  # under censoring it can reach 1
    return random_effects(np.asarray(logit(risk)), 1 / (events * (1 - risk))).weights


def _mean(figures: Floats, weights: Floats, interval: str) -> tuple[float, ...]:
    if not len(weights):
        return (np.nan,) * 5
    weights = weights / weights.sum()
    value, _, treat_all, treated, lower, upper = weights @ figures
    if len(weights) > 1:
        se = scatter_error(figures[:, 0], weights)
        if interval != "hksj":
            se = max(se, float(np.linalg.norm(weights * figures[:, 1])))
        lower, upper = value + np.array([-se, se]) * stdtrit(len(weights) - 1, 0.975)
    return value, lower, upper, treat_all, treated
