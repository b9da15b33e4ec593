"""`validate_cohorts`: every model in every cohort that can validate it, and pooled."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import pandas as pd

from prognos.cohorts.candidates import Candidate, candidates_of
from prognos.cohorts.cohort_result import measures_to_pool
from prognos.cohorts.combine import combine
from prognos.cohorts.comparisons import add_comparisons
from prognos.cohorts.meta_analysis import INTERVALS
from prognos.cohorts.probast import add_probast, probast_table
from prognos.cohorts.tables import Site, read_sites
from prognos.cohorts.within import Findings, plan_for, validate_site
from prognos.data.checksum import combined, digest_of_rows
from prognos.data.columns import labels_of
from prognos.data.outcomes import Outcome
from prognos.errors import PrognosError, check_choice, listed
from prognos.measures.catalogue import MEASURES
from prognos.missing.required_values import RequiredValues
from prognos.missing.rules import AssumeNormal, Impute, Imputed, Missing, check_missing
from prognos.parallel.workers import Progress
from prognos.performance.options import Options
from prognos.results.result import Result
from prognos.results.tables import stacked


def validate_cohorts(
    data: Any,
    outcome: Outcome,
    *models: Any,
    cohort: str | None = None,
    outcomes: Mapping[str, Outcome] | None = None,
    harmonise: Any = None,
    subgroup: str | None = None,
    probast: Any = None,
    interval: str = "hartung_knapp",
    percent: bool = False,
    missing: Missing = "refuse",
    measures: Any = None,
    thresholds: Any = None,
    resamples: int = 200,
    seed: int = 0,
    jobs: int | None = None,
    progress: Progress | bool | None = None,
) -> Result:
    """Validate models in several cohorts, and pool each measure by random effects (Snell 2020).

    `data` is one table whose column `cohort` names the cohorts, or {name: table}. `models` are
    models, columns of risks, or a {name: model} dict; `outcomes` gives, by name, those that do not
    predict `outcome`. `harmonise` is a `Harmonise` for all cohorts, or {cohort: Harmonise}, where
    "*" holds the rules that follow each cohort's own. `subgroup` is a condition that narrows the
    whole analysis. `probast` is {cohort: {domain: answers}}. `missing` applies within each cohort.
    `percent` declares that the columns of risks run from 0 to 100.

    With one model, `result[measure]` is pooled and `result[measure, cohort]` is one cohort's. With
    several, ask for `result[measure, model]` and `result[measure, "model in cohort"]`. The table
    "eligibility" says what could be validated where, and why not.
    """
    check_choice("interval", interval, INTERVALS)
    missing = _within_cohorts(missing, cohort)
    candidates = candidates_of(models, outcome, outcomes, percent)
    shared = Options(
        thresholds=thresholds, resamples=resamples, seed=seed, jobs=jobs, progress=progress
    )
    options = {one.outcome: _options_for(one.outcome, measures, shared) for one in candidates}
    sites = read_sites(data, cohort, *_columns(candidates, missing), harmonise, subgroup)
    risk_of_bias = probast_table(probast, [site.name for site in sites])
    plans = [plan_for(site, candidates, missing) for site in sites]
    found = {plan.site.name: validate_site(plan, missing, options) for plan in plans}

    cells = [findings.cells[one.name] for one in candidates for findings in found.values()]
    result = combine(cells, interval)
    result.methods[:0] = _methods(options, found, missing)
    add_comparisons(result, cells, interval, {name: one.differences for name, one in found.items()})
    _add_participants(result, sites, found, missing)
    add_probast(result, risk_of_bias)
    result.title += f", in the subgroup {subgroup}" if subgroup else ""
    labels = {name: text for site in sites for name, text in labels_of(site.source).items()}
    result.facts |= {"subgroup": subgroup, "seed": seed, "labels": labels}
    result.facts["outcome_kind"] = outcome.kind
    result.facts["checksum"] = combined({site.name: digest_of_rows(site.columns) for site in sites})
    return result


def _within_cohorts(missing: Missing, cohort: str | None) -> Missing:
    check_missing(missing)
    if isinstance(missing, Imputed) or (isinstance(missing, Impute) and missing.stacked):
        raise PrognosError(
            "validate_cohorts imputes within each cohort itself.",
            remedy="Give the data with their gaps and missing=Impute(); or validate each cohort's "
            "own imputations, and pool those results.",
        )
    return (
        replace(missing, by=None)
        if isinstance(missing, Impute) and missing.by == cohort
        else missing
    )


def _options_for(outcome: Outcome, measures: Any, shared: Options) -> Options:
    options = replace(shared, measures=measures_to_pool(measures, outcome.kind))
    options.check_suits(outcome.kind)
    if "net_benefit" in options.measures and len(options.decision_thresholds()) != 1:
        raise PrognosError(
            "To pool net_benefit as a measure, give one threshold in thresholds. The pooled "
            "decision curve is there without it, as the table 'net_benefit'."
        )
    return options


def _columns(candidates: Sequence[Candidate], missing: Missing) -> tuple[list[str], list[str]]:
    """The columns to read, and those whose absence from every cohort would be a slip."""
    needs = RequiredValues([one.outcome for one in candidates], [one.source for one in candidates])
    helping: list[str] = []
    named: list[str] = list(missing.values) if isinstance(missing, AssumeNormal) else []
    if isinstance(missing, Impute):
        helping = [*missing.auxiliary, *filter(None, [missing.by])]
        named = [*missing.scales, *(() if isinstance(missing.methods, str) else missing.methods)]
    wanted = list(dict.fromkeys([*needs.names, *helping]))
    for name in named:
        check_choice("A column named in the rule for missing values", name, wanted)
    risks = [one.source for one in candidates if isinstance(one.source, str)]
    return wanted, [*needs.outcome_columns, *risks, *helping]


def _methods(
    options: Mapping[Outcome, Options], found: Mapping[str, Findings], missing: Missing
) -> list[str]:
    names = dict.fromkeys(name for one in options.values() for name in one.measures)
    measures = "; ".join(f"{MEASURES[name].label} ({MEASURES[name].source})" for name in names)
    methods = [
        "A model was validated in each cohort that had measured all its predictors, had at least "
        "two events and gave it varying predictions (Snell 2020).",
        f"These measures were estimated in each cohort: {measures}.",
    ]
    cohorts_of: dict[str, list[str]] = {}
    for name, findings in found.items():
        for sentence in dict.fromkeys(findings.report.methods):
            cohorts_of.setdefault(sentence, []).append(name)
    if cohorts_of and isinstance(missing, Impute):
        methods.append("Each cohort was imputed on its own, and all models share its imputations.")
    methods += [f"In {listed(cohorts, 30)}: {text}" for text, cohorts in cohorts_of.items()]
    return [*methods, *dict.fromkeys(text for one in found.values() for text in one.methods)]


def _add_participants(
    result: Result, sites: Sequence[Site], found: Mapping[str, Findings], missing: Missing
) -> None:
    """Who was supplied and eligible, what the rules changed, and the gaps in each cohort."""
    accounts = {name: findings.report for name, findings in found.items()}
    incomplete = {
        n: one.facts.get("missing", {}).get("incomplete", 0) for n, one in accounts.items()
    }
    result.tables["cohorts"] = pd.DataFrame(
        {
            "cohort": site.name,
            "supplied": site.supplied,
            "eligible": len(site.rows),
            "incomplete": incomplete[site.name],
            "models": sum(not cell.reason for cell in found[site.name].cells.values()),
        }
        for site in sites
    )
    if changes := {site.name: pd.DataFrame(site.changes) for site in sites if site.changes}:
        table = result.tables["harmonisation"] = stacked(changes, ["cohort"])
        result.notes.append(
            f"Harmonisation filled {table['filled'].sum():,} values, changed "
            f"{table['changed'].sum():,}, emptied {table['emptied'].sum():,} and left out "
            f"{table['left_out'].sum():,} rows. The table of harmonisation has each rule's part."
        )
    for name in dict.fromkeys(name for report in accounts.values() for name in report.tables):
        own = {key: one.tables[name] for key, one in accounts.items() if name in one.tables}
        result.tables[f"cohort_{name}"] = stacked(own, ["cohort"])
    for name, findings in found.items():
        said = findings.report.notes if incomplete[name] else []
        result.notes += [f"In cohort {name}: {note}" for note in said]
    result.notes += _cautions(found)
    if missing == "complete_cases" and (
        missing_values := {n: k for n, k in incomplete.items() if k}
    ):
        counts = listed(f"up to {count:,} in {name}" for name, count in missing_values.items())
        result.notes.append(f"Each model leaves out the rows that lack a value it needs: {counts}.")


def _cautions(found: Mapping[str, Findings]) -> list[str]:
    """Each note on a model once, with the cohorts that it concerns."""
    cohorts_of: dict[tuple[str, str], list[str]] = {}
    for name, findings in found.items():
        for said in findings.notes:
            cohorts_of.setdefault(said, []).append(name)
    return [
        f"{model} in cohort{'s' * (len(names) > 1)} {listed(names, len(names))}: {note}"
        for (model, note), names in cohorts_of.items()
    ]
