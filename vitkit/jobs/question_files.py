"""Questions and gold answers from files: any source that vitkit reads, or a benchmark's own layout."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import msgspec

from vitkit.evaluation.benchmarks import BENCHMARKS
from vitkit.evaluation.benchmarks.base import FILE, ROW
from vitkit.evaluation.benchmarks.joining import Item, items_of, layout_errors
from vitkit.evaluation.questions import Group, Member, groups_of
from vitkit.formats.batch import Batch
from vitkit.formats.containers import open_blocks
from vitkit.formats.image_refs import content_name, decode_uri, may_need_settling, references, settle
from vitkit.formats.options import Reading
from vitkit.formats.unpacking import Unpacker
from vitkit.formats.values import Embedded, Record
from vitkit.jobs.paths import find_files
from vitkit.jobs.source import Source
from vitkit.runtime.errors import DataError
from vitkit.runtime.faults import Fault
from vitkit.tree import Tree

_MME_COLUMNS = ("image", "question", "answer", "prediction")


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
        first = report["findings"][0]
        raise DataError(
            f"{report['rejected']:,} of {report['read']:,} questions cannot be read, first {first.examples[0].where}: "
            f"{first.cause} ({first.examples[0].detail}); {first.fix}, or allow it with --max-rejects"
        )


@dataclass
class RowReader:
    scratch: Path
    keep_images: bool = False

    def rows(self, paths: Sequence[Path]) -> list[Record]:
        """Every row of the files, whatever their container. Embedded images become files in the scratch folder."""
        files = [file for path in paths for file in (sorted(path.glob("*.txt")) or find_files([path]))]
        rows: list[Record] = []
        for path in files:
            for number, row in enumerate(self._records(path), 1):
                row = msgspec.to_builtins(row) if isinstance(row, msgspec.Struct) else row
                if not isinstance(row, dict):
                    raise DataError(f"{path}:{number}: {row if isinstance(row, Fault) else 'the row is not an object'}")
                rows.append(self._without_bytes(row) | {FILE: path.name, ROW: len(rows)})
        return rows

    def _records(self, path: Path) -> Iterable[Any]:
        if path.suffix == ".txt":  # MME's: no header, and quotes are text
            lines = path.read_text("utf-8-sig", "replace").split("\n")
            return (dict(zip(_MME_COLUMNS, line.split("\t", 3), strict=False)) for line in lines if line.strip())
        return (
            row
            for block in open_blocks(path, self.scratch / "rows", 1)
            for rows in block.read()
            for row in rows.records
        )

    def _without_bytes(self, row: Record) -> Record:
        cell = row.get("image")
        if isinstance(cell, dict) or (isinstance(cell, str) and len(cell) > 255):
            reference = next(iter(references(cell, [])), None)
            if isinstance(reference, str) and not isinstance(reference, Embedded) and len(reference) > 255:
                reference = Embedded.of("", decode_uri(settle(reference, "", (), [])))
            if isinstance(reference, Embedded):
                path = self.scratch / content_name(reference.data)
                if self.keep_images and not path.exists():
                    path.write_bytes(reference.data)
                reference = Stored(path.name)
            return row | {"image": reference}
        return row


class Stored(str):
    """The name of an image that a RowReader has taken out of its row."""


def benchmark_items(
    name: str, reader: RowReader, questions: Sequence[Path], gold: Sequence[Path]
) -> tuple[list[Item], list[Record]]:
    """The items, and the question file's rows."""
    with layout_errors(name):
        asked = reader.rows(questions)
        items = items_of(BENCHMARKS[name], asked, reader.rows(gold))
        if not items:
            raise ValueError("they hold no questions")
        return items, asked


def benchmark_groups(name: str, items: Sequence[Item], reading: Reading, beside: Path, scratch: Path) -> list[Group]:
    root = os.path.abspath(reading.images or (beside if beside.is_dir() else beside.parent))
    allowed = [os.path.abspath(folder) for folder in reading.allow_paths]
    groups: dict[tuple[str, str], Group] = {}
    with layout_errors(name):
        for item in items:
            if not item.counts or BENCHMARKS[name].is_optional(item.question):
                continue
            if not item.wording:
                raise ValueError(
                    "they hold no question texts; give the question file as SRC, and the answers as --gold"
                )
            if not item.image and name != "hallusionbench":
                raise ValueError(f"question {item.question.id} names no image")
            images = [str(item.image)] if item.image else []
            if may_need_settling(images):
                images = [settle(images[0], root, allowed, [])]
            folder = str(scratch) if isinstance(item.image, Stored) else root
            # Rotations of one question must not see each other's answers.
            identity = "".join(images) if images and name != "mmbench" else item.question.id
            groups.setdefault((folder, identity), Group(identity, "", folder, images, [])).members.append(
                Member(item.question)
            )
    return list(groups.values())
