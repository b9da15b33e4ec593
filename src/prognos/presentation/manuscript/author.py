"""What only the author can say about a study."""

from collections.abc import Mapping

from prognos.errors import PrognosError, Setting, check_choice
from prognos.presentation.blocks import Block, Heading, Paragraph

# Each key of `report(author={...})`, and the heading under which its text is printed.
AUTHOR_TOPICS = {
    "authors": "Authors",
    "abstract": "Abstract",
    "background": "Background",
    "intended_use": "Intended use",
    "inequalities": "Known inequalities",
    "objectives": "Objectives",
    "design": "Design and source of data",
    "dates": "Dates",
    "setting": "Setting",
    "eligibility": "Eligibility",
    "treatments": "Treatments",
    "data_preparation": "Preparation of the data",
    "outcome": "Outcome",
    "outcome_assessors": "Who judged the outcome",
    "blinding": "Blinding",
    "predictor_choice": "Choice of candidate predictors",
    "predictors": "Measurement of the predictors",
    "predictor_assessors": "Who judged the predictors",
    "cut_offs": "Cut-offs",
    "sample_size": "Sample size",
    "missing_data": "Missing data",
    "clusters": "Differences between centres",
    "predictions": "How the predictions were computed",
    "updating": "Updating",
    "class_imbalance": "Class imbalance",
    "fairness": "Fairness",
    "differences": "How the validation data differ",
    "presentation": "Form in which the model is used",
    "comparison": "Other models",
    "impact": "Impact",
    "interpretation": "Interpretation",
    "limitations": "Limitations",
    "poor_inputs": "Poor or missing inputs in use",
    "users": "What users must know",
    "future_research": "Future research",
    "ethics": "Ethics",
    "funding": "Funding",
    "conflicts": "Competing interests",
    "protocol": "Protocol",
    "registration": "Registration",
    "data_sharing": "Access to the data",
    "code_sharing": "Access to the code",
    "patient_involvement": "Patient and public involvement",
}


def author_statements(author: Mapping[str, str] | None) -> dict[str, str]:
    """The statements that say something, in the report's order."""
    if author is None:
        return {}
    if not isinstance(author, Mapping):
        raise PrognosError(
            (Setting("author"), f" holds text by topic, not a {type(author).__name__}."),
            remedy="Give it as {'authors': 'A. Jones', 'funding': 'None.'}.",
            option="author",
        )
    for topic, text in author.items():
        check_choice("A topic of author", topic, AUTHOR_TOPICS)
        if not isinstance(text, str):
            raise PrognosError(
                f"author['{topic}'] must be text, not {text!r}.",
                remedy="Put it in quotes.",
                option="author",
            )
    return {topic: text for topic in AUTHOR_TOPICS if (text := author.get(topic, "").strip())}


def author_blocks(statements: Mapping[str, str]) -> list[Block]:
    """Each statement under its heading. An empty line starts a paragraph."""
    blocks: list[Block] = []
    for topic, text in statements.items():
        if topic != "authors":
            blocks.append(Heading(AUTHOR_TOPICS[topic]))
            blocks += [Paragraph(" ".join(p.split())) for p in text.split("\n\n") if p.strip()]
    return blocks
