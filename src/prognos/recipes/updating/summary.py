"""A final update becomes an Equation in the parent's own terms, with an account of the changes."""

from dataclasses import replace
from itertools import combinations

import numpy as np
import pandas as pd

from prognos.data.cohort import Cohort
from prognos.errors import listed
from prognos.expressions.formula import Formula
from prognos.measures.intervals import wald_interval
from prognos.models.equation import Equation
from prognos.models.links import GaussianTime, Logit, ProportionalHazards, WeibullTime
from prognos.models.parts import Part
from prognos.numerics.arrays import Floats
from prognos.numerics.fitting.risk_sets import SubdistributionLikelihood
from prognos.numerics.rubin import LARGE_SAMPLE
from prognos.recipes.regression.families import HazardFamily, LinearFamily, WeibullFamily
from prognos.recipes.regression.fitted import Coefficients, equation_of
from prognos.recipes.regression.summary import wald_table
from prognos.recipes.updating.methods import (
    REVISIONS,
    ClosedTest,
    Parent,
    UpdatingMethods,
    has_coefficients,
    likelihood_ratio,
)
from prognos.results.estimate import Estimate
from prognos.results.result import Result


def summarise_update(
    parent: Parent,
    ladder: UpdatingMethods,
    climb: ClosedTest,
    fit: Coefficients,
    added: Formula,
    cohort: Cohort,
) -> Result:
    """The start of an update's result."""
    rung, shrunk = list(climb.rungs)[climb.choice[0]], not np.isnan(climb.factor[0])
    done = _in_words(rung, ladder) + ", shrunk towards the recalibrated model" * shrunk
    shown = ~ladder.added | (rung == "extend")
    terms = [
        term
        for term, own in zip(fit.problem.terms, fit.problem.of_term, strict=True)
        if shown[own].any()
    ]
    whole = replace(fit, in_model=shown, terms=terms)
    model = parent.model if rung == "original" else _updated(parent, whole, added, cohort)
    freed = {
        column.name
        for column, in_model in zip(
            fit.problem.columns, fit.in_model[fit.problem.predictors], strict=True
        )
        if in_model
    }
    estimated = set() if shrunk else freed
    table = _coefficients(model, parent, estimated, refitted="refit" in ladder.rungs)
    if rung != "original" and not {one.name for one in model.parts[0].coefficients} <= estimated:
        model = replace(model, parts=(replace(model.parts[0], covariance=None),))
    name = parent.model.name and f"{parent.model.name} (updated)"
    model = replace(model, name=name).recording(
        cohort, f"update: {done}", parent_name(parent.model)
    )

    result = Result("development", f"Update of {parent.model.name or 'a model'}", model=model)
    result.tables = {"coefficients": table, "update_tests": _tests(climb)}
    result.facts = {
        "update": rung,
        "update_done": done,
        "parent": model.provenance.parent,
        "recipe": parent.regression,
        "ratio_name": _ratio_name(model),
        "curve_columns": _powers(model.parts[0]),
        "loglik": {name: float(one.loglik.mean()) for name, one in climb.rungs.items()},
    }
    fullest = [*climb.rungs.values()][-1]
    result.facts["candidate_df"] = int(
        (fullest.parameters - climb.rungs["intercept"].parameters)[0]
    )
    if ladder.alpha is not None:
        result.facts["selected"] = [rung]
    if rung in ("intercept", "recalibrate") or (rung == "extend" and fit.in_model[ladder.slope]):
        result.estimates.update(_line(whole, ladder, bool(fit.in_model[ladder.slope]), shrunk))
    if shrunk:
        result.estimates["shrinkage_factor"] = Estimate(climb.factor[0])
    kept = [one.name for one in parent.part.coefficients if one.name not in freed]
    if kept and rung in REVISIONS and "refit" in ladder.rungs:
        result.notes.append(
            f"These data cannot estimate the coefficients of {listed(kept)} (constant here, or "
            "determined by the other terms), so those were not re-estimated."
        )
    result.methods = _methods(done, parent, ladder, shrunk)
    return result


def parent_name(model: Equation) -> str:
    """What identifies a model: its name, its citation or its development data."""
    origin = model.provenance
    developed = origin.checksum and f"the model developed on the data {origin.checksum}"
    return model.name or origin.citation or developed or "an unnamed model"


def _in_words(rung: str, ladder: UpdatingMethods) -> str:
    level = "baseline" if ladder.observed.is_time_to_event else "intercept"
    return {
        "original": "no change",
        "intercept": f"a new {level}",
        "recalibrate": f"a new {level} and one factor on all coefficients",
        "refit": "all coefficients re-estimated",
        "extend": "predictors added, with "
        + (
            "all coefficients re-estimated" if "refit" in ladder.rungs else "the model recalibrated"
        ),
    }[rung]


def _updated(parent: Parent, fit: Coefficients, added: Formula, cohort: Cohort) -> Equation:
    """The fit, with the parent's linear predictor written out."""
    old = parent.model
    nested = equation_of([fit], cohort, added, "")
    part, link, horizon = _written_out(nested.parts[0], parent.part), nested.link, nested.horizon
    if isinstance(old.link, GaussianTime):
        link, horizon = old.link, old.horizon
        variance = np.multiply(part.covariance or (), link.sd**2)
        part = part.rescaled(-link.sd, old.time_for(None))
        part = replace(part, covariance=tuple(map(tuple, variance.tolist())) or None)
    described = {one.name for one in old.inputs}
    inputs = (*old.inputs, *(one for one in nested.inputs if one.name not in described))
    # Points belong to the old coefficients, and cuts of the risk to the old horizon.
    keeps = old.classes and not old.classes.points and old.horizon == horizon
    classes = old.classes if keeps else None
    return Equation((part,), link, inputs, horizon, cohort.outcome, "", old.fill_in, classes)


def _written_out(nested: Part, old: Part) -> Part:
    """`nested` begins with `old` as one column. A later column that `old` has is a change to it."""
    slope, *others = nested.coefficients
    coefficients = list(old.coefficients)
    places = {one.node: place for place, one in enumerate(coefficients)}
    for one in others:
        if places.setdefault(one.node, len(coefficients)) == len(coefficients):
            coefficients.append(one)
    change = np.zeros((1 + len(coefficients), 2 + len(others)))
    change[0, :2] = 1, old.intercept - slope.centre
    change[1 : 1 + len(old.coefficients), 1] = [one.value for one in old.coefficients]
    for column, one in enumerate(others, 2):
        change[1 + places[one.node], column] = 1
        change[0, column] = coefficients[places[one.node]].centre - one.centre
    intercept, *values = (
        change @ [nested.intercept, *(c.value for c in nested.coefficients)]
    ).tolist()
    renewed = tuple(replace(c, value=v) for c, v in zip(coefficients, values, strict=True))
    if nested.covariance is None:
        return Part(intercept, renewed)
    covariance = change @ np.array(nested.covariance) @ change.T
    return Part(intercept, renewed, tuple(map(tuple, covariance.tolist())))


def _ratio_name(model: Equation) -> str | None:
    link = model.link
    if isinstance(link, ProportionalHazards):
        return "subdistribution " * (link.kind == "competing") + "hazard ratio"
    if isinstance(link, WeibullTime):
        return "time ratio" if link.form == "time" else "hazard ratio"
    return "odds ratio" if isinstance(link, Logit) else None


def _powers(part: Part) -> list[str]:
    """The columns of each term that holds a power, as fp() makes. They mean nothing alone."""
    curved = {one.term for one in part.coefficients if "^" in one.name}
    return [one.name for one in part.coefficients if one.term in curved]


def _coefficients(
    model: Equation, parent: Parent, estimated: set[str], refitted: bool
) -> pd.DataFrame:
    """Old and new. Only a coefficient that these data alone gave has a standard error."""
    part, old = model.parts[0], parent.model.parts[0]
    link = parent.model.link
    if isinstance(link, WeibullTime) and _ratio_name(model) != _ratio_name(parent.model):
        old = old.rescaled(-link.shape if link.form == "time" else -1 / link.shape)
    names = ["Intercept", *(one.name for one in part.coefficients)]
    values = np.array([part.constant, *(one.value for one in part.coefficients)])
    before = {one.name: one.value for one in old.coefficients}
    if type(link) is type(model.link) and _ratio_name(model) == _ratio_name(parent.model):
        before["Intercept"] = old.constant
    se: Floats = np.full(len(names), np.nan)
    if part.covariance and estimated:
        covariance = np.array(part.covariance)
        at_zero = np.array([1, *(-one.centre for one in part.coefficients)])
        se = np.sqrt(np.maximum([at_zero @ covariance @ at_zero, *np.diag(covariance)[1:]], 0))
        se[[not refitted, *(name not in estimated for name in names[1:])]] = np.nan
    table = wald_table(names, values, se, LARGE_SAMPLE, ratios=bool(_ratio_name(model)))
    table["original"] = [
        before.get(n, np.nan) if has_coefficients(parent.model) else np.nan for n in names
    ]
    table["note"] = np.where(
        np.isnan(se), "No interval: it rests in part on the original model.", ""
    )
    return table.iloc[int(isinstance(model.link, ProportionalHazards)) :].reset_index(drop=True)


def _line(
    fit: Coefficients, ladder: UpdatingMethods, has_slope: bool, shrunk: bool
) -> dict[str, Estimate]:
    """New = intercept + slope × old, on the regression's scale. A baseline has no intercept."""
    family, found = fit.problem.family, {}
    if not isinstance(family, HazardFamily | WeibullFamily):
        values, covariance = fit.natural(0.0)
        found["update_intercept"] = values[0], covariance[0, 0]
    if has_slope:
        unit = (family.scale if isinstance(family, LinearFamily) else 1) / fit.problem.scale[0]
        slope = ladder.slope
        found["update_slope"] = (
            fit.coefficients[slope] * unit,
            fit.covariance[slope, slope] * unit**2,
        )
    return {
        name: Estimate(value)
        if shrunk
        else wald_interval(value, np.sqrt(variance), "identity", "maximum likelihood")
        for name, (value, variance) in found.items()
    }


def _tests(climb: ClosedTest) -> pd.DataFrame:
    rows = []
    for (simpler, lower), (fuller, higher) in combinations(climb.rungs.items(), 2):
        chi_square, df, p = (one[0] for one in likelihood_ratio(higher, lower))
        rows.append((fuller, simpler, chi_square, int(df), p))
    return pd.DataFrame(rows, columns=["update", "against", "chi_square", "df", "p"])


def _methods(done: str, parent: Parent, ladder: UpdatingMethods, shrunk: bool) -> list[str]:
    methods = [f"The model was updated by {parent.regression}: {done} (Steyerberg 2004)."]
    if ladder.alpha is not None:
        methods.append(
            "That update was chosen by the closed test (Vergouwe 2017): the simplest that the "
            f"fullest did not beat in a likelihood-ratio test at the {ladder.alpha:g} level."
        )
    if isinstance(parent.family, HazardFamily):
        methods.append(
            "Tests against the original model added, for the baseline, the chi-square of observed "
            "against mean predicted risk at the horizon, on 1 degree of freedom."
        )
    if isinstance(parent.family.likelihood, SubdistributionLikelihood):
        methods.append("Ratios of Fine and Gray's weighted likelihood give only approximate tests.")
    if shrunk:
        methods.append(
            "The shrinkage factor was (χ² − df)/χ² for the gain over recalibration, and the "
            "intercept or baseline was then estimated again."
        )
    return methods
