"""Per-exam work on dask: threads by default, a cluster when given its scheduler's address."""

import os
import sys
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from threadpoolctl import ThreadpoolController, threadpool_limits

from prostate_da import __version__
from prostate_da.errors import Finding, InputError, raise_errors
from prostate_da.progress import progress

CONNECT_TIMEOUT_S = 15


def map_exams[Item, Result](
    function: Callable[[Item], Result],
    items: Sequence[Item],
    description: str | None,
    scheduler: str | None = None,
) -> list[Result]:
    """`function` of each item, in order. A task may run twice, if its worker dies."""
    with progress(description, len(items)) as advance:
        if scheduler:
            return _on_cluster(function, items, advance, scheduler)
        if len(items) <= 1:  # Importing dask would cost more than one exam does.
            with threadpool_limits(1):
                return [function(item) for item in items]
        return _on_threads(function, items, advance)


def map_keeping_faults[Item, Result](
    function: Callable[[Item], Result],
    items: Sequence[Item],
    description: str | None,
    scheduler: str | None = None,
) -> tuple[list[tuple[Item, Result]], list[Finding]]:
    """As `map_exams`, but a faulty exam stops no other: each sound item with its result, and the
    errors of the rest."""
    results = map_exams(partial(_result_or_fault, function), items, description, scheduler)
    sound = [
        pair for pair in zip(items, results, strict=True) if not isinstance(pair[1], InputError)
    ]
    return sound, [
        error for each in results if isinstance(each, InputError) for error in each.findings
    ]


def map_naming_all_faults[Item, Result](
    function: Callable[[Item], Result],
    items: Sequence[Item],
    description: str,
    scheduler: str | None = None,
) -> list[Result]:
    """As `map_exams`, but one InputError names every faulty exam."""
    sound, errors = map_keeping_faults(function, items, description, scheduler)
    raise_errors(errors)
    return [result for _, result in sound]


def _result_or_fault(function: Callable, item: Any) -> Any:
    try:
        return function(item)
    except InputError as error:
        return error.with_traceback(None)  # Its frames would keep the exam's images in memory.


def _on_threads(function: Callable, items: Sequence, advance: Callable[[], None]) -> list:
    from concurrent.futures import ThreadPoolExecutor

    from dask.system import CPU_COUNT
    from dask.threaded import get

    def task(index: int) -> Any:
        result = function(items[index])
        advance()
        return result

    graph = {f"exam-{index}": (task, index) for index in range(len(items))}
    # OpenMP keeps a limit for each thread. Unlimited, its spinning threads stall a busy machine.
    one_thread = partial(ThreadpoolController().limit, limits=1)
    # Our own pool, so that no task is still writing once an error has reached the caller.
    with one_thread(), ThreadPoolExecutor(CPU_COUNT, initializer=one_thread) as pool:
        return list(get(graph, list(graph), pool=pool))


def _on_cluster(
    function: Callable, items: Sequence, advance: Callable[[], None], scheduler: str
) -> list:
    from concurrent.futures import CancelledError

    from distributed import Client, KilledWorker, as_completed
    from distributed.comm import CommClosedError

    try:
        client = Client(scheduler, timeout=CONNECT_TIMEOUT_S, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(
            f"no dask scheduler answers at {scheduler} ({error})",
            "Start one with `dask scheduler`, or leave out --scheduler to work on this machine.",
        ) from error
    with client:
        try:
            if not client.nthreads():
                print(f"Waiting for a worker to join {scheduler}", file=sys.stderr, flush=True)
            task = partial(_on_worker, function, __version__)
            futures = client.map(task, items, key=f"exam-{os.urandom(8).hex()}", pure=False)
            for future in as_completed(futures, loop=client.loop):
                if future.status != "finished":
                    future.result()
                advance()
            return client.gather(futures)
        except (KilledWorker, CancelledError, CommClosedError) as error:
            killed = isinstance(error, KilledWorker)
            fault = "every worker that took one exam died" if killed else "its scheduler was lost"
            raise InputError(
                f"the cluster at {scheduler} failed: {fault}",
                "See its logs, and check its memory and time limits. The same command resumes.",
            ) from error


def _on_worker(function: Callable, version: str, item: Any) -> Any:
    if version != __version__:
        raise InputError(
            f"a worker has prostate-da {__version__}; expected {version}, as on this machine",
            "Start the workers from the same environment.",
        )
    # Not restored, as tasks overlap. More threads would change a feature's last bits.
    threadpool_limits(1)
    return function(item)
