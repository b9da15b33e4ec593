"""How strong must new predictors be to reach a target?"""

from dataclasses import replace
from typing import Any

import numpy as np

from prognos.errors import PrognosError, check_between
from prognos.plan.added import results as added_results
from prognos.plan.added.added_predictors import as_base, grid
from prognos.plan.added.baseline import Base, Baseline
from prognos.plan.added.exact import exact_values
from prognos.plan.added.new_predictors import NewPredictors
from prognos.plan.added.scenario_measures import CUTS, DISTINCT, INFORMATIVE, Scoring
from prognos.plan.requests import only_one
from prognos.results.estimate import Estimate
from prognos.results.result import Estimates, Result

STRONGEST = 10_000.0
_FIRST_SCAN, _HALVINGS = 93, 17


def required_odds_ratio(
    base: Baseline | Result,
    *,
    count: Any = 1,
    prevalence: Any = None,
    continuous: bool = False,
    correlation: Any = 0,
    auc: float | None = None,
    nagelkerke_r2: float | None = None,
    distinct_share: float | None = None,
    informative_share: float | None = None,
    net_benefit: float | None = None,
    distinct: Any = DISTINCT,
    cuts: Any = CUTS,
    informative: Any = INFORMATIVE,
    threshold: float | None = None,
) -> Result:
    """The smallest odds ratio above 1 that reaches the one target given, by the exact route.

    The other options are those of `added_predictors`. One scenario gives `result["odds_ratio"]`,
    and a grid `result.table("scenarios")`. A target out of reach is refused with the range within
    reach, unless part of a grid reaches it.
    """
    measure, target = only_one(
        auc=auc,
        nagelkerke_r2=nagelkerke_r2,
        distinct_share=distinct_share,
        informative_share=informative_share,
        net_benefit=net_benefit,
    )
    check_between(measure, target)
    model = as_base(base)
    scenarios = grid(model, count, prevalence, 1.0, correlation, continuous)
    scoring = Scoring.checked(model.event_rate, measure, distinct, cuts, informative, threshold)
    found = [_search(model, added, scoring, target) for added in scenarios]
    if all(estimate.value is None for estimate in found):
        raise PrognosError(f"{found[-1].note} Change the target, the count or the prevalence.")
    table = added_results.settings(scenarios).assign(
        odds_ratio=[np.nan if estimate.value is None else estimate.value for estimate in found],
        note=[estimate.note for estimate in found],
    )
    groups = {
        added.kind() + added.linked(): Estimates(odds_ratio=estimate)
        for added, estimate in zip(scenarios, found, strict=True)
    }
    facts = {"measure": measure, "target": float(target), "scenarios": list(groups)}
    answer = Result(
        "required_odds_ratio",
        "The odds ratio that new predictors need",
        tables={"scenarios": table},
        notes=list(model.notes),
        methods=[model.method, *added_results.methods(scenarios[0])],
        facts=model.facts | scoring.facts() | facts,
    )
    if len(found) == 1:
        answer.estimates = Estimates(odds_ratio=found[0])
    else:
        answer.groups, answer.facts["summary_table"] = groups, "scenarios"
    return answer


def _search(base: Base, added: NewPredictors, scoring: Scoring, target: float) -> Estimate:
    """Shares jump and can fall again, so scan for the first crossing before closing in on it."""
    (measure,) = scoring.measures
    tried = [replace(added, odds_ratio=ratio) for ratio in np.geomspace(1, STRONGEST, _FIRST_SCAN)]
    tried = [some for some in tried if some.lowest_correlation() < some.correlation]
    values = exact_values(base, tried, scoring)[measure]
    first = int(np.argmax(values >= target))
    if first == 0:
        verdict = (
            "The base model already reaches" if values[0] >= target else "No odds ratio reaches"
        )
        return Estimate.undefined(
            f"{verdict} {measure} = {target:g}. With {added.kind()}{added.linked()}, it runs from "
            f"{values[0]:.4f} to {values.max():.4f} at odds ratios from 1 to "
            f"{tried[-1].odds_ratio:,.5g}."
        )
    low, high = tried[first - 1].odds_ratio, tried[first].odds_ratio
    for _ in range(_HALVINGS):
        middle = (low + high) / 2
        value = exact_values(base, [replace(added, odds_ratio=middle)], scoring)[measure][0]
        low, high = (low, middle) if value >= target else (middle, high)
    return Estimate(high, method="exact")
