"""Entering a published model. A convention that changes the risk is never assumed."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from prognos.data.columns import NUMBER, level_name
from prognos.errors import PrognosError, check_between, check_choice, listed, suggestion
from prognos.expressions.limits import MOST_LEVELS, check_limit
from prognos.expressions.tree import Node, compared_levels
from prognos.models import links
from prognos.models.classes import RiskClasses
from prognos.models.conventions import centred, where_applying, with_splines
from prognos.models.equation import Equation
from prognos.models.fill_in import FillIn
from prognos.models.inputs import Input
from prognos.models.provenance import Provenance
from prognos.models.records import from_plain
from prognos.models.transcription import refuse_whole_formula, transcribe


@dataclass(frozen=True)
class _Declared:
    """What the user says about one input."""

    label: str = ""
    unit: str = ""
    levels: tuple[float | str, ...] = ()
    range: tuple[float, ...] = ()
    possible: tuple[float, ...] = ()
    flag: bool = False
    when: Node | None = None


@dataclass(frozen=True)
class _Options:
    """The options of every kind of model."""

    name: str = ""
    citation: str = ""
    population: str = ""
    predicts: str = ""
    notes: tuple[str, ...] = ()
    horizon: float | None = None
    inputs: dict[str, _Declared] = field(default_factory=dict)
    knots: dict[str, tuple[float, ...]] = field(default_factory=dict)
    spline_scaling: Literal["squared_range", "cubed_last_gap", "none"] | None = None
    classes: RiskClasses | None = None
    fill_in: dict[str, float | str] = field(default_factory=dict)
    columns: dict[str, float | str] = field(default_factory=dict)


@dataclass(frozen=True)
class _Logistic(_Options):
    def link(self) -> links.Link:
        return links.Logit()


@dataclass(frozen=True)
class _Linear(_Options):
    residual_sd: float | None = None

    def link(self) -> links.Link:
        return links.Identity(self.residual_sd)


@dataclass(frozen=True)
class _GaussianTime(_Options):
    sd: float | None = None
    possible_horizons: tuple[float, ...] = ()

    def link(self) -> links.Link:
        if self.sd is None:
            raise PrognosError(
                "A Gaussian time model needs sd, the standard deviation of the time."
            )
        return links.GaussianTime(self.sd, self.possible_horizons)


@dataclass(frozen=True)
class _Weibull(_Options):
    form: Literal["time", "hazard"] | None = None
    shape: float | None = None
    sigma: float | None = None

    def link(self) -> links.Link:
        if self.form is None:
            raise PrognosError(
                "The Weibull form is not stated, and papers differ.",
                remedy="Give form='time' if the coefficients are log time ratios (accelerated "
                "failure time: the cumulative hazard is (t / exp(LP))^shape), or form='hazard' if "
                "they are log hazard ratios (it is t^shape exp(LP)).",
            )
        if self.sigma is not None and self.shape is None:
            check_between("sigma", self.sigma, 0, math.inf)
            return links.WeibullTime(1 / self.sigma, self.form)
        if self.shape is None or self.sigma is not None:
            raise PrognosError(
                "A Weibull model needs either its shape, or sigma, which is 1 / shape and which "
                "survreg in R calls the scale."
            )
        return links.WeibullTime(self.shape, self.form)


@dataclass(frozen=True)
class _Cox(_Options):
    baseline_survival: float | dict[str, float] | None = None
    centre: float | dict[str, float | str] | None = None
    subdistribution: bool = False

    def link(self) -> links.Link:
        if self.centre is None:
            raise PrognosError(
                "The centring is not stated: whose survival is the baseline survival?",
                remedy="Give centre as that patient's values, as in centre={'age': 60, 'smoker': "
                "0.2}; or as the mean linear predictor that the paper subtracts; or centre=0 if "
                "nothing is to be subtracted from the equation as you wrote it.",
            )
        times, survivals = zip(*sorted(self._survivals()), strict=True)
        for survival in survivals:
            check_between("baseline_survival", survival)
        hazards = tuple(-math.log(survival) for survival in survivals)
        kind: Any = "competing" if self.subdistribution else "survival"
        return links.ProportionalHazards(times, hazards, None, kind)

    def _survivals(self) -> list[tuple[float, float]]:
        given = self.baseline_survival
        if isinstance(given, float) and self.horizon is not None:
            return [(self.horizon, given)]
        if given and isinstance(given, dict) and all(map(NUMBER.fullmatch, given)):
            return [(float(time), survival) for time, survival in given.items()]
        raise PrognosError(
            "A Cox model needs its baseline survival and the time that it refers to, as in "
            "baseline_survival=0.9, horizon=5, or baseline_survival={5: 0.9, 10: 0.8}."
        )


_Stated = _Logistic | _Linear | _GaussianTime | _Weibull | _Cox
TYPES: dict[str, type[_Stated]] = {
    "logistic": _Logistic,
    "linear": _Linear,
    "cox": _Cox,
    "weibull": _Weibull,
    "gaussian_time": _GaussianTime,
}


def enter(kind: str, printed: Any, options: Mapping[str, Any]) -> Equation:
    """A model of one of `TYPES`, from its linear predictor and the options of that type."""
    check_choice("The model's type", kind, TYPES)
    stated: _Stated = from_plain(TYPES[kind], dict(options), "options")
    link = stated.link()
    part = transcribe(printed, {*stated.inputs, *stated.columns}, needs_intercept=kind != "cox")
    if kind != "linear":
        refuse_whole_formula(part)
    part = with_splines(part, stated.knots, stated.spline_scaling)
    conditions = {name: one.when for name, one in stated.inputs.items() if one.when}
    part = where_applying(part, conditions)
    if isinstance(stated, _Cox) and stated.centre:
        part = centred(part, stated.centre)
    horizon = stated.horizon
    if isinstance(link, links.ProportionalHazards) and len(link.times) == 1 and horizon is None:
        horizon = link.times[0]
    provenance = Provenance(
        "published", stated.citation, stated.population, stated.predicts, stated.notes
    )
    equation = Equation(
        (part,), link, (), horizon, None, stated.name, None, stated.classes, provenance
    )
    return _with_inputs(equation, stated).with_columns(stated.columns)


def _with_inputs(equation: Equation, stated: _Options) -> Equation:
    for name in (*stated.inputs, *stated.fill_in):
        if name not in equation.predictors:
            raise PrognosError(
                f"'{name}' is described, but the equation does not use it."
                f"{suggestion(name, equation.predictors)} It uses: {listed(equation.predictors)}."
            )
    mentioned = compared_levels(*equation.nodes)
    inputs = tuple(
        _input(name, stated.inputs.get(name, _Declared()), mentioned.get(name, ()))
        for name in equation.predictors
    )
    return replace(
        equation, inputs=inputs, fill_in=FillIn(stated.fill_in) if stated.fill_in else None
    )


def _input(name: str, declared: _Declared, mentioned: tuple[str, ...]) -> Input:
    one = Input(name, label=declared.label, unit=declared.unit, when=declared.when)
    levels = tuple(dict.fromkeys(map(level_name, declared.levels)))
    check_limit(len(levels), MOST_LEVELS, f"The input '{name}'", "levels", "Merge some.")
    if declared.flag:
        return replace(one, kind="flag", levels=("0", "1"))
    if levels:
        for level in mentioned:
            check_choice(f"A level of '{name}' in the equation", level, levels)
        return replace(one, kind="category", levels=levels)
    if mentioned:
        return one.mentioning(mentioned)
    links.check_ends(f"The range of '{name}'", declared.range)
    low, high = declared.range or (None, None)
    return replace(one, low=low, high=high, possible=declared.possible)
