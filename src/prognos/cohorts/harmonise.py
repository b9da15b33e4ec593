"""Rules that bring a cohort's columns to shared names, levels and units."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import Any

from prognos.errors import PrognosError
from prognos.expressions.table_functions import parse_rule
from prognos.preparation.steps import Step, check_rules, steps_of


@dataclass(frozen=True)
class Harmonise:
    """How to bring a cohort to the names, levels and units that the models expect.

    Args:
        columns: Makes each column from an expression, in order, as in {"age": "mat_age",
            "height": "height_m * 100", "parous": 0, "bmi": "coalesce(bmi, bmi_t2)"}.
        recode: Renames a column's values as soon as the column exists, as in
            {"ethnicity": {"Indian": "south_asian"}}. A new value of "" is missing.
        eligible: The condition that a patient must then meet.
        exclude: Each reason for leaving a patient out, with its condition, as in `prepare`.

    Example:
        >>> cohorts = {"Rotterdam": pg.datasets.rotterdam(), "Germany": pg.datasets.gbsg()}
        >>> outcome = pg.TimeToEvent("years", "status", horizon=5)
        >>> model = pg.Equation.cox("0.5 * log(count)", baseline_survival={5: 0.7}, centre=0)
        >>> rules = pg.Harmonise(columns={"count": "nodes"}, eligible="nodes > 0")
        >>> result = pg.validate_cohorts(cohorts, outcome, model, harmonise=rules, measures="auc")
        >>> result.table("cohorts")["eligible"].tolist()
        [1546, 686]
    """

    columns: Mapping[str, str | float] = field(default_factory=dict)
    recode: Mapping[str, Mapping[Any, Any]] = field(default_factory=dict)
    eligible: str | None = None
    exclude: Mapping[str, str] = field(default_factory=dict)

    def __post_init__(self) -> None:
        check_rules(self.columns, self.recode, self.exclude)
        if not isinstance(self.eligible, str | None):
            raise PrognosError("eligible must be a condition as text, such as 'fetuses == 1'.")

    def steps(self, known: Collection[str]) -> list[Step]:
        """The rules in the order of their use. Names among `known` need no backticks."""
        steps = steps_of(self.columns, self.recode, self.exclude, known)
        if self.eligible is not None:
            steps.append(Step("eligible", "", parse_rule(self.eligible, [*known, *self.columns])))
        return steps
