"""Every sample through the processor alone: what would go wrong in training, found before step 1."""

import io
import re
import sys
import unicodedata
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, partial

import numpy as np
import torch
from PIL import ExifTags, Image

from vitkit.media.decoding import opened
from vitkit.models.pictures import Picture
from vitkit.models.tokens import Pictures, TokenTree, TreeTokenizer
from vitkit.models.vocabulary import Ids
from vitkit.runtime.errors import VitkitError
from vitkit.runtime.options import Option, spell
from vitkit.runtime.parallel import map_blocks
from vitkit.runtime.processes import in_worker
from vitkit.shards.read import Shards
from vitkit.tree import ROOT
from vitkit.validation.checks import Check
from vitkit.validation.results import Preflight

_TASKS = 32  # each carries a copy of the tokenizer, and learns the image sizes again
_SMALLEST_TASK = 200
_EXAMPLE_TURNS = 4
_AROUND_A_THOUGHT = re.compile(r"\s*</?think>\s*")


@dataclass
class _Tokenized:
    counts: Counter[str] = field(default_factory=Counter)
    lengths: list[int] = field(default_factory=list)
    refused: list[str] = field(default_factory=list)
    mislabelled: list[str] = field(default_factory=list)
    lost: list[str] = field(default_factory=list)
    example: list[tuple[str, bool]] = field(default_factory=list)


def preflight(
    splits: Sequence[Shards], tokenizer: TreeTokenizer, max_length: int
) -> tuple[Preflight, dict[str, Check]]:
    size = max(sum(map(len, splits)) // _TASKS, _SMALLEST_TASK)
    tasks = [
        (shards, range(len(shards))[start : start + size]) for shards in splits for start in range(0, len(shards), size)
    ]
    total = _Tokenized()
    for tally in map_blocks(partial(_run, tokenizer, max_length), tasks, "Tokenizing"):
        total.counts.update(tally.counts)
        total.lengths += tally.lengths
        total.refused += tally.refused
        total.mislabelled += tally.mislabelled
        total.lost += tally.lost
        total.example = total.example or tally.example

    median, p99, longest = (int(value) for value in np.percentile(total.lengths or [0], [50, 99, 100]))
    counts = total.counts
    report = Preflight(
        max_length=max_length,
        samples=len(total.lengths),
        tokens=counts["tokens"],
        image_tokens=counts["image"],
        answer_tokens=counts["answer"],
        single_turn_tokens=counts["single"],
        median_length=median,
        p99_length=p99,
        longest=longest,
        shortened_turns=counts["shortened"],
        lost_turns=counts["lost"],
        refused_samples=len(total.refused),
        example=total.example,
    )
    checks = [
        Check.of("processor", total.refused, "it accepts every image and conversation"),
        Check.of("labels", total.mislabelled, f"all {counts['turns']:,} answers decode from their labels"),
        Check.of(
            "length", total.lost, f"every turn fits in {max_length:,} tokens", spell("raise ", Option("max_length"))
        ),
    ]
    return report, {check.name: check for check in checks}


def _run(tokenizer: TreeTokenizer, max_length: int, task: tuple[Shards, range]) -> _Tokenized:
    if in_worker():
        torch.set_num_threads(1)  # a forked process would hang on its parent's thread pool
    shards, numbers = task
    tally = _Tokenized()

    @cache
    def by_size(*sizes: tuple[int, int]) -> list[Picture]:
        """An image's tokens depend on its size alone."""
        return [replace(one, tensors={}) for one in tokenizer.pictures([Image.new("RGB", size) for size in sizes])]

    def pictures(images: Sequence[bytes], indices: tuple[int, ...]) -> list[Picture]:
        return list(map(replace, by_size(*(_upright_size(images[index]) for index in indices))))

    for sample in shards.samples(numbers):
        where = f"{sample.key} ({sample.tree.source})"
        try:
            tokens = tokenizer(sample.tree, sample.images, max_length, partial(pictures, sample.images))
        except VitkitError as error:
            tally.refused.append(f"{where}: {error}")
            continue
        tally.mislabelled += (f"{where}: {problem}" for problem in _label_problems(tokenizer, tokens))
        if tokens.lost:
            tally.lost.append(f"{where} loses {len(tokens.lost)} of {len(sample.tree.turns)} turns")
        tally.lengths.append(len(tokens))
        tally.example = tally.example or list(_example(tokenizer, tokens))
        tally.counts.update(
            turns=len(tokens.branches),
            tokens=len(tokens),
            image=sum(int((branch.own.ids == tokenizer.pictures.image_id).sum()) for branch in tokens.branches),
            answer=sum(branch.answer for branch in tokens.branches),
            single=_single_turn_tokens(tokenizer, tokens, partial(pictures, sample.images)),
            shortened=len(tokens.shortened),
            lost=len(tokens.lost),
        )
    return tally


def _upright_size(data: bytes) -> tuple[int, int]:
    with opened(io.BytesIO(data), "an image") as image:
        turned = "exif" in image.info and image.getexif().get(ExifTags.Base.Orientation) in (5, 6, 7, 8)
        return (image.height, image.width) if turned else image.size


def _label_problems(tokenizer: TreeTokenizer, tokens: TokenTree) -> Iterator[str]:
    """Tokenizers may compose Unicode, and templates may trim and open with a thought; nothing else may differ."""
    closer = tokenizer.template.end_of_turn
    for branch in tokens.branches:
        answer = tokens.paths.tree.turns[branch.turns[-1]].assistant
        decoded = tokenizer.vocabulary.decode(branch.answer_ids)
        expected, found = (
            unicodedata.normalize("NFC", _AROUND_A_THOUGHT.sub("", text)).strip()
            for text in (answer, decoded.removesuffix(closer))
        )
        if not (found.endswith(expected) and decoded.endswith(closer)):
            yield f"turn {branch.turns[-1]} would train {decoded[:60]!r} for {answer[:60]!r}"


def _single_turn_tokens(tokenizer: TreeTokenizer, tokens: TokenTree, pictures: Pictures) -> int:
    """Each turn alone, with the root and any earlier turn that brought an image."""
    tree = tokens.paths.tree
    if any(len(branch.turns) > 1 for branch in tokens.branches):
        anchors: list[int] = []
        for turn in tree.turns:
            is_anchor = turn.parent == ROOT or tree.turns[turn.parent].images
            anchors.append(turn.parent if is_anchor else anchors[turn.parent])
        tokens = tokenizer(tree.with_parents(anchors), tokens.images, sys.maxsize, pictures)
    return sum(branch.shared + len(branch.own.ids) for branch in tokens.branches)


def _example(tokenizer: TreeTokenizer, tokens: TokenTree) -> Iterator[tuple[str, bool]]:
    image = tokenizer.vocabulary.decode([tokenizer.pictures.image_id])

    def text(ids: Ids) -> str:
        runs = f"(?:{re.escape(image)})+"
        whole = re.sub(runs, lambda run: f"{image}×{len(run[0]) // len(image)}", tokenizer.vocabulary.decode(ids))
        return (whole if len(whole) <= 200 else f"{whole[:120]} … {whole[-70:]}").replace("\n", "↵")

    for number, branch in enumerate(tokens.branches[:_EXAMPLE_TURNS]):
        indent = "\n" + "  " * len(branch.turns) if number else ""
        yield indent + text(branch.own.ids[: -branch.answer]), False
        yield text(branch.answer_ids), True
