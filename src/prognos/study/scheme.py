"""The keys that choose an internal validation."""

from datetime import date
from typing import Any, Literal

import prognos as pg
from prognos.errors import PrognosError, Setting, listed
from prognos.options.shared import USUAL_BOOTSTRAP
from prognos.study.keys import ColumnName, Keys, Value

# Each scheme's class, and its keys with the options that they set.
_SCHEMES = {
    "bootstrap": ("Bootstrap", {"resamples": "resamples"}),
    "cross_validation": ("CrossValidation", {"folds": "folds", "repeats": "repeats"}),
    "split": ("Split", {"share": "share", "split_by": "by", "split_at": "at"}),
    "leave_cohort_out": ("LeaveCohortOut", {"cohort": "column", "pooled_interval": "interval"}),
}

SchemeName = Literal["bootstrap", "cross_validation", "split", "leave_cohort_out", "none"]


class ValidationKeys(Keys):
    """`validation` and its settings. A setting alone is enough to choose its scheme."""

    validation: SchemeName | None = None
    """Internal validation: the bootstrap, or cross-validation for learners, unless you say."""
    resamples: int = USUAL_BOOTSTRAP
    """The size of the validating bootstrap, Bootstrap(N) in Python."""
    folds: int | None = None
    """For cross-validation: the number of folds."""
    repeats: int | None = None
    """For cross-validation: how often it is repeated."""
    share: float | None = None
    """For a split: the share of patients held out."""
    split_by: ColumnName | None = None
    """For a split in time: the column of dates or years. The latest are held out."""
    split_at: Value | date | None = None
    """For a split in time: the first date or year that is held out."""
    cohort: ColumnName | None = None
    """For leave_cohort_out: the column that names each patient's cohort."""
    pooled_interval: Literal["hartung_knapp", "hksj"] | None = None
    """For leave_cohort_out: hksj lets the pooled standard error fall below the ordinary one."""

    def check(self) -> None:
        self.scheme()

    def scheme(self) -> Any:
        """The value of `validation=`."""
        implied = [name for name, (_, keys) in _SCHEMES.items() if self.specified(*keys)]
        named = list(dict.fromkeys(filter(None, [self.validation, *implied])))
        if len(named) > 1:
            raise PrognosError(
                f"These settings ask for several validations: {listed(named)}.",
                remedy="Keep the settings of one.",
                option="validation",
            )
        if named in ([], ["none"]):
            return None if named else "default"
        if named == ["leave_cohort_out"] and self.cohort is None:
            needed = ": the column that names the cohorts."
            raise PrognosError(("leave_cohort_out needs ", Setting("cohort"), needed))
        scheme, keys = _SCHEMES[named[0]]
        options = {keys[key]: value for key, value in self.specified(*keys).items()}
        return getattr(pg, scheme)(**options)
