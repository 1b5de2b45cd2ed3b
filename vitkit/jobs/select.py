"""select: the part of a pool that lies nearest to a target."""

import math
from functools import partial

import numpy as np
from msgspec import Struct

from vitkit.curation.arrays import Rows
from vitkit.curation.selection import Space, claim, mean_rank
from vitkit.curation.survey import Scrutiny
from vitkit.formats.options import Reading
from vitkit.formats.tree_file import TREE_SUFFIX
from vitkit.jobs.books import DataReport
from vitkit.jobs.paths import Sources, as_paths, default_name
from vitkit.jobs.pool import Intake, Pool, reference
from vitkit.jobs.source import Source
from vitkit.jobs.tree_output import tree_output
from vitkit.runtime.amounts import Amount
from vitkit.runtime.defaults import DESCRIBER, IMAGE_ENCODER, TEXT_ENCODER
from vitkit.runtime.errors import VitkitError, require_train_extra
from vitkit.runtime.files import StrPath
from vitkit.runtime.remote import shown

_METHODS = ("concept", "skill", "auto", "random")


class Selection(Struct, kw_only=True):
    by: str
    """The method used; for auto, the one that it chose."""
    candidates: int
    selected: int
    targets: int = 0
    concept_in_skill: float | None = None
    """For auto: the mean skill rank of each target's nearest concept neighbour."""
    skill_in_concept: float | None = None
    with_target_image: int = 0
    """Selected records that hold one of the target's own image files."""
    computed: int = 0
    """Embeddings and descriptions that were not in the cache."""


class SelectReport(DataReport, kw_only=True):
    """read = written + filtered + merged + rejected."""

    filtered: int
    output: str
    selection: Selection


class Selector(Struct, forbid_unknown_fields=True):
    budget: int | str = "5%"
    by: str = "concept"
    image_encoder: str = IMAGE_ENCODER
    text_encoder: str = TEXT_ENCODER
    describer: str = DESCRIBER
    endpoint: str | None = None
    device: str = "auto"

    def check(self, has_target: bool) -> Scrutiny:
        """Refuse now what would fail later. Returns how closely it needs images looked at."""
        if self.by not in _METHODS:
            raise VitkitError(f"unknown --by {self.by!r}; choose from {', '.join(_METHODS)}")
        if not Amount.parse(self.budget, "--budget").number:
            raise VitkitError("--budget must be above 0")
        if self.by != "random":
            if not has_target:
                raise VitkitError(f"selecting by {self.by} needs a target")
            require_train_extra(f"selecting by {self.by}")
        return Scrutiny.IDENTICAL if self.by in ("concept", "auto") else Scrutiny.PATH

    def choose(self, pool: Pool, rows: Rows, target: Rows) -> tuple[Rows, Rows, Selection]:
        """The chosen rows, and those that were rejected on the way."""
        budget, table = math.ceil(Amount.parse(self.budget, "--budget").of(len(rows))), pool.table
        # Shuffled, so that neither ties nor the order of turns favour the head of a file.
        candidates, target = table.shuffled(rows), table.shuffled(target)
        if self.by in ("concept", "auto"):
            candidates, target = table.with_images(candidates), table.with_images(target)
            if not len(target):
                raise VitkitError("the target has no images; select by skill")
        selection = Selection(by=self.by, candidates=len(candidates), selected=budget, targets=len(target))
        self._refuse_shortage(candidates, budget)
        if self.by == "random":
            return np.sort(candidates[:budget]), rows[:0], selection
        usable, spaces = self._embed(pool, candidates, target, selection)
        self._refuse_shortage(usable, budget)
        if self.by == "auto":
            ranks = mean_rank(spaces["concept"], spaces["skill"]), mean_rank(spaces["skill"], spaces["concept"])
            selection.concept_in_skill, selection.skill_in_concept = ranks
            selection.by = "concept" if ranks[0] <= ranks[1] else "skill"
        chosen = np.sort(usable[claim(*spaces[selection.by], budget)])
        owners, places = table.images(chosen)
        shared = np.isin(table.identical[places], table.identical[table.images(target)[1]])
        selection.with_target_image = len(np.unique(owners[shared]))
        return chosen, np.setdiff1d(candidates, usable), selection

    def _refuse_shortage(self, candidates: Rows, budget: int) -> None:
        if not 0 < budget <= len(candidates):
            kind = "usable records" + (" with images" if self.by in ("concept", "auto") else "")
            raise VitkitError(f"the budget is {budget:,}, and the pool has {len(candidates):,} {kind}")

    def _embed(self, pool: Pool, rows: Rows, target: Rows, selection: Selection) -> tuple[Rows, dict[str, Space]]:
        from vitkit.jobs.spaces import Embed, concepts, embed_all, skills
        from vitkit.models.describer import Describer
        from vitkit.models.embeddings import ImageEncoder, TextEncoder
        from vitkit.models.loading import choose_device

        # Every model is loaded first, so that a wrong name stops the run before hours of work.
        device, caches = choose_device(self.device), []
        embedders: dict[str, Embed] = {}
        if self.by != "skill":
            images = ImageEncoder(self.image_encoder, device)
            embedders["concept"] = partial(concepts, pool, images)
            caches += [images.cache]
        if self.by != "concept":
            texts, describer = TextEncoder(self.text_encoder, device), Describer(self.describer, self.endpoint, device)
            embedders["skill"] = partial(skills, pool, describer, texts)
            caches += [texts.cache, describer.cache]
        spaces = {}
        for name, embed in embedders.items():
            _, targets = embed_all(pool, embed, target, f"the target by {name}")
            rows, vectors = embed_all(pool, embed, rows, f"the pool by {name}")
            spaces[name] = Space(vectors, targets)
        selection.computed = sum(cache.made for cache in caches)
        return rows, spaces


def select(
    pool: Sources,
    target: Sources = None,
    output: StrPath | None = None,
    *,
    budget: int | str = "5%",
    by: str = "concept",
    image_encoder: str = IMAGE_ENCODER,
    text_encoder: str = TEXT_ENCODER,
    describer: str = DESCRIBER,
    endpoint: str | None = None,
    target_images: StrPath | None = None,
    target_split: str | None = None,
    device: str = "auto",
    seed: int = 0,
    reading: Reading | None = None,
    workers: int | None = None,
) -> SelectReport:
    """Write `budget` records of the pool, a count or a share such as "5%", as trees in the pool's order.

    `describer` is a local model or, with `endpoint`, the name of one behind an OpenAI-compatible URL.
    """
    selector = Selector(budget, by, image_encoder, text_encoder, describer, endpoint, device)
    scrutiny = selector.check(has_target=bool(target))
    paths, reading = as_paths(pool), reading or Reading()
    source = Source(paths, reading, workers)
    targets = [reference("--target", target, target_images, target_split, workers, reading)] if target else []
    inputs = [path for one in (Intake(source), *targets) for path in one.source.files]
    with tree_output(output or f"{default_name(paths)}.selected{TREE_SUFFIX}", inputs) as file:
        records = Pool([Intake(source)], targets, file.stage, file.rejects, scrutiny, seed, reading.max_rejects)
        rows = records.rows()
        rows = rows[records.look_at_images(rows)[rows] > 0]
        chosen, rejected, selection = selector.choose(records, rows, records.reference_rows(0) if target else rows[:0])
        file.write(trees := records.chosen(chosen))
        file.publish()
        records.ledger.written, records.ledger.turns = len(chosen), trees.turns
        filtered = len(rows) - len(chosen) - len(rejected)
        return SelectReport(**records.finish(), filtered=filtered, output=shown(file.path), selection=selection)
