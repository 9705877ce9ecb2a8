"""Independent tasks on the cores of this machine."""

import os
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import cache
from typing import Any

_cores = threading.Lock()  # held by the one pool that is running
_limit = threading.Lock()


def in_parallel(task: Callable[[int], None], count: int) -> None:
    """Run `task(0)` to `task(count - 1)`: in turn, if another pool already fills the cores."""
    threads = min(count, thread_count()) if count > 1 else 1
    if threads < 2 or not _cores.acquire(blocking=False):
        for index in range(count):
            task(index)
        return
    try:
        # Threaded BLAS calls from several threads queue for one pool, at many times the cost.
        with serial_blas(), ThreadPoolExecutor(threads) as pool:
            list(pool.map(task, range(count)))
    finally:
        _cores.release()


@contextmanager
def serial_blas() -> Iterator[None]:
    """Keep BLAS on one thread. Its idle threads spin, so this suits work before a pool too."""
    if not _limit.acquire(blocking=False):  # two limits would restore each other's settings
        yield
        return
    try:
        with _blas().limit(limits=1):
            yield
    finally:
        _limit.release()


@contextmanager
def serial_blas_around(function: Callable[[Any], Any]) -> Iterator[Callable[[Any], Any]]:
    """`serial_blas`, except during the calls of the stand-in for `function` that this gives."""
    with ExitStack() as limit:

        def threaded(argument: Any) -> Any:
            limit.close()
            result = function(argument)
            limit.enter_context(serial_blas())
            return result

        limit.enter_context(serial_blas())
        yield threaded


def blas_is_serial() -> bool:
    """Whether some thread is within `serial_blas`."""
    return _limit.locked()


def thread_count() -> int:
    """`OMP_NUM_THREADS`, which clusters set for their workers, or else the usable cores."""
    if (limit := os.environ.get("OMP_NUM_THREADS", "")).isdigit():
        return int(limit)
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@cache
def _blas() -> Any:
    import scipy.linalg  # noqa: F401  (the controller sees only libraries that are loaded)
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")
