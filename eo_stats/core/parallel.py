"""Threads that work ahead of their consumer within a bounded memory."""

import functools
import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor


@functools.cache
def cores() -> int:
    """Return the number of cores that this process may use, within its affinity and its container's quota."""
    import joblib  # it imports numpy, which help does not need

    return joblib.cpu_count()


def bound_library_threads() -> None:
    """Keep OpenMP, BLAS, Arrow and GDAL within a container's quota, which they do not see. A user's setting wins."""
    visible = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    if cores() >= visible:
        return
    os.environ.setdefault("GDAL_NUM_THREADS", str(cores()))
    if "OMP_NUM_THREADS" not in os.environ:
        from threadpoolctl import threadpool_limits

        # The variable reaches only the libraries that are not loaded yet.
        os.environ["OMP_NUM_THREADS"] = str(cores())
        threadpool_limits(cores())


def prefetch_map[Item, Result](work: Callable[[Item], Result], items: Iterable[Item], workers: int) -> Iterator[Result]:
    """Yield `work(item)` in order, with at most `workers` results waiting.

    `Executor.map` would start every item at once, and hold every result.
    """
    pending: deque[Future[Result]] = deque()
    pool = ThreadPoolExecutor(workers)
    try:
        for item in items:
            pending.append(pool.submit(work, item))
            if len(pending) > workers:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)
