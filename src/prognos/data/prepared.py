"""What a prepared table remembers: its steps, and where each row stood in the user's file."""

import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from prognos.data.columns import level_name
from prognos.errors import PrognosError, Setting, Wording, bad_column, listed
from prognos.numerics.arrays import Ints
from prognos.results.preparation import PreparationFacts, PreparationStep, preparation_methods
from prognos.results.result import Result

KEY = "preparation"  # in the frame's `attrs`
_ROWS = re.compile(r"\b(rows?) ([0-9]+)\b(?: and ([0-9]+)(?=\)))?")
_CHANGED = (
    "The table was filtered or changed after it was prepared, so its steps are not reported. "
    "Leave patients out with exclude, to have them counted."
)


@dataclass(frozen=True, eq=False)
class JoinedRows:
    """Where the columns that one join added came from."""

    name: str
    columns: frozenset[str]
    rows: Ints  # for each row of the user's table, that of the joined table; -1 if it has none


@dataclass(eq=False, repr=False)
class Preparation(dict[str, Any]):
    """The record that `prepare` leaves. As a dict it is the plain counts, which pandas can save."""

    table: pd.DataFrame  # as prepared, without `attrs`; it shares memory with the user's copy
    rows: Ints  # each patient's position in the user's table
    supplied: int
    steps: list[PreparationStep]
    id: str | None = None
    joined: list[JoinedRows] = field(default_factory=list)
    name: str = ""  # of the cohort, among several
    # By column: the rows of the user's table whose patient has another value in a dropped row.
    differing: dict[str, Ints] = field(default_factory=dict)
    # For those of them that a rule made: the columns that it read which have such values.
    made_from: dict[str, list[str]] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.update(supplied=self.supplied, steps=self.steps)

    def __deepcopy__(self, memo: object) -> Self:
        return self  # pandas copies `attrs` in every operation

    def of(self, frame: pd.DataFrame) -> "Preparation | None":
        """The record as it holds for `frame`, or None if that has other patients by now."""
        own = self.table
        if len(frame) != len(own):
            return None
        witness = self.id if self.id and self.id in frame.columns else own.columns[0]
        order = np.arange(len(own))
        if not _same(frame, own, witness, order) or (not self.id and _is_shuffled(frame, own)):
            if not (own.index.is_unique and frame.index.is_unique):
                return None
            order = own.index.get_indexer(frame.index)
            if order.min() < 0 or (witness in frame and not _same(frame, own, witness, order)):
                return None
            own = own.take(order)
        steps = [
            step
            for step in self.steps
            if step["column"] not in frame.columns
            or _same(frame, self.table, step["column"], order)
        ]
        return replace(self, table=own, rows=self.rows[order], steps=steps)

    def around(self, call: Any, proceed: Callable[[Any], Any]) -> Any:
        """Run a verb, so that its errors name the user's rows and its result has the steps."""
        several = call.data if isinstance(call.data, Mapping) else {"": call.data}
        name, frame = next(pair for pair in several.items() if _record_in(pair[1]) is self)
        if not isinstance(frame, pd.DataFrame):  # a dict of its columns, which carry `attrs` too
            return proceed(call)
        record, plain = self.of(frame), frame.copy(deep=False)
        del plain.attrs[KEY]  # a verb that calls another must not renumber twice
        call = replace(call, data=plain if frame is call.data else {**several, name: plain})
        if record is None:
            result = proceed(call)
            if isinstance(result, Result):
                result.notes = [*result.notes, _CHANGED]
            return result
        record.name = level_name(name)
        with record.naming_rows():
            if dates := getattr(getattr(call, "outcome", None), "dates", None):
                record.check_none_dropped(dates.rules_across_rows)
            result = proceed(call)
        if isinstance(result, Result):
            record.add_to(result)
        return result

    def check_none_dropped(self, usual_rules: Mapping[str, str]) -> None:
        """Refuse an outcome whose dates were left behind in rows that were not kept."""
        in_any_case = {name.lower(): rule for name, rule in usual_rules.items()}
        affected = {
            name: flags
            for name, rows in self.differing.items()
            if name.lower() in in_any_case and (flags := np.isin(self.rows, rows)).any()
        }
        if not affected:
            return
        name, flags = next(iter(affected.items()))
        row = int(flags.argmax()) + 1
        patients = f"for {flags.sum():,} patients (first in row {row})."
        remedy: Wording
        if sources := self.made_from.get(name):
            problem = (
                f"is made from {listed(map(repr, sources))}, with other values in dropped rows"
            )
            remedy = (
                "If those are dates of events or of contact, give each the rule 'earliest' or "
                "'latest' in ",
                Setting("across_rows"),
                " (of its join, if it has one). Otherwise prepare twice: first make this column in "
                "all rows, then choose among them with ",
                Setting("across_rows", {name: in_any_case[name.lower()]}),
                ". Where only the kept row's value counts, write 'kept' as its rule.",
            )
        else:
            join = next((join for join in self.joined if name in join.columns), None)
            rules = {
                own: in_any_case[own.lower()]
                for own in affected
                if own not in self.made_from and (not join or own in join.columns)
            }
            owner = f"the join of {join.name} " if join else ""
            problem = "has a date in a dropped row that the kept row lacks"
            remedy = (
                f"To use all of a patient's rows, give {owner}",
                Setting("across_rows", rules),
                ". Where only the kept row's date counts, write 'kept' as the rule.",
            )
        error = bad_column(name, f"{problem}, {patients}", remedy=remedy, row=row)
        raise error.within(f"In cohort {self.name}") if self.name else error

    @property
    def facts(self) -> PreparationFacts:
        """What a result keeps of the record."""
        return {"table": self.name, "supplied": self.supplied, "steps": self.steps}

    def add_to(self, result: Result) -> None:
        """Give the result the counts, the sentences of Methods and the cautions."""
        place = f"In {self.name}: " if self.name else ""
        earlier = result.facts.get("preparation", [])
        result.facts = result.facts | {"preparation": [self.facts, *earlier]}
        notes = result.notes if self.name else map(self.renumbered, result.notes)
        result.notes = [*notes, *(place + step["note"] for step in self.steps if step["note"])]
        result.methods = [*self.methods(), *result.methods]

    def methods(self) -> list[str]:
        """The steps, as sentences."""
        return preparation_methods(self.facts)

    @contextmanager
    def naming_rows(self) -> Iterator[None]:
        """Have a refusal inside the block name rows of the user's file, and their IDs."""
        try:
            yield
        except PrognosError as error:
            if not self.name or re.search(f"cohort {re.escape(self.name)}[:,]", error.problem):
                column = error.column
                error.reword(lambda text: self.renumbered(text, column, with_ids=True))
                if error.row is not None and error.row <= len(self.rows):
                    error.row = int(self.rows[error.row - 1]) + 1
            raise

    def renumbered(self, text: str, column: str | None = None, with_ids: bool = False) -> str:
        """The text, with the rows that it names as they stand in the user's file."""

        def source(number: str) -> str:
            if not 1 <= int(number) <= len(self.rows):
                return number
            at = int(number) - 1
            row, details = self.rows[at], []
            if with_ids and self.id:
                details.append(f"{self.id} {level_name(self.table[self.id].iloc[at])}")
            for join in self.joined:
                if column in join.columns:
                    found = f"row {join.rows[row] + 1} of" if join.rows[row] >= 0 else "not in"
                    details.append(f"{found} {join.name}")
            return f"{row + 1} [{', '.join(details)}]" if details else str(row + 1)

        def renumbered(found: re.Match[str]) -> str:
            return f"{found[1]} {' and '.join(map(source, filter(None, found.groups()[1:])))}"

        return _ROWS.sub(renumbered, text)


def counted(
    kind: str, rule: str, *, column: str = "", reason: str = "", left_out: int = 0, note: str = ""
) -> PreparationStep:
    """One step of the record."""
    return PreparationStep(
        kind=kind, rule=rule, column=column, reason=reason, left_out=left_out, note=note
    )


def preparation_of(data: object) -> Preparation | None:
    """The record of a table's preparation, if it has one that still holds."""
    record = _record_in(data)
    return record.of(data) if record is not None and isinstance(data, pd.DataFrame) else None


@contextmanager
def naming_source_rows(data: object) -> Iterator[None]:
    """If the table was prepared, have a refusal inside the block name rows of the user's file."""
    try:
        yield
    except PrognosError:
        if (record := preparation_of(data)) is None:
            raise
        with record.naming_rows():
            raise


def _record_in(data: object) -> Preparation | None:
    record = getattr(data, "attrs", {}).get(KEY)
    return record if isinstance(record, Preparation) else None


def _is_shuffled(frame: pd.DataFrame, own: pd.DataFrame) -> bool:
    return not (frame.index.equals(own.index) or isinstance(frame.index, pd.RangeIndex))


def _same(frame: pd.DataFrame, own: pd.DataFrame, name: str, order: Ints) -> bool:
    if name not in frame.columns or name not in own.columns:
        return False
    return bool(frame[name].array.equals(own[name].array.take(order)))
