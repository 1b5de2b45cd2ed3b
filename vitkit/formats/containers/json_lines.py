"""JSON Lines. A broken line rejects that row alone."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, partial
from mmap import mmap
from pathlib import Path
from typing import Any

from vitkit.formats.containers.block import BLOCK_BYTES, Block, Rows
from vitkit.formats.tree_file import TREE_PREFIX, tree_decoder
from vitkit.formats.values import decode_row, decoder
from vitkit.runtime.faults import Fault, Kind
from vitkit.runtime.files import read_span
from vitkit.runtime.limits import MAX_RECORD_BYTES
from vitkit.runtime.parallel import map_blocks

_SPANS_A_TASK = 16


@dataclass(frozen=True)
class LinesBlock:
    path: Path
    start: int
    size: int
    first_row: int
    row_count: int
    first_line: int | None
    """None where the file is a rewritten copy, whose lines mean nothing to the user."""

    def read(self) -> Iterator[Rows]:
        if self.size > MAX_RECORD_BYTES:
            fault = Fault(Kind.RECORD_TOO_LARGE, f"{self.size:,} bytes; the rejects file has its start")
            yield Rows(self.first_row, [fault], lambda _: (read_span(self.path, self.start, 1000), self.first_line))
            return
        data = read_span(self.path, self.start, self.size)

        @cache
        def rows() -> list[tuple[bytes, int | None]]:
            lines = enumerate(data.split(b"\n"))
            return [(line, self.first_line and self.first_line + index) for index, line in lines if line.strip()]

        records: list[Any] = []
        with suppress(ValueError, RecursionError):
            records = (tree_decoder if data.startswith(TREE_PREFIX) else decoder).decode_lines(data)
        if len(records) != self.row_count:
            records = [decode_row(text) for text, _ in rows()]
        yield Rows(self.first_row, records, lambda position: rows()[position])


def looks_like(data: mmap) -> bool:
    """Whether one of the first few lines is a whole object."""
    start = 0
    for _ in range(20):
        end = data.find(b"\n", start) + 1 or len(data)
        if data[start : start + 1] == b"{":
            if end - start > MAX_RECORD_BYTES:
                return end < len(data)
            if isinstance(decode_row(data[start:end]), dict):
                return True
        start = end
    return False


def cut(path: Path, data: mmap, workers: int | None, *, rewritten: bool = False) -> list[Block]:
    spans = list(_spans(data))
    tasks = [spans[index : index + _SPANS_A_TASK] for index in range(0, len(spans), _SPANS_A_TASK)]
    counts = [count for task in map_blocks(partial(_count, path), tasks, workers, "Scanning") for count in task]
    blocks: list[Block] = []
    row = line = 1
    for (start, size), (rows, lines) in zip(spans, counts, strict=True):
        if rows:
            blocks.append(LinesBlock(path, start, size, row, rows, None if rewritten else line))
        row, line = row + rows, line + lines
    return blocks


def _spans(data: mmap) -> Iterator[tuple[int, int]]:
    """Whole lines, about a block at a time. A longer line stands alone, so that it can be refused unread."""
    start = 0
    while start < len(data):
        end = data.rfind(b"\n", start, start + BLOCK_BYTES) + 1 or data.find(b"\n", start) + 1 or len(data)
        yield start, end - start
        start = end


def _count(path: Path, spans: list[tuple[int, int]]) -> list[tuple[int, int]]:
    """The rows and the lines in each span: a worker must know its first row to make uids."""
    counts = []
    for start, size in spans:
        lines = [b"unread", b""] if size > MAX_RECORD_BYTES else read_span(path, start, size).split(b"\n")
        counts.append((sum(map(bool, map(bytes.strip, lines))), len(lines) - 1))
    return counts
