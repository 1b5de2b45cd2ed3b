"""Nudges to the allocator and the garbage collector."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache


@cache
def keep_freed_memory() -> None:
    """Freeing one large block makes glibc keep its heap from then on.

    Without this it hands memory back after each image and faults it in again for the next, which more than doubles
    the time that reading takes.
    """
    bytes(16 << 20)


@contextmanager
def seldom_collecting() -> Iterator[None]:
    """For work that builds many objects and no cycles, in which searching for cycles can take half the time."""
    usual = gc.get_threshold()
    gc.set_threshold(200_000)
    try:
        yield
    finally:
        gc.set_threshold(*usual)
