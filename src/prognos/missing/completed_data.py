"""`missing=` turns the user's table into one cohort without gaps, or into `m` of them."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from prognos.data.cohort import Cohort, make_cohort
from prognos.data.columns import Columns, as_frame, labels_of, read_columns
from prognos.data.missing_values import complete_rows
from prognos.data.outcomes import Outcome, check_outcome
from prognos.errors import PrognosError, listed
from prognos.missing.filling import mean_rule, normal_rule
from prognos.missing.imputations import ImputedValues, unstack, values_of
from prognos.missing.imputer import Imputer, columns_for
from prognos.missing.report import (
    MissingDataReport,
    report_imputations,
    report_missing_values,
    run_imputer,
)
from prognos.missing.required_values import ReadsColumns, RequiredValues
from prognos.missing.rules import AssumeNormal, Impute, Imputed, Missing, check_missing
from prognos.models.fill_in import FillIn, MissingValues
from prognos.models.inputs import check_codes
from prognos.numerics.arrays import Flags
from prognos.numerics.rubin import check_poolable
from prognos.parallel.workers import Progress
from prognos.results.result import Result


@dataclass(frozen=True, eq=False)
class CompletedData:
    """The completed cohorts, each made only when it is asked for.

    `replace(completions, outcome=other)` gives them for another outcome that was imputed too.
    """

    columns: Columns  # in the user's order, with the gaps that are left to `keep` or `cells`
    outcome: Outcome
    labels: dict[str, str]
    report: MissingDataReport
    keep: Flags | None = None
    imputations: ImputedValues | None = None
    imputer: Imputer | None = None  # what made the cells, unless they were made elsewhere
    fill_in: FillIn | None = None  # what filled the gaps, under a simple rule
    unfilled: Columns | None = None  # and the columns before it did
    true_or_false: frozenset[str] = frozenset()  # columns whose 1 the user knows as True

    def __len__(self) -> int:
        return self.imputations.m if self.imputations else 1

    def __getitem__(self, number: int) -> Cohort:
        number = range(len(self))[number]
        columns = self.imputations.completed(number) if self.imputations else self.columns
        cohort = make_cohort(columns, self.outcome, self.keep, self.labels)
        is_true = cohort.event_level == "1" and self.outcome.columns[-1] in self.true_or_false
        return replace(cohort, event_level="True") if is_true else cohort

    def __iter__(self) -> Iterator[Cohort]:
        return (self[number] for number in range(len(self)))

    def annotate(self, result: Result) -> Result:
        """The result, with the notes, methods, tables and facts on missing data added."""
        return self.report.add_to(result)


def complete(
    data: Any,
    outcome: Outcome,
    sources: Sequence[ReadsColumns | str],
    missing: Missing = "refuse",
    *,
    also: Sequence[str] = (),
    other_outcomes: Sequence[Outcome] = (),
    seed: int = 0,
    jobs: int | None = None,
    progress: Progress | bool | None = None,
) -> CompletedData:
    """Apply the rule `missing` to what the `sources` (models, formulas, risk columns) need.

    `also` names columns that are needed but are no predictors, such as subgroups.
    """
    check_missing(missing)
    frame = as_frame(data)
    needs = RequiredValues([check_outcome(outcome), *other_outcomes], [*sources, *also])
    if isinstance(missing, Impute) and not missing.stacked:
        imputable = [*RequiredValues([], sources).names, *missing.auxiliary]
        _check_known(frame, [name for name in also if name not in imputable])
    if isinstance(missing, Impute | Imputed):
        sets = _imputed(frame, needs, missing, seed, jobs, progress)
    else:
        sets = _not_imputed(frame, outcome, sources, needs, missing)
    for source in sources:
        check_codes(source, sets.columns, frame)
    flags = frozenset(str(name) for name, dtype in frame.dtypes.items() if dtype.kind == "b")
    return replace(sets, true_or_false=flags)


def fill_in_apart(
    data: Any, outcome: Outcome, sources: Mapping[str, ReadsColumns | str]
) -> tuple[CompletedData, list[Cohort]]:
    """The patients with their gaps, and as each named model's own rule fills them."""
    each = {name: complete(data, outcome, [one], "fill_in") for name, one in sources.items()}
    columns = {n: c for one in each.values() for n, c in (one.unfilled or {}).items()}
    missing_values = RequiredValues([outcome], list(sources.values())).missing_values(columns)
    report = report_missing_values("fill_in", columns, missing_values)
    for name, one in each.items():
        report.notes += [f"{name}: {note}" for note in one.report.notes]
        report.methods += [f"{name}: {text}" for text in one.report.methods]
    unfilled = replace(next(iter(each.values())), columns=columns, report=report)
    return unfilled, [one[0] for one in each.values()]


def _not_imputed(
    frame: pd.DataFrame,
    outcome: Outcome,
    sources: Sequence[ReadsColumns | str],
    needs: RequiredValues,
    missing: Missing,
) -> CompletedData:
    """The one cohort that is left by refusing, dropping or simply filling the gaps."""
    helping = _helping(sources, frame) if missing == "fill_in" else []
    columns = read_columns(frame, [*needs.names, *helping])
    missing_values = needs.missing_values(columns)
    keep = (
        complete_rows(missing_values, missing, frame)
        if missing in ("refuse", "complete_cases")
        else None
    )
    name = missing if isinstance(missing, str) else "assume_normal"
    report = report_missing_values(name, columns, missing_values)
    if keep is not None:
        if missing_values:
            report.methods.append("Patients with a missing value were left out.")
        return CompletedData(columns, outcome, labels_of(frame), report, keep)
    predictors = RequiredValues([], sources)
    rule = _simple_rule(missing, columns, predictors)
    filled, changed = rule.fill(columns, predictors.missing_values)
    _check_filled(needs.missing_values(filled), needs, name)
    if changed.any():
        used = replace(rule, values={n: v for n, v in rule.values.items() if n in missing_values})
        report.methods.append(f"Without use of the outcome, {used.describe()}.")
        report.notes.append(
            f"Gaps were filled in {changed.sum():,} of {len(frame):,} rows: {used.describe()}. "
            "The figures describe the model as used in that way."
        )
    return CompletedData(filled, outcome, labels_of(frame), report, fill_in=rule, unfilled=columns)


def _helping(sources: Sequence[ReadsColumns | str], frame: pd.DataFrame) -> list[str]:
    """The columns at hand that inform the models' fill-in rules."""
    rules = filter(None, (getattr(source, "fill_in", None) for source in sources))
    return [one.name for rule in rules for one in rule.inputs if one.name in frame.columns]


def _check_known(frame: pd.DataFrame, names: Sequence[str]) -> None:
    for name, flags in RequiredValues([], names).missing_values(read_columns(frame, names)).items():
        raise PrognosError(
            f"Column '{name}' is missing in {flags.sum():,} rows (first in row "
            f"{flags.argmax() + 1}). It is no predictor, so it is not imputed unasked.",
            remedy="Fill it in, leave those rows out, or name it in Impute(auxiliary=...) to have "
            "it imputed.",
            column=name,
            row=flags.argmax() + 1,
        )


def _simple_rule(missing: Missing, columns: Columns, needs: RequiredValues) -> FillIn:
    if isinstance(missing, AssumeNormal):
        return normal_rule(missing, columns, needs.predictors)
    if missing == "mean":
        missing_values = needs.missing_values(columns)
        known = [n for n in needs.predictors if not np.isnan(values_of(columns[n])).all()]
        return mean_rule(columns, dict.fromkeys([*known, *missing_values]), needs.usage)
    if missing == "indicator":
        return FillIn()  # a model developed with indicators has no gaps
    rules = [
        getattr(one, "fill_in", None)
        for one in needs.sources
        if RequiredValues([], [one]).missing_values(columns)
    ]
    if None in rules:
        raise PrognosError(
            "missing='fill_in' uses the model's own rule for missing predictors, and there is "
            "none. A model gets one when it is developed with missing=Impute(), 'mean' or "
            "AssumeNormal(...). Here, choose one of those instead."
        )
    return next(filter(None, rules), FillIn())  # several models go through `fill_in_apart`


def _check_filled(missing_values: MissingValues, needs: RequiredValues, rule: str) -> None:
    if not missing_values:
        return
    why = {
        "assume_normal": "AssumeNormal gives no value for that. Add one",
        "indicator": "The model has no missing indicator for that. Develop it with one",
        "impute": "The imputations leave that empty. Impute those columns too",
    }.get(rule, "The rule does not cover that. Fill it in")
    if not missing_values.keys().isdisjoint(needs.outcome_columns) and rule != "impute":
        why = "A simple rule never fills in an outcome. Leave those rows out"
    where = listed(
        f"'{name}' in {flags.sum():,} (first in row {flags.argmax() + 1})"
        for name, flags in missing_values.items()
    )
    raise PrognosError(
        f"Values are still missing: {where}. {why}, or use missing=Impute() or "
        "missing='complete_cases'."
    )


def _imputed(
    frame: pd.DataFrame,
    needs: RequiredValues,
    missing: Impute | Imputed,
    seed: int,
    jobs: int | None,
    progress: Progress | bool | None,
) -> CompletedData:
    imputer = None
    if isinstance(missing, Impute) and not missing.stacked:
        check_poolable(missing.m)
        imputer = Imputer(read_columns(frame, columns_for(needs, missing)), needs, missing)
        imputations, report = run_imputer(imputer, seed, jobs, progress)
    else:
        imputations, report = _made_before(frame, needs, missing)
        check_poolable(imputations.m)
        for number in range(imputations.m):
            _check_filled(needs.missing_values(imputations.completed(number)), needs, "impute")
    labels, outcome = labels_of(frame), needs.outcomes[0]
    if not imputations.rows:
        report.notes.append("No value that was needed was missing, so nothing was imputed.")
        return CompletedData(imputations.columns, outcome, labels, report, imputer=imputer)
    facts = report.facts["missing"]
    report.notes.append(
        f"{facts['incomplete']:,} of {len(imputations.columns[needs.names[0]]):,} rows had missing "
        f"values. The figures are pooled over {imputations.m} imputations."
    )
    return CompletedData(imputations.columns, outcome, labels, report, None, imputations, imputer)


def _made_before(
    frame: pd.DataFrame, needs: RequiredValues, missing: Impute | Imputed
) -> tuple[ImputedValues, MissingDataReport]:
    if isinstance(missing, Impute):
        imputations = unstack(frame, str(missing.stacked), missing.patient, needs.names)[1]
    else:
        imputations = missing.imputations.for_columns(read_columns(frame, needs.names))
    report = report_imputations(imputations, needs.missing_values(imputations.columns))
    if isinstance(missing, Result) and missing.methods:
        report.methods += missing.methods
        held = missing.facts["missing"].get("imputed_from", needs.outcome_columns)
        if absent := [name for name in needs.outcome_columns if name not in held]:
            raise PrognosError(
                f"These imputations were made without the outcome ({listed(absent)}), which "
                "biases every association towards none.",
                remedy="Give impute() the outcome.",
            )
    else:
        report.methods.append(f"Missing values had been imputed {imputations.m} times beforehand.")
    return imputations, report
