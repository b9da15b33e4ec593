"""The cells of all models and cohorts become one result, whoever computed them.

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


def combine(cells: Sequence[CohortResult], interval: str) -> Result:
    """Pool each measure of each model over the cohorts that give it, and say which do not."""
    check_any_validated(cells)
    models = by_model(cells)
    measures = dict.fromkeys(name for cell in cells for name in cell.estimates)
    result = Result("cohorts", "")
    pooled_rows, cohort_rows, benefits = [], [], {}
    for model, own in models.items():
        used = [cell for cell in own if not cell.reason]
        pooled = Estimates()
        for measure in dict.fromkeys(name for cell in own for name in cell.estimates):
            pooled[measure], weights = pool_measure(used, measure, interval)
            pooled_rows.append(_pooled_row(model, measure, pooled[measure], used, weights))
            cohort_rows += [_cohort_row(cell, measure, weights) for cell in used]
        if not used:
            reason = f"No cohort can validate it. In cohort {own[0].cohort}: {own[0].reason}"
            pooled.update(dict.fromkeys(measures, Estimate.undefined(reason)))
            brief = Estimate.undefined("No cohort can validate it.")
            pooled_rows += [_pooled_row(model, name, brief, [], {}) for name in pooled]
        _add_estimates(result, model, pooled, own, alone=len(models) == 1)
        benefits[model] = pooled_benefit(used, interval)
    result.tables = {
        "pooled": _counted(pd.DataFrame(pooled_rows)),
        "eligibility": _counted(pd.DataFrame(map(_eligibility_row, cells))),
        "by_cohort": _counted(pd.DataFrame(cohort_rows)),
    }
    result.tables |= _curves(cells, benefits)
    result.notes = [note for model, own in models.items() for note in _notes(model, own)]
    scales = {scale_of(row["measure"]) for row in pooled_rows}
    result.methods = [describe_pooling(scales, interval)]
    result.methods += [BENEFIT_METHOD] * ("net_benefit" in result.tables)
    cohorts = list(dict.fromkeys(cell.cohort for cell in cells))
    outcomes = {model: own[0].outcome for model, own in models.items()}
    result.facts = {"models": outcomes, "cohorts": cohorts, "interval": interval}
    result.facts |= {"summary_table": "pooled"} if len(models) > 1 else {}
    subject = f"{len(models)} models" if len(models) > 1 else cells[0].model
    result.title = f"Validation of {subject} in {len(cohorts)} cohort{'s' * (len(cohorts) > 1)}"
    return result


def check_any_validated(cells: Sequence[CohortResult]) -> None:
    """Refuse cells that are all left out, with their reasons."""
    if all(cell.reason for cell in cells):
        reasons = " ".join(f"{c.model} in {c.cohort}: {c.reason}" for c in cells[:MOST_NAMED])
        raise PrognosError(f"Nothing can be validated in any cohort. {reasons}")


def by_model(cells: Sequence[CohortResult]) -> dict[str, list[CohortResult]]:
    """Each model's cells."""
    models: dict[str, list[CohortResult]] = {}
    for cell in cells:
        models.setdefault(cell.model, []).append(cell)
    return models


def pool_measure(
    cells: Sequence[CohortResult], measure: str, interval: str
) -> tuple[Estimate, dict[str, float]]:
    """One model's measure over those of the cells that give it, and each cohort's weight."""
    fit = {cell.cohort: cell.estimates[measure] for cell in cells if not _why_not(cell, measure)}
    if cells and not fit:
        reason = f"No cohort gives it. In cohort {cells[0].cohort}: {_why_not(cells[0], measure)}"
        return Estimate.undefined(reason), {}
    return pool_cohorts(fit, scale_of(measure), interval)


def _why_not(cell: CohortResult, measure: str) -> str:
    if measure not in cell.estimates:
        return cell.reason or "It was not reported."
    return why_not_pooled(cell.estimates[measure], scale_of(measure))


def _add_estimates(
    result: Result, model: str, pooled: Estimates, cells: Sequence[CohortResult], *, alone: bool
) -> None:
    if alone:
        result.estimates = pooled
    else:
        result.groups[model] = pooled
    for cell in cells:
        estimates = {
            name: cell.estimates.get(name) or Estimate.undefined(_why_not(cell, name))
            for name in pooled
        }
        result.groups[cell.cohort if alone else f"{model} in {cell.cohort}"] = Estimates(estimates)


def _total(counts: Sequence[int | None]) -> int | None:
    return None if None in counts else sum(filter(None, counts))


def _pooled_row(
    model: str,
    measure: str,
    pooled: Estimate,
    cells: list[CohortResult],
    weights: Mapping[str, float],
) -> dict[str, Any]:
    cells = [cell for cell in cells if cell.cohort in weights]
    low, high = pooled.prediction_interval or (None, None)
    return {
        "model": model,
        "measure": measure,
        "cohorts": len(cells),
        "patients": _total([cell.patients for cell in cells]),
        "events": _total([cell.events for cell in cells]),
        **{name: getattr(pooled, name) for name in ("value", "lower", "upper", "tau2", "i2")},
        "prediction_lower": low,
        "prediction_upper": high,
        "note": pooled.note,
    }


def _cohort_row(cell: CohortResult, measure: str, weights: Mapping[str, float]) -> dict[str, Any]:
    estimate = cell.estimates.get(measure)
    return {
        "model": cell.model,
        "cohort": cell.cohort,
        "measure": measure,
        "patients": cell.patients,
        "events": cell.events,
        **{name: getattr(estimate, name, None) for name in ("value", "se", "lower", "upper")},
        "weight": weights.get(cell.cohort, 0.0),
        "note": _why_not(cell, measure),
    }


def _missing_values(cell: CohortResult) -> str:
    """The measures of a validated cell that stay out of the pooling, each with its reason."""
    reasons: dict[str, list[str]] = {}
    for measure in cell.estimates:
        if reason := _why_not(cell, measure):
            reasons.setdefault(reason, []).append(measure)
    return " ".join(f"Not pooled for {listed(names)}: {why}" for why, names in reasons.items())


def _eligibility_row(cell: CohortResult) -> dict[str, Any]:
    return {
        "model": cell.model,
        "cohort": cell.cohort,
        "validated": not cell.reason,
        "patients": cell.patients,
        "events": cell.events,
        "note": cell.reason or _missing_values(cell),
    }


def _counted(table: pd.DataFrame) -> pd.DataFrame:
    """Counts as whole numbers and the rest as floats, though some cells are empty."""
    texts = ["model", "cohort", "measure", "note", "validated", "cohorts"]
    table = table.astype(dict.fromkeys(table.columns.difference(texts), float))
    whole = table.filter(["patients", "events"]).dropna(axis=1).columns
    return table.astype(dict.fromkeys(whole, int))


def _curves(
    cells: Sequence[CohortResult], benefits: Mapping[str, pd.DataFrame | None]
) -> dict[str, pd.DataFrame]:
    tables = {}
    spreads = [{"model": c.model, "cohort": c.cohort, **c.linear} for c in cells if c.linear]
    if spreads:
        tables["linear_predictor"] = pd.DataFrame(spreads)
    for name in ("net_benefit", *CURVES):
        own = {(c.model, c.cohort): c.tables[name] for c in cells if name in c.tables}
        if own:
            tables[f"cohort_{name}"] = stacked(own, ["model", "cohort"])
    if curves := {model: one for model, one in benefits.items() if one is not None}:
        tables["net_benefit"] = stacked(curves, ["model"])
    return tables


def _notes(model: str, cells: Sequence[CohortResult]) -> list[str]:
    left_out: dict[str, list[str]] = {}
    for cell in cells:
        if cell.reason:
            left_out.setdefault(cell.reason, []).append(cell.cohort)
    notes = [
        f"{model} was not validated in {listed(cohorts, MOST_NAMED)}. {reason}"
        for reason, cohorts in left_out.items()
    ]
    notes += [
        f"{model} in cohort {cell.cohort}. {_missing_values(cell)}"
        for cell in cells
        if _missing_values(cell)
    ]
    alone: dict[str, list[str]] = {}
    for measure in dict.fromkeys(name for cell in cells for name in cell.estimates):
        giving = [cell.cohort for cell in cells if not _why_not(cell, measure)]
        if len(giving) == 1:
            alone.setdefault(giving[0], []).append(measure)
    notes += [
        f"Only cohort {cohort} gives {listed(names)} for {model}, so that is shown and not pooled."
        for cohort, names in alone.items()
    ]
    return notes + _twin_notes(model, cells)


def _twin_notes(model: str, cells: Sequence[CohortResult]) -> list[str]:
    notes = []
    seen: dict[tuple[Any, ...], str] = {}
    for cell in (cell for cell in cells if cell.linear):
        values = (one.value for one in cell.estimates.values())
        figures = (cell.patients, cell.events, *cell.linear.values(), *values)
        if (twin := seen.setdefault(figures, cell.cohort)) != cell.cohort:
            notes.append(
                f"Cohorts {twin} and {cell.cohort} give the very same figures for {model}. If they "
                "are one study, leave one out."
            )
    return notes


def pooled_benefit(cells: Sequence[CohortResult], interval: str) -> pd.DataFrame | None:
    """One model's decision curve, at the thresholds that all its cohorts have."""
    if not cells or not all("net_benefit" in cell.tables for cell in cells):
        return None
    curves = [cell.tables["net_benefit"].set_index("threshold") for cell in cells]
    thresholds = sorted(set.intersection(*(set(curve.index) for curve in curves)))
    if not thresholds:
        return None
    figures = np.array([curve.loc[thresholds, _COLUMNS].to_numpy(float) for curve in curves])
    weights, names = _weights(cells), np.array([cell.cohort for cell in cells])
    rows = []
    for threshold, at in zip(thresholds, figures.swapaxes(0, 1), strict=True):
        known = ~np.isnan(at[:, 0])
        note = f"Without {listed(names[~known])}: no one at this risk is followed to the horizon."
        mean = _mean(at[known], weights[known], interval)
        rows.append((threshold, *mean, int(known.sum()), "" if known.all() else note))
    columns = ["net_benefit", "lower", "upper", "treat_all", "share_treated"]
    return pd.DataFrame(rows, columns=["threshold", *columns, "cohorts", "note"])


def _weights(cells: Sequence[CohortResult]) -> Floats:
    if len(cells) == 1:
        return np.ones(1)
    risk, events = np.array([(cell.observed_risk, cell.events) for cell in cells], dtype=float).T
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
