"""orderings: balanced Latin squares over any question file, for any harness to answer."""

from functools import cache, partial
from pathlib import Path

from vitkit.evaluation.orderings import MAX_GROUP, orderings_of
from vitkit.formats.options import Reading
from vitkit.formats.unpacking import Unpacker
from vitkit.formats.values import encoder
from vitkit.jobs.books import DataReport
from vitkit.jobs.outputs import REJECTS_SUFFIX, is_export, publish_export
from vitkit.jobs.paths import Sources, as_paths, default_name
from vitkit.jobs.question_files import question_source, read_groups
from vitkit.runtime.files import StrPath, refuse_clash, staging
from vitkit.runtime.memory import seldom_collecting
from vitkit.runtime.remote import stored_root


class OrderingsReport(DataReport, kw_only=True):
    """`written` counts groups, and `turns` questions."""

    output: str | None
    squares: int
    orderings: int
    answers_needed: int
    tied: int
    """Questions that stay behind one that they depend on."""


@seldom_collecting()
def orderings(
    sources: Sources = None,
    output: StrPath | None = None,
    *,
    max_group: int = MAX_GROUP,
    reading: Reading | None = None,
    workers: int | None = None,
) -> OrderingsReport:
    """Group the questions by image, and write one line for each ordering of each group."""
    paths = as_paths(sources)
    source = question_source(paths, reading or Reading(), workers)
    output = Path(output or f"{default_name(paths)}.orderings.jsonl")
    refuse_clash(output, is_export, source.files)  # by stamp: a harness may have added its answers to the file
    with staging(output.parent, output.name) as stage:
        source.open(stage, output.with_name(output.stem + REJECTS_SUFFIX))
        unpacker = Unpacker(stage / "images", output.with_name(f"{output.stem}.images"))
        groups = read_groups(source, unpacker)
        stored = cache(partial(stored_root, folder=str(output.parent)))
        for group in groups:
            group.image_root = stored(group.image_root)
        lines = orderings_of(groups, "latin", max_group)
        if lines:
            with (stage / "output").open("wb") as file:
                file.writelines(encoder.encode(line) + b"\n" for line in lines)
            unpacker.publish()
            publish_export(stage / "output", output, source.files)
        return OrderingsReport(
            **source.finish(),
            output=str(output) if lines else None,
            squares=len({line.id for line in lines}),
            orderings=len(lines),
            answers_needed=sum(len(line.order) for line in lines),
            tied=sum(member.needs >= 0 for group in groups for member in group.members),
        )
