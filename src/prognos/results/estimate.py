"""One figure with its uncertainty."""

import math
from dataclasses import dataclass

from prognos.errors import PrognosError


@dataclass(frozen=True, repr=False)
class Estimate:
    """A value with its 95% interval. An undefined one has `value=None` and the reason in `note`.

    Args:
        value, se: The figure, and its standard error on the same scale.
        lower, upper: The 95% confidence limits.
        p, df: The P value. A test's `value` is its statistic, on `df` degrees of freedom.
        method, note: How the value and its interval were computed, and any caution or reason.
        tau2, i2, prediction_interval: For an estimate pooled over cohorts: the variance between
            them, its share of all variance, and the 95% range expected in a new cohort.

    Example:
        >>> auc = pg.Estimate(0.7512, lower=0.7, upper=0.8)
        >>> f"{auc}", f"{auc:.2f}", float(auc)
        ('0.751 (0.700 to 0.800)', '0.75', 0.7512)
    """

    value: float | None
    se: float | None = None
    lower: float | None = None
    upper: float | None = None
    p: float | None = None
    method: str = ""
    note: str = ""
    df: float | None = None
    tau2: float | None = None
    i2: float | None = None
    prediction_interval: tuple[float, float] | None = None

    def __post_init__(self) -> None:
        for name in ("value", "se", "lower", "upper", "p", "df", "tau2", "i2"):
            number = getattr(self, name)
            if number is not None:
                object.__setattr__(self, name, None if math.isnan(number) else float(number))
        if self.value is None and not self.note:
            raise AssertionError("an undefined estimate needs its reason")

    @classmethod
    def undefined(cls, reason: str) -> "Estimate":
        """No value, and why."""
        return cls(None, note=reason)

    def __float__(self) -> float:
        if self.value is None:
            raise PrognosError(
                f"This figure is undefined. {self.note}", remedy="Test its value for None first."
            )
        return self.value

    def __format__(self, spec: str) -> str:
        """f"{estimate:.2f}" is the value alone, and f"{estimate}" the value with its interval."""
        is_for_a_number = spec.endswith(tuple("efg%")) and self.value is not None
        return format(self.value, spec) if is_for_a_number else repr(self)

    def __repr__(self) -> str:
        if self.value is None:
            return f"undefined: {self.note}"
        text = format_number(self.value)
        if self.lower is not None and self.upper is not None:
            text += f" ({format_number(self.lower)} to {format_number(self.upper)})"
        elif self.p is not None and self.df is not None:
            text += f" on {self.df:.4g} df"
        return text if self.p is None else f"{text}, {format_p(self.p)}"


def format_number(value: float) -> str:
    """A number at the precision that a journal prints."""
    size = abs(value)
    if size < 1e-13:  # what rounding leaves of an exact 0
        return "0"
    if size >= 1000 or float(value).is_integer():
        return f"{value + 0.0:,.0f}"
    if size >= 0.01:
        return f"{value:.{1 if size >= 100 else 2 if size >= 10 else 3}f}"
    return f"{value:.2g}"


def format_p(p: float) -> str:
    """'P = 0.04' or 'P < 0.001'."""
    return "P < 0.001" if p < 0.001 else f"P = {p:.{3 if p < 0.1 else 2}f}"
