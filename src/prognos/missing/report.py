"""One run of multiple imputation on a whole data set, with the report of what was done."""

from dataclasses import dataclass, field, replace
from typing import TypeVar

import pandas as pd

from prognos.data.columns import Columns
from prognos.data.outcomes import TimeToEvent
from prognos.errors import check_count, listed
from prognos.missing.diagnostics import imputed_distribution, missing_value_tables, trace_table
from prognos.missing.imputations import ImputedValues
from prognos.missing.imputer import Draw, Imputer, Sampler
from prognos.models.fill_in import MissingValues
from prognos.numerics.arrays import Floats
from prognos.numerics.draws import Purpose, stream
from prognos.parallel.workers import Progress, run_tasks
from prognos.results.facts import Facts, MissingFacts
from prognos.results.result import Result

SomeResult = TypeVar("SomeResult", bound=Result)

TRACED = 10
_METHOD_WORDS = {
    "pmm": "predictive mean matching with five donors",
    "linear": "linear regression",
    "logistic": "logistic regression",
    "multinomial": "multinomial regression",
}


@dataclass
class MissingDataReport:
    """What a result says about the missing data."""

    notes: list[str] = field(default_factory=list)
    methods: list[str] = field(default_factory=list)
    tables: dict[str, pd.DataFrame] = field(default_factory=dict)
    facts: Facts = field(default_factory=Facts)

    def added_to(self, result: SomeResult) -> SomeResult:
        """The result with this report. Missing values are dealt with first, and so described."""
        return replace(
            result,
            notes=list(dict.fromkeys([*result.notes, *self.notes])),
            methods=[*self.methods, *result.methods],
            tables=result.tables | self.tables,
            facts=result.facts | self.facts,
        )


def report_missing_values(
    rule: str, columns: Columns, missing_values: MissingValues
) -> MissingDataReport:
    """The tables and facts that every rule for missing values reports."""
    if not missing_values:
        return MissingDataReport(facts={"missing": {"rule": rule, "incomplete": 0}})
    tables = missing_value_tables(columns, missing_values)
    patients = tables["missing_by_patient"]["patients"]
    facts = MissingFacts(rule=rule, incomplete=int(patients[1:].sum()), rows=int(patients.sum()))
    return MissingDataReport(tables=tables, facts={"missing": facts})


def run_imputer(
    imputer: Imputer, seed: int, jobs: int | None, progress: Progress | bool | None
) -> tuple[ImputedValues, MissingDataReport]:
    """All `m` imputations of the whole data set."""
    check_count("seed", seed)
    rule, sampler = imputer.rule, imputer.sampler()
    traces = []

    def keep(answer: tuple[Draw, dict[str, Floats]]) -> Draw:
        traces.append(answer[1])
        return answer[0]

    answers = run_tasks(
        _draw, (sampler, seed), range(rule.m), label="Imputing", jobs=jobs, progress=progress
    )
    imputations = sampler.imputations(map(keep, answers), rule.m)
    report = report_imputations(imputations, imputer.required.missing_values(imputations.columns))
    report.notes += [*imputer.notes, *sampler.notes()]
    if imputations.rows:
        report.methods.append(_described(imputer, sampler.cycles))
        report.tables["imputation_trace"] = trace_table(traces[:TRACED], imputations)
        methods = {
            variable.name: variable.method
            for variable in imputer.variables
            if variable.name in imputations.rows
        }
        by_variable = report.tables["missing_by_variable"]
        by_variable["method"] = [methods.get(name, "") for name in by_variable["variable"]]
    report.facts["missing"] |= {"imputed_from": list(imputer.columns)}
    return imputations, report


def report_imputations(
    imputations: ImputedValues, missing_values: MissingValues
) -> MissingDataReport:
    """The missing values, and the imputed values beside the observed ones."""
    report = report_missing_values("impute", imputations.columns, missing_values)
    if imputations.rows:
        report.facts["missing"]["imputations"] = imputations.m
        report.tables["imputed_distribution"] = imputed_distribution(imputations)
    return report


def _draw(shared: tuple[Sampler, int], number: int) -> tuple[Draw, dict[str, Floats]]:
    sampler, seed = shared
    trace: dict[str, Floats] = {}
    draw = sampler.draw(
        stream(seed, Purpose.IMPUTATION, number), trace if number < TRACED else None
    )
    return draw, trace


def _described(imputer: Imputer, cycles: int) -> str:
    rule = imputer.rule
    by_method: dict[str, list[str]] = {}
    for variable in imputer.variables:
        if variable.missing_values.any():
            by_method.setdefault(_METHOD_WORDS[variable.method], []).append(
                variable.scale.describe(variable.name)
            )
    how = "; ".join(f"{listed(names, 30)} by {words}" for words, names in by_method.items())
    held = "all the other variables"
    if any(isinstance(outcome, TimeToEvent) for outcome in imputer.required.outcomes):
        held += ", the event status and the Nelson-Aalen cumulative hazard (White 2009)"
    elif imputer.required.outcomes:
        held += " and the outcome"
    if rule.auxiliary:
        held += f", with {listed(rule.auxiliary, 30)} as auxiliary"
    within = f", separately within each {rule.by}" if rule.by else ""
    return (
        f"Missing values were imputed {rule.m} times by chained equations (van Buuren 2011; "
        f"{cycles} {'cycles' if cycles > 1 else 'cycle'}{within}), assuming that they were "
        f"missing at random: {how}. Each imputation model held {held}."
    )
