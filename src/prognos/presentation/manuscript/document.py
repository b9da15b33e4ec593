"""A whole report as plain blocks, with the author's own statements, before it becomes a file."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from prognos.errors import PrognosError, bad_option, check_choice
from prognos.presentation.blocks import MOST_ROWS, Block, Chart, Heading, Paragraph, Table
from prognos.results.result import Result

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


@dataclass(frozen=True)
class Chapter:
    """A titled run of blocks. `key` is its anchor and starts the names of its files."""

    key: str
    title: str
    blocks: tuple[Block, ...]


@dataclass(frozen=True)
class Document:
    """The title, the line below it, and the parts."""

    title: str
    byline: str
    parts: tuple[Chapter, ...]


@dataclass(frozen=True)
class Analysis:
    """A result, with the name and key that tell it from the others in its report."""

    key: str
    name: str
    result: Result


def name_analyses(results: Sequence[Result]) -> list[Analysis]:
    """Name each result by its title, numbering those that share a title or a kind."""
    keys = distinct([file_stem(result.analysis) for result in results], "{}_{}")
    names = distinct([result.title for result in results], "{} ({})")
    return [Analysis(*entry) for entry in zip(keys, names, results, strict=True)]


def distinct(names: Sequence[str], pattern: str) -> list[str]:
    """The names, with a number put to those that repeat."""
    totals, seen = Counter(names), Counter[str]()
    numbered = []
    for name in names:
        seen[name] += 1
        numbered.append(pattern.format(name, seen[name]) if totals[name] > 1 else name)
    return numbered


def file_stem(name: str) -> str:
    """A name that is safe as part of a file's name on any system."""
    return re.sub(r"[^a-z0-9]+", "_", name.lower())[:80].strip("_") or "item"


def caption_numbers(document: Document) -> dict[int, str]:
    """'Table 1', 'Figure 1' and so on, by the identity of each block."""
    blocks = [block for part in document.parts for block in part.blocks]
    return {
        id(block): f"{word} {number}"
        for word, kind in (("Table", Table), ("Figure", Chart))
        for number, block in enumerate((b for b in blocks if isinstance(b, kind)), start=1)
    }


def within_page_limits(table: Table) -> Table:
    """The table, cut short with a footnote if it is too long to read."""
    if len(table.cells) <= MOST_ROWS:
        return table
    footnote = f"The first {MOST_ROWS} rows are shown. The CSV files of the tables have them all."
    return replace(table, cells=table.cells.head(MOST_ROWS), footnotes=(*table.footnotes, footnote))


def numeric_columns(table: Table) -> list[bool]:
    """Whether each column holds numbers, which are set to the right. The first never is."""
    number = re.compile(
        r"([<>≤≥] ?)?[−+-]?[\d∞][^a-zA-Z]*(to|on|P|e[−+]|$)|–$|undefined|Reference$|$"
    )
    return [
        position > 0 and all(number.match(cell) for cell in column)
        for position, (_, column) in enumerate(table.cells.items())
    ]


def author_statements(author: Mapping[str, str] | None) -> dict[str, str]:
    """The statements that say something, in the report's order."""
    if author is None:
        return {}
    if not isinstance(author, Mapping):
        raise bad_option(
            "author",
            f"holds text by topic, not a {type(author).__name__}.",
            remedy="Give it as {'authors': 'A. Jones', 'funding': 'None.'}.",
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
