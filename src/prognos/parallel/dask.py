"""Runs tasks on a Dask cluster."""

import warnings
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from itertools import islice
from typing import Any

from prognos.errors import PrognosError

SECONDS_TO_CONNECT = 10
TASKS_AHEAD_PER_THREAD = 8


@contextmanager
def using_scheduler(address: str) -> Iterator[None]:
    """Within the block, tasks run on the cluster whose scheduler is at `address`."""
    try:
        from distributed import Client
    except ImportError:
        remedy = 'Run pip install "prognos[dask]".'
        raise PrognosError("A scheduler needs Dask.", remedy=remedy) from None
    from joblib import parallel_config

    try:
        client = Client(address, timeout=SECONDS_TO_CONNECT)
    except (OSError, ValueError) as error:
        raise PrognosError(
            f"Cannot reach a Dask scheduler at {address} ({error}).",
            remedy="Give the address that `dask scheduler` printed, such as tcp://HOST:8786.",
        ) from error
    with client:
        try:
            client.wait_for_workers(1, timeout=SECONDS_TO_CONNECT)
        except TimeoutError:
            raise PrognosError(
                f"The scheduler at {address} has no workers.",
                remedy="Start some with `dask worker`.",
            ) from None
        with parallel_config(backend="dask"):
            yield


def on_cluster(
    client: Any,
    unpack: Callable[..., Any],
    packed: tuple[Any, ...],
    work: Callable[[Any, Any], Any],
    tasks: Sequence[Any],
) -> Iterator[Any]:
    """Yield `work(unpack(*packed), task)` for each task, in order.

    The shared data go once, as a task of their own rather than by scattering: the scheduler
    then keeps them, and can supply them again whichever workers are lost.
    """
    from distributed import KilledWorker

    with warnings.catch_warnings(action="ignore"):  # Dask warns of any large argument
        shared = client.submit(unpack, *packed, pure=False)
    submitted = (client.submit(_apply, work, shared, _Opaque(task), pure=False) for task in tasks)
    threads = max(sum(client.nthreads().values()), 1)
    waiting = deque(islice(submitted, threads * TASKS_AHEAD_PER_THREAD))
    try:
        while waiting:
            answer = waiting.popleft().result()
            waiting.extend(islice(submitted, 1))
            yield answer
    except KilledWorker as error:
        raise PrognosError(
            "The same task stopped several workers of the cluster, usually for lack of memory, "
            "or because they lack this version of prognos.",
            remedy="Give the workers more memory, and install this version on each.",
        ) from error
    finally:
        client.cancel([shared, *waiting])


class _Opaque:
    """Keeps Dask from reading a task's tuples and strings as parts of a graph."""

    def __init__(self, task: Any) -> None:
        self.task = task


def _apply(work: Callable[[Any, Any], Any], shared: Any, wrapped: _Opaque) -> Any:
    return work(shared, wrapped.task)
