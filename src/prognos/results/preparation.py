"""What a result holds of the preparation of its patients. It names none of them."""

from typing import TypedDict


class PreparationStep(TypedDict):
    """One step of `prepare`."""

    kind: str  # "rows", "join", "limit", "column", "recode" or "exclude"
    rule: str  # in words
    column: str  # that it made or changed
    reason: str  # for leaving rows out, as the flow diagram gives it
    left_out: int
    note: str


class PreparationFacts(TypedDict):
    """How one table was prepared."""

    table: str  # its cohort, if there are several
    supplied: int  # rows before the first step
    steps: list[PreparationStep]
