"""shard: any source to a folder of WebDataset shards."""

import os
from functools import partial
from pathlib import Path

import numpy as np

from vitkit.depth import Depth
from vitkit.formats.options import Reading
from vitkit.jobs.image_probe import missing_images_advice
from vitkit.jobs.outputs import REJECTS_SUFFIX
from vitkit.jobs.paths import Sources, as_paths
from vitkit.jobs.source import DataReport, Source
from vitkit.runtime.errors import VitkitError
from vitkit.runtime.files import StrPath, refuse_clash, staging
from vitkit.runtime.parallel import map_blocks
from vitkit.shards.check import check_part
from vitkit.shards.manifest import Counts, Settings, check_split_name
from vitkit.shards.plan import deal, parse_size
from vitkit.shards.publish import current_state, publish
from vitkit.shards.write import write_shard


class ShardReport(DataReport, kw_only=True):
    output: str | None = None
    """None if no record could be written; earlier shards then stay."""
    split: str
    build: str | None = None
    shards: int = 0
    images: int = 0
    bytes: int = 0


def shard(
    sources: Sources = None,
    output: StrPath = "shards",
    *,
    split: str = "train",
    depth_dist: str | None = None,
    seed: int = 0,
    resample_text_only: bool = False,
    shard_size: str | int = "500MB",
    shards: int | None = None,
    reading: Reading | None = None,
    workers: int | None = None,
) -> ShardReport:
    """Check, shuffle and write one split, leaving the folder's other splits as they are.

    Without `depth_dist`, trees keep the parents they have. `shards` overrides the count that `shard_size` gives.
    """
    check_split_name(split)
    size = parse_size(shard_size)
    if shards is not None and shards < 1:
        raise VitkitError("--shards must be 1 or more")
    depth = Depth.parse(depth_dist, seed=seed, text_only=resample_text_only) if depth_dist else None
    source = Source(as_paths(sources), reading or Reading(), workers)
    folder = Path(output)
    refuse_clash(folder, Path.is_dir, source.files)
    rejects = f"{os.path.abspath(folder)}{'' if split == 'train' else f'.{split}'}{REJECTS_SUFFIX}"

    with staging(folder, "build") as stage:
        current_state(folder)
        source.open(stage, Path(os.path.relpath(rejects)))
        if advice := missing_images_advice(source):
            raise VitkitError(advice)
        entries, members, images = [], set(), 0
        for checked in source.map(partial(check_part, stage, seed, depth), "Checking"):
            entries.append(np.array(checked.entries, np.uint64).reshape(-1, 5))
            members |= checked.members
            images += checked.images
        if not source.ledger.written:
            return ShardReport(**source.finish(), split=split)

        plans = deal(np.concatenate(entries), size, shards)
        written = list(map_blocks(partial(write_shard, stage, split), plans, workers, "Writing"))
        settings = Settings(seed, str(depth or ""), resample_text_only)
        counts = Counts(source.ledger.written, source.ledger.turns, images)
        build = publish(folder, stage, split, written, settings, counts, members).build
        return ShardReport(
            **source.finish(),
            output=str(folder),
            split=split,
            build=build,
            shards=len(written),
            images=images,
            bytes=sum(shard.size for shard in written),
        )
