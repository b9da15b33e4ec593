"""Writes docs/api.md from the public signatures and docstrings: `python docs/make_api.py`."""

import doctest
import inspect
import re
import textwrap
from pathlib import Path

import prognos as pg
from prognos.presentation.report import Report

PAGE = Path(__file__).with_name("api.md")
OPENING = """\
# API reference

Every public name, after `import prognos as pg`. The [topic pages](../README.md#manual) have
longer examples. `python docs/make_api.py` writes this page from the docstrings.
"""
# The members that users call. The others serve the analyses.
MEMBERS = {
    "Result": "table save",
    "Equation": "logistic cox weibull gaussian_time linear predict predict_table predictors at "
    "with_columns with_event_rate save",
    "Logistic": "backward forward stepwise shrink",
    "Population": "from_odds_ratios from_classes sample describe auc",
}
MADE_BY_OTHERS = {"PrognosError", "Result", "Equation", "Population"}
SET_BY_METHODS = {"selection", "shrinkage"}
SECTION = re.compile(r"^(Args|Attributes|Example):\n", re.MULTILINE)


def reference() -> str:
    """The text of the page."""
    parts = [OPENING]
    for section, entries in contents().items():
        parts.append(f"## {section}\n")
        for name, value in entries.items():
            level = "####" if name.split(".")[0] in MEMBERS else "###"
            parts.append(entry(f"{level} {name}", name.split(".")[-1], value))
            if name == "Logistic.shrink":
                parts.append("Every regression has these four methods.\n")
    return "\n".join(parts)


def contents() -> dict[str, dict]:
    """Under each heading, every public call, class and member by its full name."""
    sections: dict[str, dict] = {}
    for module in (pg, pg.plan, pg.impact, pg.datasets):
        prefix = module.__name__.replace("prognos", "pg")
        entries = sections[prefix] = {}
        for name, value in public(module).items():
            entries[f"{prefix}.{name}"] = value
            for member in MEMBERS.get(name, "").split():
                entries[f"{name}.{member}"] = getattr(value, member)
    sections["What `pg.report` returns"] = {
        f"Report.{member}": getattr(Report, member)
        for member in ("save", "save_figures", "save_tables", "html")
    }
    return sections


def public(module) -> dict:
    """A module's public functions and classes, by name."""
    own = [
        name
        for name, value in vars(module).items()
        if not name.startswith("_") and getattr(value, "__module__", "") == module.__name__
    ]
    values = {name: getattr(module, name) for name in getattr(module, "__all__", own)}
    return {name: value for name, value in values.items() if callable(value)}


def entry(heading: str, name: str, value) -> str:
    """The heading, the call and the docstring."""
    parts = [heading]
    if signature := shown_signature(name, value):
        text = re.sub(r"<[^<>]*>", "...", str(signature))
        parts.append(f"```text\n{textwrap.fill(name + text, 100, subsequent_indent='    ')}\n```")
    text, *headed = SECTION.split(inspect.getdoc(value) or "")
    parts.append(text.strip())
    for title, indented in zip(headed[::2], headed[1::2], strict=True):
        render = as_example if title == "Example" else as_list
        parts.append(render(textwrap.dedent(indented).strip()))
    return "\n\n".join(filter(None, parts)) + "\n"


def shown_signature(name: str, value) -> inspect.Signature | None:
    """Names and defaults, without the types; None for what users do not call."""
    if not callable(value) or name in MADE_BY_OTHERS:
        return None
    return inspect.Signature(
        [
            parameter.replace(annotation=parameter.empty)
            for parameter in inspect.signature(value).parameters.values()
            if parameter.name not in {"self", *SET_BY_METHODS}
        ]
    )


def as_list(described: str) -> str:
    """Each "name: text", with its indented further lines, as one item."""
    items = []
    for item in re.split(r"\n(?=\S)", described):
        names, _, text = " ".join(item.split()).partition(": ")
        quoted = ", ".join(f"`{name}`" for name in names.split(", "))
        line = f"- {quoted}: {text}"
        items.append(textwrap.fill(line, 100, subsequent_indent="  ", break_on_hyphens=False))
    return "\n".join(items)


def as_example(session: str) -> str:
    """As it would be typed, without what only steers the test."""
    typed = re.sub(r" *# doctest:.*", "", session).replace(doctest.BLANKLINE_MARKER, "")
    return f"```pycon\n{typed}\n```"


if __name__ == "__main__":
    PAGE.write_text(reference(), encoding="utf-8", newline="\n")
