"""Any source, opened: the parts that workers read, and the ledger and rejects file that account for them."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from pathlib import Path
from shutil import move
from typing import Any, TypeVar

from msgspec import Struct

from vitkit.formats.batch import Batch, Part
from vitkit.formats.containers import open_blocks
from vitkit.formats.containers.block import Block
from vitkit.formats.options import Reading
from vitkit.formats.reader import FilePart
from vitkit.formats.shapes import check_choices
from vitkit.jobs.outputs import is_rejects_file
from vitkit.jobs.paths import find_files
from vitkit.runtime.errors import VitkitError
from vitkit.runtime.files import refuse_clash
from vitkit.runtime.ledger import Allowance, Finding, Ledger
from vitkit.runtime.parallel import map_blocks, worker_count

R = TypeVar("R")
Work = Callable[[int, Iterable[Batch]], R]
"""What a job does with one part, in a worker: it gets the part's number and its batches."""


class DataReport(Struct, kw_only=True):
    """What became of every record: read = written + merged + rejected."""

    ok: bool
    """Something was written, and the rejects are within `max_rejects`."""
    read: int
    written: int
    merged: int
    repaired: int
    rejected: int
    turns: int
    findings: list[Finding]
    sources: list[str]
    skipped: list[str]
    """Files in a folder or glob that are vitkit's outputs from the others, or of another split."""
    rejects_file: str | None


class Source:
    def __init__(self, paths: Sequence[Path], reading: Reading, workers: int | None) -> None:
        """Check the arguments. Nothing is read until `open`."""
        check_choices(reading.dialect, reading.fields)
        if reading.images is not None and not Path(reading.images).is_dir():
            raise VitkitError(f"--images {reading.images} is not a folder")
        self.reading, self.workers = reading, worker_count(workers)
        self.allowance = Allowance.parse(reading.max_rejects)
        self.files, self.skipped = find_files(paths, reading.split)
        self.ledger = Ledger()
        self.parts: Sequence[Part] = []

    def open(self, scratch: Path, rejects: Path | None) -> None:
        """Cut the files into parts. Rejected records gather in `scratch`, and `finish` moves them to `rejects`."""
        if rejects:
            refuse_clash(rejects, is_rejects_file, self.files)
        self._rejects, self._staged_rejects = rejects, scratch / "rejects"
        self.parts = [
            FilePart(file, block, self.reading)
            for number, (path, file) in enumerate(self.files.items())
            for block in self._blocks(path, scratch / f"source-{number}")
        ]
        if not self.parts:
            raise VitkitError(f"no records in {', '.join(map(str, self.files))}")
        if self.reading.group_by_image:
            from vitkit.formats.grouping import gather, set_aside  # only grouping needs numpy

            (folder := scratch / "groups").mkdir()
            self.parts = gather(folder, self.map(partial(set_aside, folder), "Grouping"), self.reading)
            self.ledger.written = self.ledger.turns = 0  # the groups are booked when they are read

    def _blocks(self, path: Path, scratch: Path) -> Sequence[Block]:
        if path.is_file():
            return open_blocks(path, scratch, self.workers)
        from vitkit.shards import as_source, read

        return as_source.cut(read.open_shards(path, self.reading.split), path, self.workers)

    def map(self, work: Work[R], stage: str) -> Iterator[R]:
        """Run `work` on every part, and keep the books. Results come in the source's order."""
        with self._staged_rejects.open("ab") as rejects:
            for result, ledger in map_blocks(partial(_run, work), list(enumerate(self.parts)), self.workers, stage):
                self.ledger.add(ledger)
                rejects.writelines(ledger.reject_lines)
                yield result

    def finish(self) -> dict[str, Any]:
        """Publish the rejects, or clear those of an earlier run. Returns the fields of a DataReport."""
        ledger, rejects = self.ledger, self._rejects
        if rejects and ledger.rejected:
            move(self._staged_rejects, rejects)
        elif rejects:
            rejects.unlink(missing_ok=True)
        counts = ("read", "written", "merged", "repaired", "rejected", "turns")
        return {name: getattr(ledger, name) for name in counts} | {
            "ok": ledger.written > 0 and self.allowance.covers(ledger),
            "findings": ledger.findings(),
            "sources": [file.label for file in self.files.values()],
            "skipped": list(map(str, self.skipped)),
            "rejects_file": str(rejects) if rejects and ledger.rejected else None,
        }


def _run(work: Work[R], numbered: tuple[int, Part]) -> tuple[R, Ledger]:
    number, part = numbered
    ledger = Ledger()
    return work(number, part.batches(ledger)), ledger
