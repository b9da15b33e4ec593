"""What a regression reports about its final model: coefficients, selection and fit."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
from scipy.special import chdtrc, stdtr, stdtrit

from prognos.expressions.basis import Basis
from prognos.measures.intervals import wald_interval
from prognos.models.equation import Equation
from prognos.numerics.arrays import Flags, Floats
from prognos.numerics.rubin import LARGE_SAMPLE
from prognos.recipes.regression.families import LinearFamily, WeibullFamily
from prognos.recipes.regression.firth import penalised_loglik, profile_table
from prognos.recipes.regression.fitted import Coefficients
from prognos.recipes.regression.form_candidates import (
    OMITTED,
    POWERS,
    Form,
    ShapedTerm,
    candidate_df,
    forms_of,
)
from prognos.recipes.regression.form_search import ALPHA, CYCLES, OUT, FormSearch, Visit
from prognos.recipes.regression.steps import SelectedTerms
from prognos.results.estimate import Estimate
from prognos.results.result import Result

CAUSES = ("event", "competing event")


FIRTH_NOTE = (
    "Firth's penalty draws predicted risks a little towards 50%, so with few events their mean is "
    "above the event rate."
)
BIAS_NOTE = (
    "Ridge and lasso coefficients are biased towards 0 on purpose, so they have no standard "
    "errors, intervals or P values."
)


def summarise_fit(
    model: Equation,
    fits: Sequence[Coefficients],
    chosen: Sequence[SelectedTerms],
    basis: Basis,
    method: str,
    steps: Sequence[str],
) -> Result:
    """The start of a development's result."""
    result = Result("development", f"Development: {method}", model=model)
    pairs = list(zip(fits, chosen, strict=True))
    result.tables["coefficients"] = by_cause([_coefficients(*pair) for pair in pairs])
    result.tables["fit"] = by_cause([_fit_table(*pair) for pair in pairs])
    result.facts = {
        "recipe": method,
        "ratio_name": fits[0].problem.family.ratio_name,
        "candidate_df": sum(map(candidate_df, fits[0].problem.terms)),
        "knots": {name: list(knots) for name, knots in basis.knots.items()},
    }
    result.notes += basis.notes
    span = ", to all of follow-up" if model.kind in ("survival", "competing") else ""
    result.methods += [f"The model was fitted by {method}{span}.", *steps]
    if basis.knots:
        result.methods.append(
            "Restricted cubic splines (Harrell 2015) had knots at "
            + "; ".join(
                f"{', '.join(f'{knot:.4g}' for knot in knots)} for {name}"
                for name, knots in basis.knots.items()
            )
            + "."
        )
    if paths := [one.path for one in chosen if one.path is not None]:
        _add_selection(result, fits, paths)
    if chosen[0].included is not None:
        result.facts["selected"] = [
            term.name + suffix
            for fit, suffix in zip(fits, suffixes(len(fits)), strict=True)
            for term in fit.terms
        ]
    if searches := [one.forms for one in chosen if one.forms is not None]:
        _add_forms(result, searches)
    _add_penalty(result, chosen)
    for one, name in zip(chosen, ("shrinkage_factor", "competing_shrinkage_factor"), strict=False):
        if one.factor is not None:
            result.estimates[name] = Estimate(one.factor[0], note=_shrinkage_note(one.factor[0]))
    if isinstance(fits[0].problem.family, WeibullFamily):
        result.estimates["shape"] = _weibull_shape(fits[0])
    return result


def suffixes(causes: int) -> list[str]:
    """What tells apart the terms of each cause."""
    return [f" ({cause})" for cause in CAUSES] if causes > 1 else [""]


def by_cause(tables: Sequence[pd.DataFrame]) -> pd.DataFrame:
    """One table, with a `cause` column if there is one table for each cause."""
    if len(tables) == 1:
        return tables[0]
    marked = [table.assign(cause=cause) for table, cause in zip(tables, CAUSES, strict=True)]
    return pd.concat(marked, ignore_index=True)


def coefficient_table(fit: Coefficients, df: Floats | float | None = None) -> pd.DataFrame:
    """Coefficients with Wald intervals, on `df` degrees of freedom (the intercept's first)."""
    family = fit.problem.family
    values, covariance = fit.natural(0.0)
    if df is None:
        df = (
            fit.problem.design.size - len(values)
            if isinstance(family, LinearFamily)
            else LARGE_SAMPLE
        )
    se = np.sqrt(np.maximum(np.diag(covariance), 0))
    names = ["Intercept", *(column.name for term in fit.terms for column in term.columns)]
    table = wald_table(names, values, se, df, ratios=bool(family.ratio_name))
    if isinstance(family, WeibullFamily):
        table["log_hazard_ratio"] = -fit.coefficients[1] * table["coefficient"].iloc[1:]
        with np.errstate(all="ignore"):
            table["hazard_ratio"] = np.exp(table["log_hazard_ratio"])
    return table if len(family.start) else table.iloc[1:].reset_index(drop=True)


def wald_table(
    names: Sequence[str], values: Floats, se: Floats, df: Floats | float, *, ratios: bool
) -> pd.DataFrame:
    """Limits and P values of coefficients, the intercept first; and, if asked, their ratios."""
    margin = stdtrit(df, 0.975) * se
    table = pd.DataFrame({"term": names, "coefficient": values, "se": se})
    table["lower"], table["upper"] = values - margin, values + margin
    with np.errstate(all="ignore"):
        table["p"] = 2 * stdtr(df, -np.abs(values / se))
        if ratios:
            logs = table[["coefficient", "lower", "upper"]].iloc[1:]
            table[["ratio", "ratio_lower", "ratio_upper"]] = np.exp(logs)
    return table


def _coefficients(fit: Coefficients, chosen: SelectedTerms) -> pd.DataFrame:
    if chosen.tuned is not None:
        table = coefficient_table(with_zeros(fit))
        return table.drop(columns=table.columns[table.columns.str.contains("^se$|^p$|lower|upper")])
    table = coefficient_table(fit)
    if chosen.firth:
        return with_profile(table, fit, chosen)
    if chosen.unshrunk is not None:
        plain = replace(fit, coefficients=chosen.unshrunk.coefficients[0])
        table["unshrunk"] = coefficient_table(plain)["coefficient"]
    return table


def _fit_table(fit: Coefficients, chosen: SelectedTerms) -> pd.DataFrame:
    """Of the fit before any shrinkage. A linear model's AIC counts the residual SD."""
    problem, maximum = fit.problem, chosen.solution.loglik
    df: float = int((fit.in_model & ~problem.is_baseline).sum())
    if chosen.firth or chosen.tuned:
        maximum = problem.family.likelihood.evaluate(
            problem.design, problem.everyone, chosen.solution.coefficients, loglik=True
        ).loglik
        df = chosen.tuned.df if chosen.tuned else df
    if chosen.forms is not None:
        df += sum(len(form.powers) for form in chosen_forms(chosen.forms).values() if form)
    loglik = problem.family.loglik(maximum, problem.everyone.sum(axis=1))[0]
    null = problem.null_loglik(problem.everyone)[0]
    parameters = df + problem.is_baseline.sum() + isinstance(problem.family, LinearFamily)
    row = {
        "loglik": loglik,
        "loglik_null": null,
        "chi_square": max(2 * (loglik - null), 0),
        "df": df,
        "aic": 2 * (parameters - loglik),
    }
    if chosen.firth:
        row["penalised_loglik"] = penalised_loglik(problem, chosen.solution, fit.in_model)
    return pd.DataFrame([row])


def _add_selection(
    result: Result, fits: Sequence[Coefficients], paths: Sequence[pd.DataFrame]
) -> None:
    result.tables["selection"] = by_cause(paths)
    result.notes.append(
        "The coefficients' intervals and P values take the selected model as given, so they are "
        "too confident."
        if fits[0].terms
        else "No term was selected: the model gives every patient the same prediction."
    )


def _add_forms(result: Result, searches: Sequence[FormSearch]) -> None:
    tables = [form_tables(search) for search in searches]
    for name in tables[0]:
        result.tables[name] = by_cause([one.get(name, pd.DataFrame()) for one in tables])
    forms = {
        term + suffix: form
        for search, suffix in zip(searches, suffixes(len(searches)), strict=True)
        for term, form in chosen_forms(search).items()
    }
    result.facts["forms"] = {term: form.kind if form else OMITTED for term, form in forms.items()}
    kept = {term: form for term, form in forms.items() if form}
    result.facts["knots"] |= {term: list(form.knots) for term, form in kept.items() if form.knots}
    result.facts["curve_columns"] = [
        column.name
        for form in kept.values()
        if form.powers or form.kind == "quadratic"
        for column in form.columns
    ]
    result.methods += form_methods(searches[0])
    if any(search.stale.any() for search in searches):
        result.notes.append(
            "The choice of forms went round in circles, as it can with correlated predictors, and "
            f"was stopped after {CYCLES} cycles."
        )
    if kept and searches[0].selection is None:
        result.notes.append(
            "The coefficients' intervals and P values take the chosen forms as given, so they are "
            "too confident."
        )


def _add_penalty(result: Result, chosen: Sequence[SelectedTerms]) -> None:
    if chosen[0].firth:
        result.notes.append(FIRTH_NOTE)
    if chosen[0].tuned is None:
        return
    result.notes.append(BIAS_NOTE)
    for one, name in zip(chosen, ("penalty_strength", "competing_penalty_strength"), strict=False):
        result.estimates[name] = strength_of(one)
    if curves := [one.tuned.curve for one in chosen if one.tuned and one.tuned.curve is not None]:
        result.tables["tuning"] = by_cause(curves)


def _shrinkage_note(factor: float) -> str:
    if factor == 0:
        return "The fit is no better than chance would give, so all effects were shrunk to 0."
    return "The coefficients' standard errors and limits are scaled by it too."


def _weibull_shape(fit: Coefficients) -> Estimate:
    shape, se = fit.coefficients[1], np.sqrt(fit.covariance[1, 1])
    if np.isnan(se):
        return Estimate(shape, method="penalised likelihood")
    return wald_interval(shape, se, "log", "maximum likelihood")


def chosen_forms(search: FormSearch) -> dict[str, Form | None]:
    """The final form of each fp() or shape() term; None if selection left it out."""
    return {
        term.name: None if place == OUT else term.forms[place]
        for term, place in zip(search.problem.terms, search.forms[0], strict=True)
        if isinstance(term, ShapedTerm)
    }


def form_tables(search: FormSearch) -> dict[str, pd.DataFrame]:
    """`fp_tests` and `shape_aic`, each term with the others in their final forms."""
    tests, comparisons = [], []
    for place, visit in sorted(search.visits.items()):
        chosen = search.forms[0, place]
        if visit.term.kind == "fp":
            tests += _closed_test(visit, chosen)
        elif visit.term.kind == "shape":
            comparisons += _by_aic(visit, chosen)
    tables = {"fp_tests": tests, "shape_aic": comparisons}
    return {name: pd.DataFrame(rows) for name, rows in tables.items() if rows}


def forms_to_count(search: FormSearch, suffix: str) -> dict[tuple[str, str], Flags]:
    """The resamples that chose each kind of form of each term, such as FP2 for age."""
    chosen = {}
    for term, forms in zip(search.problem.terms, search.forms.T, strict=True):
        if isinstance(term, ShapedTerm):
            kinds = [*(form.kind for form in term.forms), OMITTED]
            for kind in dict.fromkeys(kinds if search.selection else kinds[:OUT]):
                chosen[term.name + suffix, kind] = np.array(kinds)[forms] == kind
    return chosen


def form_methods(search: FormSearch) -> list[str]:
    """Sentences for the methods."""
    kinds, sentences = {term.kind for term in search.problem.terms}, []
    if "fp" in kinds:
        sentences.append(
            f"Fractional polynomials of up to two powers (from {', '.join(map(str, POWERS))}) were "
            f"chosen by the closed test at P = {ALPHA} (Royston and Sauerbrei 2008)."
        )
    if "shape" in kinds:
        sentences.append(
            "Where a shape was to be chosen, the lowest AIC decided between a line, a quadratic, "
            "bands at the quartiles and a restricted cubic spline with 4 knots."
        )
    what = "Terms and their forms" if search.selection else "Forms"
    return [
        *sentences,
        f"{what} were tested in cycles, from the most significant term to the least, until "
        f"none changed (at most {CYCLES} cycles).",
    ]


def _closed_test(visit: Visit, chosen: int) -> list[dict[str, object]]:
    names = [*(form.name for form in forms_of(visit.term)), OMITTED]
    *simpler, top = visit.ladder[0]
    rows = []
    for place in [OUT] * int(visit.tested[0]) + simpler:
        statistic, df = (one[0] for one in visit.test(place))
        rows.append(
            {
                "term": visit.term.name,
                "test": f"{names[top]} against {names[place]}",
                "chi_square": statistic,
                "df": int(df),
                "p": chdtrc(df, statistic),
                "chosen": names[chosen],
            }
        )
    return rows


def _by_aic(visit: Visit, chosen: int) -> list[dict[str, object]]:
    """AIC is given above the lowest, so that it does not depend on the other terms' df."""
    aic = (visit.deviances + 2 * visit.df)[0, :OUT]
    return [
        {
            "term": visit.term.name,
            "form": form.name,
            "df": int(visit.df[0, place]),
            "aic_above_lowest": aic[place] - np.min(aic),
            "chosen": place == chosen,
        }
        for place, form in enumerate(forms_of(visit.term))
    ]


def with_profile(table: pd.DataFrame, fit: Coefficients, chosen: SelectedTerms) -> pd.DataFrame:
    """A Firth fit's table, with limits and P values from the profile penalised likelihood."""
    table[["lower", "upper", "p"]] = profile_table(fit.problem, chosen.solution, fit.in_model)
    with np.errstate(over="ignore"):
        table[["ratio_lower", "ratio_upper"]] = np.exp(table[["lower", "upper"]].iloc[1:])
    return table


def with_zeros(fit: Coefficients) -> Coefficients:
    """The fit over all candidate columns, those that a lasso left out among them."""
    return replace(fit, terms=fit.problem.terms, in_model=np.ones_like(fit.in_model))


def strength_of(chosen: SelectedTerms) -> Estimate:
    """The strength of a ridge or lasso, noting where tuning reached an end of its grid."""
    assert chosen.tuned is not None
    strength, curve = chosen.tuned.strength[0], chosen.tuned.curve
    if curve is None:
        return Estimate(strength, method="as given")
    note = ""
    if strength >= curve["strength"].max():
        note = "No weaker penalty predicted better, so the effects were shrunk to 0, or nearly."
    elif strength <= curve["strength"].min():
        note = "The weakest penalty that was tried predicted best."
    return Estimate(strength, method="cross-validated", note=note)
