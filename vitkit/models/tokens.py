"""A tree's tokens: each trained turn as the last of its own path, just as the processor would give it."""

import copy
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import Any

import numpy as np

from vitkit.media.decoding import load_image
from vitkit.models.chat import Chat, Paths
from vitkit.models.pictures import Picture, PictureMaker
from vitkit.models.template import ChatTemplate, Rendered
from vitkit.models.trie import Branch, Tokens, Trie
from vitkit.models.vocabulary import NOTHING, PICTURE, Encoded, Ids, Vocabulary, shared_length
from vitkit.runtime.errors import VitkitError
from vitkit.tree import ROOT, Tree, children_of

_RENDERED_WHOLE = 8
"""A longer path's text is put together from short chats, since some templates take the square of a chat's turns."""

Pictures = Callable[[tuple[int, ...]], list[Picture]]
"""Processes together the images at some indices of `tree.all_images()`."""


@dataclass
class TokenTree:
    paths: Paths
    images: Sequence[bytes]
    branches: list[Branch]
    shortened: list[int] = field(default_factory=list)
    """Turns that see less history than the tree gives them."""
    lost: list[int] = field(default_factory=list)
    """Turns that do not fit even with the least context that they need."""

    def __len__(self) -> int:
        return sum(len(branch.own.ids) for branch in self.branches)


class _NotPiecewise(Exception):
    """The template writes a turn by more than its neighbours, such as by the count of images so far."""


class TreeTokenizer:
    """It needs no weights."""

    def __init__(self, processor: Any, config: Any, *, append_eos: bool = True) -> None:
        if not (hasattr(processor, "tokenizer") and hasattr(processor, "image_processor")):
            raise VitkitError(f"{type(processor).__name__} does not take both text and images")
        self.vocabulary = vocabulary = Vocabulary(processor.tokenizer)
        self.processor = copy.copy(processor)
        self.processor.tokenizer = tokenizer = vocabulary.tokenizer

        marks = set(vocabulary.marks.values())

        def spelled(*ids: Any) -> list[str]:
            return [vocabulary.added[id].content for id in marks.intersection(np.hstack(ids).tolist())]

        stops = spelled(*(getattr(part, "eos_token_id", None) for part in (config, config.get_text_config())))
        self.template = ChatTemplate(self.processor, vocabulary, stops, append_eos)
        separator = self.template.end_of_turn or tokenizer.eos_token
        self.pictures = PictureMaker(self.processor, vocabulary, self.template.image_placeholder(), separator)
        media = [value for key, value in vars(config).items() if key.endswith(("_token_id", "_token_index"))]
        drawn = self.pictures.blank.ids.tolist()
        named = spelled(tokenizer.bos_token_id, tokenizer.eos_token_id, tokenizer.pad_token_id, *drawn, *media)
        vocabulary.reserve([*stops, *named, *processor.all_special_multimodal_tokens, self.pictures.placeholder])
        # As in `apply_chat_template`: the processor opens the text unless the template has.
        self._is_opened = bool(tokenizer.bos_token) and self.template.opening.startswith(tokenizer.bos_token)
        ours = vocabulary.encode(self.template.opening).ids.tolist()
        theirs = self.stock_inputs(self.template.opening, [])["input_ids"][0].tolist()
        added = next((size for size in range(len(theirs)) if theirs[size : size + len(ours)] == ours), 0)
        self._opening = np.array(theirs[:added], np.int64)

    def __call__(
        self, tree: Tree, images: Sequence[bytes], max_length: int, pictures: Pictures | None = None
    ) -> TokenTree:
        """`images` are in the order of `tree.all_images()`. No turn's path is longer than `max_length`."""
        names = tree.all_images()
        together = cache(pictures or (lambda group: self.pictures([load_image(images[i], names[i]) for i in group])))

        def pictures_of(indices: tuple[int, ...]) -> list[Picture]:
            groups = [indices] if self.pictures.joint and indices else [(index,) for index in indices]
            return [picture for group in groups for picture in together(group)]

        try:
            return self._grow(Paths(tree), images, pictures_of, max_length, _RENDERED_WHOLE)
        except _NotPiecewise:
            return self._grow(Paths(tree), images, pictures_of, max_length, len(tree.turns))

    def _grow(
        self, paths: Paths, images: Sequence[bytes], pictures_of: Pictures, max_length: int, rendered_whole: int
    ) -> TokenTree:
        trie, tree = Trie(self.pictures.joint), paths.tree
        result, latest = TokenTree(paths, images, trie.branches), NOTHING
        children = children_of(turn.parent for turn in tree.turns)

        def tokenized(turns: list[int], texts: list[str]) -> tuple[Tokens, int]:
            nonlocal latest
            rendered = self.template.last_answer(*texts)
            pictures = pictures_of(paths.images(turns))
            latest = self._encode(rendered.text, pictures, latest)
            written = len(latest.text) - len(rendered.text) + rendered.answer
            return self._expand(latest.ids, pictures), int((latest.spans[:, 1] > written).sum())

        def confirm(turns: list[int], whole: str) -> None:
            if len(turns) > rendered_whole and whole != self.template.apply(paths.chat(turns)):
                raise _NotPiecewise

        stack = [([turn], "") for turn in reversed(children.get(ROOT, []))]
        while stack:
            turns, before = stack.pop()
            index = turns[-1]
            texts = list(self._texts(paths, turns, before if len(turns) > rendered_whole else ""))
            if index not in children:
                confirm(turns, texts[1])
            if tree.turns[index].loss:
                if not tree.turns[index].assistant.strip():
                    raise VitkitError(f"turn {index} has no answer")
                tokens, answer = tokenized(turns, texts)
                if len(tokens.ids) > max_length and (needed := _needed(tree, turns)) != turns:
                    confirm(turns, texts[1])
                    turns, texts = needed, list(self._texts(paths, needed))
                    tokens, answer = tokenized(turns, texts)
                    result.shortened += [index] * (len(tokens.ids) <= max_length)
                if len(tokens.ids) > max_length:
                    result.lost.append(index)
                elif 0 < answer < len(tokens.ids):
                    trie.add(turns, tokens, answer)
                else:
                    raise VitkitError(f"the chat template does not write turn {index} as a prompt and its answer")
            stack += [([*turns, child], texts[1]) for child in reversed(children.get(index, []))]
        return result

    def _texts(self, paths: Paths, turns: list[int], before: str = "") -> Iterator[str]:
        """A path's text without its last answer, and with it.

        Given the text `before` the last turn, it changes that as the turn changes a chat of three.
        """
        chat = paths.chat([turns[0], *turns[-3:]] if before else turns)
        short = self.template.apply(chat._replace(exchanges=chat.exchanges[:-1])) if before else ""
        for text in map(self.template.apply, (chat.unanswered(), chat)):
            agreed = shared_length(short, text)
            yield before[: len(before) - len(short) + agreed] + text[agreed:]

    def rendered(self, chat: Chat) -> Rendered:
        return self.template.last_answer(self.template.apply(chat.unanswered()), self.template.apply(chat))

    def prompt(self, chat: Chat, pictures: Sequence[Picture]) -> Tokens:
        """Up to where the model answers the chat's last question."""
        return self._expand(self._encode(self.template.apply(chat), pictures, NOTHING).ids, pictures)

    def stock_inputs(self, text: str, images: Sequence[bytes]) -> dict[str, Any]:
        """The processor's ordinary route, which knows nothing of trees."""
        options = {"add_special_tokens": False} if self._is_opened else {}
        loaded = [list(map(load_image, images))] if images else None
        return dict(self.processor(text=[text], images=loaded, return_tensors="pt", **options))

    def _encode(self, text: str, pictures: Sequence[Picture], like: Encoded) -> Encoded:
        first, *pieces = text.split(self.pictures.placeholder)
        if len(pieces) != len(pictures):
            raise VitkitError(f"the chat template writes {len(pieces)} images for a chat with {len(pictures)}")
        rest = (f"{one.before}{PICTURE}{one.after}{piece}" for one, piece in zip(pictures, pieces, strict=True))
        return self.vocabulary.encode("".join([first, *rest]), like)

    def _expand(self, ids: Ids, pictures: Sequence[Picture]) -> Tokens:
        parts, starts, done = [self._opening], {}, 0
        extra = len(self._opening)
        for at, picture in zip(np.flatnonzero(ids == self.vocabulary.picture_id).tolist(), pictures, strict=True):
            starts[at + extra] = picture
            parts += [ids[done:at], picture.ids]
            done, extra = at + 1, extra + len(picture.ids) - 1
        return Tokens(np.concatenate([*parts, ids[done:]]), starts)


def _needed(tree: Tree, turns: list[int]) -> list[int]:
    """The turns with images, and the parent of a turn that leans on it, as every turn of a text-only chat may."""
    *history, index = turns
    leans = bool(tree.turns[index].pinned or tree.turns[index].images) or not tree.all_images()
    return [*(turn for turn in history if tree.turns[turn].images or (leans and turn == history[-1])), index]
