"""The choices of an evaluation, which are the same for every repeat of it."""

from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np
from scipy.special import expit, logit

from prognos.data.observed import Kind
from prognos.errors import PrognosError
from prognos.measures.catalogue import choose_measures
from prognos.measures.decision import default_threshold
from prognos.measures.scored import MeasureSettings, Scored
from prognos.numerics.arrays import Floats
from prognos.options.shared import MOST_CUTS, USUAL_RISK_GROUPS
from prognos.parallel.workers import Progress

FEWEST_RESAMPLES_PER_IMPUTATION = 100
_ROUND_RISKS = np.array([0.2, 0.5, 1, 2, 5, 10, 20, 30, 40, 50, 60, 70, 80, 90, 95, 98]) / 100


@dataclass(frozen=True)
class Options:
    """What to evaluate. With `measures` named, only they and their own tables are computed."""

    measures: Any = None
    setting: str | None = None
    risk_groups: int | None = None
    cuts: Any = None
    thresholds: Any = None
    resamples: int = 500
    seed: int = 0
    tables: bool = True
    threshold: float | None = None  # of the single net benefit
    jobs: int | None = None
    progress: Progress | bool | None = None

    @classmethod
    def of(cls, call: object, **changes: Any) -> "Options":
        """Those of a verb's arguments that an evaluation has too."""
        names = (field.name for field in fields(cls) if hasattr(call, field.name))
        return cls(**{name: getattr(call, name) for name in names} | changes)

    def __post_init__(self) -> None:
        for name in ("cuts", "thresholds"):
            if getattr(self, name) is not None:
                object.__setattr__(self, name, rising_risks(name, getattr(self, name)))

    def check_suits(self, kind: Kind) -> None:
        """Refuse choices that this kind of outcome has no use for."""
        choose_measures(self.measures, kind)
        if kind == "continuous" and (self.cuts is not None or self.thresholds is not None):
            raise PrognosError(
                "cuts and thresholds are risks, which a continuous outcome does not have.",
                remedy="Leave them out.",
            )

    def decision_thresholds(self) -> Floats:
        """The thresholds of the decision curve: as asked, or every 1%."""
        return np.arange(1, 100) / 100 if self.thresholds is None else self.thresholds

    def settings(self, scored: Scored) -> MeasureSettings:
        """The single net benefit is taken at the threshold nearest the observed risk."""
        threshold = self.threshold
        if threshold is None and scored.observed.kind != "continuous":
            thresholds = self.decision_thresholds()
            threshold = float(thresholds[np.abs(thresholds - default_threshold(scored)).argmin()])
        return MeasureSettings(
            self.risk_groups or USUAL_RISK_GROUPS, self.setting == "development", threshold
        )

    def for_each_of(self, imputations: int) -> "Options":
        """For one of several imputations, which share the resamples and the cores."""
        if imputations == 1:
            return self
        fewest = min(self.resamples, FEWEST_RESAMPLES_PER_IMPUTATION)
        share = max(self.resamples // imputations, fewest)
        return replace(self, resamples=share, jobs=1, progress=None)

    def settled(self, scored: Scored) -> "Options":
        """With the defaults that depend on the outcomes fixed, for imputations and subgroups."""
        cuts = self.cuts
        if cuts is None and self.measures is None and scored.observed.kind != "continuous":
            cuts = default_cuts(scored)
        return replace(self, cuts=cuts, threshold=self.settings(scored).threshold)


def default_cuts(scored: Scored) -> Floats:
    """Round risks near the observed one, and near 2.5 times and 1/2.5 times its odds."""
    aims = logit(default_threshold(scored)) + np.log([0.4, 1, 2.5])
    return np.unique(_ROUND_RISKS[np.abs(_ROUND_RISKS - expit(aims)[:, None]).argmin(axis=1)])


def rising_risks(option: str, values: Any) -> Floats:
    """One risk or several, as a rising array without repeats or floating-point dust."""
    try:
        risks = np.unique(np.array(values, dtype=float).round(14))
    except (TypeError, ValueError, OverflowError):
        raise PrognosError(
            f"{option} must be a list of risks, such as [0.1, 0.2], not {values!r}."
        ) from None
    if not 1 <= len(risks) <= MOST_CUTS:
        raise PrognosError(f"{option} must hold 1 to {MOST_CUTS:,} risks, not {len(risks):,}.")
    if len(wrong := risks[~((risks >= 0) & (risks < 1))]):
        as_share = f" For {wrong[0]:g}%, write {wrong[0] / 100:g}." if 1 <= wrong[0] < 100 else ""
        raise PrognosError(
            f"{option} must be risks of at least 0 and below 1, not {wrong[0]:g}.{as_share}"
        )
    return risks
