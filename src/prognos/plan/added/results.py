"""The tables, estimates and methods of a study of new predictors."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

from prognos.measures.intervals import Z
from prognos.numerics.arrays import Floats
from prognos.options.plan import ADDED_MEASURES
from prognos.plan.added.baseline import Base
from prognos.plan.added.exact import shares_between
from prognos.plan.added.scenario_measures import NewPredictors, Scoring, likelihood_ratios
from prognos.plan.repeats import Summary, simulated_estimate
from prognos.plan.weighted import linear_edges
from prognos.results.estimate import Estimate
from prognos.results.facts import Facts
from prognos.results.result import Estimates, Result

Summaries = dict[str, Summary]
REPORTED = ("auc", "delta_auc", *ADDED_MEASURES[1:], "low_risk_share", "high_risk_share")
WITHHELD = "Over 10% of the fitted models separated, so it cannot be corrected for optimism."
_EXACT = "Measures were computed exactly, from the distribution of risk in a very large cohort."
_BINS = 100


def result(
    base: Base,
    scenarios: Sequence[NewPredictors],
    scoring: Scoring,
    rows: list[Summaries],
    simulation: Facts | None = None,
) -> Result:
    """`scenarios` and `rows` start with the base model, which is scenario 0."""
    tables = {"scenarios": _scenarios(scenarios, rows, bool(simulation))}
    if "stratum_cases" in rows[0]:
        cases, controls = _stack(rows, "stratum_cases"), _stack(rows, "stratum_controls")
        size = simulation["cohort_size"] if simulation else None
        tables["strata"] = stratum_table(scoring.cuts, cases, controls, size)
    if "decision_curve" in rows[0]:
        tables["net_benefit"] = _decision_curves(scoring.thresholds, rows, base.event_rate)
    tables["risk_distribution"] = _risk_distributions(base, scenarios, scoring)
    labels = ["base", *(added.describe() for added in scenarios[1:])]
    groups = {
        label: _estimates(row, bool(simulation)) for label, row in zip(labels, rows, strict=True)
    }
    facts = base.facts | scoring.facts() | {"scenarios": labels} | (simulation or Facts())
    answer = Result(
        "added_predictors",
        "What new predictors would add",
        groups=groups,
        tables=tables,
        notes=_notes(base, scoring, simulation),
        methods=[base.method, *methods(scenarios[1], simulation), _definitions(scoring)],
        facts=facts | {"summary_table": "scenarios"},
    )
    if len(scenarios) == 2:
        answer.estimates = groups.pop(labels[1])
        answer.title = f"Adding {labels[1]}"
        apparent = {name: rows[1].get(f"{name}_apparent") for name in REPORTED}
        answer.apparent = _estimates({name: row for name, row in apparent.items() if row}, True)
        del answer.facts["summary_table"]
    return answer


def _estimates(row: Summaries, simulated: bool) -> Estimates:
    def estimate(summary: Summary) -> Estimate:
        if simulated:
            return simulated_estimate(float(summary.mean), float(summary.se), WITHHELD)
        return Estimate(float(summary.mean), method="exact")

    return Estimates({name: estimate(row[name]) for name in REPORTED if name in row})


def settings(scenarios: Sequence[NewPredictors]) -> pd.DataFrame:
    """A row for each scenario, with what defines it."""
    names = ["count", "prevalence", "odds_ratio", "correlation"]
    return pd.DataFrame(scenarios)[names].astype(dict.fromkeys(names[1:], float))


def _scenarios(
    scenarios: Sequence[NewPredictors], rows: list[Summaries], simulated: bool
) -> pd.DataFrame:
    """The scenarios asked for. The base model's figures are `result[measure, "base"]`."""
    records = []
    for row in rows[1:]:
        record: dict[str, Any] = {}
        for name in (name for name in REPORTED if name in row):
            columns = row[name].columns(name) if simulated else {name: row[name].mean}
            if f"{name}_apparent" in row:
                columns[f"{name}_apparent"] = row[f"{name}_apparent"].mean
            record |= {column: float(value) for column, value in columns.items()}
        if withheld := [name for name in ADDED_MEASURES if np.isnan(record.get(name, 0))]:
            record["note"] = f"{', '.join(withheld)}: {WITHHELD}"
        records.append(record)
    table = pd.concat([settings(scenarios[1:]), pd.DataFrame(records)], axis=1)
    table.insert(0, "scenario", range(1, len(rows)))
    return table.fillna({"note": ""})


def stratum_table(cuts: Floats, cases: Floats, controls: Floats, size: int | None) -> pd.DataFrame:
    """Strata from rows of shares. Given a `size`, with the interval that such a study would get."""
    ratios = likelihood_ratios(cases, controls)
    columns: dict[str, Any] = {"share": cases + controls}
    with np.errstate(all="ignore"):
        columns["observed_risk"] = np.where(np.isnan(ratios), np.nan, cases / (cases + controls))
        columns["likelihood_ratio"] = ratios
        if size:
            variance = sum(1 / part - 1 / part.sum(-1, keepdims=True) for part in (cases, controls))
            factor = np.exp(Z * np.sqrt(np.where(np.isfinite(variance), variance, np.nan) / size))
            columns |= {"likelihood_ratio_lower": ratios / factor}
            columns |= {"likelihood_ratio_upper": ratios * factor}
    columns["note"] = np.where(np.isnan(ratios), "No one has such a risk.", "")
    texts = [f"{100 * cut:g}%" for cut in cuts]
    inner = [f"{low} to <{high}" for low, high in pairwise(texts)]
    return _by_scenario({"stratum": [f"<{texts[0]}", *inner, f"≥{texts[-1]}"]}, columns)


def _decision_curves(thresholds: Floats, rows: list[Summaries], event_rate: float) -> pd.DataFrame:
    columns = {"net_benefit": _stack(rows, "decision_curve")}
    errors = np.array([row["decision_curve"].se for row in rows])
    if np.isfinite(errors).any():
        columns["net_benefit_se"] = errors
    table = _by_scenario({"threshold": thresholds}, columns)
    return table.assign(treat_all=(event_rate - table["threshold"]) / (1 - table["threshold"]))


def _risk_distributions(
    base: Base, scenarios: Sequence[NewPredictors], scoring: Scoring
) -> pd.DataFrame:
    """The exact share in each band of risk, leaving out the bands that hold next to no one."""
    step = min(10.0 ** np.floor(np.log10(scoring.distinct[1] / 10)), 1 / _BINS)
    edges = np.union1d((step * np.arange(1, _BINS)).round(12), scoring.distinct)
    shares = [shares_between(base, added, linear_edges(edges)).sum(axis=0) for added in scenarios]
    limits = {"risk_from": np.r_[0, edges], "risk_to": np.r_[edges, 1]}
    table = _by_scenario(limits, {"share": np.array(shares)})
    return table[table["share"] > 1e-6].reset_index(drop=True)


def _stack(rows: list[Summaries], name: str) -> Floats:
    return np.array([row[name].mean for row in rows])


def _by_scenario(keys: dict[str, Any], columns: dict[str, Any]) -> pd.DataFrame:
    """A long table from arrays of shape (scenarios, keys)."""
    scenarios, width = next(iter(columns.values())).shape
    return pd.DataFrame(
        {"scenario": np.arange(scenarios).repeat(width)}
        | {name: np.tile(values, scenarios) for name, values in keys.items()}
        | {name: values.ravel() for name, values in columns.items()}
    )


def _notes(base: Base, scoring: Scoring, simulation: Facts | None) -> list[str]:
    notes = [] if simulation and simulation["own_patients"] else list(base.notes)
    low, high = scoring.distinct
    if "distinct_share" in scoring.measures and not low < base.event_rate < high:
        notes.append(
            f"The event rate, {base.event_rate:.1%}, is itself outside {100 * low:g}% to "
            f"{100 * high:g}%, so an average risk counts as clinically distinct. Set distinct and "
            "cuts to the risks that would change care."
        )
    if simulation:
        notes.append(
            f"Figures are means over {simulation['repeats']:,} simulated cohorts of "
            f"{simulation['cohort_size']:,} patients, and intervals show Monte Carlo error. The "
            "table of scenarios gives the spread between cohorts."
        )
        if simulation["separated"]:
            notes.append(
                f"In up to {simulation['separated']:.1%} of a scenario's repeats a predictor "
                "separated the outcome. Those fits were scored by their limiting predictions."
            )
    return notes


def methods(added: NewPredictors, simulation: Facts | None = None) -> list[str]:
    """How the new predictors were defined, and the figures found."""
    kind = "binary, with the stated overall prevalence and univariable odds ratio"
    if added.prevalence is None:
        kind = "normal within cases and controls, with the stated univariable odds ratio per SD"
    predictors = (
        f"New predictors were {kind}. Given the outcome, they were independent of the base "
        "model's predictors (Schummers 2016)."
    )
    if not simulation:
        return [predictors, _EXACT]
    drawn = "the new predictors were drawn for the development's"
    if not simulation["own_patients"]:
        drawn = "a cohort was drawn of"
    route = (
        f"In each of {simulation['repeats']:,} repeats, {drawn} {simulation['cohort_size']:,} "
        "patients, and the logistic model was refitted."
    )
    if simulation["resamples"]:
        route += (
            " AUC, R² and net benefit were corrected for optimism: their mean fall when models "
            f"fitted to {simulation['resamples']:,} simulated cohorts were scored in new ones."
        )
    return [predictors, route]


def _definitions(scoring: Scoring) -> str:
    low, high = 100 * scoring.distinct
    return (
        f"A risk below {low:g}% or of at least {high:g}% was clinically distinct, and a stratum "
        f"with a likelihood ratio below {scoring.informative[0]:g} or above "
        f"{scoring.informative[1]:g} informative. Net benefit is at a threshold of "
        f"{100 * scoring.threshold:g}%."
    )
