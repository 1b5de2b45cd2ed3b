"""The order in which an epoch reads a split's samples."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray
from xxhash import xxh3_64_intdigest

from vitkit.runtime.errors import VitkitError
from vitkit.shards.manifest import Shard


@dataclass(frozen=True, eq=False)
class Order:
    """One permutation of all samples, or with a `window`, a shuffle that needs only a few shards at a time.

    For that, the shards are laid end to end in a random order. Each sample gets a random place within `window` bytes
    after its shard's start, and samples are read by place. So shards come into use, and go out of it, one by one.
    """

    shards: Sequence[Shard]
    window: int | None

    @classmethod
    def within(cls, shards: Sequence[Shard], cache_size: int | None) -> "Order":
        """An order in which a cache of this size, which evicts the least recently used shard, loads each once."""
        total, largest = sum(shard.bytes for shard in shards), max(shard.bytes for shard in shards)
        if cache_size is None or total <= cache_size:
            return cls(shards, None)
        if cache_size < 2 * largest:
            raise VitkitError(
                f"`cache_size` must be {min(total, 2 * largest):,} bytes or more, as the largest shard has {largest:,}"
            )
        # Between two reads of a shard, those of two windows may be read. The third is for workers that lag.
        return cls(shards, (cache_size - largest) // 3)


@lru_cache(maxsize=2)
def sample_numbers(order: Order, seed: int, epoch: int) -> NDArray[np.intp]:
    # A bit generator's raw stream is stable between NumPy versions; `Generator.permutation` need not be.
    draw = np.random.PCG64(xxh3_64_intdigest(f"{seed}/{epoch}".encode())).random_raw
    counts = [shard.samples for shard in order.shards]
    places = draw(sum(counts))
    if order.window:
        shuffled = np.argsort(draw(len(counts)), kind="stable")
        sizes = np.array([shard.bytes for shard in order.shards], np.uint64)[shuffled]
        starts = (sizes.cumsum() - sizes)[np.argsort(shuffled)]
        places = starts.repeat(counts) + places % np.uint64(order.window)
    return np.argsort(places, kind="stable")
