"""run: mix, curate, split, shard, validate and push, from one file."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path
from shutil import move

from msgspec.structs import asdict

from vitkit.curation.leaks import Leaks
from vitkit.curation.removals import REMOVED_PREFIX
from vitkit.curation.survey import Scrutiny
from vitkit.formats.options import Reading
from vitkit.formats.tree_file import TREE_SUFFIX
from vitkit.jobs.books import DataReport
from vitkit.jobs.mixture import Mixture
from vitkit.jobs.outputs import REJECTS_SUFFIX, REMOVED_SUFFIX, beside, is_tree_file
from vitkit.jobs.paths import as_paths
from vitkit.jobs.pool import Chosen, Intake, Pool, reference
from vitkit.jobs.push import PushReport
from vitkit.jobs.push import push as push_shards
from vitkit.jobs.recipe import DepthTable, Recipe, Shard, SourceEntry, load_recipe
from vitkit.jobs.select import Selection
from vitkit.jobs.shard import Builder
from vitkit.jobs.source import Source
from vitkit.jobs.source_lists import located, spelled_out
from vitkit.jobs.tree_output import tree_output
from vitkit.jobs.validate import ValidateReport, validate
from vitkit.runtime.errors import VitkitError, require_train_extra
from vitkit.runtime.files import StrPath, head, refuse_clash, staging
from vitkit.runtime.remote import shown, stand_in, written_back
from vitkit.shards.destinations import Destination, open_destination
from vitkit.shards.manifest import Provenance, SourceCounts, check_split_name
from vitkit.shards.publish import current_state, publish


class RunReport(DataReport, kw_only=True):
    """read + repeated = written + filtered + merged + rejected."""

    filtered: int
    repeated: int
    removed_turns: int
    removed_file: str | None
    output: str
    counts: list[SourceCounts]
    leaks: list[Leaks]
    selection: Selection | None
    validation: ValidateReport | None = None
    pushed: PushReport | None = None


def run(recipe: StrPath, output: StrPath | None = None, *, push: bool = True, workers: int | None = None) -> RunReport:
    """Build what a recipe describes. It pushes only if all went well, and `push` is left on."""
    path = Path(recipe)
    plan = load_recipe(path)
    output = output or located(plan.output, path.parent)
    report = _build(plan, path, output, workers)
    if plan.validate:
        report.validation = validate(output, **asdict(plan.validate), seed=plan.seed, workers=workers)
        report.ok &= report.validation.passed
    if plan.push and push and report.ok:
        report.pushed = push_shards(plan.push.repo, output, public=plan.push.public, workers=workers)
    return report


def _build(recipe: Recipe, path: Path, output: StrPath, workers: int | None) -> RunReport:
    with _under_key(path, "source"):
        sources = spelled_out(recipe.source, path.parent)
    builder, scrutiny = _checked(recipe, path)
    intakes, references = _intakes(recipe, sources, path, workers)
    inputs = [file for intake in (*intakes, *references) for file in intake.source.files]
    folder = open_destination(output, inputs)
    rejects, removed = beside(output, REJECTS_SUFFIX), beside(output, REMOVED_SUFFIX)

    with staging(folder.workplace, "build") as stage, written_back([rejects, removed]):
        refuse_clash(removed, lambda file: head(file, len(REMOVED_PREFIX)) == REMOVED_PREFIX, inputs)
        if recipe.to == "shards":
            current_state(folder)
        pool = Pool(intakes, references, stage, rejects, scrutiny, recipe.seed, recipe.max_rejects)
        with pool.removals.open("ab") as listing:
            mixture = Mixture(recipe, sources, pool, listing)
            splits = mixture.make()
        provenance = mixture.provenance(splits)
        if recipe.to == "shards":
            _write_shards(builder, splits, stage, folder, provenance)
        else:
            _write_trees(builder, splits, output, inputs)
        if any_removed := pool.removals.stat().st_size:
            removed.parent.mkdir(parents=True, exist_ok=True)
            move(pool.removals, removed)
        else:
            removed.unlink(missing_ok=True)

        ledger = pool.ledger
        ledger.written = sum(len(chosen.rows) for chosen in splits.values())
        ledger.turns = sum(chosen.turns for chosen in splits.values())
        distinct = int(mixture.kept.sum())
        return RunReport(
            **pool.finish(),
            filtered=ledger.read - ledger.rejected - ledger.merged - distinct,
            repeated=ledger.written - distinct,
            removed_turns=int(pool.table.records["dropped_turns"].sum()),
            removed_file=shown(removed) if any_removed else None,
            output=str(output),
            counts=provenance.sources,
            leaks=mixture.leaks,
            selection=mixture.selection,
        )


def _checked(recipe: Recipe, path: Path) -> tuple[Builder, Scrutiny]:
    """Refuse now what would fail after the reading. Also, how closely the steps need images looked at."""
    depth, shard = recipe.depth or DepthTable(dist=""), recipe.shard or Shard()
    with _under_key(path, "depth.dist"):
        Builder.parse(depth.dist)
    with _under_key(path, "shard.size"):
        builder = Builder.parse(depth.dist, recipe.seed, depth.resample_text_only, shard.size, shard.count)
    with _under_key(path, "split"):
        list(map(check_split_name, recipe.split))
    if recipe.validate and (recipe.validate.train_steps or recipe.validate.model):
        require_train_extra("validating with a model")
    compared = Scrutiny[recipe.compare_images.upper()]
    with _under_key(path, "select"):
        needs = [
            Scrutiny.HEADER if recipe.to == "shards" or (recipe.filter and recipe.filter.min_image_side) else None,
            compared if recipe.leaks or recipe.split else None,
            min(compared, Scrutiny.IDENTICAL) if recipe.dedup and recipe.dedup.conversations else None,
            Scrutiny[recipe.dedup.images.upper()] if recipe.dedup and recipe.dedup.images else None,
            recipe.select.check(has_target=bool(recipe.select.target)) if recipe.select else None,
        ]
    return builder, max(filter(None, needs), default=Scrutiny.PATH)


def _intakes(
    recipe: Recipe, sources: Sequence[SourceEntry], path: Path, workers: int | None
) -> tuple[list[Intake], list[Intake]]:
    intakes, references = [], []
    for entry in sources:
        with _under_key(path, f"source {entry.name!r}"):
            shared = ("images", "allow_paths", "dialect", "fields", "instructions", "group_by_image", "follow_ups")
            reading = Reading(split=entry.source_split, **{name: getattr(entry, name) for name in shared})
            source = Source(as_paths(entry.path), reading, workers)
        intakes.append(Intake(source, entry.name, recipe.filter, bool(recipe.dedup and recipe.dedup.turns), "`images`"))
    compared = [(f"leaks[{at}]", one.against, one.images, "`images`") for at, one in enumerate(recipe.leaks)]
    if recipe.select and recipe.select.target:
        compared.append(("select", recipe.select.target, recipe.select.target_images, "`target_images`"))
    for key, paths, images, option in compared:
        with _under_key(path, key):
            files = [located(one, path.parent) for one in ([paths] if isinstance(paths, str) else paths)]
            references.append(reference(files, images and located(images, path.parent), option, workers))
    return intakes, references


def _write_shards(
    builder: Builder, splits: Mapping[str, Chosen], stage: Path, folder: Destination, provenance: Provenance
) -> None:
    by_size = replace(builder, shards=None)
    built = {
        name: one
        for name, trees in splits.items()
        if (one := (builder if name == "train" else by_size).build(trees, stage, folder, name))
    }
    publish(folder, stage, built, provenance)


def _write_trees(builder: Builder, splits: Mapping[str, Chosen], folder: StrPath, inputs: Sequence[Path]) -> None:
    """A hidden note lists the splits, so that one which the recipe no longer makes does not linger."""
    note = Path(stand_in(f"{folder}/.splits.vitkit"))
    with ExitStack() as stack:
        stack.enter_context(written_back([note]))
        earlier = set(re.findall(r"\w+", head(note, 1 << 16).decode(errors="replace")))
        stale = [note.with_name(name + TREE_SUFFIX) for name in earlier.difference(splits)]
        stack.enter_context(written_back(stale))
        files = [stack.enter_context(tree_output(f"{folder}/{name}{TREE_SUFFIX}", inputs)) for name in splits]
        for file, trees in zip(files, splits.values(), strict=True):
            file.write(trees, builder.depth)
        for path in filter(is_tree_file, stale):
            refuse_clash(path, is_tree_file, inputs)
            path.unlink()
        note.write_text(" ".join(splits))
        for file in files:
            file.publish()


@contextmanager
def _under_key(recipe: Path, key: str) -> Iterator[None]:
    """The parts word their errors for the command line; a recipe's user needs the key."""
    try:
        yield
    except VitkitError as error:
        reworded = re.sub(r"(?<!\S)--([a-z-]+)", lambda flag: f"`{flag[1].replace('-', '_')}`", str(error))
        raise type(error)(f"{recipe}: {key}: {reworded}") from None
