"""The counts that an analysis would start from, before anything is fitted."""

from typing import Any

import numpy as np

from prognos.analyses.each_class import with_levels
from prognos.data.cohort import Cohort
from prognos.data.columns import as_frame
from prognos.data.outcomes import LANDMARK
from prognos.expressions.basis import learn_basis
from prognos.expressions.formula import parse_formula
from prognos.measures.predictions import Predictions
from prognos.measures.scored import Scored
from prognos.missing.completion import complete
from prognos.options.declaration import declared, optional, required, verb
from prognos.options.shared import DATA, OUTCOME
from prognos.preparation.landmarks import STACKED
from prognos.recipes.regression.forms import candidate_df, with_forms
from prognos.results.result import Result


@declared
class Preview:
    """The flow of the patients who have every value needed, and a formula's parameters."""

    TAKES_CLASSES = True
    data: Any = required(DATA)
    outcome: Any = OUTCOME
    formula: str | None = optional("The candidate predictors.")


@verb(Preview)
def preview(call: Preview) -> Result:
    frame = as_frame(call.data)
    result = Result("preview", "Patients", facts={"supplied": len(frame)})
    if call.outcome is None:
        return result
    formulas = (
        [parse_formula(call.formula, list(frame.columns), of_regression=True)]
        if call.formula
        else []
    )
    cohort = complete(frame, with_levels(call).outcome, formulas, "complete_cases").first
    result.facts = cohort.facts() | {"missing": {"rule": "complete_cases"}}
    if STACKED in frame.attrs:
        result.facts["landmarks"] = sorted(frame[LANDMARK].unique().tolist())
    if result.facts["events"] is not None:
        result.facts["observed_risk"] = _observed_risk(cohort)
    for formula in formulas:
        terms = with_forms(learn_basis(formula, cohort.columns, cohort.rows), cohort)
        result.facts["candidate_df"] = sum(map(candidate_df, terms))
    return result


def _observed_risk(cohort: Cohort) -> float:
    without_predictors = Predictions(kind=cohort.observed.kind, linear=np.zeros(cohort.size))
    return float(Scored(cohort.observed, without_predictors).observed_mean[0])
