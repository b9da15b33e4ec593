"""One open study, shared by its tabs: its file, what checking it found, and its runs."""

from __future__ import annotations

import asyncio
import json
import multiprocessing
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import TypeVar

import tomli_w

import prognos as pg
from prognos.app import worker
from prognos.app.checked import Checked, Signature, check, stamps_of
from prognos.app.document import analyses_in, names_in, without_thresholds
from prognos.app.folder import Confined, Folder, Memory
from prognos.app.problems import Problem
from prognos.app.shown import Shown
from prognos.app.study_file import StudyFile
from prognos.errors import PrognosError
from prognos.files import write_text
from prognos.progress import Status
from prognos.study.folder import RECORD
from prognos.study.swap import checksum

Answer = TypeVar("Answer")

SECONDS_BETWEEN_LOOKS = 0.1
SECONDS_OF_PAUSE = 0.4  # in typing, after which the study is checked
SECONDS_TO_STOP = 3
MOST_OTHERS = 8  # results at other thresholds, kept for one analysis
_STOPPED = "The run stopped without a result. The window that started the app may say why."


@dataclass(frozen=True, eq=False)
class Output:
    """What the last run wrote. Only for a run of the app's own is more known than the files."""

    place: Path | None = None
    files: list[str] = field(default_factory=list)
    version: int = 0  # changes with each run
    text: str = ""  # of the study that ran
    signatures: dict[str, Signature] = field(default_factory=dict)  # by the name of the analysis
    results: dict[str, Shown] = field(default_factory=dict)


class Session:
    """Whatever takes time is done on one other thread. `listeners` hear of every change."""

    def __init__(self, folder: Folder, path: Path) -> None:
        self.folder, self.path = folder, path
        self.file = StudyFile(path, folder.own("history.json", path))
        self.listeners: list[Callable[[], None]] = []
        self._memory, self._thread = Memory(), ThreadPoolExecutor(1)
        self.checked = Checked("", {}, self.workspace())
        self.output = Output()
        self.status: Status | None = None  # while it runs
        self._refused: tuple[str, list[Problem]] = "", []  # by the last run, of that text
        self._is_cancelled = False
        self._checking: asyncio.Task[None] | None = None
        self._is_due = False
        self._pause: asyncio.TimerHandle | None = None
        self._changed()

    def workspace(self) -> Confined:
        """A new one, which remembers the tables of earlier ones."""
        return Confined(self.path.parent, limit=self.folder, memory=self._memory)

    @property
    def problems(self) -> list[Problem]:
        """Those of the last check, and those of the last run until the study is changed."""
        text, refusals = self._refused
        return self.checked.problems or (refusals if text == self.file.text else [])

    @property
    def is_checking(self) -> bool:
        """Whether `checked` is behind the file."""
        return self._checking is not None

    async def in_background(self, work: Callable[[], Answer]) -> Answer:
        """What `work` gives."""
        return await asyncio.get_running_loop().run_in_executor(self._thread, work)

    def edit(self, change: Callable[[StudyFile], object], is_typed: bool = False) -> None:
        """Change the file. If that is refused, the page still comes to show what it holds.

        What is typed is saved at once too, but not judged while a word may be half finished.
        """
        try:
            change(self.file)
        finally:
            if is_typed:
                self._end_pause()
                self._pause = asyncio.get_running_loop().call_later(SECONDS_OF_PAUSE, self._changed)
            else:
                self._changed()

    def check_again(self) -> None:
        """For a page that is opened, as files may have been put in the folder."""
        self.edit(StudyFile.reread)

    def look_for_changes(self) -> None:
        """The study and its tables may also be edited in other programs."""
        stamps = self.checked.stamps
        if self.file.reread() or stamps != stamps_of(self.folder, [name for name, _ in stamps]):
            self._changed()

    async def settled(self) -> Checked:
        """The check of the file as it is now."""
        if self._pause:
            self._changed()
        while self._checking:
            await asyncio.shield(self._checking)
        return self.checked

    def _end_pause(self) -> None:
        if self._pause:
            self._pause.cancel()
        self._pause = None

    def _changed(self) -> None:
        self._end_pause()
        self._is_due = True
        self._checking = self._checking or asyncio.create_task(self._check_until_current())
        self._tell()

    def _tell(self) -> None:
        for listener in list(self.listeners):
            listener()

    async def _check_until_current(self) -> None:
        try:
            while self._is_due:
                self._is_due = False
                state = self.file.text, self.file.document, self.path, self.workspace()
                self.checked = await self.in_background(partial(check, *state))
                if self.status is None:
                    self.output = await self.in_background(self._read_output)
        finally:
            self._checking = None
            self._tell()

    def _read_output(self) -> Output:
        out = self.file.document.get("out")
        try:
            folder = self.workspace().output(self.path, out if isinstance(out, str) else None)
        except PrognosError:
            return Output()
        listing, record = folder.path / RECORD, self.folder.own("run.json", self.path)
        version = sum(file.stat().st_mtime_ns for file in (listing, record) if file.exists())
        if (folder.path, version) == (self.output.place, self.output.version):
            return self.output
        output = Output(folder.path, folder.written(), version)
        with suppress(OSError, ValueError):
            text, signatures, names, digest = json.loads(record.read_bytes())
            signatures = {name: Signature(*parts) for name, parts in signatures.items()}
            # `prognos run` may have written other results there since.
            if digest == _digest_of_results(folder.path):
                loaded = pg.load_results(folder.path / "results.json") if names else []
                results = dict(zip(names, map(Shown, loaded), strict=True))
                for name in results.keys() & self.output.results.keys():
                    if self.output.signatures[name] == signatures[name]:  # it is on the page
                        results[name] = self.output.results[name]
                return replace(output, text=text, signatures=signatures, results=results)
        return output

    async def run(self, overwrite: bool = False) -> None:
        """Run the study as `prognos run` would, unless it has mistakes."""

        async def write(checked: Checked) -> None:
            task = worker.Task(checked.text, overwrite)
            if ending := await self._follow(task, partial(self._take, checked)):
                self._refused = checked.text, ending.problems
                if not ending.problems:
                    self._record(checked, ending.names)
            self.output = await self.in_background(self._read_output)

        await self._busy_with(write)

    async def explore(self, place: int) -> None:
        """Run that analysis at every threshold, for the page alone: no file changes."""

        def take(checked: Checked, finished: worker.Finished) -> None:
            name, output = finished.name, self.output
            if name == names_in(checked.document)[place] and self._has_basis(checked, name):
                shown = output.results[name]
                results = {name: Shown(shown.result, [finished.result, *shown.others])}
                self.output = replace(output, results=output.results | results)

        async def compute(checked: Checked) -> None:
            *earlier, keys = analyses_in(checked.document)[: place + 1]
            text = tomli_w.dumps(
                checked.document | {"analysis": [*earlier, without_thresholds(keys)]}
            )
            if ending := await self._follow(
                worker.Task(text, writes=False), partial(take, checked)
            ):
                self._refused = checked.text, ending.problems

        checked = await self.settled()
        if not self._has_basis(checked, names_in(checked.document)[place]):
            await self.run()
        await self._busy_with(compute)

    async def _busy_with(self, work: Callable[[Checked], Awaitable[None]]) -> None:
        if self.status is not None:
            return
        self.status = Status("Starting", 0, None, None)
        self._is_cancelled, self._refused = False, ("", [])
        self._tell()
        try:
            if (checked := await self.settled()).study is not None:
                await work(checked)
        finally:
            self.status = None
            self._tell()

    def cancel(self) -> None:
        """Stop the run. What it had finished stays in the cache, and the earlier files in place."""
        self._is_cancelled = True

    async def _follow(
        self, task: worker.Task, take: Callable[[worker.Finished], None]
    ) -> worker.Ending | None:
        context = multiprocessing.get_context("spawn")
        pipe, far_end = context.Pipe()
        arguments = far_end, self.folder, self.path, task
        process = context.Process(target=worker.work, args=arguments)
        process.start()
        far_end.close()
        try:
            while not self._is_cancelled:
                if not pipe.poll():
                    await asyncio.sleep(SECONDS_BETWEEN_LOOKS)
                elif isinstance(message := pipe.recv(), worker.Ending):
                    return message
                elif isinstance(message, Status):
                    self.status = message
                    self._tell()
                else:
                    take(message)
                    self._tell()
            return None
        except (EOFError, OSError):
            return worker.Ending([], [Problem((), _STOPPED)])
        finally:
            pipe.close()
            await asyncio.to_thread(process.join, SECONDS_TO_STOP)
            process.kill()

    def _take(self, checked: Checked, finished: worker.Finished) -> None:
        name, output, others = finished.name, self.output, []
        if self._has_basis(checked, name):
            before = output.results[name]
            is_same = output.signatures[name] == checked.signatures[name]
            others = before.others if is_same else [*before.others, before.result][:MOST_OTHERS]
        signatures = output.signatures | {name: checked.signatures[name]}
        results = output.results | {name: Shown(finished.result, others)}
        self.output = replace(output, signatures=signatures, results=results)

    def _has_basis(self, checked: Checked, name: str) -> bool:
        """Whether the result on the page is of this study, apart from any thresholds."""
        output, basis = self.output, checked.signatures[name].basis
        return name in output.results and output.signatures[name].basis == basis

    def _record(self, checked: Checked, names: list[str]) -> None:
        assert checked.study is not None
        out = checked.workspace.output(self.path, checked.study.settings.out).path
        record = [checked.text, checked.signatures, names, _digest_of_results(out)]
        write_text(self.folder.own("run.json", self.path), json.dumps(record))


def _digest_of_results(out: Path) -> str:
    return checksum(file) if (file := out / "results.json").is_file() else ""
