"""A conversation through the model's own chat template, knowing where each text and image lands.

The template sees markers in place of users' text. So that text can be found again exactly, and nothing in it can
pass for the template's own.
"""

import re
from collections.abc import Iterable, Sequence
from itertools import repeat
from typing import Any, NamedTuple

from jinja2 import TemplateError

from vitkit.runtime.errors import VitkitError
from vitkit.tree import PLACEHOLDER

_MARKER = "\ue000{}\ue001"
_CACHED_SHAPES = 4096
Span = tuple[int, int]
_Shape = tuple[tuple[str, tuple[str | None, ...]], ...]
"""Each message's role and parts; None is an image."""


class Exchange(NamedTuple):
    question: str
    answer: str | None
    """None for the question that a model is about to answer."""
    images: int
    """How many placeholders in the question stand for images."""


class Rendered(NamedTuple):
    text: str
    texts: list[Span]
    """Where users' text stands."""
    images: list[Span]
    answers: list[Span]
    """What a model should learn to write in each turn: the answer and its end-of-turn token."""


def chat_shape(system: str, root_images: int, exchanges: Sequence[Exchange]) -> _Shape:
    shape: list[tuple[str, tuple[str | None, ...]]] = [("system", (system,))] if system else []
    for number, exchange in enumerate(exchanges):
        parts: list[str | None] = [None] * (0 if number else root_images)
        for index, piece in enumerate(exchange.question.split(PLACEHOLDER, exchange.images)):
            parts += [None] * bool(index) + [piece] * bool(piece)
        shape.append(("user", tuple(parts or [""])))
        if exchange.answer is not None:
            shape.append(("assistant", (exchange.answer,)))
    return tuple(shape)


def as_messages(shape: _Shape, images: Iterable[dict[str, Any]] | None = None) -> list[dict[str, Any]]:
    """The conversation as `apply_chat_template` takes it. `images` gives the part that stands for each."""
    pictures = repeat({"type": "image"}) if images is None else iter(images)
    return [
        {
            "role": role,
            "content": [next(pictures) if text is None else {"type": "text", "text": text} for text in parts],
        }
        for role, parts in shape
    ]


class ChatTemplate:
    def __init__(self, processor: Any, append_eos: bool) -> None:
        if not getattr(processor, "chat_template", None):
            raise VitkitError("the processor has no chat template; use the model's instruction-tuned version")
        self.processor = processor
        self._slots = re.compile(f"{_MARKER.format(r'([0-9]+)')}|{re.escape(processor.image_token)}")
        self._shapes: dict[_Shape, list[str | None]] = {}

        probe = chat_shape("", 0, [Exchange(_MARKER.format(0), _MARKER.format(1), 0)])
        prompt = self._apply(probe[:1])
        self.opening = prompt
        self._prompt_space = prompt[len(prompt.rstrip()) :]
        after_answer = self._apply(probe).partition(_MARKER.format(1))[2].lstrip()
        closers = [token for token in processor.tokenizer.get_added_vocab() if after_answer.startswith(token)]
        self.end_of_turn = max(closers, key=len, default="")
        self._appended = ""
        if not self.end_of_turn and append_eos:
            self.end_of_turn = self._appended = processor.tokenizer.eos_token

    def render(self, system: str, root_images: int, exchanges: Sequence[Exchange], images: Sequence[str]) -> Rendered:
        """`images` holds the text that stands for each image, in order."""
        texts: list[str] = []
        answers: set[int] = set()

        def mark(text: str | None, role: str) -> str | None:
            # White space at the edges goes through the template, which may trim it.
            if text is None or not (core := text.strip()):
                return text
            texts.append(core)
            if role == "assistant":
                answers.add(len(texts) - 1)
            return text.replace(core, _MARKER.format(len(texts) - 1), 1)

        shape = chat_shape(system, root_images, exchanges)
        pieces = self._pieces(tuple((role, tuple(mark(part, role) for part in parts)) for role, parts in shape))
        slots = pieces[1::2]
        if [slot for slot in slots if slot] != list(map(str, range(len(texts)))) or slots.count(None) != len(images):
            raise VitkitError("the chat template drops or reorders part of the conversation, such as its system prompt")

        text, text_spans, answer_spans = pieces[0] or "", [], []
        image_spans: list[Span] = []
        for slot, glue in zip(slots, pieces[2::2], strict=True):
            start, glue = len(text), glue or ""
            if slot is None:
                text += images[len(image_spans)]
                image_spans.append((start, len(text)))
            else:
                space = text[len(text.rstrip()) :] if int(slot) in answers else ""
                text += texts[int(slot)]
                text_spans.append((start, len(text)))
                if int(slot) in answers:
                    glue = self._appended + glue
                    # Whatever the generation prompt leaves out, such as a space before a digit, the model must write.
                    own_space = len(space) - len(self._prompt_space) if space.startswith(self._prompt_space) else 0
                    closing = glue.find(self.end_of_turn) + len(self.end_of_turn) if self.end_of_turn in glue else 0
                    answer_spans.append((start - own_space, len(text) + closing))
            text += glue
        return Rendered(text, text_spans, image_spans, answer_spans)

    def _pieces(self, shape: _Shape) -> list[str | None]:
        """The template's own text, alternating with slots: a marker's number, or None for an image."""
        if shape not in self._shapes:
            if len(self._shapes) == _CACHED_SHAPES:
                self._shapes.clear()
            self._shapes[shape] = self._slots.split(self._apply(shape))
        return self._shapes[shape]

    def _apply(self, shape: _Shape) -> str:
        prompting = shape[-1][0] == "user"
        try:
            return str(
                self.processor.apply_chat_template(as_messages(shape), tokenize=False, add_generation_prompt=prompting)
            )
        except (TemplateError, TypeError) as error:
            raise VitkitError(f"the chat template refuses the conversation: {error}") from None
