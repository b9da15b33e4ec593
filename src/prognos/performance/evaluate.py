"""The one evaluation of fixed predictions, which validation, imputation and cohorts repeat."""

from dataclasses import replace

import numpy as np
import pandas as pd

from prognos.data.observed import Observed
from prognos.measures.catalogue import MEASURES, choose_measures
from prognos.measures.predictions import Predictions
from prognos.measures.scored import Scored
from prognos.measures.smooth import DISTANCES
from prognos.performance import tables
from prognos.performance.calibration_band import CurveBootstrap, bootstrap_curve
from prognos.performance.options import Options
from prognos.results.facts import Facts
from prognos.results.result import Estimates, Result

_GROUPED_TESTS = {"hosmer_lemeshow", "greenwood_nam_dagostino", "nam_dagostino"}
_SKIPPED = "No interval: it needs a bootstrap, and resamples is 0."


_SLOPES = {
    "binary": "logistic regression on the log odds of the predicted risk (Cox 1958)",
    "survival": "Cox regression on log(−log(1 − risk)), with Efron's rule for ties",
    "competing": "Fine-Gray regression on log(−log(1 − risk)) (Fine and Gray 1999)",
    "continuous": "linear regression on the prediction",
}


def evaluate(
    observed: Observed, predictions: Predictions, options: Options | None = None
) -> Result:
    """Estimates with intervals, and tables of bounded size, for one row of predictions."""
    options = options or Options()
    options.check_suits(observed.kind)
    scored = Scored(observed, predictions)
    scored.settings = options.settings(scored)
    measures = choose_measures(options.measures, observed.kind)
    result = Result("validation", "Validation")
    result.estimates = Estimates({measure.name: measure.estimate(scored) for measure in measures})
    bootstrap = _add_distance_intervals(scored, result.estimates, options)
    with np.errstate(divide="ignore", invalid="ignore"):
        if options.tables:
            result.tables = _tables(scored, result.estimates, options, bootstrap)
    result.notes = _notes(scored, result)
    result.methods = describe_methods(scored, result, options.resamples if bootstrap else 0)
    result.facts = _facts(scored, result, options)
    return result


def _add_distance_intervals(
    scored: Scored, estimates: Estimates, options: Options
) -> CurveBootstrap | None:
    names = [name for name in DISTANCES if name in estimates and estimates[name].value is not None]
    bootstrap = bootstrap_curve(scored, options) if names and options.resamples else None
    for name in names:
        if bootstrap is None:
            estimates[name] = replace(estimates[name], method="lowess", note=_SKIPPED)
        else:
            estimates[name] = bootstrap.distances[name]
    return bootstrap


def _tables(
    scored: Scored, estimates: Estimates, options: Options, bootstrap: CurveBootstrap | None
) -> dict[str, pd.DataFrame]:
    everything, has_risks = options.measures is None, scored.observed.kind != "continuous"
    made = {}
    if estimates.keys() & DISTANCES:
        made["calibration_curve"] = tables.calibration_curve(scored, bootstrap)
    if everything or options.risk_groups or estimates.keys() & _GROUPED_TESTS:
        made["calibration_groups"] = tables.calibration_groups(scored)
    if (everything and has_risks) or options.cuts is not None:
        made["strata"] = tables.strata(scored, options.cuts)
    if "net_benefit" in estimates or options.thresholds is not None:
        made["net_benefit"] = tables.net_benefit(scored, options.decision_thresholds())
    if everything and has_risks and not scored.obstacle():
        made["roc"] = tables.roc(scored)
    if everything:
        made["risk_distribution"] = tables.risk_distribution(scored)
    return made


def _notes(scored: Scored, result: Result) -> list[str]:
    notes = []
    asked = scored.settings.risk_groups
    if (groups := len(result.tables.get("calibration_groups", range(asked)))) < asked:
        notes.append(
            f"There {'is 1 risk group' if groups == 1 else f'are {groups} risk groups'}, "
            f"not {asked}: patients with equal predictions stay together."
        )
    if "net_benefit" in result and len(result.tables.get("net_benefit", ())) != 1:
        notes.append(
            f"Net benefit is quoted at a threshold of {scored.settings.threshold:g}, the one "
            "nearest the observed risk. The decision curve has the other thresholds."
        )
    return notes


def _facts(scored: Scored, result: Result, options: Options) -> Facts:
    rate = float(scored.observed_mean[0])
    facts: Facts = {
        "observed_risk": None if np.isnan(rate) else rate,
        "mean_risk": float(scored.expected_mean[0]),
        "resamples": int(options.resamples),
        "seed": int(options.seed),
    }
    if "net_benefit" in result:
        facts["net_benefit_threshold"] = scored.settings.threshold
    return facts


def describe_methods(scored: Scored, result: Result, resamples: int) -> list[str]:
    """One sentence for each family of figures that the result holds."""
    sentences = [
        _censoring(scored),
        _discrimination(scored, result),
        _recalibration(scored, result),
        _curve(result, resamples),
        _tests(result),
    ]
    if "strata" in result.tables:
        sentences.append("Likelihood ratios of risk strata have log-scale intervals (Simel 1991).")
    if "net_benefit" in result or "net_benefit" in result.tables:
        sentences.append(
            "Net benefit is that of treating patients whose risk is at or above the threshold "
            "(Vickers and Elkin 2006)."
        )
    return [sentence for sentence in sentences if sentence]


def _censoring(scored: Scored) -> str:
    observed = scored.observed
    if not observed.is_time_to_event:
        return ""
    curve = "Aalen-Johansen" if observed.kind == "competing" else "Kaplan-Meier"
    return (
        f"Performance was measured at the horizon, {observed.horizon:g}, without later follow-up. "
        f"Observed risks are {curve} estimates, and patients were weighted by their inverse chance "
        "of being uncensored, estimated from these data (Graf 1999)."
    )


def _discrimination(scored: Scored, result: Result) -> str:
    kind = scored.observed.kind
    names = {
        "auc": "the time-dependent AUC (Blanche 2013)",
        "harrell_c": "Harrell's C (Harrell 1982)",
        "uno_c": "Uno's C (Uno 2011)",
    }
    if kind == "binary":
        names = dict.fromkeys(("auc", "harrell_c"), "the AUC, or C statistic (DeLong 1988)")
    elif kind == "competing":
        names["harrell_c"] = "Harrell's C for competing risks (Wolbers 2009)"
    used = list(dict.fromkeys(text for name, text in names.items() if name in result))
    if not used:
        return ""
    return f"Discrimination was measured by {_joined(used)}, with logit-scale 95% intervals."


def _recalibration(scored: Scored, result: Result) -> str:
    sentences = []
    if "calibration_slope" in result:
        sentences.append(f"The calibration slope comes from {_SLOPES[scored.observed.kind]}.")
    if "calibration_in_the_large" in result:
        sentences.append(
            "Calibration in the large is the shift of the linear predictor that makes the mean "
            "prediction equal the observed."
        )
    return " ".join(sentences)


def _curve(result: Result, resamples: int) -> str:
    if not result.estimates.keys() & DISTANCES:
        return ""
    intervals = f", with intervals from {resamples:,} bootstrap resamples" if resamples else ""
    return (
        "The calibration curve is a lowess smooth (span 2/3), summarised by its distance from the "
        f"diagonal (Austin and Steyerberg 2019){intervals}."
    )


def _tests(result: Result) -> str:
    tests = [MEASURES[name] for name in result.estimates if MEASURES[name].is_test]
    used = [f"the {test.label} ({test.source})" for test in tests]
    return f"Calibration was tested by {_joined(used)}." if used else ""


def _joined(items: list[str]) -> str:
    return " and ".join(filter(None, [", ".join(items[:-1]), items[-1]]))
