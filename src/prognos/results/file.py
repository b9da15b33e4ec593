"""Saving results to a file, and opening it again."""

import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from prognos.errors import PrognosError
from prognos.files import FilePath, write_text
from prognos.results.encoding import (
    FORMAT,
    VERSION,
    restore_number,
    to_estimates,
    to_json,
    to_table,
    typed,
)
from prognos.results.result import Estimates, Result


def save_results(
    results: Result | Iterable[Result], path: FilePath, *, min_cell: int | None = None
) -> None:
    """Write results to one JSON file, with every digit, that `load_results` reads.

    Tables with a row for each patient are left out, and so is the model: use `model.save`.

    Args:
        results: One result, or several.
        path: The file. One that exists is replaced.
        min_cell: Also hide any count from 1 to this less 1. With 1, everything is written.

    Example:
        >>> size = pg.plan.development_size(parameters=10, event_rate=0.2, auc=0.8)
        >>> pg.save_results([size, size], "results.json")
    """
    several: list[Any] = list(results) if isinstance(results, Iterable) else [results]
    if not all(isinstance(result, Result) for result in several):
        raise PrognosError(
            "Only results can be saved here.", remedy="For a model, use model.save(path)."
        )
    write_text(path, to_json(vars(result.shared(min_cell)) for result in several))


def load_results(path: FilePath) -> list[Result]:
    """The results in a file, in the order saved. Their `model` is None: see `load_model`.

    Args:
        path: A file from `save_results` or `result.save`, or the results.json of a study.

    Example:
        >>> pg.plan.development_size(parameters=10, event_rate=0.2, auc=0.8).save("size.json")
        >>> pg.load_results("size.json")[0]["n"]
        441
    """
    try:
        document = json.loads(Path(path).expanduser().read_bytes(), object_hook=restore_number)
        if not isinstance(document, dict) or document.get("format") != FORMAT:
            raise PrognosError(
                f"{path} is not a prognos results file.", remedy="Give a results.json."
            )
        if document["version"] != VERSION:
            raise PrognosError(
                f"{path} is a results file of version {document['version']}, and this prognos "
                f"reads version {VERSION}.",
                remedy="Upgrade prognos, or run the analysis again.",
            )
        return [_to_result(fields) for fields in typed(document["results"], list)]
    except PrognosError:
        raise
    except OSError as error:
        raise PrognosError(
            f"Cannot read {path}: {error.strerror}.", remedy="Check the path."
        ) from None
    except (
        *(ValueError, TypeError, LookupError, AttributeError),
        *(AssertionError, RecursionError, OverflowError),
    ) as error:
        cause = f"{error} is missing" if isinstance(error, KeyError) else str(error)[:200]
        raise PrognosError(
            f"The results file {path} is damaged ({cause}).", remedy="Run the analysis again."
        ) from None


def _to_result(fields: dict[str, Any]) -> Result:
    return Result(
        analysis=typed(fields["analysis"], str),
        title=typed(fields["title"], str),
        estimates=Estimates(to_estimates(fields["estimates"])),
        apparent=Estimates(to_estimates(fields["apparent"])),
        groups={name: Estimates(to_estimates(group)) for name, group in fields["groups"].items()},
        notes=[typed(note, str) for note in typed(fields["notes"], list)],
        methods=[typed(sentence, str) for sentence in typed(fields["methods"], list)],
        facts=typed(fields["facts"], dict),
        tables={name: to_table(table) for name, table in fields["tables"].items()},
    )
