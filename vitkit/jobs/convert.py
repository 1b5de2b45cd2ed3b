"""convert and resample: any source to one file of trees or conversations."""

import gzip
import os
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import BinaryIO

from vitkit.depth import Depth
from vitkit.formats.batch import Batch
from vitkit.formats.dialects.chat import LOSS_FLAGS
from vitkit.formats.export import Exporter
from vitkit.formats.options import Reading
from vitkit.formats.tree_file import TREE_SUFFIX
from vitkit.formats.unpacking import Unpacker
from vitkit.formats.values import encoder
from vitkit.jobs.outputs import REJECTS_SUFFIX, is_export, is_tree_file, publish_export
from vitkit.jobs.paths import Sources, as_paths, default_name
from vitkit.jobs.source import DataReport, Source
from vitkit.runtime.errors import VitkitError
from vitkit.runtime.faults import Kind, Remarks
from vitkit.runtime.files import StrPath, refuse_clash, staging
from vitkit.runtime.ledger import Ledger
from vitkit.runtime.parallel import blocks_in_flight
from vitkit.tree import ROOT, Tree

_SUFFIXES = {"tree": TREE_SUFFIX, "llava": ".llava.json", "messages": ".messages.jsonl"}
_COPY_BYTES = 1 << 18
_RESAMPLED = f".resampled{TREE_SUFFIX}"


class ConvertReport(DataReport, kw_only=True):
    output: str | None
    """None if no record could be written; an earlier output then stays."""
    conversations: int
    """Records in the output. An export has one for each root-to-leaf path."""
    image_root: str | None
    """The folder that an export's image paths start from."""
    context_only: int
    """Answers that an export repeats as context, under the no-loss flag."""


def convert(
    sources: Sources,
    to: str = "tree",
    output: StrPath | None = None,
    *,
    depth_dist: str | None = None,
    seed: int = 0,
    epoch: int = 0,
    resample_text_only: bool = False,
    loss_flag: str | None = None,
    reading: Reading | None = None,
    workers: int | None = None,
) -> ConvertReport:
    """Write any source as `tree`, `llava` or `messages`, first drawing new parents if `depth_dist` is given.

    `loss_flag` is the key that marks an answer as context only: `loss` (the default for messages), `loss_weight`,
    `weight`, or `none` (the default for llava), which refuses trees that need one.
    """
    if to not in _SUFFIXES:
        raise VitkitError(f"unknown --to {to!r}; choose from {', '.join(_SUFFIXES)}")
    loss_flag = loss_flag or ("loss" if to == "messages" else "none")
    if loss_flag not in (*LOSS_FLAGS, "none"):
        raise VitkitError(f"unknown --loss-flag {loss_flag!r}; choose from {', '.join(LOSS_FLAGS)}, none")
    depth = Depth.parse(depth_dist, seed=seed, text_only=resample_text_only) if depth_dist else None
    paths = as_paths(sources)
    source = Source(paths, reading or Reading(), workers)
    output = Path(output or default_name(paths) + _SUFFIXES[to])
    if output.name.endswith((".csv", ".tsv", ".parquet")):
        raise VitkitError(f"{output}: vitkit writes JSON; name the output .json or .jsonl")
    refuse_clash(output, lambda path: is_tree_file(path) or is_export(path), source.files)

    base = output.name.removesuffix(".gz").removesuffix(".jsonl").removesuffix(".json")
    with staging(output.parent, output.name) as stage:
        source.open(stage, output.with_name(output.name.removesuffix(".jsonl") + REJECTS_SUFFIX))
        unpacker = Unpacker(stage / "images", output.with_name(f"{base}.images"))
        writer = _PartWriter(
            stage=stage,
            files=blocks_in_flight(source.workers),
            exporter=None if to == "tree" else Exporter(to, loss_flag),
            image_base=_image_base(source, to, output),
            unpacker=unpacker,
            as_array=to != "tree" and output.name.removesuffix(".gz").endswith(".json"),
            depth=depth,
            epoch=epoch,
        )
        staged = stage / "output"
        with gzip.GzipFile(staged, "wb", 4, mtime=0) if output.suffix == ".gz" else staged.open("wb") as file:
            conversations, context_only = _join(source.map(writer, "Converting"), file, as_array=writer.as_array)
        if conversations:
            unpacker.publish()
            if is_tree_file(staged):
                staged.replace(output)
            else:
                publish_export(staged, output, source.files)
        return ConvertReport(
            **source.finish(),
            output=str(output) if conversations else None,
            conversations=conversations,
            image_root=None if to == "tree" else os.path.relpath(writer.image_base),
            context_only=context_only,
        )


def resample(
    sources: Sources = None,
    depth_dist: str = "beta",
    output: StrPath | None = None,
    *,
    seed: int = 0,
    epoch: int = 0,
    resample_text_only: bool = False,
    reading: Reading | None = None,
    workers: int | None = None,
) -> ConvertReport:
    """Draw a new parent for every turn, and write the trees. `multi` restores the source's structure."""
    paths = as_paths(sources, ignoring=f"*{_RESAMPLED}")
    return convert(
        paths,
        "tree",
        output or default_name(paths) + _RESAMPLED,
        depth_dist=depth_dist,
        seed=seed,
        epoch=epoch,
        resample_text_only=resample_text_only,
        reading=reading,
        workers=workers,
    )


def _image_base(source: Source, to: str, output: Path) -> str:
    """Trees and unpacked images are found from the output's folder. An export keeps its first source's paths."""
    first = next(iter(source.files))
    if to != "tree" and first.is_file() and first.suffix != ".parquet":
        for batch in source.parts[0].batches(Ledger()):
            for tree in batch.trees.values():
                return os.path.realpath(tree.image_root)
    return os.path.realpath(output.parent)


@dataclass
class _Written:
    path: Path
    size: int = 0
    conversations: int = 0
    context_only: int = 0


@dataclass(frozen=True)
class _PartWriter:
    stage: Path
    files: int
    exporter: Exporter | None
    image_base: str
    unpacker: Unpacker
    as_array: bool
    depth: Depth | None
    epoch: int

    def __call__(self, number: int, batches: Iterable[Batch]) -> _Written:
        """Hand the text over in a file. Reusing a few files is far cheaper than new ones, or a pipe."""
        written = _Written(self.stage / f"{number % self.files}.part")
        relative = cache(lambda root: os.path.relpath(os.path.realpath(root), self.image_base))
        with open(os.open(written.path, os.O_WRONLY | os.O_CREAT, 0o600), "wb") as file:
            for batch in batches:
                if self.depth:
                    batch.apply(self._resample)
                records: Collection[object] = batch.trees.values()
                for tree in batch.trees.values():
                    if batch.has_bytes:
                        self.unpacker.unpack(tree)
                    tree.image_root = relative(tree.image_root)
                if self.exporter:
                    exported = batch.apply(self.exporter.export)
                    records = [record for paths, _ in exported for record in paths]
                    written.context_only += sum(repeated for _, repeated in exported)
                text = encoder.encode_lines(records)
                written.size += file.write(text.replace(b"\n", b",\n") if self.as_array else text)
                written.conversations += len(records)
        return written

    def _resample(self, tree: Tree, remarks: Remarks) -> None:
        assert self.depth
        self.depth.resample(tree, self.epoch)
        if self.exporter and self.exporter.loss_flag == "none" and self.depth.name != "beta":
            cut_below_images = (turn for turn in tree.turns if turn.parent not in (ROOT, turn.follows))
            if any(cut_below_images):
                remarks.append((Kind.KEPT_WHOLE, ""))
                for turn in tree.turns:
                    turn.parent = turn.follows


def _join(parts: Iterable[_Written], file: BinaryIO | gzip.GzipFile, *, as_array: bool) -> tuple[int, int]:
    conversations = context_only = 0
    for part in parts:
        size = part.size
        if size and as_array:
            file.write(b",\n" if conversations else b"[\n")
            size -= len(b",\n")
        with part.path.open("rb", buffering=0) as text:
            for start in range(0, size, _COPY_BYTES):
                file.write(text.read(min(_COPY_BYTES, size - start)))
        conversations, context_only = conversations + part.conversations, context_only + part.context_only
    if as_array:
        file.write(b"\n]\n")
    return conversations, context_only
