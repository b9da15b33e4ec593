"""`compare`: what each rival gains over a reference, in the same patients."""

from prognos.analyses.compare_models import compare_models
from prognos.data.outcomes import check_outcome
from prognos.errors import PrognosError, check_count
from prognos.measures.paired import choose_paired
from prognos.missing.rules import check_missing
from prognos.options.declaration import verb
from prognos.options.models import COMPARISON_RESAMPLES, Compare
from prognos.performance.options import Options
from prognos.performance.paired import MOST_MODELS, Comparison
from prognos.recipes.procedure import is_recipe
from prognos.results.result import Result

FEWEST_FOR_PERCENTILES = 40


@verb(Compare)
def compare(call: Compare) -> Result:
    if not 1 <= len(call.rivals) < MOST_MODELS:
        raise PrognosError(
            f"compare needs a reference and 1 to {MOST_MODELS - 1} rivals, not {len(call.rivals)}.",
            remedy="For one model, use validate.",
        )
    check_missing(call.missing)
    kind = check_outcome(call.outcome).kind
    paired, own = choose_paired(call.measures, kind, call.cuts is not None)
    options = Options.of(call, measures=own or None, resamples=_resamples(call))
    options.check_suits(kind)
    comparison = Comparison(paired, own, options)
    if not any(map(is_recipe, [call.reference, *call.rivals])):
        return compare_models(call, comparison)
    # Imported here, so that comparing two columns does not pay for loading the fitters.
    from prognos.analyses.compare_recipes import compare_recipes

    return compare_recipes(call, comparison)


def _resamples(call: Compare) -> int:
    percentile = call.interval == "percentile"
    if call.resamples is None:
        return COMPARISON_RESAMPLES if percentile or call.recalibrate else 0
    if percentile or call.resamples:
        check_count("resamples", call.resamples, least=FEWEST_FOR_PERCENTILES if percentile else 2)
    return call.resamples
