"""Limits on what a formula or an equation may hold. All are far above real use."""

from prognos.errors import PrognosError

MOST_CHARACTERS = 500_000
MOST_NODES = 100_000
MOST_DEPTH = 100
MOST_GROUPING = 10  # brackets within brackets around the terms of a formula
MOST_LEVELS = 1_000
MOST_DESIGN_COLUMNS = 2_000
MOST_KNOTS = 20


def check_limit(count: int, most: int, subject: str, things: str, remedy: str) -> None:
    """Refuse a `subject` that has more than `most` of `things`."""
    if count > most:
        raise PrognosError(f"{subject} has more than {most:,} {things}, the limit.", remedy=remedy)
