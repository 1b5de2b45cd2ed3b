"""A nudge to the allocator."""


def keep_freed_memory() -> None:
    """Freeing one large block makes glibc keep its heap from then on.

    Without this it hands memory back after each image and faults it in again for the next, which more than doubles
    the time that reading takes.
    """
    bytes(16 << 20)
