"""Runs numbered tasks in order, on more cores or machines where that pays."""

import os
import pickle
import signal
import sys
import threading
import time
import uuid
import warnings
from collections.abc import Callable, Collection, Iterator, Sequence
from concurrent.futures import BrokenExecutor
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import cache, cached_property, lru_cache
from numbers import Integral
from typing import Any, Literal, TypeVar

import numpy as np
from threadpoolctl import ThreadpoolController

from prognos.errors import PrognosError, Setting, check_count
from prognos.options.shared import MOST_JOBS
from prognos.progress import Step, begun

SharedData = TypeVar("SharedData")
Task = TypeVar("Task")
Answer = TypeVar("Answer")

# Called with what is being done, the tasks finished and the tasks in all.
Progress = Callable[[str, int, int], None]

ELEMENTS_PER_CHUNK = 1_000_000
# Seconds of work left below which starting workers costs more than it saves.
WORTH_STARTING = {"threads": 0.3, "processes": 5.0}
_PATIENTS_FOR_THREADS = 50_000

_inside_a_task = ContextVar("inside_a_task", default=False)
_loops_allowed: ContextVar[Collection[str] | None] = ContextVar("loops_allowed", default=None)
_unpacked: dict[str, "Job"] = {}  # in a worker process: the job that it last received


def chunks(resamples: int, patients: int) -> list[range]:
    """Resample numbers in batches of bounded memory. The split does not depend on the workers."""
    step = min(max(ELEMENTS_PER_CHUNK // max(patients, 1), 1), 125)
    return [range(first, min(first + step, resamples)) for first in range(0, resamples, step)]


def workers_for(patients: int) -> Literal["threads", "processes"]:
    """For work on one sample at a time, which is mostly Python unless the sample is large."""
    return "threads" if patients >= _PATIENTS_FOR_THREADS else "processes"


def check_jobs(jobs: object) -> None:
    """Refuse anything but a number of cores, -1 for all, or None."""
    if jobs is not None and not (isinstance(jobs, Integral) and int(jobs) == -1):
        check_count("jobs", jobs, least=1, most=MOST_JOBS)


class LoopReached(Exception):
    """The work came as far as a loop that `stopping_at_loops` keeps it from."""


@contextmanager
def stopping_at_loops(except_for: Collection[str]) -> Iterator[None]:
    """In the block, `run_tasks` raises `LoopReached`, unless its label is one of these."""
    before = _loops_allowed.set(except_for)
    try:
        yield
    finally:
        _loops_allowed.reset(before)


def run_tasks(
    work: Callable[[SharedData, Task], Answer],
    shared: SharedData,
    tasks: Sequence[Task],
    *,
    label: str,
    jobs: int | None = None,
    progress: Progress | bool | None = None,
    prefer: Literal["threads", "processes"] = "threads",
) -> Iterator[Answer]:
    """Yield `work(shared, task)` for each task, in order.

    `work` must be a module-level function, so that it can travel to another process. Prefer
    threads for work on large arrays, and processes for work that is mostly Python. `jobs=None`
    follows joblib's `parallel_config`, and otherwise uses all cores once that is seen to pay.
    Tasks started from within a task run one after another.
    """
    check_jobs(jobs)
    if (allowed := _loops_allowed.get()) is not None and label not in allowed:
        raise LoopReached
    sizes = [len(task) if isinstance(task, range) else 1 for task in tasks]
    with begun(label, sum(sizes)) as step:
        answers: Iterator[Answer]
        if _inside_a_task.get():
            answers = (work(shared, task) for task in tasks)
        else:
            answers = _answers(Job(work, shared, step=step), tasks, jobs, prefer)
        batches = iter(sizes)
        step.batch = next(batches, 0)
        for done, answer in enumerate(answers, 1):
            step.advance()
            step.batch = next(batches, 0)
            if callable(progress):
                progress(label, done, len(tasks))
            yield answer


class Job:
    """The work and its shared data. It is packed once, and unpacked once in each process."""

    def __init__(
        self, work: Callable[[Any, Any], Any], shared: Any, key: str = "", step: Step | None = None
    ) -> None:
        self.step = step or Step()  # in a worker process, one that nobody watches
        self.work, self.shared, self.key = work, shared, key or uuid.uuid4().hex
        self._libraries = _libraries(len(sys.modules))

    def one_blas_thread(self) -> Any:
        """A block without BLAS threads, which would crowd the workers and change last digits."""
        if threading.current_thread() is threading.main_thread():  # elsewhere it can deadlock
            self._libraries = _libraries(len(sys.modules))
        return self._libraries.limit(limits=1)

    def do(self, task: Any) -> Any:
        """One task, on one core."""
        before = _inside_a_task.set(True)
        try:
            with self.one_blas_thread(), self.step.entered():
                return self.work(self.shared, task)
        finally:
            _inside_a_task.reset(before)

    @cached_property
    def packed(self) -> np.ndarray:
        """As an array, because joblib sends a large array once, through shared memory."""
        from joblib import wrap_non_picklable_objects

        contents = wrap_non_picklable_objects((self.work, self.shared), keep_wrapper=False)
        return np.frombuffer(pickle.dumps(contents), np.uint8)

    def __reduce__(self) -> tuple[Any, ...]:
        return _unpack, (self.key, self.packed)


def _unpack(key: str, packed: np.ndarray) -> Job:
    job = _unpacked.get(key)
    if job is None:
        _unpacked.clear()
        work, shared = pickle.loads(packed.data)
        job = _unpacked[key] = Job(work, shared, key)
    return job


def _answers(job: Job, tasks: Sequence[Any], jobs: int | None, prefer: str) -> Iterator[Any]:
    client, configured_jobs = _configuration()
    with job.one_blas_thread():  # held throughout, since threads share the setting
        if client is not None and jobs != 1 and len(tasks) > 1:
            from prognos.parallel.dask import on_cluster

            yield from on_cluster(client, _unpack, (job.key, job.packed), Job.do, tasks)
            return
        jobs = jobs or configured_jobs
        if jobs is None and len(tasks) == 1:  # leave the cores to the tasks inside this one
            yield job.work(job.shared, tasks[0])
            return
        pays = jobs not in (None, 1)
        for done, task in enumerate(tasks):
            if pays and len(tasks) - done > 1:
                yield from _on_cores(job, tasks[done:], jobs or -1, prefer)
                return
            began = time.perf_counter()
            answer = job.do(task)
            seconds = time.perf_counter() - began
            # The first task's time includes loading, so it overstates the others'.
            seconds *= len(tasks) - done - 1 if done or prefer == "threads" else 1
            pays = jobs is None and seconds > WORTH_STARTING[prefer]
            yield answer


def _configuration() -> tuple[Any, int | None]:
    """The Dask client and the number of jobs that `parallel_config` has set, if any."""
    if "joblib" not in sys.modules:
        return None, None
    from joblib.parallel import get_active_backend

    backend, jobs = get_active_backend()
    return getattr(backend, "client", None), jobs


def _on_cores(job: Job, tasks: Sequence[Any], jobs: int, prefer: str) -> Iterator[Any]:
    from joblib import Parallel, delayed

    parallel = Parallel(
        n_jobs=jobs,
        prefer=prefer,
        return_as="generator",
        initializer=_end_with_parent,
        initargs=_lifeline()[:1],
    )
    with _ignoring_ctrl_c():
        answers = parallel(delayed(Job.do)(job, task) for task in tasks)
    try:
        for answer in answers:  # noqa: UP028 (closed below, without joblib's warning)
            yield answer
    except BrokenExecutor as error:
        raise PrognosError(
            "A worker process was stopped, usually for lack of memory.",
            remedy=("Try again with ", Setting("jobs", 1), "."),
        ) from error
    finally:
        with warnings.catch_warnings(action="ignore"):
            answers.close()


@cache
def _lifeline() -> tuple[Any, Any]:
    """A pipe that nothing is written to. The system closes it even if this process is killed."""
    from multiprocessing import Pipe

    return Pipe(duplex=False)


def _end_with_parent(lifeline: Any) -> None:
    def wait() -> None:
        with suppress(EOFError, OSError):
            lifeline.recv_bytes()
        os._exit(1)

    threading.Thread(target=wait, daemon=True).start()


@contextmanager
def _ignoring_ctrl_c() -> Iterator[None]:
    """Workers started here ignore Ctrl-C. This process ends them, so they print no tracebacks."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    before = signal.signal(signal.SIGINT, signal.SIG_IGN)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, before)


@lru_cache(maxsize=1)
def _libraries(modules_imported: int) -> Any:
    """Looked for again after imports, since scipy and scikit-learn bring their own."""
    return ThreadpoolController()
