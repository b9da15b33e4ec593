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
from prognos.missing.imputations import ImputedCells, unstack, values_of
from prognos.missing.imputer import Imputer, columns_for
from prognos.missing.report import (
    Account,
    account_of_cells,
    account_of_gaps,
    run_imputer,
)
from prognos.missing.required_values import Needs, Source
from prognos.missing.rules import AssumeNormal, Impute, Imputed, Missing, check_missing
from prognos.models.fill_in import FillIn, Gaps
from prognos.models.inputs import check_codes
from prognos.numerics.arrays import Flags
from prognos.numerics.rubin import check_poolable
from prognos.parallel.workers import Progress
from prognos.results.result import Result


@dataclass(frozen=True, eq=False)
class Completions:
    """The completed cohorts, each made only when it is asked for.

    `replace(completions, outcome=other)` gives them for another outcome that was imputed too.
    """

    columns: Columns  # in the user's order, with the gaps that are left to `keep` or `cells`
    outcome: Outcome
    labels: dict[str, str]
    account: Account
    keep: Flags | None = None
    cells: ImputedCells | None = None
    imputer: Imputer | None = None  # what made the cells, unless they were made elsewhere
    fill_in: FillIn | None = None  # what filled the gaps, under a simple rule
    unfilled: Columns | None = None  # and the columns before it did
    true_or_false: frozenset[str] = frozenset()  # columns whose 1 the user knows as True

    def __len__(self) -> int:
        return self.cells.m if self.cells else 1

    def __getitem__(self, number: int) -> Cohort:
        number = range(len(self))[number]
        columns = self.cells.completed(number) if self.cells else self.columns
        cohort = make_cohort(columns, self.outcome, self.keep, self.labels)
        is_true = cohort.event_level == "1" and self.outcome.columns[-1] in self.true_or_false
        return replace(cohort, event_level="True") if is_true else cohort

    def __iter__(self) -> Iterator[Cohort]:
        return (self[number] for number in range(len(self)))

    def annotate(self, result: Result) -> Result:
        """The result, with the notes, methods, tables and facts on missing data added."""
        return self.account.add_to(result)


def complete(
    data: Any,
    outcome: Outcome,
    sources: Sequence[Source | str],
    missing: Missing = "refuse",
    *,
    also: Sequence[str] = (),
    other_outcomes: Sequence[Outcome] = (),
    seed: int = 0,
    jobs: int | None = None,
    progress: Progress | bool | None = None,
) -> Completions:
    """Apply the rule `missing` to what the `sources` (models, formulas, risk columns) need.

    `also` names columns that are needed but are no predictors, such as subgroups.
    """
    check_missing(missing)
    frame = as_frame(data)
    needs = Needs([check_outcome(outcome), *other_outcomes], [*sources, *also])
    if isinstance(missing, Impute) and not missing.stacked:
        imputable = [*Needs([], sources).names, *missing.auxiliary]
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
    data: Any, outcome: Outcome, sources: Mapping[str, Source | str]
) -> tuple[Completions, list[Cohort]]:
    """The patients with their gaps, and as each named model's own rule fills them."""
    each = {name: complete(data, outcome, [one], "fill_in") for name, one in sources.items()}
    columns = {n: c for one in each.values() for n, c in (one.unfilled or {}).items()}
    gaps = Needs([outcome], list(sources.values())).gaps(columns)
    account = account_of_gaps("fill_in", columns, gaps)
    for name, one in each.items():
        account.notes += [f"{name}: {note}" for note in one.account.notes]
        account.methods += [f"{name}: {text}" for text in one.account.methods]
    unfilled = replace(next(iter(each.values())), columns=columns, account=account)
    return unfilled, [one[0] for one in each.values()]


def _not_imputed(
    frame: pd.DataFrame,
    outcome: Outcome,
    sources: Sequence[Source | str],
    needs: Needs,
    missing: Missing,
) -> Completions:
    """The one cohort that is left by refusing, dropping or simply filling the gaps."""
    helping = _helping(sources, frame) if missing == "fill_in" else []
    columns = read_columns(frame, [*needs.names, *helping])
    gaps = needs.gaps(columns)
    keep = complete_rows(gaps, missing, frame) if missing in ("refuse", "complete_cases") else None
    name = missing if isinstance(missing, str) else "assume_normal"
    account = account_of_gaps(name, columns, gaps)
    if keep is not None:
        if gaps:
            account.methods.append("Patients with a missing value were left out.")
        return Completions(columns, outcome, labels_of(frame), account, keep)
    predictors = Needs([], sources)
    rule = _simple_rule(missing, columns, predictors)
    filled, changed = rule.fill(columns, predictors.gaps)
    _check_filled(needs.gaps(filled), needs, name)
    if changed.any():
        used = replace(rule, values={n: v for n, v in rule.values.items() if n in gaps})
        account.methods.append(f"Without use of the outcome, {used.describe()}.")
        account.notes.append(
            f"Gaps were filled in {changed.sum():,} of {len(frame):,} rows: {used.describe()}. "
            "The figures describe the model as used in that way."
        )
    return Completions(filled, outcome, labels_of(frame), account, fill_in=rule, unfilled=columns)


def _helping(sources: Sequence[Source | str], frame: pd.DataFrame) -> list[str]:
    """The columns at hand that inform the models' fill-in rules."""
    rules = filter(None, (getattr(source, "fill_in", None) for source in sources))
    return [one.name for rule in rules for one in rule.inputs if one.name in frame.columns]


def _check_known(frame: pd.DataFrame, names: Sequence[str]) -> None:
    for name, flags in Needs([], names).gaps(read_columns(frame, names)).items():
        raise PrognosError(
            f"Column '{name}' is missing in {flags.sum():,} rows (first in row "
            f"{flags.argmax() + 1}). It is no predictor, so it is not imputed unasked. Fill it in, "
            "leave those rows out, or name it in Impute(auxiliary=...) to have it imputed."
        )


def _simple_rule(missing: Missing, columns: Columns, needs: Needs) -> FillIn:
    if isinstance(missing, AssumeNormal):
        return normal_rule(missing, columns, needs.predictors)
    if missing == "mean":
        gaps = needs.gaps(columns)
        known = [n for n in needs.predictors if not np.isnan(values_of(columns[n])).all()]
        return mean_rule(columns, dict.fromkeys([*known, *gaps]), needs.usage)
    if missing == "indicator":
        return FillIn()  # a model developed with indicators has no gaps
    rules = [
        getattr(one, "fill_in", None) for one in needs.sources if Needs([], [one]).gaps(columns)
    ]
    if None in rules:
        raise PrognosError(
            "missing='fill_in' uses the model's own rule for missing predictors, and there is "
            "none. A model gets one when it is developed with missing=Impute(), 'mean' or "
            "AssumeNormal(...). Here, choose one of those instead."
        )
    return next(filter(None, rules), FillIn())  # several models go through `fill_in_apart`


def _check_filled(gaps: Gaps, needs: Needs, rule: str) -> None:
    if not gaps:
        return
    why = {
        "assume_normal": "AssumeNormal gives no value for that. Add one",
        "indicator": "The model has no missing indicator for that. Develop it with one",
        "impute": "The imputations leave that empty. Impute those columns too",
    }.get(rule, "The rule does not cover that. Fill it in")
    if not gaps.keys().isdisjoint(needs.outcome_columns) and rule != "impute":
        why = "A simple rule never fills in an outcome. Leave those rows out"
    where = listed(
        f"'{name}' in {flags.sum():,} (first in row {flags.argmax() + 1})"
        for name, flags in gaps.items()
    )
    raise PrognosError(
        f"Values are still missing: {where}. {why}, or use missing=Impute() or "
        "missing='complete_cases'."
    )


def _imputed(
    frame: pd.DataFrame,
    needs: Needs,
    missing: Impute | Imputed,
    seed: int,
    jobs: int | None,
    progress: Progress | bool | None,
) -> Completions:
    imputer = None
    if isinstance(missing, Impute) and not missing.stacked:
        check_poolable(missing.m)
        imputer = Imputer(read_columns(frame, columns_for(needs, missing)), needs, missing)
        cells, account = run_imputer(imputer, seed, jobs, progress)
    else:
        cells, account = _made_before(frame, needs, missing)
        check_poolable(cells.m)
        for number in range(cells.m):
            _check_filled(needs.gaps(cells.completed(number)), needs, "impute")
    labels, outcome = labels_of(frame), needs.outcomes[0]
    if not cells.rows:
        account.notes.append("No value that was needed was missing, so nothing was imputed.")
        return Completions(cells.columns, outcome, labels, account, imputer=imputer)
    facts = account.facts["missing"]
    account.notes.append(
        f"{facts['incomplete']:,} of {len(cells.columns[needs.names[0]]):,} rows had missing "
        f"values. The figures are pooled over {cells.m} imputations."
    )
    return Completions(cells.columns, outcome, labels, account, None, cells, imputer)


def _made_before(
    frame: pd.DataFrame, needs: Needs, missing: Impute | Imputed
) -> tuple[ImputedCells, Account]:
    if isinstance(missing, Impute):
        cells = unstack(frame, str(missing.stacked), missing.patient, needs.names)[1]
    else:
        cells = missing.cells.for_columns(read_columns(frame, needs.names))
    account = account_of_cells(cells, needs.gaps(cells.columns))
    if isinstance(missing, Result) and missing.methods:
        account.methods += missing.methods
        held = missing.facts["missing"].get("imputed_from", needs.outcome_columns)
        if absent := [name for name in needs.outcome_columns if name not in held]:
            raise PrognosError(
                f"These imputations were made without the outcome ({listed(absent)}), which "
                "biases every association towards none. Give impute() the outcome."
            )
    else:
        account.methods.append(f"Missing values had been imputed {cells.m} times beforehand.")
    return cells, account
