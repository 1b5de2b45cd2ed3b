"""Questions from any source that vitkit reads, grouped by image."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from vitkit.evaluation.questions import Group, groups_of
from vitkit.formats.batch import Batch
from vitkit.formats.options import Reading
from vitkit.formats.unpacking import Unpacker
from vitkit.jobs.source import Source
from vitkit.runtime.errors import DataError
from vitkit.tree import Tree


def question_source(paths: Sequence[Path], reading: Reading, workers: int | None) -> Source:
    return Source(paths, replace(reading, group_by_image=True, needs_answers=False), workers)


def read_groups(source: Source, unpacker: Unpacker | None) -> list[Group]:
    """Embedded images go to the unpacker's folder, or are dropped: only text stays in memory."""
    return groups_of(tree for trees in source.map(partial(_collect, unpacker), "Reading") for tree in trees)


def _collect(unpacker: Unpacker | None, _: int, batches: Iterable[Batch]) -> list[Tree]:
    trees = [tree for batch in batches for tree in batch.trees.values()]
    for tree in trees:
        if unpacker:
            unpacker.unpack(tree)
        tree.rename_images(str)  # a plain string, without the bytes
    return trees


def refuse_rejects(source: Source) -> None:
    """A score over what happened to be readable would not be the file's score."""
    report = source.finish()
    if not report["ok"]:
        raise DataError(
            f"{report['rejected']:,} of {report['read']:,} questions cannot be read, first "
            f"{source.ledger.first_fault()}. A benchmark's own files need --benchmark"
        )
