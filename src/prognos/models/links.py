"""How linear predictors become a risk: the link, with its baseline.

`score` gives the risk and its transform: logit(risk) for a link of the binary kind,
log(-log(1 - risk)) for time to event, and the mean itself for a continuous outcome.
"""

from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar, Literal

import numpy as np

from prognos.data.observed import Kind
from prognos.errors import PrognosError, check_between, listed
from prognos.expressions.text import number_text
from prognos.numerics.arrays import Floats
from prognos.numerics.incidence import cause_specific_risk

Scores = tuple[Floats, Floats]


@dataclass(frozen=True)
class Logit:
    """Risk = 1 / (1 + exp(-LP))."""

    name: ClassVar[str] = "logistic"
    kind: ClassVar[Kind] = "binary"

    def score(self, linears: Sequence[Floats], horizon: float) -> Scores:
        """The risk and its transform."""
        return 1 / (1 + np.exp(-linears[0])), linears[0]


@dataclass(frozen=True)
class LikelihoodRatio:
    """exp(LP) multiplies a population's odds. From a case-control sample, so it gives no risk."""

    name: ClassVar[str] = "likelihood_ratio"
    kind: ClassVar[Kind] = "binary"

    def score(self, linears: Sequence[Floats], horizon: float) -> Scores:
        """Always refuses."""
        raise self.refusal()

    def refusal(self) -> PrognosError:
        """For anything that needs a risk."""
        return PrognosError(
            "This model comes from a case-control sample, so it gives no absolute risk until it "
            "has the event rate of the population.",
            remedy="Develop it again with event_rate=, or use model.with_event_rate(rate).",
        )


@dataclass(frozen=True)
class Identity:
    """The mean of a measurement is LP."""

    name: ClassVar[str] = "linear"
    kind: ClassVar[Kind] = "continuous"
    residual_sd: float | None = None

    def score(self, linears: Sequence[Floats], horizon: float) -> Scores:
        """The mean, twice."""
        return linears[0], linears[0]


@dataclass(frozen=True)
class DirectRisk:
    """LP is the risk itself, as in a tree or a points chart, at the equation's one horizon."""

    name: ClassVar[str] = "direct_risk"
    kind: Literal["binary", "survival", "competing"] = "binary"

    def score(self, linears: Sequence[Floats], horizon: float) -> Scores:
        """The risk and its transform."""
        risk = linears[0]
        if (wrong := (risk < 0) | (risk > 1)).any():
            raise PrognosError(
                f"The model gives {risk[wrong][0]:g} as a risk.", remedy="Check its equation."
            )
        log_free = np.log1p(-risk)
        return risk, np.log(risk) - log_free if self.kind == "binary" else np.log(-log_free)


@dataclass(frozen=True)
class ProportionalHazards:
    """Risk = 1 - exp(-H0(t) exp(LP)), for Cox and Fine-Gray models.

    With `follow_up`, the last time observed, H0 is a step function that includes the events at t.
    Without it, H0 is known only at `times`, as in a published model.
    """

    name: ClassVar[str] = "proportional_hazards"
    times: tuple[float, ...]
    cumulative_hazard: tuple[float, ...]
    follow_up: float | None = None
    kind: Literal["survival", "competing"] = "survival"

    def __post_init__(self) -> None:
        _settle_baseline(self, "cumulative_hazard")
        if (np.diff(self.cumulative_hazard) < 0).any():
            raise PrognosError(
                "Baseline survival cannot rise with time.", remedy="Check its values."
            )

    def baseline(self, horizon: float) -> float:
        """H0 at the horizon."""
        _check_followed(horizon, self.follow_up)
        if self.follow_up is None and horizon not in self.times:
            raise PrognosError(
                f"The model has no baseline survival at time {number_text(horizon)}, only at "
                f"{listed(map(number_text, self.times))}.",
                remedy="Use such a horizon, in the model's unit of time.",
            )
        reached = bisect_right(self.times, horizon)
        return self.cumulative_hazard[reached - 1] if reached else 0.0

    def score(self, linears: Sequence[Floats], horizon: float) -> Scores:
        """The risk and its transform."""
        return _from_log_hazard(linears[0] + np.log(self.baseline(horizon)))


@dataclass(frozen=True)
class WeibullTime:
    """Risk = 1 - exp(-H). In the `form` "time" (accelerated failure time), H = (t / exp(LP))^shape;
    in the form "hazard", H = t^shape exp(LP)."""

    name: ClassVar[str] = "weibull"
    kind: ClassVar[Kind] = "survival"
    shape: float
    form: Literal["time", "hazard"] = "time"
    follow_up: float | None = None

    def __post_init__(self) -> None:
        check_between("The Weibull shape", self.shape, 0, np.inf)

    def score(self, linears: Sequence[Floats], horizon: float) -> Scores:
        """The risk and its transform."""
        _check_followed(horizon, self.follow_up)
        slope = -self.shape if self.form == "time" else 1.0
        return _from_log_hazard(self.shape * np.log(horizon) + slope * linears[0])


@dataclass(frozen=True)
class GaussianTime:
    """Risk before time t = Φ((t - LP) / sd) (Wright 2015). The outcome is taken as binary."""

    name: ClassVar[str] = "gaussian_time"
    kind: ClassVar[Kind] = "binary"
    sd: float
    possible_horizons: tuple[float, ...] = ()

    def __post_init__(self) -> None:
        check_between("sd (the standard deviation of the time)", self.sd, 0, np.inf)
        check_ends("possible_horizons", self.possible_horizons)

    def score(self, linears: Sequence[Floats], horizon: float) -> Scores:
        """The risk and its transform."""
        from scipy.special import log_ndtr, ndtr

        earliest, latest = self.possible_horizons or (0, np.inf)
        if not earliest <= horizon <= latest:
            raise PrognosError(
                f"The horizon is {horizon:g}, but for this model it can only be {earliest:g} to "
                f"{latest:g}.",
                remedy="Give it in the model's unit of time.",
            )
        standard = (horizon - linears[0]) / self.sd
        return ndtr(standard), log_ndtr(standard) - log_ndtr(-standard)


@dataclass(frozen=True)
class CauseSpecific:
    """Two parts, the event's and the competing event's, with the increments of their baselines."""

    name: ClassVar[str] = "cause_specific"
    kind: ClassVar[Kind] = "competing"
    times: tuple[float, ...]
    event_hazard: tuple[float, ...]
    competing_hazard: tuple[float, ...]
    follow_up: float

    def __post_init__(self) -> None:
        _settle_baseline(self, "event_hazard", "competing_hazard")

    @cached_property
    def _hazards(self) -> Floats:
        return np.array([self.event_hazard, self.competing_hazard])

    def increments(self, horizon: float) -> Floats:
        """The two baselines' increments up to and including the horizon: shape (2, times)."""
        _check_followed(horizon, self.follow_up)
        return self._hazards[:, : bisect_right(self.times, horizon)]

    def score(self, linears: Sequence[Floats], horizon: float) -> Scores:
        """The risk and its transform."""
        risk = cause_specific_risk(linears[0], linears[1], *self.increments(horizon))
        return risk, np.log(-np.log1p(-risk))


TimedLink = ProportionalHazards | WeibullTime | GaussianTime | CauseSpecific
Link = Logit | LikelihoodRatio | Identity | DirectRisk | TimedLink


def on_scale_of(wanted: Kind, own: Kind, linear: Floats) -> Floats:
    """The transform of the risk that suits another kind of outcome, without going by the risk."""
    if (wanted == "continuous") != (own == "continuous"):
        gives, needs = ("a mean", "a risk") if own == "continuous" else ("a risk", "a mean")
        raise PrognosError(
            f"The model predicts {gives}, but a {wanted} outcome needs {needs}.",
            remedy="Check the outcome and the model.",
        )
    if (wanted == "binary") == (own == "binary"):
        return linear
    if own == "binary":
        return np.log(np.logaddexp(0, linear))
    hazard = np.exp(linear)
    return hazard + np.log(-np.expm1(-hazard))


def _from_log_hazard(linear: Floats) -> Scores:
    return -np.expm1(-np.exp(linear)), linear


def check_ends(what: str, ends: Sequence[float]) -> None:
    """Refuse anything but no limits, or a lower and then a higher one."""
    if ends and (len(ends) != 2 or not ends[0] < ends[1]):
        raise PrognosError(f"{what} must be given as the lowest and the highest value.")


def _check_followed(horizon: float, follow_up: float | None) -> None:
    if follow_up is not None and horizon > follow_up:
        raise PrognosError(
            f"The horizon, {horizon:.10g}, lies past the last follow-up of the model's "
            f"development data, {follow_up:.10g}.",
            remedy="Choose a horizon within it, in the same unit of time.",
        )


def _settle_baseline(link: ProportionalHazards | CauseSpecific, *hazards: str) -> None:
    """Check a baseline, and store arrays as tuples so that equations compare and save."""
    for name in ("times", *hazards):
        values = np.asarray(getattr(link, name), dtype=float)
        if len(values) != len(link.times) or not (np.isfinite(values) & (values >= 0)).all():
            raise PrognosError(
                f"The baseline's {name} needs one number of 0 or more for each time."
            )
        object.__setattr__(link, name, tuple(values.tolist()))
    if (np.diff(link.times) <= 0).any():
        raise PrognosError("The baseline's times must rise, without ties.")
