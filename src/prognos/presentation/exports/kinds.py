"""The kinds of export, with their files and options."""

from pathlib import Path

from prognos.errors import PrognosError, Setting, check_choice, listed

# An ending belongs to the first kind that lists it, and a kind's first ending is its usual one.
ENDINGS = {
    "calculator": (".html", ".htm"),
    "sql": (".sql",),
    "xlsx": (".xlsx",),
    "equation": (".txt",),
    "nomogram": (".pdf", ".svg", ".png"),
    "points": (".pdf", ".svg", ".png", ".html", ".docx", ".csv", ".json"),
}
WORDS_AND_LIMITS = (
    "title",
    "disease",
    "population",
    "predicts",
    "possible",
    "kinds",
)  # of any kind
OPTIONS = {
    "calculator": ("horizon", "fill_in"),
    "sql": ("horizon", "fill_in", "dialect", "table", "keep", "exact_names"),
    "xlsx": ("horizon", "fill_in", "rows"),
    "equation": ("horizon",),
    "nomogram": ("horizon", "ranges", "flags"),
    "points": (
        *("horizon", "ranges", "flags", "rule", "maximum", "bands"),
        *("cuts", "class_names", "actions"),
    ),
}


def kind_of(path: Path, to: str | None) -> str:
    """The kind asked for, if the file's ending suits it; or the kind that the ending stands for."""
    ending = path.suffix.lower()
    if to is None:
        to = next((kind for kind, endings in ENDINGS.items() if ending in endings), None)
        if to is None or ending == ".json":  # which might be meant for the model itself
            raise PrognosError(
                f"The ending of '{path}' does not say what to export.",
                remedy=(
                    *("Give ", Setting("to", "sql"), f" or another of {listed(ENDINGS)}; or a "),
                    "name such as calculator.html, model.sql or nomogram.pdf.",
                ),
                option="to",
            )
    check_choice("to", to, ENDINGS)
    if ending not in ENDINGS[to]:
        raise PrognosError(
            f"The export '{to}' cannot be written to '{path}'.",
            remedy=f"End the name with {' or '.join(ENDINGS[to])}.",
            option="to",
        )
    return to


def usual_name(kind: str) -> str:
    """The name of a kind's file in a folder."""
    return ("model" if kind in ("sql", "xlsx") else kind) + ENDINGS[kind][0]
