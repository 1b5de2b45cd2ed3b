"""The second step of a build: shuffle the samples, and deal them into shards of equal count."""

import math
from array import array
from dataclasses import dataclass

from xxhash import xxh3_128_hexdigest

from vitkit.shards.check import COLUMNS


@dataclass(frozen=True)
class ShardPlan:
    number: int
    first_sample: int
    places: "array[int]"
    """Where each of its samples lies: spool number, start and size, one after another."""
    key: str
    """Equal in two runs only if the shard would hold the same bytes."""


def deal(flat_entries: "array[int]", shard_size: int, shards: int | None) -> list[ShardPlan]:
    """The entries are those of `Checked`. No shard is empty, since stock readers trip on those."""
    import numpy as np  # slow to import, and only a build needs it

    entries = np.frombuffer(flat_entries, np.uint64).reshape(-1, COLUMNS)
    count = min(shards or math.ceil(int(entries[:, 4].sum()) / shard_size), len(entries))
    shuffled = entries[np.argsort(entries[:, 0], kind="stable")]
    plans, first = [], 0
    for number, dealt in enumerate(np.array_split(shuffled, count)):
        places = array("Q", dealt[:, 1:4].tobytes())
        plans.append(ShardPlan(number, first, places, xxh3_128_hexdigest(dealt[:, 5].tobytes(), first)))
        first += len(dealt)
    return plans
