"""The keys that say what to do about missing values."""

from typing import Any, Literal

import prognos as pg
from prognos.errors import PrognosError, Setting
from prognos.options.declaration import arguments_named
from prognos.options.missing import ImputeTable
from prognos.study.keys import ColumnName, Keys, Value, declared_fields, with_keys

Strategy = Literal[
    "complete_cases", "impute", "indicator", "mean", "assume_normal", "fill_in", "native"
]
IMPUTATION = arguments_named(ImputeTable, "m iterations methods scales by stacked patient")
# Each key for the rule "impute", with the option of `Impute` that it sets.
_FOR_IMPUTE = {argument.key: argument.name for argument in IMPUTATION}
_FOR_IMPUTE |= {"auxiliary": "auxiliary", "performance": "performance"}


def key_for(option: str) -> str:
    """The key for an option that a message names. `by` is also a key in its own right."""
    renamed = {name: key for key, name in _FOR_IMPUTE.items() if name != "by"}
    return renamed.get(option, option)


@with_keys(declared_fields(IMPUTATION))
class RuleSettings(Keys):
    """The settings of the rules for missing values."""

    normal_values: dict[ColumnName, Value] | None = None
    """For assume_normal: the value that each empty column is taken to have."""
    auxiliary: list[ColumnName] | None = None
    """For impute: further columns that help to predict the missing values."""
    performance: Literal["measured", "as_used"] | None = None
    """For impute, in a development: score the model with all predictors measured, or as it will
    be used, with missing values filled in."""

    def rule(self, name: str) -> Any:
        """The value of `missing=` for the rule of that name."""
        if name == "impute":
            settings = self.specified(*_FOR_IMPUTE)
            return pg.Impute(**{_FOR_IMPUTE[key]: value for key, value in settings.items()})
        return pg.AssumeNormal(self.normal_values or {}) if name == "assume_normal" else name

    def check_normal_values(self) -> None:
        """Refuse to assume normal values that were not given."""
        if self.normal_values is None:
            raise PrognosError(
                ("assume_normal needs ", Setting("normal_values"), ": a value for each column.")
            )


class MissingKeys(RuleSettings, use_attribute_docstrings=True):
    """`missing`, and the settings of its rule."""

    missing: Literal["refuse", Strategy] = "refuse"
    """What to do about missing values. To refuse is to stop, and say what is missing."""

    def check(self) -> None:
        if self.missing == "assume_normal":
            self.check_normal_values()
        for rule, keys in (("impute", _FOR_IMPUTE), ("assume_normal", ["normal_values"])):
            if self.missing != rule:
                self.refuse_idle(("Without ", Setting("missing", rule)), *keys)

    def missing_rule(self) -> Any:
        """The value of `missing=`."""
        return self.rule(self.missing)
