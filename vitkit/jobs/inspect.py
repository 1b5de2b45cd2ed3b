"""inspect: what a source holds, and what is wrong with it."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from heapq import nsmallest
from pathlib import Path

from vitkit.curation.conflict_search import conflicting_keys, fingerprints, first_conflicts, keyed_turns
from vitkit.curation.leaks import Leaks
from vitkit.curation.statistics import Chart, Statistics
from vitkit.depth import Depth
from vitkit.formats.batch import Batch
from vitkit.formats.boxes import find_box
from vitkit.formats.conflicts import comparable
from vitkit.formats.options import Reading
from vitkit.formats.values import Embedded
from vitkit.jobs.books import DataReport
from vitkit.jobs.image_probe import missing_images_advice
from vitkit.jobs.inspect_page import write_inspect_page
from vitkit.jobs.leak_check import find_benchmarks
from vitkit.jobs.paths import Sources, as_paths
from vitkit.jobs.source import Source
from vitkit.runtime.cluster import scratch_folder
from vitkit.runtime.errors import VitkitError
from vitkit.runtime.faults import Kind, Remarks
from vitkit.runtime.files import StrPath, refuse_clash
from vitkit.runtime.images import is_blank, load_image
from vitkit.runtime.ledger import EXAMPLES, Ledger
from vitkit.runtime.page import is_page
from vitkit.shards.image_check import check_image
from vitkit.tree import Tree

_SMALL_SOURCE_PARTS = 4
_IMAGES_DECODED = {"small": 2000, "large": 300}


class InspectReport(DataReport, kw_only=True):
    """`written` counts the records that other commands would write."""

    charts: list[Chart]
    records: list[Tree]
    """The chosen records, or a random sample."""
    images_decoded: int
    image_note: str
    html: str | None
    leaks: list[Leaks]
    not_compared: int
    """Records that the search for leaks had to pass over."""


def inspect(
    sources: Sources = None,
    *,
    html: StrPath | None = None,
    show: Sequence[str] = (),
    sample: int = 48,
    all_images: bool = False,
    against: StrPath | Sequence[StrPath] = (),
    against_images: StrPath | None = None,
    against_split: str | None = None,
    depth_dist: str | None = None,
    seed: int = 0,
    resample_text_only: bool = False,
    reading: Reading | None = None,
    workers: int | None = None,
) -> InspectReport:
    """Read every record, look for every image, and decode some (or `all_images`). Only `html` is written.

    `show` chooses records by row, FILE:ROW, id or uid; `depth_dist` shows the trees as that would draw them.
    Each benchmark in `against` is looked for in the source, for which every image of both is decoded.
    """
    depth = Depth.parse(depth_dist, seed=seed, text_only=resample_text_only) if depth_dist else None
    source = Source(as_paths(sources), reading or Reading(), workers)
    if html:
        refuse_clash(Path(html), is_page, source.files)
    leaks, not_compared = find_benchmarks(source, against, against_images, against_split) if against else ([], 0)
    with scratch_folder() as scratch:
        source.open(scratch, rejects=None)
        parts = len(source.parts)
        advice = missing_images_advice(source)
        budget = _IMAGES_DECODED["small" if parts <= _SMALL_SOURCE_PARTS else "large"]
        survey = _Survey(
            depth=depth,
            seed=seed,
            chosen=frozenset(map(str, show)),
            sample=-(-2 * max(sample, 0) // parts),
            look_for_images=not advice,
            decode=None if all_images else -(-budget // parts),
        )
        total, prints = _Found(), []
        for found in source.map(survey, "Inspecting"):
            total.statistics.add(found.statistics)
            total.undecoded += found.undecoded
            total.records += found.records
            total.records = total.records if show else nsmallest(sample, total.records, survey.rank)
            prints.append(b"".join(found.fingerprints))
        _count_conflicts(source, prints)

    if unmatched := survey.chosen.difference(*map(_names, total.records)):
        raise VitkitError(f"no usable record has the row, id or uid {', '.join(sorted(unmatched))}")
    decoded = total.statistics.image_sides.total()
    note = f"All {decoded:,} images were decoded." if decoded else ""
    if total.undecoded:
        note = f"Every image was looked for, and {decoded:,} were decoded; --all-images decodes the rest."
    report = InspectReport(
        **source.finish(),
        charts=total.statistics.charts(),
        records=total.records,
        images_decoded=decoded,
        image_note=f"Images were not checked: {advice}" if advice else note,
        html=str(html) if html else None,
        leaks=leaks,
        not_compared=not_compared,
    )
    if html:
        write_inspect_page(report, Path(html))
    return report


@dataclass
class _Found:
    statistics: Statistics = field(default_factory=Statistics)
    records: list[Tree] = field(default_factory=list)
    fingerprints: list[bytes] = field(default_factory=list)
    undecoded: int = 0


@dataclass(frozen=True)
class _Survey:
    depth: Depth | None
    seed: int
    chosen: frozenset[str]
    sample: int
    look_for_images: bool
    decode: int | None
    """How many images of each part to decode; None for all."""

    def __call__(self, _: int, batches: Iterable[Batch]) -> _Found:
        found = _Found()
        decoded: dict[tuple[str, str], Remarks] = {}

        def examine(tree: Tree, remarks: Remarks) -> None:
            for image in tree.all_images() if self.look_for_images else ():
                key = tree.image_root, image if len(image) < 1000 else str(hash(image))
                if key not in decoded:
                    if self.decode is None or len(decoded) < self.decode:
                        decoded[key] = _decode(image, tree.image_root, found.statistics)
                    else:
                        found.undecoded += 1
                        if not isinstance(image, Embedded) and not os.access(f"{tree.image_root}/{image}", os.R_OK):
                            check_image(image, tree.image_root, remarks)
                remarks += decoded.get(key, ())
            if box := find_box(tree):
                remarks.append((Kind.BOX_COORDINATES, box))
            if self.depth:
                self.depth.resample(tree)

        for batch in batches:
            batch.apply(examine)
            trees = batch.trees.values()
            found.statistics.count(trees)
            found.fingerprints.append(fingerprints(trees))
            if self.chosen:
                found.records += (tree for tree in trees if not self.chosen.isdisjoint(_names(tree)))
            else:
                found.records = nsmallest(self.sample, [*found.records, *trees], self.rank)
        return found

    def rank(self, tree: Tree) -> int:
        return tree.rank(self.seed)


def _names(tree: Tree) -> tuple[str, ...]:
    return tree.source, tree.source.rpartition(":")[2], tree.id, tree.uid


def _decode(reference: str, root: str, statistics: Statistics) -> Remarks:
    remarks: Remarks = []
    image = check_image(reference, root, remarks)
    data = image.read()
    if is_blank(data, load_image(data, reference[:200], at_least=32)):
        remarks.append((Kind.BLANK_IMAGE, reference))
    statistics.image_sides[max(image.width, image.height).bit_length()] += 1
    return remarks


def _count_conflicts(source: Source, prints: list[bytes]) -> None:
    """The reader saw conflicts within a record; this count covers the whole source, and replaces that one."""
    conflicting = conflicting_keys(prints)
    if not len(conflicting):
        return
    source.ledger.by_kind.pop(Kind.CONFLICTING_ANSWERS.slug, None)
    examples = first_conflicts(prints, conflicting, EXAMPLES)
    answers: dict[int, dict[str, tuple[str, str, str]]] = {key: {} for key in examples}
    for number in sorted({number for numbers in examples.values() for number in numbers[:2]}):
        for batch in source.parts[number].batches(Ledger()):
            for tree in batch.trees.values():
                for key, turn in keyed_turns(tree):
                    if key in answers:
                        answers[key].setdefault(comparable(turn.assistant), (tree.source, turn.user, turn.assistant))
    for given in answers.values():
        places, questions, texts = zip(*list(given.values())[:EXAMPLES], strict=True)
        detail = f"{questions[0]} → {' / '.join(texts)}"
        source.ledger.count(Kind.CONFLICTING_ANSWERS, ", ".join(dict.fromkeys(places)), detail)
    source.ledger.by_kind[Kind.CONFLICTING_ANSWERS.slug].count = len(conflicting)
