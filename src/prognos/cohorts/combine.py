"""The results of all models in all cohorts become one result, whoever computed them.

In pooled net benefit a cohort has one weight at all thresholds, for the model and for treating all.
Weights from each threshold's own standard error would favour the cohorts where few are treated, and
would set the model against treating all in a different mix of cohorts.
"""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import logit, stdtrit

from prognos.cohorts.cohort_result import CURVES, CohortResult
from prognos.cohorts.tables import naming
from prognos.data.columns import Categories, as_frame, level_name, read_columns
from prognos.data.declarations import as_list
from prognos.data.missing_values import check_filled
from prognos.errors import PrognosError, bad_column, check_choice, listed
from prognos.measures.catalogue import MEASURES, scale_of
from prognos.measures.intervals import SCALES, Scale, Z, wald_interval
from prognos.numerics.arrays import Floats
from prognos.numerics.random_effects import random_effects, scatter_error
from prognos.options.cohorts import MetaAnalyse
from prognos.options.declaration import verb
from prognos.results.estimate import Estimate
from prognos.results.result import Estimates, Result
from prognos.results.tables import stacked

MOST_NAMED = 6  # cohorts in one note; the tables name them all
BENEFIT_METHOD = (
    "Net benefit (Vickers 2006) was averaged over cohorts with the same weights at every "
    "threshold: those of a random-effects meta-analysis of the observed risk on the logit scale."
)
_COLUMNS = ["net_benefit", "se", "treat_all", "share_treated", "lower", "upper"]


FEWEST_TO_PREDICT = 5

# Of a mean over cohorts.
INTERVALS = {
    "hartung_knapp": "Hartung-Knapp interval, its standard error never below the ordinary one",
    "hksj": "Hartung-Knapp-Sidik-Jonkman interval",
}
POOLABLE = (*(name for name, measure in MEASURES.items() if not measure.is_test), "other")
_SYNONYMS = {"study": "cohort", "estimate": "value", "n": "patients"}
_SMALLEST, _LARGEST = 1e-50, 1e50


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


@verb(MetaAnalyse)
def meta_analyse(call: MetaAnalyse) -> Estimate:
    measure = _check_measure(call.measure)
    precisions = {"se": call.ses, "lower": call.lower, "upper": call.upper}
    given = {name: figures for name, figures in precisions.items() if figures is not None}
    if not hasattr(call.estimates, "columns"):
        table = _side_by_side({"value": call.estimates} | given)
    elif given:
        raise PrognosError(
            "A table holds its own se, or lower and upper.", remedy="Give nothing beside it."
        )
    else:
        table = _estimates_frame(call.estimates)
    estimates = _published_estimates(table, measure, call.se_scale)
    return pool_cohorts(estimates, scale_of(measure), call.interval)[0]


def pool_cohorts(
    estimates: Mapping[str, Estimate], scale: Scale, interval: str
) -> tuple[Estimate, dict[str, float]]:
    """The pooled estimate and each cohort's weight. Every estimate must be fit to pool.

    The prediction interval is that of Higgins, Thompson and Spiegelhalter (2009).
    """
    count = len(estimates)
    if not count:
        return Estimate.undefined("No cohort gives an estimate."), {}
    if count == 1:
        [(name, alone)] = estimates.items()
        return replace(alone, note=f"Not pooled: this is cohort {name} alone."), {name: 1.0}
    there, back, slope = SCALES[scale]
    values, ses = np.array([(own.value, own.se) for own in estimates.values()], dtype=float).T
    fit = random_effects(there(values), (ses * slope(values)) ** 2)
    se = fit.scatter_se if interval == "hksj" else max(fit.scatter_se, fit.se)

    def around(error: float, df: int) -> Floats:
        return back(fit.mean + np.array([-error, error]) * stdtrit(df, 0.975))

    with np.errstate(over="ignore"):
        lower, upper = around(se, count - 1)
        low, high = around(np.sqrt(fit.tau2 + se**2), count - 2).tolist()
    on_scale = "" if scale == "identity" else f" on the {scale} scale"
    pooled = Estimate(
        back(fit.mean),
        se / slope(back(fit.mean)),
        lower,
        upper,
        method=f"REML over {count} cohorts{on_scale}; {INTERVALS[interval]}",
        tau2=fit.tau2,
        i2=fit.i2,
        prediction_interval=(low, high) if count >= FEWEST_TO_PREDICT else None,
    )
    return pooled, dict(zip(estimates, fit.weights.tolist(), strict=True))


def why_not_pooled(estimate: Estimate, scale: Scale) -> str:
    """Why a cohort's estimate cannot enter a meta-analysis, or ''."""
    if estimate.value is None:
        return estimate.note
    if scale != "identity" and not 0 < estimate.value < (1 if scale == "logit" else np.inf):
        return f"It is exactly {estimate.value:g}, which has no {scale}."
    if estimate.se is None or not 0 < estimate.se < np.inf:
        return "Its standard error cannot be estimated."
    return ""


def describe_pooling(scales: set[Scale], interval: str) -> str:
    """The sentences for the methods."""
    words = {"logit": "C on the logit scale", "log": "ratios on the log scale"}
    on_scales = " and ".join(text for scale, text in words.items() if scale in scales)
    floor = "" if interval == "hksj" else ", the standard error never below the ordinary one"
    return (
        "Each measure was pooled over cohorts by random-effects meta-analysis with REML"
        f"{f', {on_scales} (Snell 2018)' if on_scales else ''}. Confidence intervals are Hartung-"
        f"Knapp's (Hartung 2001){floor}. Heterogeneity is given as τ² and I² (Higgins 2002) and, "
        f"from {FEWEST_TO_PREDICT} cohorts up, as a 95% prediction interval (Higgins 2009)."
    )


def _check_measure(measure: str | None) -> str:
    """Refuse a measure that is not named, since its scale would have to be guessed."""
    if measure is None:
        raise PrognosError(
            "Say which measure these estimates are of, since C is pooled on the logit scale and "
            "O/E on the log scale.",
            remedy=f"Choose measure from: {listed(POOLABLE, 40)}.",
        )
    check_choice("measure", measure, POOLABLE)
    return measure


def _estimates_frame(table: Any) -> pd.DataFrame:
    """A table of estimates under our names for its columns, with every cohort named."""
    frame = as_frame(table).rename(columns=lambda name: name.strip().lower())
    frame = frame.rename(columns={k: v for k, v in _SYNONYMS.items() if v not in frame})
    precise = "se" in frame or {"lower", "upper"} <= set(frame)
    if "value" not in frame or not precise or frame.columns.has_duplicates:
        raise PrognosError(
            "A table of estimates needs the columns cohort, value, and either se or lower and "
            f"upper, each once. This one has: {listed(frame.columns, 20)}."
        )
    if "cohort" not in frame:
        frame["cohort"] = np.arange(1, len(frame) + 1)
    for name in frame.columns.intersection(["cohort", "model", "measure"]):
        check_filled(name, frame[name].isna().to_numpy())
        frame[name] = list(map(level_name, frame[name]))
    return frame


def _published_estimates(table: pd.DataFrame, measure: str, se_scale: str) -> dict[str, Estimate]:
    """Each cohort's estimate, with a standard error on the value's own scale."""
    scale = scale_of(measure)
    check_choice(f"For {measure}, se_scale", se_scale, dict.fromkeys(["value", scale, "pooling"]))
    table = table[table["measure"] == measure] if "measure" in table else table
    if table.empty:
        raise PrognosError(f"There is no estimate of {measure} to pool.")
    if twice := [name for name, count in Counter(table["cohort"]).items() if count > 1]:
        raise PrognosError(
            f"Cohort {listed(twice)} has more than one estimate of {measure}.",
            remedy="Keep one for each.",
        )
    estimates = {}
    for name, *values in table.reindex(columns=["cohort", "value", "se", "lower", "upper"]).values:
        try:
            numbers = [_number(value) for value in values]
            estimates[name] = _estimate(numbers, measure, se_scale != "value")
        except PrognosError as error:
            raise PrognosError(
                f"In cohort {name}, {error}.", remedy="Correct it, or leave that cohort out."
            ) from None
    return estimates


def _side_by_side(given: dict[str, Any]) -> pd.DataFrame:
    """Lists line up by position; dicts and Series must name the same cohorts in the same order."""
    if "se" not in given and not {"lower", "upper"} <= given.keys():
        raise PrognosError("Give the standard errors as ses, or the 95% limits lower and upper.")
    columns, namings = {}, []
    for key, figures in given.items():
        if isinstance(figures, Mapping | pd.Series):
            namings.append(list(figures.keys()))
        columns[key] = list(figures.values()) if isinstance(figures, Mapping) else as_list(figures)
    if len({len(column) for column in columns.values()}) > 1:
        lengths = listed(f"{len(column)} of {key}" for key, column in columns.items())
        raise PrognosError(f"Give one of each for every cohort, not {lengths}.")
    if any(names != namings[0] for names in namings):
        raise PrognosError(
            "The estimates and their precisions do not name the same cohorts in the same order.",
            remedy="Put them in one table.",
        )
    places = list(range(len(columns["value"])))
    names = namings[0] if namings and namings[0] != places else [place + 1 for place in places]
    return pd.DataFrame({"cohort": list(map(level_name, names)), **columns}, dtype=object)


def _number(value: Any) -> float:
    try:
        return np.nan if value is None or value is pd.NA else float(value)
    except (TypeError, ValueError):
        raise PrognosError(f"{value!r:.40} is not a number") from None


def _estimate(numbers: list[float], measure: str, se_is_transformed: bool) -> Estimate:
    value, se, lower, upper = numbers
    scale = scale_of(measure)
    there, _, slope = SCALES[scale]
    _check_range("the estimate", value, scale)
    has_limits = not np.isnan([lower, upper]).any()
    if has_limits and not (lower <= value <= upper and lower < upper):
        raise PrognosError(f"the limits {lower:g} to {upper:g} do not enclose {value:g}")
    if not np.isnan(se):
        method = "published standard error"
        if not _SMALLEST < se < _LARGEST:
            raise PrognosError(f"the standard error is {se:g}, but must be above 0 and finite")
        se = se / slope(value) if se_is_transformed else se
    elif has_limits:
        _check_range("the lower limit", lower, scale)
        _check_range("the upper limit", upper, scale)
        method = "standard error from the published interval"
        se = (there(upper) - there(lower)) / (2 * Z) / slope(value)
    else:
        raise PrognosError("there is neither a standard error nor an interval")
    with np.errstate(over="ignore"):
        estimate = replace(wald_interval(value, se, scale, method), se=se)
    return replace(estimate, lower=lower, upper=upper) if has_limits else estimate


def _check_range(what: str, number: float, scale: Scale) -> None:
    if np.isnan(number):
        raise PrognosError(f"{what} is missing")
    low, high, words = {
        "identity": (-_LARGEST, _LARGEST, "be finite"),
        "log": (_SMALLEST, _LARGEST, "be above 0 to be pooled on the log scale"),
        "logit": (_SMALLEST, 1, "lie between 0 and 1 to be pooled on the logit scale"),
    }[scale]
    if not low < number < high:
        raise PrognosError(f"{what} is {number:g}, but must {words}")


def published_results(table: Any, measures: Any, se_scale: str) -> list[CohortResult]:
    """One result for each model and cohort. `measures` picks rows, or names the only one."""
    frame = _estimates_frame(table)
    named = as_list(measures)
    if "measure" not in frame:
        if len(named) != 1:
            raise PrognosError(
                "Say which measure the table holds: add a column measure, or name one as measures, "
                "such as auc, calibration_slope or oe_ratio."
            )
        frame["measure"] = named[0]
    if "model" not in frame:
        frame["model"] = "the model"
    for name in named:
        if _check_measure(name) not in set(frame["measure"]):
            raise PrognosError(
                f"The table has no estimate of {name}.", remedy="Leave it out of measures."
            )
    frame = frame.assign(**{name: _counts(frame, name) for name in ("patients", "events")})
    frame = frame[frame["measure"].isin(named)] if named else frame
    if frame.empty:
        raise PrognosError("The table of estimates has no rows.")
    return [
        entry
        for model, rows in frame.groupby("model", sort=False)
        for entry in _model_results(str(model), rows, se_scale)
    ]


def _counts(frame: pd.DataFrame, name: str) -> Any:
    if name not in frame:
        return np.nan
    column = read_columns(frame, [name])[name]
    if isinstance(column, Categories) or (column < 0).any():
        raise bad_column(name, "must hold counts, or be left out.")
    return column


def _model_results(model: str, rows: pd.DataFrame, se_scale: str) -> list[CohortResult]:
    estimates = {cohort: Estimates() for cohort in rows["cohort"]}
    for measure in map(_check_measure, dict.fromkeys(rows["measure"])):
        with naming(f"the {measure} of {model}"):
            found = _published_estimates(rows, measure, se_scale)
        for cohort, estimate in found.items():
            estimates[cohort][measure] = estimate
    counts = rows.groupby("cohort")[["patients", "events"]].first()
    entries = []
    for cohort, own in estimates.items():
        patients, events = (None if np.isnan(n) else int(n) for n in counts.loc[cohort].to_numpy())
        entries.append(CohortResult(model, cohort, "", patients, events, estimates=own))
    return entries
