"""How linear predictors become a risk: the link, with its baseline.

A link writes its risk once, as an expression. Predictions, the printed equation and the exports
all follow from that. A new link is a class here, with its place in the tables at the end.
"""

import math
from abc import ABC, abstractmethod
from bisect import bisect_right
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import ClassVar, Literal

import numpy as np

from prognos.data.columns import NUMBER
from prognos.data.observed import Kind
from prognos.errors import PrognosError, Setting, check_between, listed
from prognos.expressions.tree import Call, Name, Node, Number, call, negative, number_text
from prognos.models import coarse_baseline
from prognos.models.coarse_baseline import CoarseCauses, Coarsening, Spans
from prognos.models.inputs import check_ends
from prognos.models.link_expressions import (
    HAZARD_FROM_RISK,
    INCIDENCE,
    LOG_NORMAL,
    NORMAL,
    RISK_FROM_HAZARD,
    computed,
    logarithm,
    printed_text,
    time_node,
)
from prognos.models.parts import Part
from prognos.numerics.arrays import Floats
from prognos.numerics.survival_curves import cause_specific_risk

Scores = tuple[Floats, Floats]
Linears = Sequence[Node]
Centre = float | dict[str, float | str] | None  # see `published.centred`
_LP = (Name("LP"),)


@dataclass(frozen=True)
class BaselineTable:
    """A baseline for a reader who computes risks by hand. Each row is a time and its values."""

    caption: str
    headings: tuple[str, ...]
    rows: list[tuple[float, ...]]
    footnotes: tuple[str, ...] = ()


class Link(ABC):
    """A frozen dataclass, whose fields go in the model file. A `horizon` of NaN means none."""

    name: ClassVar[str]  # in the model file
    kind: Kind
    linear_predictors: ClassVar[tuple[Name, ...]] = _LP
    takes_horizon: ClassVar[bool] = False  # whether it gives risks by more than one time
    gives_risk: ClassVar[bool] = True  # or a mean
    is_risk_itself: ClassVar[bool] = False  # as in a tree, whose LP is no sum of effects
    has_intercept: ClassVar[bool] = True  # otherwise a baseline hazard takes its place
    has_parameters: ClassVar[bool] = True  # a baseline or a shape, whose error no covariance holds
    scale: ClassVar[str] = "units of the linear predictor"
    # The regression that updates it, where that is not the usual one for the outcome.
    updated_by: ClassVar[str | None] = None

    @abstractmethod
    def risk(self, linears: Linears, horizon: float) -> Node:
        """The risk, or the mean of a measurement."""

    def transform(self, linears: Linears, horizon: float) -> Node:
        """logit(risk) if binary, log(-log(1 - risk)) for time to event, or else the mean."""
        risk = self.risk(linears, horizon)
        if self.kind == "continuous":
            return risk
        hazard = call(HAZARD_FROM_RISK, risk)
        if self.kind == "binary":
            return call("+", call("log", risk), hazard)
        return call("log", hazard)

    def score(self, linears: Sequence[Floats], horizon: float) -> Scores:
        """The values of the risk and of its transform."""
        self.check_horizon(horizon)
        known: dict[Node, Floats] = dict(zip(self.linear_predictors, linears, strict=True))
        transform = self.transform(self.linear_predictors, horizon)
        known[transform] = computed(transform, known)
        return computed(self.risk(self.linear_predictors, horizon), known), known[transform]

    def check_horizon(self, horizon: float) -> None:
        """Refuse a horizon by which it gives no risk."""
        return

    @property
    def followed_to(self) -> float | None:
        """The last follow-up of its development data, if it keeps that."""
        return getattr(self, "follow_up", None)

    @property
    def conditions(self) -> tuple[Node, ...]:
        """Those that choose among its `members`, if it has several."""
        return ()

    @property
    def members(self) -> tuple["Link", ...]:
        """The link of each stratum."""
        return (self,)

    def rewritten(self, rewrite: Callable[[Node], Node]) -> "Link":
        """With each of its `conditions` rewritten."""
        return self

    def after(self, time: float) -> "Link":
        """The link that gives risks for a patient who is event-free at this time."""
        raise PrognosError(
            f"This model gives no risk for patients who are event-free at time {time:g}: only a "
            "Cox, cause-specific Cox or Weibull model has the hazards that this needs.",
            remedy=("Develop a model with that ", Setting("event_free_at"), "."),
            option="event_free_at",
        )

    def coarsened(self, plan: Coarsening) -> "Link":
        """The link without any one patient's time or step."""
        return self

    def absorbing(self, intercepts: Sequence[float]) -> "Link":
        """For a link without an intercept: its baselines, multiplied by the exp of these."""
        raise NotImplementedError

    @property
    def only_horizon(self) -> float | None:
        """The one time at which its baseline is known, if there is just one."""
        return None

    @property
    def direction(self) -> float:
        """1 if a higher linear predictor means a higher risk, otherwise -1."""
        return 1.0

    @property
    def ratio_name(self) -> str | None:
        """What exp(coefficient) is called, if it means anything."""
        return None

    def printed_risk(self, horizon: float) -> Node:
        """The risk as a paper would write it."""
        return self.risk(self.linear_predictors, horizon)

    def lines(self, horizon: float) -> list[str]:
        """The top of the printed equation."""
        return [f"{self._subject(horizon)} = {printed_text(self.printed_risk(horizon))}"]

    def _subject(self, horizon: float) -> str:
        if self.kind == "continuous":
            return "mean"
        is_timed = self.takes_horizon or not math.isnan(horizon)
        return f"risk by {printed_text(time_node(horizon))}" if is_timed else "risk"

    def baseline_table(self, horizon: float | None) -> BaselineTable | None:
        """For a report. None if the printed equation says it all."""
        return None

    def baseline_listing(self, horizon: float | None) -> list[str]:
        """The lines that the printed equation leaves to the model file."""
        return []

    def increments(self, horizon: float | None) -> Floats:
        """The hazards that an `INCIDENCE` in its risk sums over: shape (causes, times)."""
        return np.empty((0, 0))

    def on_regression_scale(self, part: Part, horizon: float) -> Part:
        """`part` as the logit, probit, mean or log cumulative hazard, for an update."""
        if not self.is_risk_itself and self.transform(_LP, horizon) != _LP[0]:
            raise PrognosError(
                f"No regression updates a {self.name} model.",
                remedy="Add its predictions to the data, and update that column.",
            )
        return part

    def after_update(self, part: Part, fitted: "Link", horizon: float) -> tuple[Part, "Link"]:
        """The updated model's part and link, given those of the regression that updated it."""
        return part, fitted

    def as_ratios(self, part: Part, ratio_name: str | None) -> Part:
        """`part` with coefficients that compare with those of an update with such ratios."""
        return part

    def update_cautions(self, horizon: float) -> list[str]:
        """Notes for an update at this horizon."""
        return []


class HazardLink(Link):
    """Risk = 1 - exp(-H), for a link that gives the cumulative hazard H."""

    takes_horizon = True

    @abstractmethod
    def hazard(self, linear: Node, horizon: float) -> Node:
        """H by the horizon."""

    def transform(self, linears: Linears, horizon: float) -> Node:
        return logarithm(self.hazard(linears[0], horizon))

    def risk(self, linears: Linears, horizon: float) -> Node:
        return call(RISK_FROM_HAZARD, call("exp", self.transform(linears, horizon)))

    def printed_risk(self, horizon: float) -> Node:
        match self.hazard(_LP[0], horizon):
            case Call("*", (Number(baseline), ratio)):
                survival = call("^", math.exp(-baseline), ratio)
            case Call("*", (first, ratio)):
                survival = call("exp", call("*", negative(first), ratio))
            case hazard:
                survival = call("exp", negative(hazard))
        return call("+", 1, negative(survival))

    def on_regression_scale(self, part: Part, horizon: float) -> Part:
        with np.errstate(divide="ignore"):
            shift = self.score([np.zeros(1)], horizon)[1][0]
        if shift == -np.inf:
            raise PrognosError(
                f"The model gives everyone a risk of 0 by time {horizon:g}.",
                remedy="Use a later horizon.",
                option="horizon",
            )
        return part.rescaled(self.log_hazard_slope, shift)

    @property
    def log_hazard_slope(self) -> float:
        """The change in log H for each unit of LP, which must be the same at all times."""
        return 1.0

    @property
    def direction(self) -> float:
        return math.copysign(1, self.log_hazard_slope)


@dataclass(frozen=True)
class Logit(Link):
    """Risk = 1 / (1 + exp(-LP))."""

    name, kind, scale, ratio_name = "logistic", "binary", "log odds", "odds ratio"
    has_parameters = False

    def risk(self, linears: Linears, horizon: float) -> Node:
        return call("/", 1, call("+", 1, call("exp", negative(linears[0]))))

    def transform(self, linears: Linears, horizon: float) -> Node:
        return linears[0]


@dataclass(frozen=True)
class LikelihoodRatio(Link):
    """exp(LP) multiplies a population's odds. From a case-control sample, so it gives no risk."""

    name, kind = "likelihood_ratio", "binary"
    gives_risk = False

    def risk(self, linears: Linears, horizon: float) -> Node:
        raise PrognosError(
            "This model comes from a case-control sample, so it gives no absolute risk until it "
            "has the event rate of the population.",
            remedy=(
                *("Develop it again with the option ", Setting("event_rate")),
                " (in Python, model.with_event_rate(rate) also sets it).",
            ),
        )

    def lines(self, horizon: float) -> list[str]:
        return ["likelihood ratio = exp(LP); a risk needs the population's event rate"]


@dataclass(frozen=True)
class Identity(Link):
    """The mean of a measurement is LP."""

    name, kind, scale = "linear", "continuous", "units of the outcome"
    has_parameters = False
    residual_sd: float | None = None

    def risk(self, linears: Linears, horizon: float) -> Node:
        return linears[0]


@dataclass(frozen=True)
class DirectRisk(Link):
    """LP is the risk itself, as in a tree or a points chart, at the equation's one horizon."""

    name = "direct_risk"
    is_risk_itself = True
    kind: Literal["binary", "survival", "competing"] = "binary"

    def risk(self, linears: Linears, horizon: float) -> Node:
        return linears[0]

    def score(self, linears: Sequence[Floats], horizon: float) -> Scores:
        risk = linears[0]
        if (wrong := (risk < 0) | (risk > 1)).any():
            raise PrognosError(
                f"The model gives {risk[wrong][0]:g} as a risk.", remedy="Check its equation."
            )
        return super().score(linears, horizon)


@dataclass(frozen=True)
class ProportionalHazards(HazardLink):
    """H = H0(t) exp(LP), for Cox and Fine-Gray models.

    With `follow_up`, the last time observed, H0 is a step function that includes the events at t.
    Without it, H0 is known only at `times`, as in a published model. A shared model has
    `spans`: H0 is then a line through `times`, and is given only within those spans.
    """

    name, scale = "proportional_hazards", "log hazard"
    has_intercept = False
    times: tuple[float, ...]
    cumulative_hazard: tuple[float, ...]
    follow_up: float | None = None
    kind: Literal["survival", "competing"] = "survival"
    spans: tuple[tuple[float, ...], ...] = ()

    def __post_init__(self) -> None:
        _settle_baseline(self, "cumulative_hazard")
        if (np.diff(self.cumulative_hazard) < 0).any():
            raise PrognosError(
                "Baseline survival cannot rise with time.", remedy="Check its values."
            )

    @classmethod
    def published(
        cls,
        horizon: float | None = None,
        baseline_survival: float | dict[str, float] | None = None,
        centre: Centre = None,
        subdistribution: bool = False,
    ) -> Link:
        """From the options of `Equation.cox`."""
        if centre is None:
            raise PrognosError(
                "The centring is not stated: whose survival is the baseline survival?",
                remedy=(
                    "Give centre as that patient's values, as in ",
                    Setting("centre", {"age": 60, "smoker": 0.2}),
                    "; or as the mean linear predictor that the paper subtracts; or ",
                    Setting("centre", 0),
                    " if nothing is to be subtracted from the equation as you wrote it.",
                ),
                option="centre",
            )
        given = baseline_survival
        if isinstance(given, float) and horizon is not None:
            pairs = [(horizon, given)]
        elif given and isinstance(given, dict) and all(map(NUMBER.fullmatch, given)):
            pairs = sorted((float(time), survival) for time, survival in given.items())
        else:
            raise PrognosError(
                "A Cox model needs its baseline survival and the time that it refers to.",
                remedy=(
                    *("Give ", Setting("baseline_survival", 0.9), " and ", Setting("horizon", 5)),
                    *(", say, or ", Setting("baseline_survival", {5: 0.9, 10: 0.8}), "."),
                ),
                option="baseline_survival",
            )
        times, survivals = zip(*pairs, strict=True)
        for survival in survivals:
            check_between("baseline_survival", survival)
        hazards = tuple(-math.log(survival) for survival in survivals)
        return cls(times, hazards, None, "competing" if subdistribution else "survival")

    def baseline(self, horizon: float) -> float:
        """H0 at the horizon."""
        _check_followed(horizon, self.follow_up)
        if self.follow_up is None and horizon not in self.times:
            raise PrognosError(
                f"The model has no baseline survival at time {number_text(horizon)}, only at "
                f"{listed(map(number_text, self.times))}.",
                remedy="Use such a horizon, in the model's unit of time.",
                option="horizon",
            )
        if self.spans:
            _check_spanned(horizon, self.spans)
            return float(np.interp(horizon, [0, *self.times], [0, *self.cumulative_hazard]))
        reached = bisect_right(self.times, horizon)
        return self.cumulative_hazard[reached - 1] if reached else 0.0

    def coarsened(self, plan: Coarsening) -> Link:
        if self.spans:
            # Its events can no longer be counted, so only the horizon is sure to have enough.
            horizon = plan.horizon or self.spans[-1][-1]
            return ProportionalHazards((horizon,), (self.baseline(horizon),), None, self.kind)
        times, hazard = np.array(self.times), np.array(self.cumulative_hazard)
        if plan.is_coarse(times, [np.diff(hazard, prepend=0)]):
            return replace(self, follow_up=plan.last)
        times, hazard, spans = coarse_baseline.coarse_hazard(times, hazard, plan)
        link = replace(self, times=tuple(times), cumulative_hazard=tuple(hazard), spans=spans)
        return replace(link, follow_up=plan.last)

    def after(self, time: float) -> Link:
        if self.kind == "competing":  # its risk sets keep those who have had a competing event
            return super().after(time)
        passed, reached = bisect_right(self.times, time), self.baseline(time)
        hazard = (0.0, *(total - reached for total in self.cumulative_hazard[passed:]))
        return replace(self, times=(time, *self.times[passed:]), cumulative_hazard=hazard)

    def absorbing(self, intercepts: Sequence[float]) -> Link:
        hazard = np.multiply(self.cumulative_hazard, math.exp(intercepts[0]))
        return replace(self, cumulative_hazard=tuple(hazard))

    def hazard(self, linear: Node, horizon: float) -> Node:
        return call("*", self.baseline(horizon), call("exp", linear))

    @property
    def only_horizon(self) -> float | None:
        return self.times[0] if self.follow_up is None and len(self.times) == 1 else None

    @property
    def ratio_name(self) -> str:
        return "subdistribution hazard ratio" if self.kind == "competing" else "hazard ratio"

    def lines(self, horizon: float) -> list[str]:
        times = self.times[:20] if math.isnan(horizon) else [horizon]
        return [Link.lines(self, time)[0] for time in times]

    def baseline_table(self, horizon: float | None) -> BaselineTable | None:
        """At the horizon, and at round times in follow-up."""
        if not (last := self.follow_up):
            return None
        power = 10.0 ** math.floor(math.log10(last / 10))
        step = next(power * size for size in (1, 2, 5, 10) if last / (power * size) <= 10)
        grid = [float(f"{step * count:.6g}") for count in range(1, 11)]
        times = sorted({time for time in [*grid, horizon] if time and time <= last})
        times = [time for time in times if _is_spanned(time, self.spans) and self.baseline(time)]
        return BaselineTable(
            "The baseline S₀ at other times, for risk = 1 − S₀^exp(LP).",
            ("Time", "S₀"),
            [(time, math.exp(-self.baseline(time))) for time in times],
        )


@dataclass(frozen=True)
class WeibullTime(HazardLink):
    """A Weibull model, in the `form` of accelerated failure "time" or of proportional "hazard"."""

    name, kind, updated_by = "weibull", "survival", "weibull"
    shape: float
    form: Literal["time", "hazard"] = "time"
    follow_up: float | None = None
    start: float = 0.0  # the hazard before it does not count

    def __post_init__(self) -> None:
        check_between("The Weibull shape", self.shape, 0, np.inf)
        if self.start:
            check_between("The Weibull start", self.start, 0, np.inf)

    @classmethod
    def published(
        cls,
        form: Literal["time", "hazard"] | None = None,
        shape: float | None = None,
        sigma: float | None = None,
    ) -> Link:
        """From the options of `Equation.weibull`."""
        if form is None:
            raise PrognosError(
                "The Weibull form is not stated, and papers differ.",
                remedy=(
                    "Give ",
                    Setting("form", "time"),
                    " if the coefficients are log time ratios (accelerated failure time: the "
                    "cumulative hazard is (t / exp(LP))^shape), or ",
                    Setting("form", "hazard"),
                    " if they are log hazard ratios (it is t^shape exp(LP)).",
                ),
                option="form",
            )
        if sigma is not None and shape is None:
            check_between("sigma", sigma, 0, math.inf)
            return cls(1 / sigma, form)
        if shape is None or sigma is not None:
            raise PrognosError(
                "A Weibull model needs either its shape, or sigma, which is 1 / shape and which "
                "survreg in R calls the scale.",
                remedy="Give one of the two.",
                option="shape",
            )
        return cls(shape, form)

    def hazard(self, linear: Node, horizon: float) -> Node:
        if self.start:
            powers = (call("^", time_node(time), self.shape) for time in (horizon, self.start))
            rise = call("+", next(powers), negative(next(powers)))
            return call("*", rise, call("exp", call("*", self.log_hazard_slope, linear)))
        if self.form == "time":
            return call("^", call("/", time_node(horizon), call("exp", linear)), self.shape)
        return call("*", call("^", time_node(horizon), self.shape), call("exp", linear))

    def check_horizon(self, horizon: float) -> None:
        _check_followed(horizon, self.follow_up)

    def after(self, time: float) -> Link:
        return replace(self, start=time)

    def coarsened(self, plan: Coarsening) -> Link:
        return replace(self, follow_up=plan.last)

    @property
    def log_hazard_slope(self) -> float:
        return -self.shape if self.form == "time" else 1.0

    @property
    def ratio_name(self) -> str:
        return f"{self.form} ratio"

    def as_ratios(self, part: Part, ratio_name: str | None) -> Part:
        if ratio_name == self.ratio_name:
            return part
        return part.rescaled(-self.shape if self.form == "time" else -1 / self.shape)


@dataclass(frozen=True)
class GaussianTime(Link):
    """Risk before time t = Φ((t - LP) / sd) (Wright 2015). The outcome is taken as binary."""

    name, kind, updated_by, direction = "gaussian_time", "binary", "probit", -1.0
    takes_horizon = True
    sd: float
    possible_horizons: tuple[float, ...] = ()

    def __post_init__(self) -> None:
        check_between("sd (the standard deviation of the time)", self.sd, 0, np.inf)
        check_ends("possible_horizons", self.possible_horizons)

    @classmethod
    def published(cls, sd: float | None = None, possible_horizons: tuple[float, ...] = ()) -> Link:
        """From the options of `Equation.gaussian_time`."""
        if sd is None:
            raise PrognosError(
                "A Gaussian time model needs sd, the standard deviation of the time.",
                remedy="Give it in the model's unit of time.",
                option="sd",
            )
        return cls(sd, possible_horizons)

    def _standardised(self, linears: Linears, horizon: float) -> Node:
        return call("/", call("+", time_node(horizon), negative(linears[0])), self.sd)

    def risk(self, linears: Linears, horizon: float) -> Node:
        return call(NORMAL, self._standardised(linears, horizon))

    def transform(self, linears: Linears, horizon: float) -> Node:
        standard = self._standardised(linears, horizon)
        return call("+", call(LOG_NORMAL, standard), negative(call(LOG_NORMAL, negative(standard))))

    def check_horizon(self, horizon: float) -> None:
        earliest, latest = self.possible_horizons or (0, np.inf)
        if not earliest <= horizon <= latest:
            raise PrognosError(
                f"The horizon is {horizon:g}, but for this model it can only be {earliest:g} to "
                f"{latest:g}.",
                remedy="Give it in the model's unit of time.",
                option="horizon",
            )

    def on_regression_scale(self, part: Part, horizon: float) -> Part:
        return part.rescaled(-1 / self.sd, horizon / self.sd)

    def after_update(self, part: Part, fitted: Link, horizon: float) -> tuple[Part, Link]:
        rows = np.multiply(part.covariance or (), self.sd**2).tolist()
        covariance = tuple(map(tuple, rows)) or None
        return replace(part.rescaled(-self.sd, horizon), covariance=covariance), self

    def update_cautions(self, horizon: float) -> list[str]:
        return [
            f"The update learned only from events by time {horizon:g}. Risks by other times rest "
            "on the original standard deviation."
        ]


@dataclass(frozen=True)
class CauseSpecific(Link):
    """Two parts, the event's and the competing event's, with the increments of their baselines.

    In a shared model each increment is divided into `steps` (see `CoarseCauses`), and risks
    are given only within its `spans`.
    """

    name, kind, scale = "cause_specific", "competing", "log hazard of the event itself"
    linear_predictors = (Name("LP1"), Name("LP2"))
    takes_horizon, has_intercept = True, False
    times: tuple[float, ...]
    event_hazard: tuple[float, ...]
    competing_hazard: tuple[float, ...]
    follow_up: float
    steps: tuple[tuple[int, ...], ...] = ()
    spans: tuple[tuple[float, ...], ...] = ()
    trends: tuple[float, ...] = (0.0, 0.0)

    def __post_init__(self) -> None:
        _settle_baseline(self, "event_hazard", "competing_hazard")
        counts = [count for own in self.steps for count in own]
        is_whole = list(map(len, self.steps)) == [len(self.times)] * 2
        is_whole &= len(self.trends) == 2 and max(map(abs, self.trends)) <= 5
        if self.steps and not (is_whole and all(0 <= count <= 1000 for count in counts)):
            raise PrognosError(
                "The baseline's steps need a count from 0 to 1,000 for each cause and time, "
                "and its trends two numbers from -5 to 5.",
                remedy="Use an intact model file.",
            )

    @cached_property
    def _spread(self) -> tuple[Floats, Floats]:
        """The time of each step, and both hazards there."""
        times, hazards = np.array(self.times), np.array([self.event_hazard, self.competing_hazard])
        if self.steps:
            return CoarseCauses(
                times, hazards, np.array(self.steps), np.array(self.trends)
            ).spread()
        return times, hazards

    def _up_to(self, time: float) -> Floats:
        times, hazards = self._spread
        return hazards[:, : np.searchsorted(times, time, side="right")]

    def increments(self, horizon: float | None) -> Floats:
        if horizon:
            self.check_horizon(horizon)
        return self._up_to(horizon or self.follow_up)

    def check_horizon(self, horizon: float) -> None:
        _check_followed(horizon, self.follow_up)
        _check_spanned(horizon, self.spans)

    def coarsened(self, plan: Coarsening) -> Link:
        if self.steps:  # its steps are no longer at the events' times, so their error is unknown
            plan = replace(plan, last=plan.horizon or plan.last)
        if plan.is_coarse(self._spread[0], list(self._spread[1])):
            return replace(self, follow_up=plan.last)
        coarse, spans, error = coarse_baseline.coarse_causes(*self._spread, plan)
        if error > coarse_baseline.HORIZON_TOLERANCE:
            raise PrognosError(
                "The two baselines have so few steps that hiding single patients in them would "
                f"change a risk by more than {coarse_baseline.HORIZON_TOLERANCE}.",
                remedy=(
                    "Develop a Fine-Gray model, whose file is exact at its horizon. For your own "
                    "use only, give ",
                    Setting("min_cell", 1),
                    ".",
                ),
                option="min_cell",
            )
        steps = tuple(map(tuple, coarse.steps.astype(int).tolist()))
        event, competing = map(tuple, coarse.rises)
        spans = ((plan.last, plan.last),) if self.steps else spans
        link = CauseSpecific(tuple(coarse.times), event, competing, plan.last, steps, spans)
        return replace(link, trends=tuple(coarse.trends.tolist()))

    def after(self, time: float) -> Link:
        self.check_horizon(time)
        times, hazards = self._spread
        event, competing = map(tuple, hazards[:, times > time])
        later = tuple(times[times > time])
        return CauseSpecific(later, event, competing, self.follow_up, spans=self.spans)

    def absorbing(self, intercepts: Sequence[float]) -> Link:
        hazards = np.array([self.event_hazard, self.competing_hazard])
        event, competing = map(tuple, hazards * np.exp(intercepts)[:, None])
        return replace(self, event_hazard=event, competing_hazard=competing)

    def risk(self, linears: Linears, horizon: float) -> Node:
        return call(INCIDENCE, *(call("exp", linear) for linear in linears), 0)

    def score(self, linears: Sequence[Floats], horizon: float) -> Scores:
        """The sum over times is compiled, since it would otherwise cost patients times times."""
        risk = cause_specific_risk(linears[0], linears[1], *self.increments(horizon))
        return risk, np.log(-np.log1p(-risk))

    def lines(self, horizon: float) -> list[str]:
        time = printed_text(time_node(horizon))
        return [
            f"risk by {time} = the sum over the times u up to {time} of S(u-) h1(u) exp(LP1)",
            "S is the running product of 1 - h1 exp(LP1) - h2 exp(LP2); the model file has h1 "
            "and h2",
        ]

    def baseline_listing(self, horizon: float | None) -> list[str]:
        rows = zip(self._spread[0], *self.increments(horizon), strict=False)
        lines = ["".join(f"{number:>14.6g}" for number in row) for row in rows]
        return ["", "Baseline hazards:", f"{'u':>14}{'h1':>14}{'h2':>14}", *lines]

    def baseline_table(self, horizon: float | None) -> BaselineTable | None:
        """In 20 equal steps up to the horizon, since the event times are too many to print."""
        if not horizon:
            return None
        times = [*(horizon * step / 20 for step in range(1, 20)), horizon]
        return BaselineTable(
            "The two cumulative baseline hazards.",
            ("Time", "H₁, the event", "H₂, the competing event"),
            [(time, *self._up_to(time).sum(axis=1)) for time in times],
            (
                "In each step, let a be the rise in H₁ times exp(LP1), and b the rise in H₂ times "
                "exp(LP2). The risk grows by S × (1 − exp(−a − b)) × a / (a + b), and S, which "
                "starts at 1, is then multiplied by exp(−a − b). This is close to the model's "
                "risk, which the model file gives.",
            ),
        )


LINKS: dict[str, type[Link]] = {
    link.name: link
    for link in (
        *(Logit, LikelihoodRatio, Identity, DirectRisk),
        *(ProportionalHazards, WeibullTime, GaussianTime, CauseSpecific),
    )
}
# Each type of hand-written model, and what makes its link. The parameters are the type's options.
PUBLISHED: dict[str, Callable[..., Link]] = {
    "logistic": Logit,
    "linear": Identity,
    "cox": ProportionalHazards.published,
    "weibull": WeibullTime.published,
    "gaussian_time": GaussianTime.published,
}


def direct_link(kind: Kind) -> Link:
    """The link of a model whose linear predictor is its prediction."""
    return Identity() if kind == "continuous" else DirectRisk(kind)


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


def _check_followed(horizon: float, follow_up: float | None) -> None:
    if follow_up is not None and horizon > follow_up:
        raise PrognosError(
            f"The horizon, {horizon:.10g}, lies past the last follow-up of the model's "
            f"development data, {follow_up:.10g}.",
            remedy="Choose a horizon within it, in the same unit of time.",
            option="horizon",
        )


def _is_spanned(time: float, spans: Spans) -> bool:
    return not spans or any(span[0] <= time <= span[-1] for span in spans)


def _check_spanned(horizon: float, spans: Spans) -> None:
    if not _is_spanned(horizon, spans):
        given = (" to ".join(dict.fromkeys(map(number_text, span))) for span in spans)
        raise PrognosError(
            f"The model gives no risk by time {horizon:.10g}. To protect its patients its file "
            "has the baseline only at round times, and near this one that could be out by more "
            f"than {coarse_baseline.TOLERANCE} in a risk.",
            remedy=(
                f"Choose among {listed(given, 30)}; or have the model's authors save it for that ",
                Setting("horizon", in_python="horizon, with model.at(horizon).save(path)"),
                ".",
            ),
            option="horizon",
        )


def _settle_baseline(link: ProportionalHazards | CauseSpecific, *hazards: str) -> None:
    """Check a baseline, and store arrays as tuples so that equations compare and save."""
    for name in ("times", *hazards):
        values = np.asarray(getattr(link, name), dtype=float)
        if len(values) != len(link.times) or not (np.isfinite(values) & (values >= 0)).all():
            raise PrognosError(
                f"The baseline's {name} needs one number of 0 or more for each time.",
                remedy="Check its values.",
            )
        object.__setattr__(link, name, tuple(values.tolist()))
    if any(len(span) != 2 for span in link.spans):
        raise PrognosError("Each of the spans needs two times.", remedy="Use an intact model file.")
    if (np.diff(link.times) <= 0).any():
        raise PrognosError("The baseline's times must rise, without ties.", remedy="Check them.")
