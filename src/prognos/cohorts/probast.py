"""Answers to the signalling questions of PROBAST+AI (Moons 2025), rolled up by cohort."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import pandas as pd

from prognos.cohorts.tables import by_cohort, naming
from prognos.data.declarations import as_list
from prognos.errors import PrognosError, check_choice, listed
from prognos.results.result import Result, part

# The domain of analysis is left out, as the cohorts' data are analysed anew.
QUESTIONS = {"participants": 3, "predictors": 4, "outcome": 4}
# Reviews that began before 2025 answered the first edition, whose domains have other lengths.
_FIRST_EDITION = {"participants": 2, "predictors": 3, "outcome": 6}
RISKS = {
    "yes": "low",
    "probably yes": "low",
    "probably no": "high",
    "no": "high",
    "no information": "unclear",
    "not applicable": "low",
}
_METHOD = (
    "Risk of bias was judged for participants, predictors and outcome by PROBAST+AI (Moons 2025). "
    "Any answer of no or probably no made a domain's risk high; otherwise a lack of information "
    "made it unclear. A cohort's overall risk was that of its worst domain."
)


def risk_of_bias(probast: Any, cohorts: Sequence[str]) -> Result:
    """Each cohort's risk of bias in each domain and overall, from {cohort: {domain: answers}}."""
    if probast is None:
        return part()
    given, rows, earlier = by_cohort("probast", probast, cohorts), [], []
    for cohort in cohorts:
        with naming(f"the PROBAST answers of cohort {cohort}"):
            answers = given.get(cohort, {})
            if not isinstance(answers, Mapping):
                raise PrognosError("Give them by domain, as {'participants': ['yes', 'no']}.")
            for domain in answers:
                check_choice("The domain", domain, QUESTIONS)
            risks = {name: _risk(name, answers.get(name, "no information")) for name in QUESTIONS}
        if any(len(as_list(own)) == _FIRST_EDITION[name] for name, own in answers.items()):
            earlier.append(cohort)
        absent = ", ".join(name for name in QUESTIONS if name not in answers)
        note = f"No answers were given for: {absent}." if absent else ""
        rows.append({"cohort": cohort, **risks, "overall": _worst([*risks.values()]), "note": note})
    method = _METHOD
    if earlier:
        method += f" Answers for {listed(earlier)} were to its first edition (Wolff 2019)."
    return replace(part(), tables={"probast": pd.DataFrame(rows)}, methods=[method])


def _risk(domain: str, given: Any) -> str:
    answers = as_list(given)
    if len(answers) not in (1, QUESTIONS[domain], _FIRST_EDITION[domain]):
        raise PrognosError(
            f"{domain} has {QUESTIONS[domain]} questions, but {len(answers)} answers.",
            remedy="Give one for each, or one for all.",
        )
    answers = [" ".join(str(answer).lower().replace("_", " ").split()) for answer in answers]
    for answer in answers:
        check_choice(f"An answer on {domain}", answer, RISKS)
    if set(answers) == {"not applicable"}:
        return "unclear"
    return _worst([RISKS[answer] for answer in answers])


def _worst(risks: Sequence[str]) -> str:
    return max(risks, key=["low", "unclear", "high"].index)
