"""Regressions on a partial likelihood: Cox, cause-specific Cox and Fine-Gray."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar, Literal

import numpy as np

from prognos.data.cohort import Cohort
from prognos.data.observed import Kind, Observed
from prognos.errors import PrognosError, check_choice
from prognos.measures.predictions import linear_from_risk
from prognos.models.links import CauseSpecific, Link, ProportionalHazards
from prognos.numerics.arrays import Flags, Floats
from prognos.numerics.fitting.design import Shared
from prognos.numerics.fitting.risk_sets import PartialLikelihood, SubdistributionLikelihood
from prognos.numerics.fitting.solver import Solution
from prognos.numerics.survival_curves import cause_specific_risk
from prognos.recipes.regression.family import Family, FinalFit, FittedBatch
from prognos.recipes.regression.recipe import Regression, family_named


class HazardFamily(Family):
    """The baseline has no coefficients: it is a step at each event time."""

    likelihood: PartialLikelihood
    ratio_name = "hazard ratio"
    curvature = 2.0

    def __init__(self, observed: Observed, likelihood: PartialLikelihood) -> None:
        super().__init__(observed, [])
        self.likelihood = self.risk_sets = likelihood
        self.by_horizon = int(np.searchsorted(likelihood.times, observed.horizon, side="right"))

    def link(self, fit: FinalFit) -> Link:
        times, hazard = tuple(self.likelihood.times), tuple(np.cumsum(self.steps(fit)))
        last = float(self.observed.time[-1])
        is_competing = self.observed.kind == "competing"
        return ProportionalHazards(times, hazard, last, "competing" if is_competing else "survival")

    def steps(self, fit: FinalFit) -> Floats:
        """The steps of the final model's baseline hazard."""
        everyone = np.ones((1, self.observed.size))
        return fit.averaged(lambda linear: self.likelihood.baseline_steps(linear, everyone))

    def predict(self, batch: FittedBatch, counts: Floats) -> Floats:
        coefficients, fitted, new = batch
        linear = fitted.linear(coefficients)
        hazard = self.likelihood.baseline_steps(linear, counts)[:, : self.by_horizon].sum(axis=1)
        linear = linear if new is fitted else new.linear(coefficients)
        with np.errstate(divide="ignore"):  # no event by the horizon: a risk of 0
            linear += np.log(hazard)[:, None]
        return linear

    def complete_df(self, counts: Floats, parameters: float) -> float:
        """Only events count."""
        return super().complete_df(counts @ self.likelihood.event, parameters)

    def baseline_error(self, design: Shared, fit: FinalFit) -> tuple[float, Floats] | None:
        """Of the log baseline hazard at the horizon (Tsiatis 1981)."""
        if not self.by_horizon:
            return None
        linear, everyone = design.linear(fit.coefficients[None]), np.ones((1, design.size))
        relative = np.exp(linear - linear.max())
        totals, sums = (
            self.likelihood.sums_at_risk(rows, relative, everyone)[0][0, : self.by_horizon]
            for rows in (everyone[..., None], design.matrices)
        )
        events = self.likelihood.event_sums(everyone[0])[: self.by_horizon]
        at_risk = np.maximum(totals[:, 0], 1e-300)
        shares = events / at_risk / (events / at_risk).sum()
        return float(shares @ (shares / events)), -(shares / at_risk) @ sums

    def on_grid(self, steps: Floats, times: Floats) -> Floats:
        """Steps of the baseline hazard at `times`, which hold this cause's up to their last."""
        places = np.flatnonzero(np.isin(times, self.likelihood.times))
        spread = np.zeros((*steps.shape[:-1], len(times)))
        spread[..., places] = steps[..., : len(places)]
        return spread


class FirstCauseFamily(HazardFamily):
    """The hazard of the event itself, which gives a risk together with the `competing` one."""

    def __init__(self, likelihood: PartialLikelihood, competing: HazardFamily) -> None:
        super().__init__(competing.observed, likelihood)
        self.competing = competing

    def joint_link(self, causes: Sequence[FinalFit]) -> Link:
        times = np.union1d(self.likelihood.times, self.competing.likelihood.times)
        event, competing = (
            tuple(family.on_grid(family.steps(fit), times))
            for family, fit in zip((self, self.competing), causes, strict=True)
        )
        return CauseSpecific(tuple(times), event, competing, float(self.observed.time[-1]))

    def predict_jointly(self, causes: Sequence[FittedBatch], counts: Floats) -> Floats:
        families, linears, hazards = (self, self.competing), [], []
        times = np.union1d(*(family.likelihood.times[: family.by_horizon] for family in families))
        for family, (coefficients, fitted, new) in zip(families, causes, strict=True):
            steps = family.likelihood.baseline_steps(fitted.linear(coefficients), counts)
            hazards.append(family.on_grid(steps, times))
            linears.append(new.linear(coefficients))
        return linear_from_risk(cause_specific_risk(*linears, *hazards), "competing")


class SubdistributionFamily(HazardFamily):
    likelihood: SubdistributionLikelihood
    ratio_name = "subdistribution hazard ratio"
    has_true_likelihood = False

    def __init__(self, observed: Observed) -> None:
        design = observed.risk_set_design
        super().__init__(
            observed, SubdistributionLikelihood(observed.time, observed.status, **design)
        )

    def covariance(self, design: Shared, counts: Floats, fit: Solution, in_model: Flags) -> Floats:
        if self.is_robust:
            return super().covariance(design, counts, fit, in_model)
        linear = design.linear(fit.coefficients)[0]
        return self.likelihood.sandwich(design.matrix, counts[0], linear, fit.covariance[0])


@dataclass(frozen=True)
class Cox(Regression):
    """Cox regression, for time to event. It assumes proportional hazards and independent censoring.

    Args:
        formula: The candidate terms, such as "rcs(age, 4) + sex".
        ties: "efron" or "breslow", for both the coefficients and the baseline hazard.
        penalty: `Ridge()` or `Lasso()`.

    Example:
        >>> outcome = pg.TimeToEvent("years", "status", horizon=5)
        >>> result = pg.develop(pg.datasets.gbsg(), outcome, pg.Cox("nodes + age"))
        >>> result.table("coefficients")["ratio"].round(2).tolist()
        [1.06, 0.99]
    """

    ties: Literal["efron", "breslow"] = "efron"

    kinds: ClassVar[tuple[Kind, ...]] = ("survival",)
    method = "Cox regression"
    tests_hazards = True

    def __post_init__(self) -> None:
        super().__post_init__()
        check_choice("ties", self.ties, ("efron", "breslow"))

    def describe(self) -> str:
        return f"{self.method} ({self.ties.title()} ties)"

    def families(self, cohort: Cohort) -> list[Family]:
        return [HazardFamily(cohort.observed, self._likelihood(cohort.observed, 1))]

    def _likelihood(self, observed: Observed, cause: int) -> PartialLikelihood:
        efron = self.ties == "efron"
        return PartialLikelihood(
            observed.time, observed.status == cause, efron=efron, **observed.risk_set_design
        )


@dataclass(frozen=True)
class CauseSpecificCox(Cox):
    """A Cox model for the event and one for the competing events, combined into one risk.

    Each cause has proportional hazards, and is selected and shrunk on its own.

    Args:
        formula: The candidate terms of both causes.
        ties: "efron" or "breslow", for both the coefficients and the baseline hazards.
        penalty: `Ridge()` or `Lasso()`.

    Example:
        >>> outcome = pg.TimeToEvent("years", "status", 10, event_value=1, competing_values=[2])
        >>> result = pg.develop(pg.datasets.mgus2(), outcome, pg.CauseSpecificCox("age"))
        >>> result.table("coefficients")["ratio"].round(2).tolist()
        [1.02, 1.06]
    """

    kinds = ("competing",)
    method = "cause-specific Cox regression"

    def families(self, cohort: Cohort) -> list[Family]:
        observed = cohort.observed
        if not (observed.status == 2).any():
            raise PrognosError(
                "No patient has a competing event in the follow-up that is used, so there is no "
                "second cause to model.",
                remedy=("Use ", family_named("fine_gray"), ", which needs none."),
                option="competing_values",
            )
        competing = HazardFamily(observed, self._likelihood(observed, 2))
        return [FirstCauseFamily(self._likelihood(observed, 1), competing), competing]


@dataclass(frozen=True)
class FineGray(Regression):
    """Regression on the subdistribution hazard (Fine and Gray 1999), with Breslow ties.

    It models the cumulative incidence directly, and takes those hazards to be proportional.

    Args:
        formula: The candidate terms, such as "rcs(age, 4) + sex".
        penalty: `Ridge()` or `Lasso()`.

    Example:
        >>> outcome = pg.TimeToEvent("years", "status", 10, event_value=1, competing_values=[2])
        >>> result = pg.develop(pg.datasets.mgus2(), outcome, pg.FineGray("sex"))
        >>> result.table("coefficients")["ratio"].round(2).tolist()
        [0.74]
    """

    kinds = ("competing", "survival")
    tests_hazards = True
    method, family = "Fine-Gray regression (Breslow ties)", SubdistributionFamily
