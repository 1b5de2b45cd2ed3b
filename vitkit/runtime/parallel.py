"""The one parallel map, on local processes or on Ray. No job has a pool of its own."""

import gc
import multiprocessing
import os
import signal
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ProcessPoolExecutor, ThreadPoolExecutor, as_completed
from concurrent.futures.process import BrokenProcessPool
from functools import partial
from itertools import chain
from typing import TypeVar

from vitkit.runtime.cluster import cluster_cores, on_cluster, on_ray
from vitkit.runtime.errors import VitkitError
from vitkit.runtime.memory import keep_freed_memory, seldom_collecting
from vitkit.runtime.progress import track

T = TypeVar("T")
R = TypeVar("R")


def worker_count(workers: int | None) -> int:
    """`workers`, or every core that this process may use."""
    if workers is None and on_ray():
        return cluster_cores()
    if workers is None:
        return len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
    if workers < 1:
        raise VitkitError("--workers must be 1 or more")
    return workers


def map_blocks(
    work: Callable[[T], R], blocks: Sequence[T], workers: int | None, stage: str, at_once: int = 1
) -> Iterator[R]:
    """`work(block)` for each block, in order. Only a few results are held at a time.

    Work that takes about a millisecond a block should send several `at_once`.
    """
    tasks = [blocks[start : start + at_once] for start in range(0, len(blocks), at_once)]
    processes, run = min(worker_count(workers), len(tasks)), partial(_each, work)
    if on_ray():
        results = on_cluster(run, tasks, blocks_in_flight(processes))
    else:
        results = _in_processes(run, tasks, processes) if processes > 1 else (run(task) for task in tasks)
    return track(chain.from_iterable(results), stage, len(blocks))


def map_requests(work: Callable[[T], R], items: Sequence[T], threads: int) -> Iterator[R]:
    """For work that waits on a server: results come as they finish, and a failure stops what has not started."""
    with ThreadPoolExecutor(threads) as pool:
        futures = [pool.submit(work, item) for item in items]
        try:
            yield from (future.result() for future in as_completed(futures))
        finally:
            pool.shutdown(cancel_futures=True)


def blocks_in_flight(workers: int) -> int:
    """A block starts only after the caller has finished with the result of the block this many before it."""
    return 4 * workers


def _each(work: Callable[[T], R], blocks: Sequence[T]) -> list[R]:
    keep_freed_memory()
    with seldom_collecting():
        return [work(block) for block in blocks]  # not `map`: a stray StopIteration would end it early, in silence


def _in_processes(work: Callable[[T], R], blocks: Sequence[T], processes: int) -> Iterator[R]:
    # Forking starts in milliseconds, and spares users' scripts a `__main__` guard.
    context = multiprocessing.get_context("fork" if sys.platform == "linux" else "spawn")
    pool = ProcessPoolExecutor(processes, context, initializer=_start_worker)
    pending: deque[Future[R]] = deque()
    try:
        for block in blocks:
            pending.append(pool.submit(work, block))
            if len(pending) == blocks_in_flight(processes):
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    except BrokenProcessPool:
        raise VitkitError("a worker process was killed, perhaps for lack of memory; try fewer --workers") from None
    finally:
        pool.shutdown(cancel_futures=True)


def _start_worker() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the parent's to handle
    gc.freeze()  # what the parent made is not searched again
    threading.Thread(target=_exit_with_parent, daemon=True).start()


def _exit_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)


def in_worker() -> bool:
    return multiprocessing.parent_process() is not None
