"""Looking into the tables of a study file, whatever may be wrong with them."""

from typing import Any

Document = dict[str, Any]
# The keys and positions that lead from the top of the document to a value.
KeyPath = tuple[str | int, ...]


def value_at(document: Any, path: KeyPath) -> Any:
    """None if there is no such key."""
    for step in path:
        if isinstance(document, dict):
            document = document.get(step)
        elif isinstance(document, list) and isinstance(step, int) and step < len(document):
            document = document[step]
        else:
            return None
    return document


def analyses_in(document: Document) -> list[dict[str, Any]]:
    """The tables `[[analysis]]`, whatever is wrong with them."""
    found = document.get("analysis")
    return (
        [own if isinstance(own, dict) else {} for own in found] if isinstance(found, list) else []
    )


def without_thresholds(analysis: dict[str, Any]) -> dict[str, Any]:
    """The keys with which it gives its tables at every threshold."""
    return {key: value for key, value in analysis.items() if key != "thresholds"}


def names_in(document: Document) -> list[str]:
    """The names of the analyses, as the study gives them."""
    names: list[str] = []
    for number, keys in enumerate(analyses_in(document), 1):
        kind = str(keys.get("kind", ""))
        names.append(str(keys.get("name", f"{kind}-{number}" if kind in names else kind)))
    return names


def model_makers(document: Document) -> list[str]:
    """The names of the analyses that make a model."""
    named = zip(names_in(document), analyses_in(document), strict=True)
    return [name for name, keys in named if keys.get("kind") in ("develop", "update")]


def data_sets_in(document: Document) -> list[str]:
    """The names of the tables `[data.NAME]`."""
    return list(found) if isinstance(found := document.get("data"), dict) else []


def title_of(document: Document) -> str:
    """The title of its report, if it has one."""
    return str(value_at(document, ("report", "title")) or "")
