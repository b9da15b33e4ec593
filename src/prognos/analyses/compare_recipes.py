"""Comparing recipes: each is refitted in the same resamples, and the differences corrected."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import pandas as pd

from prognos.analyses.likelihood_ratio import likelihood_ratio
from prognos.data.columns import as_frame
from prognos.errors import PrognosError, Setting
from prognos.expressions.formula import Formula
from prognos.internal_validation.corrections import Validated, optimism_table
from prognos.internal_validation.prepared_data import prepare_data
from prognos.internal_validation.run import validate_internally
from prognos.internal_validation.schemes import (
    Bootstrap,
    LeaveCohortOut,
    Scheme,
    choose_scheme,
    is_default,
)
from prognos.measures.catalogue import MEASURES
from prognos.measures.scored import Scored
from prognos.measures.smooth import DISTANCES
from prognos.options.models import Compare
from prognos.performance.paired import Comparison, names_of
from prognos.performance.paired_summary import assembled
from prognos.recipes.procedure import FinalModel, Recipe, is_recipe
from prognos.results.merging import merged
from prognos.results.result import Estimates, Result
from prognos.results.tables import stacked


def compare_recipes(call: Compare, comparison: Comparison) -> Result:
    """The differences that the final models can be expected to show in new patients."""
    recipes, frame = [call.reference, *call.rivals], as_frame(call.data)
    _check_suits_recipes(call, recipes, comparison)
    scheme, names = _scheme(call, recipes), names_of([""] * len(recipes), call.names)
    formulas = [recipe.parse(frame.columns) for recipe in recipes]
    data = prepare_data(frame, call.outcome, formulas, call.missing, scheme, **call.workers)
    fitted = list(map(data.fit, recipes, formulas))
    finals = [recipe.final for recipe in fitted]
    predictions = [final.predictions for final in finals]
    threshold = comparison.options.settings(Scored(data.cohort.observed, predictions[0])).threshold
    options = replace(comparison.options, threshold=threshold, resamples=0)
    comparison = replace(comparison, options=options)
    in_shared_bins = partial(comparison.evaluate, edges=comparison.bin_edges(predictions))
    apparent = data.apparent(fitted, in_shared_bins, options)
    validated = validate_internally(data, fitted, apparent, comparison.evaluate, options)
    by_model = _with_corrections(apparent, validated)
    for rival in range(1, len(recipes)) if comparison.is_whole else ():
        pair = (recipes[0], formulas[0]), (recipes[rival], formulas[rival])
        if (test := likelihood_ratio(*pair, data)) is not None:
            by_model[rival].estimates["likelihood_ratio"] = test
    result = assembled(by_model, names, data.cohort, comparison)
    if len(recipes) == 2:
        result.apparent = Estimates({name: apparent[1][name] for name in comparison.paired})
    if scheme:
        optimism = dict(zip(names, map(optimism_table, apparent, validated.by_model), strict=True))
        result.tables["optimism"] = stacked(optimism, ["model"])
    _describe(result, names, formulas, finals, scheme)
    return data.annotate(merged(result, validated.frequencies.fit_problem_report()))


def _check_suits_recipes(call: Compare, recipes: Sequence[object], comparison: Comparison) -> None:
    for_models = {"recalibrate": call.recalibrate, "percent": call.percent}
    for option, is_set in (for_models | {"interval": call.interval == "percentile"}).items():
        if is_set:
            raise PrognosError(
                (Setting(option), " is for models that exist, not recipes."),
                remedy="Leave it out.",
                option=option,
            )
    if not all(map(is_recipe, recipes)):
        raise PrognosError(
            "Compare recipes with recipes, or models with models.",
            remedy="To see what refitting a model or adding predictors to it would gain, use "
            "update.",
        )
    for name in comparison.own or ():
        if name in DISTANCES or MEASURES[name].is_test:
            raise PrognosError(
                f"A comparison of recipes cannot correct '{name}' for optimism.",
                remedy="Give each recipe to develop for that.",
                option="measures",
            )


def _scheme(call: Compare, recipes: Sequence[Recipe]) -> Scheme | None:
    if call.resamples and not is_default(call.validation):
        raise PrognosError(
            "For recipes, give resamples or validation, not both.", option="resamples"
        )
    validation = Bootstrap(call.resamples) if call.resamples else call.validation
    scheme = choose_scheme(validation, any(recipe.is_flexible for recipe in recipes))
    if isinstance(scheme, LeaveCohortOut):
        raise PrognosError(
            "compare does not pool over cohorts.",
            remedy="Use Bootstrap(), CrossValidation() or Split(), or give each recipe to develop "
            "with LeaveCohortOut.",
            option="validation",
        )
    return scheme


def _with_corrections(apparent: Sequence[Result], validated: Validated) -> list[Result]:
    """Each model's validated estimates, with the tables of held-out patients or else the apparent
    ones. The bootstrap corrects just one of them, the gain in net benefit."""
    by_model = []
    for whole, corrected in zip(validated.held_out or apparent, validated.by_model, strict=True):
        tables = {name: corrected.tables.get(name, table) for name, table in whole.tables.items()}
        by_model.append(replace(whole, estimates=Estimates(corrected.estimates), tables=tables))
    return by_model


def _describe(
    result: Result,
    names: Sequence[str],
    formulas: Sequence[Formula],
    finals: Sequence[FinalModel],
    scheme: Scheme | None,
) -> None:
    recipes = [
        (name, final.summary.facts.get("recipe", ""), formula.text)
        for name, final, formula in zip(names, finals, formulas, strict=True)
    ]
    result.tables["recipes"] = pd.DataFrame(recipes, columns=["model", "method", "formula"])
    result.facts |= {"validation": scheme.describe() if scheme else None, "apparent": not scheme}
    result.facts["apparent_curves"] = isinstance(scheme, Bootstrap | None)
    result.methods[:0] = [
        f"For {name}: {' '.join(final.summary.methods)}"
        for name, final in zip(names, finals, strict=True)
    ]
    if any("likelihood_ratio" in group for group in (result.estimates, *result.groups.values())):
        result.notes.append(
            "The formulas nest, so the likelihood-ratio test is the test of whether the further "
            "terms matter. The other figures say how much."
        )
    if scheme is None:
        result.title = f"Apparent {result.title[0].lower()}{result.title[1:]}"
        result.notes.insert(0, "There was no internal validation, which favours the larger model.")
        return
    result.methods.append(
        f"Differences in new patients were estimated by internal validation ({scheme.describe()}), "
        "repeating every step of every recipe in the same resamples."
    )
    if isinstance(scheme, Bootstrap):
        result.methods.append(
            "Their intervals use the standard deviation of the optimism over the resamples or, if "
            "it is larger, the standard error of the apparent difference."
        )
