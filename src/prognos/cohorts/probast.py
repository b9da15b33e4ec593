"""Answers to PROBAST's signalling questions (Wolff and others 2019), rolled up by cohort."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import pandas as pd

from prognos.cohorts.tables import by_cohort, naming
from prognos.data.declarations import as_list
from prognos.errors import PrognosError, check_choice
from prognos.results.result import Result, part

# The domain of analysis is left out, as the cohorts' data are analysed anew.
QUESTIONS = {"participants": 2, "predictors": 3, "outcome": 6}
RISKS = {
    "yes": "low",
    "probably yes": "low",
    "probably no": "high",
    "no": "high",
    "no information": "unclear",
}
_METHOD = (
    "Risk of bias was judged for participants, predictors and outcome by PROBAST (Wolff 2019). Any "
    "answer of no or probably no makes a domain's risk high; otherwise a lack of information makes "
    "it unclear. A cohort's overall risk is that of its worst domain."
)


def risk_of_bias(probast: Any, cohorts: Sequence[str]) -> Result:
    """Each cohort's risk of bias in each domain and overall, from {cohort: {domain: answers}}."""
    if probast is None:
        return part()
    given, rows = by_cohort("probast", probast, cohorts), []
    for cohort in cohorts:
        with naming(f"the PROBAST answers of cohort {cohort}"):
            answers = given.get(cohort, {})
            if not isinstance(answers, Mapping):
                raise PrognosError("Give them by domain, as {'participants': ['yes', 'no']}.")
            for domain in answers:
                check_choice("The domain", domain, QUESTIONS)
            risks = {name: _risk(name, answers.get(name, "no information")) for name in QUESTIONS}
        absent = ", ".join(name for name in QUESTIONS if name not in answers)
        note = f"No answers were given for: {absent}." if absent else ""
        rows.append({"cohort": cohort, **risks, "overall": _worst([*risks.values()]), "note": note})
    return replace(part(), tables={"probast": pd.DataFrame(rows)}, methods=[_METHOD])


def _risk(domain: str, given: Any) -> str:
    answers = as_list(given)
    if len(answers) not in (1, QUESTIONS[domain]):
        raise PrognosError(
            f"{domain} has {QUESTIONS[domain]} questions, but {len(answers)} answers.",
            remedy="Give one for each, or one for all.",
        )
    answers = [" ".join(str(answer).lower().replace("_", " ").split()) for answer in answers]
    for answer in answers:
        check_choice(f"An answer on {domain}", answer, RISKS)
    return _worst([RISKS[answer] for answer in answers])


def _worst(risks: Sequence[str]) -> str:
    return max(risks, key=["low", "unclear", "high"].index)
