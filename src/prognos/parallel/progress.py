"""Progress bars on standard error, for work that lasts."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

SECONDS_BEFORE_SHOWING = 0.7


@contextmanager
def progress_bars() -> Iterator[Callable[[str, int, int], None] | None]:
    """Yield a `progress=` for the verbs, or None outside a terminal or a notebook."""
    if not (sys.stderr.isatty() or "ipykernel" in sys.modules):
        yield None
        return
    began = time.monotonic()
    bars: Any = None
    tasks: dict[str, Any] = {}

    def show(label: str, done: int, total: int) -> None:
        nonlocal bars
        if bars is None and time.monotonic() - began < SECONDS_BEFORE_SHOWING:
            return
        bars = bars or stack.enter_context(_new_bars())
        if label not in tasks:
            tasks[label] = bars.add_task(label, total=total)
        bars.update(tasks[label], completed=done, total=total)
        if done == total:
            bars.remove_task(tasks.pop(label))

    with ExitStack() as stack:
        yield show


def _new_bars() -> Any:
    from rich import progress
    from rich.console import Console

    return progress.Progress(
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.TaskProgressColumn(),
        progress.TimeRemainingColumn(),
        console=Console(stderr=True),
        transient=True,
        redirect_stdout=False,
    )
