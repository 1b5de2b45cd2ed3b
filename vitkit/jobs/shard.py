"""shard: any source to a folder of WebDataset shards."""

from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from vitkit.depth import Depth
from vitkit.formats.options import Reading
from vitkit.jobs.books import DataReport, Trees
from vitkit.jobs.image_probe import missing_images_advice
from vitkit.jobs.outputs import REJECTS_SUFFIX, beside
from vitkit.jobs.paths import Sources, as_paths
from vitkit.jobs.source import Source
from vitkit.runtime.errors import VitkitError
from vitkit.runtime.files import StrPath, staging
from vitkit.runtime.parallel import map_blocks
from vitkit.runtime.remote import written_back
from vitkit.shards.check import COLUMNS, check_part
from vitkit.shards.destinations import Destination, open_destination
from vitkit.shards.manifest import Counts, Settings, check_split_name
from vitkit.shards.plan import deal, parse_size
from vitkit.shards.publish import Built, current_state, publish
from vitkit.shards.write import clear_unfinished, write_shard


class ShardReport(DataReport, kw_only=True):
    output: str | None = None
    """None if no record could be written; earlier shards then stay."""
    split: str
    build: str | None = None
    shards: int = 0
    resumed: int = 0
    """Shards that an interrupted run had finished."""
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
    builder = Builder.parse(depth_dist, seed, resample_text_only, shard_size, shards)
    source = Source(as_paths(sources), reading or Reading(), workers)
    folder = open_destination(output, source.inputs)
    rejects = beside(output, REJECTS_SUFFIX if split == "train" else f".{split}{REJECTS_SUFFIX}")

    with staging(folder.workplace, "build") as stage, written_back([rejects]):
        if (recipe := current_state(folder)[0].recipe) and split in recipe.splits and len(recipe.splits) > 1:
            raise VitkitError(
                f"a recipe made {' and '.join(recipe.splits)} of {folder} together, and a new {split} could overlap "
                "the others; run the recipe, or choose another folder with -o"
            )
        source.open(stage, rejects)
        if advice := missing_images_advice(source):
            raise VitkitError(advice)
        if not (built := builder.build(source, stage, folder, split)):
            return ShardReport(**source.finish(), split=split)
        build = publish(folder, stage, {split: built}).splits[split].build
        return ShardReport(
            **source.finish(),
            output=str(folder),
            split=split,
            build=build,
            shards=len(built.shards),
            resumed=sum(shard.resumed for shard in built.shards),
            images=built.counts.images,
            bytes=sum(shard.size for shard in built.shards),
        )


@dataclass(frozen=True)
class Builder:
    """Check, plan and write."""

    depth: Depth | None
    settings: Settings
    shard_size: int
    shards: int | None

    @classmethod
    def parse(
        cls,
        depth_dist: str | None,
        seed: int = 0,
        text_only: bool = False,
        size: str | int = "500MB",
        shards: int | None = None,
    ) -> "Builder":
        if shards is not None and shards < 1:
            raise VitkitError("--shards must be 1 or more")
        depth = Depth.parse(depth_dist, seed=seed, text_only=text_only) if depth_dist else None
        return cls(depth, Settings(seed, str(depth or ""), text_only), parse_size(size), shards)

    def build(self, trees: Trees, stage: Path, folder: Destination, split: str) -> Built | None:
        """None if no tree passes the check."""
        (spools := stage / f"split-{split}").mkdir()
        entries, members, counts = [], set(), Counts(0, 0, 0)
        for checked in trees.map(partial(check_part, spools, self.settings.seed, self.depth), "Checking"):
            entries.append(np.array(checked.entries, np.uint64).reshape(-1, COLUMNS))
            members |= checked.members
            counts.samples += len(checked.entries)
            counts.turns += checked.turns
            counts.images += checked.images
        if not counts.samples:
            return None
        plans = deal(np.concatenate(entries), self.shard_size, self.shards)
        clear_unfinished(folder, split, keep=plans)
        written = list(map_blocks(partial(write_shard, spools, folder, split), plans, trees.workers, "Writing"))
        return Built(written, self.settings, counts, members)
