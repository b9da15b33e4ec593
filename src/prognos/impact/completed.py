"""Runs an impact analysis under the user's rule for missing values."""

from collections.abc import Callable, Sequence
from typing import Any

from prognos.data.cohort import Cohort
from prognos.data.declarations import declare
from prognos.data.outcomes import Outcome
from prognos.measures.intervals import Scale
from prognos.missing.completion import complete
from prognos.missing.required_values import ReadsColumns
from prognos.missing.rules import Impute, Missing
from prognos.parallel.workers import Progress
from prognos.results.result import Result

_SCALES: dict[str, Scale] = {
    "odds_ratio": "log",
    "risk_ratio": "log",
    "control_risk": "logit",
    "treated_risk": "logit",
}


def over_completions(
    analyse: Callable[[Cohort], Result],
    data: Any,
    outcome: Outcome,
    sources: Sequence[ReadsColumns],
    design: Sequence[str],
    missing: Missing,
    seed: int,
    jobs: int | None,
    progress: Progress | bool | None,
) -> Result:
    """The pooled result. The `design` columns inform imputation, but are never filled in."""
    if isinstance(missing, Impute):
        data = declare(data, categories=design)
    completed = complete(
        data, outcome, sources, missing, also=design, seed=seed, jobs=jobs, progress=progress
    )
    result = completed.annotate(completed.pooled(analyse, _SCALES))
    result.facts |= {"seed": seed, "checksum": completed.first.checksum}
    return result
