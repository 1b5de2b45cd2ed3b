"""A conversation as the list of messages that chat templates and chat endpoints take."""

from collections.abc import Iterable, Sequence
from itertools import repeat
from typing import Any, NamedTuple

from vitkit.tree import PLACEHOLDER, Tree, instructed

Message = dict[str, Any]


class Exchange(NamedTuple):
    question: str
    answer: str | None
    """None for the question that a model is about to answer."""
    images: int
    """How many placeholders in the question stand for images."""


class Chat(NamedTuple):
    system: str
    root_images: int
    exchanges: Sequence[Exchange]

    def messages(self, images: Iterable[dict[str, Any]] | None = None) -> list[Message]:
        """`images` gives the part that stands for each."""
        pictures = repeat({"type": "image"}) if images is None else iter(images)
        messages = [{"role": "system", "content": [_text(self.system)]}] if self.system else []
        for number, exchange in enumerate(self.exchanges):
            parts = [next(pictures) for _ in range(0 if number else self.root_images)]
            for index, piece in enumerate(exchange.question.split(PLACEHOLDER, exchange.images)):
                parts += [next(pictures)] if index else []
                parts += [_text(piece)] if piece else []
            messages.append({"role": "user", "content": parts or [_text("")]})
            if exchange.answer is not None:
                messages.append({"role": "assistant", "content": [_text(exchange.answer)]})
        return messages

    def unanswered(self) -> "Chat":
        """Up to where the model answers the last question."""
        return self._replace(exchanges=[*self.exchanges[:-1], self.exchanges[-1]._replace(answer=None)])


def _text(text: str) -> dict[str, Any]:
    return {"type": "text", "text": text}


class Paths:
    """The chat that any line of a tree's turns makes, whether or not they are each other's parents."""

    def __init__(self, tree: Tree) -> None:
        self.tree, self._instructions = tree, tree.instructions()
        self._exchanges = [Exchange(turn.user, turn.assistant, len(turn.images)) for turn in tree.turns]
        self._images, taken = [], len(tree.images)
        for turn in tree.turns:
            self._images.append(range(taken, taken := taken + len(turn.images)))

    def chat(self, turns: Sequence[int]) -> Chat:
        first, *later = (self._exchanges[turn] for turn in turns)
        first = first._replace(question=instructed(first.question, self._instructions[turns[0]]))
        return Chat(self.tree.system, len(self.tree.images), [first, *later])

    def images(self, turns: Sequence[int]) -> tuple[int, ...]:
        """As indices into `tree.all_images()`."""
        return (*range(len(self.tree.images)), *(image for turn in turns for image in self._images[turn]))
