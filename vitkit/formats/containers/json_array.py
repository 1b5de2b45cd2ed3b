"""A JSON array, cut into blocks without parsing it first.

Cuts are guessed where one object ends and another opens with the first record's first key. If every block then
parses as an array of whole values, every guess was right. If one does not, the file is walked value by value,
which either copes or finds the line and column at fault.
"""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache, partial
from mmap import mmap
from pathlib import Path
from typing import TextIO

import msgspec

from vitkit.formats.containers.block import BLOCK_BYTES, Block, Rows
from vitkit.formats.values import decode_row, decoder
from vitkit.runtime.errors import VitkitError
from vitkit.runtime.limits import MAX_NESTING, MAX_RECORD_BYTES
from vitkit.runtime.parallel import map_blocks

_SPANS_A_TASK = 16
_OPENING = re.compile(rb'\s*\[(\s*)\{\s*("[^"\\]{0,200}")')
_splitter = msgspec.json.Decoder(list[msgspec.Raw])


@dataclass(frozen=True)
class ArrayBlock:
    path: Path
    span: tuple[int, int]
    first_row: int

    def read(self) -> Iterator[Rows]:
        data = _read_array(self.path, self.span)
        rows = cache(lambda: _splitter.decode(data))
        try:
            records = decoder.decode(data)
        except (ValueError, RecursionError):
            records = [decode_row(bytes(row)) for row in rows()]
        yield Rows(self.first_row, records, lambda position: (bytes(rows()[position]), None))


def cut(path: Path, data: mmap, workers: int | None) -> list[Block] | None:
    """The array's blocks, or None if it has to be walked."""
    opening, end = _OPENING.match(data), data.rfind(b"]")
    if not opening or end < opening.end() or len(data) - end > BLOCK_BYTES or data[end + 1 :].strip():
        return None
    boundary = re.compile(rb"\}\s*(,)\s*\{\s*" + re.escape(opening[2]))
    start, spans = opening.start(1) - 1, []
    while match := boundary.search(data, start + BLOCK_BYTES, min(start + MAX_RECORD_BYTES, end)):
        spans.append((start, match.start(1)))
        start = match.start(1)
    if end - start > MAX_RECORD_BYTES:
        return None
    spans.append((start, end))

    tasks = [spans[index : index + _SPANS_A_TASK] for index in range(0, len(spans), _SPANS_A_TASK)]
    blocks: list[Block] = []
    row = 1
    for task, counts in zip(tasks, map_blocks(partial(_count, path), tasks, workers, "Scanning"), strict=True):
        if counts is None:
            return None
        for span, count in zip(task, counts, strict=True):
            blocks.append(ArrayBlock(path, span, row))
            row += count
    return blocks


def _read_array(path: Path, span: tuple[int, int]) -> bytearray:
    """The span runs from one separator to the next; both are overwritten with brackets."""
    start, end = span
    data = bytearray(end - start + 1)
    with path.open("rb") as file:
        file.seek(start)
        file.readinto(data)
    data[0], data[-1] = b"[]"
    return data


def _count(path: Path, spans: list[tuple[int, int]]) -> list[int] | None:
    try:
        return [len(_splitter.decode(_read_array(path, span))) for span in spans]
    except (ValueError, RecursionError):
        return None


def rewrite_as_lines(path: Path, lines: Path) -> bool:
    """Copy an array's values, or values that simply follow each other, one to a line. False if there are none."""
    with (
        path.open(encoding="utf-8", errors="surrogateescape") as source,
        lines.open("w", encoding="utf-8", errors="surrogateescape") as copy,
    ):
        copy.writelines(text.replace("\n", " ") + "\n" for text in _Walk(source).values())
        return copy.tell() > 0


class _Walk:
    """Steps through JSON text with a buffer that holds little more than one value."""

    _SPACE = re.compile(r"[ \t\n]*")
    _parser = json.JSONDecoder(parse_int=str, parse_float=str)

    def __init__(self, source: TextIO) -> None:
        self.source = source
        self.text, self.at = "", 0
        self.line, self.column = 1, 0  # where the buffer starts

    def values(self) -> Iterator[str]:
        while opening := self._peek():
            if opening != "[":
                yield self._value()
                continue
            self.at += 1
            more = self._peek() != "]"
            while more:
                yield self._value()
                if self._peek() not in (",", "]"):
                    raise self._error("Expecting ',' or ']'", self.at)
                more = self._peek() == ","
                self.at += more
            self.at += 1

    def _peek(self) -> str:
        while True:
            if space := self._SPACE.match(self.text, self.at):
                self.at = space.end()
            if self.at < len(self.text) or not self._refill():
                return self.text[self.at : self.at + 1]

    def _value(self) -> str:
        self._peek()
        while True:
            try:
                _, end = self._parser.raw_decode(self.text, self.at)
            except json.JSONDecodeError as error:
                maybe_cut = error.msg.startswith("Unterminated") or error.pos > len(self.text) - 16
                if not (maybe_cut and self._refill()):
                    raise self._error(error.msg.removesuffix(" at"), error.pos) from None
            except RecursionError:
                raise self._error(f"a record nests over {MAX_NESTING} levels deep", self.at) from None
            else:
                if end < len(self.text) - 16 or not self._refill():  # a number may go on
                    start, self.at = self.at, end
                    return self.text[start:end]

    def _refill(self) -> bool:
        held = len(self.text) - self.at
        if held > MAX_RECORD_BYTES:
            raise self._error(f"a record is over {MAX_RECORD_BYTES >> 20} MiB", self.at)
        more = self.source.read(max(BLOCK_BYTES, min(held, MAX_RECORD_BYTES - held)))
        if more:
            self.line, self.column = self._place(self.at)
            self.text, self.at = self.text[self.at :] + more, 0
        return bool(more)

    def _place(self, position: int) -> tuple[int, int]:
        breaks = self.text.count("\n", 0, position)
        column = position - self.text.rfind("\n", 0, position) - 1 if breaks else self.column + position
        return self.line + breaks, column

    def _error(self, problem: str, position: int) -> VitkitError:
        line, column = self._place(position)
        if position >= len(self.text):
            problem = "the file ends early"
        return VitkitError(f"cannot read the JSON at line {line}, column {column + 1}: {problem}")
