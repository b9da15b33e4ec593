"""How far long work has come, and how long it has left.

Work enters itself in a tree of steps. A thread reads the tree by the clock, so there is a report
even while one task lasts.
"""

import shutil
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import NamedTuple

SECONDS_BETWEEN_LOOKS = 0.25
SECONDS_BEFORE_SHOWING = 1.5
SECONDS_BEFORE_LOGGING = 4
SECONDS_BETWEEN_LOG_LINES = 30


class Status(NamedTuple):
    """What is being done. The share and the time left are None until some of it is finished."""

    label: str
    seconds: float
    share: float | None
    seconds_left: float | None

    def __str__(self) -> str:
        if self.share is None or self.seconds_left is None:
            return f"{self.label}: {_duration(self.seconds)} so far, time left not yet known"
        return f"{self.label}: {self.share:.0%}, about {_duration(self.seconds_left)} left"


def _duration(seconds: float) -> str:
    if seconds < 90:
        return f"{max(seconds, 1):.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 5400 else f"{seconds / 3600:.1f} h"


@dataclass(eq=False)
class Step:
    """A stage of the work or, if it has a `total`, a loop over that many like units."""

    label: str = ""
    total: int = 0
    done: int = 0
    batch: int = 1  # the units in the task under way
    inner: list["Step"] = field(default_factory=list)
    began: float = field(default_factory=lambda: time.monotonic())
    advanced: float = 0  # when a unit was last finished

    def advance(self) -> None:
        """Count the task under way as finished."""
        self.done, self.advanced = self.done + self.batch, time.monotonic()

    @contextmanager
    def entered(self) -> Iterator[None]:
        """Steps that begin in the block are parts of this one."""
        before = _current.set(self)
        try:
            yield
        finally:
            _current.reset(before)

    def status(self) -> Status:
        """The time left is that of the outermost loop, at its pace so far."""
        path, now = [self], time.monotonic()
        while inner := path[-1].inner[:1]:
            path += inner
        label = ", ".join(step.label for step in path if step.label)
        loops, share = [step for step in path if step.total], 0.0
        for loop in reversed(loops):
            share = min((loop.done + share * loop.batch) / loop.total, 1)
        if not share:
            return Status(label, now - self.began, None, None)
        began, advanced = loops[0].began, max(loop.advanced for loop in loops)
        left = (advanced - began) / share - (now - began)
        if left <= 0:  # slower than it was
            left = (now - began) * (1 - share) / share
        return Status(label, now - self.began, share, left)


_current: ContextVar[Step | None] = ContextVar("step", default=None)


@contextmanager
def begun(label: str, total: int = 0) -> Iterator[Step]:
    """A new part of the current step. It is not entered, so a generator may hold it."""
    outer, step = _current.get() or Step(), Step(label, total)
    outer.inner.append(step)
    try:
        yield step
    finally:
        outer.inner.remove(step)


@contextmanager
def stage(label: str = "", total: int = 0) -> Iterator[Step]:
    """Name what the block does. A loop gives its `total`, and advances the step."""
    with begun(label, total) as step, step.entered():
        yield step


@contextmanager
def watched(show: Callable[[Status], object]) -> Iterator[None]:
    """Call `show` from another thread, a few times a second, until the block ends."""
    whole, ended = Step(), threading.Event()

    def watch() -> None:
        while not ended.wait(SECONDS_BETWEEN_LOOKS):
            if (status := whole.status()).label:
                show(status)

    watcher = threading.Thread(target=watch, daemon=True)
    watcher.start()
    try:
        with whole.entered():
            yield
    finally:
        ended.set()
        watcher.join()


def reported(progress: object, label: str = "") -> AbstractContextManager[None]:
    """Show the block's progress on standard error, unless `progress` is False or a function.

    Where such blocks are nested, the outermost decides.
    """
    if _current.get() is not None:
        return nullcontext()
    is_shown = progress is None or progress is True
    return _on_standard_error(label) if is_shown and sys.stderr else Step().entered()


@contextmanager
def _on_standard_error(label: str) -> Iterator[None]:
    is_live = "ipykernel" in sys.modules or sys.stderr.isatty()
    display = _LiveLine() if is_live else _LogLines()
    try:
        with watched(display.show), stage(label):
            yield
    finally:
        display.close()


class _LiveLine:
    """One line that is written over, which terminals and notebooks both understand."""

    width = 0

    def show(self, status: Status) -> None:
        if status.seconds >= SECONDS_BEFORE_SHOWING:
            bar = "" if status.share is None else f"[{'#' * round(10 * status.share):-<10}] "
            room = max(shutil.get_terminal_size((120, 24)).columns - 1 - len(bar), 20)
            text = str(status)
            line = bar + (text if len(text) <= room else f"...{text[3 - room :]}")
            _write(f"\r{line:<{self.width}}")
            self.width = len(line)

    def close(self) -> None:
        if self.width:
            _write(f"\r{' ' * self.width}\r")


class _LogLines:
    """An occasional line. After one without an estimate, the next comes as soon as there is one."""

    due: float = 0
    lacked_estimate = False

    def show(self, status: Status) -> None:
        is_news = self.lacked_estimate and status.share is not None
        if is_news or status.seconds >= max(self.due, SECONDS_BEFORE_LOGGING):
            _write(f"{status}\n")
            self.due = status.seconds + max(SECONDS_BETWEEN_LOG_LINES, status.seconds / 10)
            self.lacked_estimate = status.share is None

    def close(self) -> None:
        """The lines stay."""


def _write(text: str) -> None:
    with suppress(OSError, ValueError):  # a terminal that was closed must not stop the work
        print(text, end="", file=sys.stderr, flush=True)
