"""A benchmark's images, and its questions about them, in training data."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field

from msgspec import Struct

from vitkit.formats.conversation import INSTRUCTIONS
from vitkit.runtime.ledger import EXAMPLES, Example
from vitkit.tree import PLACEHOLDER, Tree

Illustrated = tuple[int, Tree, list[int]]
"""A record's row, its tree, and a key for each of its images that the image's copies share."""

_FORMAT = re.compile("|".join(map(re.escape, (*INSTRUCTIONS, PLACEHOLDER))))
_WORD = re.compile(r"\w+|[-+*/=<>%]")


class Overlap(Struct):
    total: int
    """Distinct ones in the benchmark."""
    found: int
    records: int
    """Training records that hold one."""
    examples: list[Example]


class Leaks(Struct):
    benchmark: str
    images: Overlap
    questions: Overlap
    """Pairs of an image and a question about it."""


@dataclass
class Matches:
    known: dict[object, str] = field(default_factory=dict)
    """Where each of the benchmark's images, or pairs, first stands."""
    found: set[object] = field(default_factory=set)
    rows: dict[int, str] = field(default_factory=dict)
    """The training records that hold one, each with its place in the benchmark."""
    examples: list[Example] = field(default_factory=list)

    def look(self, row: int, tree: Tree, held: Iterable[object]) -> None:
        if shared := [one for one in held if one in self.known]:
            self.found.update(shared)
            self.rows[row] = self.known[shared[0]]
            if len(self.examples) < EXAMPLES:
                self.examples.append(Example(tree.source, self.rows[row]))

    def overlap(self) -> Overlap:
        return Overlap(len(self.known), len(self.found), len(self.rows), self.examples)


def match(benchmark: Iterable[Illustrated], training: Iterable[Illustrated]) -> tuple[Matches, Matches]:
    """By image, and by image and question."""
    images, questions = Matches(), Matches()
    for _, tree, keys in benchmark:
        for matches, held in ((images, keys), (questions, _pairs(tree, keys))):
            for one in held:
                matches.known.setdefault(one, tree.source)
    for row, tree, keys in training:
        images.look(row, tree, keys)
        questions.look(row, tree, _pairs(tree, keys))
    return images, questions


def _pairs(tree: Tree, images: list[int]) -> list[tuple[int, str]]:
    """Case, spacing, punctuation and known format lines do not make a question another one."""
    questions = (" ".join(_WORD.findall(_FORMAT.sub(" ", turn.user).casefold())) for turn in tree.turns)
    return [(image, question) for question in questions for image in images]
