"""Putting results, their methods and the author's statements together as a report."""

import platform
import re
import tomllib
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from importlib.resources import files

import numpy as np
import pandas as pd
import scipy

import prognos
from prognos.presentation import wording
from prognos.presentation.blocks import (
    Block,
    Bullets,
    Chart,
    Heading,
    Note,
    Paragraph,
    Table,
    is_reported,
)
from prognos.presentation.manuscript.checklists import checklist_blocks, evidence_in
from prognos.presentation.manuscript.document import Analysis, Chapter, Document, author_blocks
from prognos.presentation.manuscript.participants import description_blocks, participant_blocks
from prognos.presentation.sections import section_of
from prognos.presentation.sections.performance import performance_columns
from prognos.presentation.tables import estimates_table, frame_table
from prognos.results.preparation import preparation_methods
from prognos.results.result import Estimates

_WITH_INTERVALS = ", with 95% confidence intervals."
_MOST_COLUMNS = 4  # of estimates with their intervals, on a printed page
# What may stand between the first author and the year: "Fine and Gray 1999", "Uno et al. (2011)".
_OTHERS = r"(?:['’]s?)?(?:(?:, | and |[-–])(?:van |le )?[A-Z][\w'’]+){0,3}(?: et al\.?)?,? \(?"


def compose(
    analyses: Sequence[Analysis], title: str, statements: Mapping[str, str], checklists: bool
) -> Document:
    """The report. Parts with nothing to say are left out."""
    own = [own_part(analysis) for analysis in analyses]
    kinds = [analysis.result.analysis for analysis in analyses]
    developments = [at for at, kind in enumerate(kinds, 1) if kind == "development"]
    own.insert(max(developments, default=0), _side_by_side(analyses))
    parts = [
        Chapter("findings", "Findings", _findings(analyses)),
        Chapter("about", "About the study", tuple(author_blocks(statements))),
        Chapter("participants", "Participants", tuple(participant_blocks(analyses))),
        *own,
        Chapter("methods", "Methods", tuple(filter(is_reported, method_blocks(analyses)))),
    ]
    lists: list[Block] = []
    if checklists:
        supplied = {*statements, *(["title"] if title else [])}
        lists = checklist_blocks(set(kinds), evidence_in(analyses, parts), supplied)
    parts.append(Chapter("checklists", "Reporting checklists", tuple(lists)))
    parts.append(Chapter("references", "References", _references(parts)))
    filled = tuple(part for part in parts if part.blocks)
    return Document(title or _plain_title(analyses), statements.get("authors", ""), filled)


def _plain_title(analyses: Sequence[Analysis]) -> str:
    kinds = {analysis.result.analysis for analysis in analyses}
    if {"development", "validation"} <= kinds:
        return "Development and validation of a prediction model"
    return analyses[0].result.title if len(analyses) == 1 else "Prediction model report"


def _findings(analyses: Sequence[Analysis]) -> tuple[Block, ...]:
    blocks: list[Block] = []
    for analysis in analyses:
        if sentences := section_of(analysis.result).findings(analysis.result):
            blocks += [Heading(analysis.name)] if len(analyses) > 1 else []
            blocks.append(Bullets(tuple(sentences)))
    return tuple(blocks)


def own_part(analysis: Analysis) -> Chapter:
    """The analysis's own blocks, then the tables that none of them shows, then its notes."""
    result = analysis.result
    blocks = section_of(result).blocks(result)
    placed = [b for b in [*blocks, *description_blocks(result)] if isinstance(b, Chart | Table)]
    shown = {block.name for block in placed if isinstance(block, Table)}
    shown |= {name for block in placed for name in block.tables}
    others: list[Block] = [
        frame_table(name, f"{wording.plain(name)}.", table)
        for name, table in result.tables.items()
        if name not in shown and not table.empty
    ]
    blocks = list(filter(is_reported, blocks))
    if others:
        blocks += [Heading("Further tables"), *others] if blocks else others
    if notes := [Note(note) for note in dict.fromkeys(result.notes)]:
        blocks += [Heading("Notes"), *notes]
    return Chapter(analysis.key, analysis.name, tuple(blocks))


def _side_by_side(analyses: Sequence[Analysis]) -> Chapter:
    """An update gives only its last column, as its own table has the original beside it."""
    scored = [a for a in analyses if a.result.analysis in ("development", "validation")]
    short = Counter(a.name.split(":")[0] for a in scored)
    columns: list[tuple[str, Estimates]] = []
    for analysis in scored:
        own = list(performance_columns(analysis.result).items())
        kind = analysis.name.split(":")[0]
        name = kind if short[kind] == 1 else analysis.name
        alone = sum(a.result.analysis == analysis.result.analysis for a in scored) == 1
        for heading, estimates in own[-1:] if analysis.result.facts.get("update") else own:
            if not alone or heading in dict(columns):
                heading = name if name.startswith(heading) else f"{name}: {heading.lower()}"
            columns.append((heading, estimates))
    tables = []
    for at in range(0, len(columns), _MOST_COLUMNS) if len(scored) > 1 else ():
        caption = f"Performance side by side{', continued' if at else ''}{_WITH_INTERVALS}"
        some = dict(columns[at : at + _MOST_COLUMNS])
        tables.append(estimates_table("performance", caption, some))
    return Chapter("performance", "Performance side by side", tuple(tables))


def method_blocks(analyses: Sequence[Analysis]) -> list[Block]:
    """A paragraph for each analysis, then what is needed to repeat them."""
    blocks: list[Block] = []
    described: dict[tuple[str, ...], str] = {}  # each preparation, and the first analysis with it
    for analysis in analyses:
        sentences = list(dict.fromkeys(analysis.result.methods))
        tables = analysis.result.facts.get("preparation", [])
        steps = tuple(sentence for table in tables for sentence in preparation_methods(table))
        if steps and (first := described.setdefault(steps, analysis.name)) != analysis.name:
            own = (sentence for sentence in sentences if sentence not in steps)
            sentences = [f"The data were prepared as under “{first}”.", *own]
        if sentences:
            blocks += [Heading(analysis.name)] if len(analyses) > 1 else []
            blocks.append(Paragraph(" ".join(map(wording.sentence, sentences))))
    libraries = f"NumPy {np.__version__}, SciPy {scipy.__version__} and pandas {pd.__version__}"
    software = f"prognos {prognos.__version__}, on Python {platform.python_version()}"
    made_by = Paragraph(f"This report was made by {software} with {libraries}.")
    return [*blocks, Heading("Software"), made_by, _seeds_and_checksums(analyses)]


def _seeds_and_checksums(analyses: Sequence[Analysis]) -> Table:
    headings = {"seed": "Random seed", "checksum": "Checksum of the data"}
    keys = [key for key in headings if any(key in a.result.facts for a in analyses)]
    rows = [
        [a.name, *(str(a.result.facts.get(key, wording.BLANK)) for key in keys)]
        for a in analyses
        if a.result.facts.keys() & keys
    ]
    cells = pd.DataFrame(rows, columns=["Analysis", *map(headings.get, keys)])
    footnote = "A checksum covers the values analysed, whatever their row order or file format."
    footnotes = (footnote,) if "checksum" in keys else ()
    return Table("seeds", "What is needed to repeat the analyses.", cells, footnotes)


def _references(parts: Sequence[Chapter]) -> tuple[Block, ...]:
    texts = (text for part in parts for block in part.blocks for text in _prose(block))
    references = cited_in("\n".join(texts))
    return (Bullets(tuple(references)),) if references else ()


def _prose(block: Block) -> Iterator[str]:
    if isinstance(block, Bullets):
        yield from block.items
    elif isinstance(block, Table):
        yield from (block.caption, *block.footnotes)
    else:
        yield block.caption if isinstance(block, Chart) else block.text


def cited_in(text: str) -> list[str]:
    """The full references of the works that the text cites by author and year, in order."""
    references = set()
    for key, reference in _works().items():
        author, year = key.rsplit(" ", 1)
        if author in text and re.search(rf"\b{re.escape(author)}{_OTHERS}{year}\b", text):
            references.add(reference)
    return sorted(references, key=str.casefold)


@cache
def _works() -> dict[str, str]:
    source = files("prognos.presentation.manuscript") / "bibliography.toml"
    return tomllib.loads(source.read_text("utf-8"))
