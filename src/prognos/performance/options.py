"""The choices of an evaluation, checked once and then the same for every repeat of it."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from prognos.data.observed import Kind
from prognos.errors import PrognosError, check_choice, check_count
from prognos.measures.catalogue import choose_measures
from prognos.measures.decision import default_threshold
from prognos.measures.scored import MeasureSettings, Scored
from prognos.numerics.arrays import Floats
from prognos.parallel.workers import Progress, check_jobs
from prognos.results.result import Result

SETTINGS = ("development", "temporal", "geographical", "independent", "external")
MOST_RESAMPLES = 100_000
MOST_CUTS = 1_000
FEWEST_RESAMPLES_PER_IMPUTATION = 100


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

    def __post_init__(self) -> None:
        if self.setting is not None:
            check_choice("setting", self.setting, SETTINGS)
        if self.risk_groups is not None:
            check_count("risk_groups", self.risk_groups, least=2, most=MOST_CUTS)
        check_count("resamples", self.resamples, most=MOST_RESAMPLES)
        check_jobs(self.jobs)
        check_count("seed", self.seed)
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
        return MeasureSettings(self.risk_groups or 10, self.setting == "development", threshold)

    def for_each_of(self, imputations: int) -> "Options":
        """For one of several imputations, which share the resamples and the cores."""
        fewest = min(self.resamples, FEWEST_RESAMPLES_PER_IMPUTATION)
        share = max(self.resamples // imputations, fewest)
        return replace(self, resamples=share, jobs=1, progress=None)

    def pinned_to(self, result: Result) -> "Options":
        """With the defaults that depend on the outcomes held as they were in `result`."""
        cuts = result.tables["strata"].risk_from[1:] if "strata" in result.tables else self.cuts
        return replace(self, cuts=cuts, threshold=result.facts.get("net_benefit_threshold"))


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
