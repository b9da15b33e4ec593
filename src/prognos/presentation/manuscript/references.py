"""The works that a text cites by author and year, as a list or by number."""

import re
import tomllib
from collections.abc import Iterable
from functools import cache
from importlib.resources import files

# What may stand between the first author and the year: "Fine and Gray 1999", "Uno et al. (2011)".
_OTHERS = r"(?:['’]s?)?(?:(?:, | and |[-–])(?:van |le )?[A-Z][\w'’]+){0,3}(?: et al\.?)?"
_MARK = "\ue000"  # a private character, which holds a citation's place
_BRACKETED = re.compile(rf" ?\(([^()]*{_MARK}[^()]*)\)")
_MARKED = re.compile(rf"([^;{_MARK}]*){_MARK}(\d+){_MARK}")


def cited_in(text: str) -> list[str]:
    """The full references of the works that the text cites, in alphabetical order."""
    return sorted({reference for _, reference in _citations(text)}, key=str.casefold)


def _citations(text: str) -> list[tuple[re.Match[str], str]]:
    """Each citation with its reference, in the order of the text."""
    found = []
    for key, reference in _works().items():
        author, year = key.rsplit(" ", 1)
        if author in text:
            name = rf"(?:van |le )?\b{re.escape(author)}{_OTHERS}"
            matches = re.finditer(rf"({name}),? (?:{year}\b|\({year}\))", text)
            found += [(match, reference) for match in matches]
    return sorted(found, key=lambda citation: citation[0].start())


class Numbering:
    """Gives works their numbers in the order in which they are first cited."""

    def __init__(self, published: Iterable[str] = ()) -> None:
        self.references: list[str] = []
        # Whole references, which the text has in brackets. An unpublished model has none.
        self._published = list(filter(None, published))

    def numbered(self, text: str) -> str:
        """'by Wald (D1; Wood 2008)' becomes 'by Wald (D1) [4]', and 'Riley 2019' 'Riley [5]'."""
        cited = [(own.span(), own[1], reference) for own, reference in _citations(text)]
        for reference in self._published:
            if (start := text.find(reference)) >= 0:
                end = start + len(reference)
                cited = [own for own in cited if not start <= own[0][0] < end]
                cited.append(((start, end), "", reference))
        pieces, done = [], 0
        for (start, end), authors, reference in sorted(cited):
            if start >= done:  # "Barnard and Rubin 1999" also reads as a work of Rubin's
                pieces += [text[done:start], authors, f"{_MARK}{self._number(reference)}{_MARK}"]
                done = end
        marked = _BRACKETED.sub(_outside_brackets, "".join([*pieces, text[done:]]))
        return _MARKED.sub("\\1\xa0[\\2]", marked)

    def _number(self, reference: str) -> int:
        if reference not in self.references:
            self.references.append(reference)
        return self.references.index(reference) + 1


def _outside_brackets(match: re.Match[str]) -> str:
    """An item in brackets that is only a citation leaves just its number."""
    kept, numbers = [], []
    for item in match[1].split("; "):
        citation = _MARKED.fullmatch(item)
        if citation and not re.search(r"\b(?!and|van|le|et|al)[a-z]{2,}\b", citation[1]):
            numbers.append(int(citation[2]))
        else:
            kept.append(item)
    words = f" ({'; '.join(kept)})" if kept else ""
    return words + (f"\xa0[{','.join(map(str, sorted(numbers)))}]" if numbers else "")


@cache
def _works() -> dict[str, str]:
    source = files("prognos.presentation.manuscript") / "bibliography.toml"
    return tomllib.loads(source.read_text("utf-8"))
