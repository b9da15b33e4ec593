"""`compare`: what each rival gains over a reference, in the same patients."""

from collections.abc import Sequence
from typing import Any

from prognos.analyses.compare_models import FixedModels
from prognos.data.columns import as_frame
from prognos.data.outcomes import Outcome, check_outcome
from prognos.errors import PrognosError, check_choice, check_count
from prognos.internal_validation.run import is_default
from prognos.internal_validation.schemes import Bootstrap, LeaveCohortOut
from prognos.measures.paired import choose_paired
from prognos.missing.completed_data import complete, fill_in_apart
from prognos.missing.rules import Missing, check_missing
from prognos.parallel.workers import Progress
from prognos.performance.options import Options
from prognos.performance.paired import MOST_MODELS, Request, names_of
from prognos.performance.predictions import as_source, check_percent
from prognos.recipes.procedure import is_recipe
from prognos.results.result import Result

RESAMPLES = 1000
FEWEST_FOR_PERCENTILES = 40


def compare(
    data: Any,
    outcome: Outcome,
    reference: Any,
    *rivals: Any,
    names: Sequence[str] | None = None,
    validation: Any = "default",
    recalibrate: bool = False,
    interval: str = "normal",
    percent: bool = False,
    missing: Missing = "refuse",
    measures: Any = None,
    risk_groups: int | None = None,
    cuts: Any = None,
    thresholds: Any = None,
    resamples: int | None = None,
    seed: int = 0,
    jobs: int | None = None,
    progress: Progress | bool | None = None,
) -> Result:
    """Compare models, columns of risks, or recipes, each as rival minus reference.

    `result[measure]` is the difference for one rival, and `result[measure, name]` for one of
    several, or a model's own measure. `cuts` are the risks that divide the categories of the NRI,
    and `thresholds` those at which net benefit is wanted.

    Models: `recalibrate` first fits each one's intercept and slope to these patients. Standard
    errors are analytic, unless `resamples` are asked for: those give the errors of NRI and IDI for
    time to event. Recalibration and `interval="percentile"` use 1,000 resamples by default.

    Recipes are fitted here, and their differences corrected for optimism by `validation`.
    """
    everyone = [reference, *rivals]
    if not 2 <= len(everyone) <= MOST_MODELS:
        raise PrognosError(
            f"compare needs a reference and 1 to {MOST_MODELS - 1} rivals, not {len(rivals)}.",
            remedy="For one model, use validate.",
        )
    check_missing(missing)
    check_choice("interval", interval, ("normal", "percentile"))
    check_choice("recalibrate", recalibrate, (False, True))
    check_choice("percent", percent, (False, True))
    percentile, kind = interval == "percentile", check_outcome(outcome).kind
    drawn = RESAMPLES * (percentile or recalibrate) if resamples is None else resamples
    check_count("resamples", drawn)
    if percentile or drawn:
        check_count("resamples", drawn, least=FEWEST_FOR_PERCENTILES if percentile else 2)
    paired, own = choose_paired(measures, kind, cuts is not None)
    options = Options(
        measures=own or None,
        risk_groups=risk_groups,
        cuts=cuts,
        thresholds=thresholds,
        resamples=drawn,
        seed=seed,
        jobs=jobs,
        progress=progress,
    )
    options.check_suits(kind)
    request, frame = Request(paired, own, options), as_frame(data)

    if any(map(is_recipe, everyone)):
        for_models = {"recalibrate": recalibrate, "percent": percent, "interval": percentile}
        for option, given in for_models.items():
            if given:
                raise PrognosError(
                    f"{option} is for models that exist, not recipes.", remedy="Leave it out."
                )
        if resamples and not is_default(validation):
            raise PrognosError("For recipes, give resamples or validation, not both.")
        if resamples:
            validation = Bootstrap(resamples)
        return _of_recipes(frame, outcome, everyone, names, missing, validation, request)
    if not is_default(validation):
        raise PrognosError(
            "validation is for recipes, which are fitted here.", remedy="Leave it out."
        )
    sources = []
    for one in everyone:
        frame, source = as_source(frame, one, outcome)
        sources.append(source)
    check_percent(percent, kind, sources)
    names = names_of([one if isinstance(one, str) else one.name for one in sources], names)
    if missing == "fill_in":
        completed, filled = fill_in_apart(frame, outcome, dict(zip(names, sources, strict=True)))
    else:
        completed = complete(
            frame, outcome, sources, missing, seed=seed, jobs=jobs, progress=progress
        )
        filled = []
    models = FixedModels(
        sources, names, completed, request, percent, recalibrate, percentile, filled
    )
    return models.compare(frame)


def _of_recipes(
    frame: Any,
    outcome: Outcome,
    recipes: Sequence[Any],
    names: Sequence[str] | None,
    missing: Missing,
    validation: Any,
    request: Request,
) -> Result:
    # Imported here, so that comparing two columns does not pay for loading the fitters.
    from prognos.analyses.compare_recipes import compare_recipes
    from prognos.internal_validation.prepared_data import prepare_data
    from prognos.internal_validation.run import choose_scheme

    if not all(map(is_recipe, recipes)):
        raise PrognosError(
            "Compare recipes with recipes, or models with models.",
            remedy="To see what refitting a model or adding predictors to it would gain, use "
            "update.",
        )
    scheme = choose_scheme(validation, any(one.is_flexible for one in recipes))
    if isinstance(scheme, LeaveCohortOut):
        raise PrognosError(
            "compare does not pool over cohorts.",
            remedy="Use Bootstrap(), CrossValidation() or Split(), or give each recipe to develop "
            "with LeaveCohortOut.",
        )
    names = names_of([""] * len(recipes), names)
    formulas = [recipe.parse(frame.columns) for recipe in recipes]
    options = request.options
    fitting = prepare_data(
        frame,
        outcome,
        formulas,
        missing,
        scheme,
        seed=options.seed,
        jobs=options.jobs,
        progress=options.progress,
    )
    return compare_recipes(recipes, formulas, names, fitting, scheme, request)
