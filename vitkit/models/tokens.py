"""A tree's tokens. Each root-to-leaf path is tokenized as the processor would, and what paths share is kept once."""

from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from tokenizers import Tokenizer

from vitkit.models.pictures import Picture, PictureMaker
from vitkit.models.template import ChatTemplate, Exchange, Rendered, Span
from vitkit.runtime.errors import VitkitError
from vitkit.tree import ROOT, Tree, depth_first, instructed, path_to


class Node(NamedTuple):
    """A turn at a place in the token tree. Splitting may repeat a turn, as context."""

    turn: int
    parent: int
    trained: bool


@dataclass(frozen=True)
class Segment:
    ids: list[int]
    answer: range
    """Which of the ids are the answer and its end-of-turn token. Never the first, so each is predicted in its turn."""
    images: list[int]
    """Indices into the tree's pictures."""


@dataclass(frozen=True)
class TokenTree:
    root: Segment
    nodes: list[Node]
    """Parents come before their children."""
    segments: list[Segment]
    pictures: Sequence[Picture]

    def __len__(self) -> int:
        return len(self.root.ids) + sum(len(segment.ids) for segment in self.segments)

    def order(self) -> list[int]:
        return depth_first(node.parent for node in self.nodes)


class TreeTokenizer:
    def __init__(self, processor: Any, config: Any, *, append_eos: bool = False) -> None:
        tokenizer = processor.tokenizer
        if not tokenizer.is_fast:
            raise VitkitError("finding the answers' tokens needs a tokenizer with offsets; load the fast one")
        self.picture = PictureMaker(processor, config)
        self.template = ChatTemplate(processor, append_eos)
        self.image_id: int = config.image_token_id
        # A copy, so that padding or truncation set elsewhere cannot reach it.
        self.backend = Tokenizer.from_str(tokenizer.backend_tokenizer.to_str())
        self.backend.no_truncation()
        self.backend.no_padding()
        reserved = {*processor.all_special_multimodal_tokens, self.picture.token, self.template.end_of_turn}
        added = self.backend.get_added_tokens_decoder()
        self._reserved = {
            id: token.content for id, token in added.items() if token.special or token.content in reserved
        }
        # As in `apply_chat_template`: the tokenizer frames the text unless the template has opened it already.
        opened = tokenizer.bos_token and self.template.opening.startswith(tokenizer.bos_token)
        framed = self.backend.encode("a", add_special_tokens=not opened)
        inner = [index for index, sequence in enumerate(framed.sequence_ids) if sequence is not None]
        self._prefix, self._suffix = framed.ids[: inner[0]], framed.ids[inner[-1] + 1 :]

    def __call__(self, tree: Tree, pictures: Sequence[Picture], nodes: list[Node] | None = None) -> TokenTree:
        """`pictures` are in the order of `tree.all_images()`. `nodes` overrides the tree's own structure."""
        nodes = nodes or [Node(index, turn.parent, turn.loss) for index, turn in enumerate(tree.turns)]
        instructions = tree.instructions()
        own_images, taken = [], len(tree.images)
        for turn in tree.turns:
            own_images.append(range(taken, taken := taken + len(turn.images)))

        segments: dict[int, Segment] = {}
        shareable = []
        parents = {node.parent for node in nodes}
        for leaf in (index for index in range(len(nodes)) if index not in parents):
            path = path_to(nodes, leaf)
            turns = [nodes[index].turn for index in path]
            exchanges = [Exchange(t.user, t.assistant, len(t.images)) for t in map(tree.turns.__getitem__, turns)]
            if line := instructions[turns[0]]:
                exchanges[0] = exchanges[0]._replace(question=instructed(exchanges[0].question, line))
            images = [*range(len(tree.images)), *(image for turn in turns for image in own_images[turn])]
            rendered = self.template.render(
                tree.system, len(tree.images), exchanges, [pictures[i].text for i in images]
            )
            if len(rendered.answers) != len(path):
                raise VitkitError(f"{tree.source} has a turn with no answer")
            pieces, root = self._cut(rendered, images, pictures, len(tree.images), bool(tree.system.strip()))
            shareable.append(root)
            for index, segment in zip(path, pieces, strict=True):
                if segments.setdefault(index, segment) != segment:
                    raise VitkitError("the chat template writes a turn differently depending on what follows it")

        tops = [index for index, node in enumerate(nodes) if node.parent == ROOT]
        size = min(shareable)
        for top in tops[1:]:
            while segments[top].ids[:size] != segments[tops[0]].ids[:size]:
                size -= 1
        root_ids = segments[tops[0]].ids[:size]
        image_tokens, shared = root_ids.count(self.image_id), 0
        while image_tokens > 0:
            image_tokens, shared = image_tokens - sum(pictures[shared].runs), shared + 1
        for top in tops:
            whole = segments[top]
            answer = range(whole.answer.start - size, whole.answer.stop - size)
            segments[top] = Segment(whole.ids[size:], answer, whole.images[shared:])
        root_segment = Segment(root_ids, range(0), list(range(shared)))
        return TokenTree(root_segment, nodes, [segments[index] for index in range(len(nodes))], pictures)

    def prompt(
        self, system: str, root_images: int, exchanges: Sequence[Exchange], pictures: Sequence[Picture]
    ) -> Segment:
        """One conversation, up to where the model answers its last question."""
        rendered = self.template.render(system, root_images, exchanges, [picture.text for picture in pictures])
        return Segment(self._expand(self._encode(rendered)[0], pictures)[0], range(0), list(range(len(pictures))))

    def _expand(self, ids: list[int], pictures: Sequence[Picture]) -> tuple[list[int], list[int]]:
        """The ids, framed and with their runs of image tokens at full length; and where each of the given ones went."""
        runs = iter([run for picture in pictures for run in picture.runs])
        expanded, position = list(self._prefix), []
        for token in ids:
            position.append(len(expanded))
            expanded += [token] * next(runs) if token == self.image_id else [token]
        return expanded + self._suffix, [*position, len(expanded)]

    def _cut(
        self, rendered: Rendered, images: list[int], pictures: Sequence[Picture], root_images: int, has_system: bool
    ) -> tuple[list[Segment], int]:
        """A path's segments, the first still holding the root; and how many of its tokens the root may take."""
        ids, offsets = self._encode(rendered)
        starts, ends = [start for start, _ in offsets], [end for _, end in offsets]
        expanded, position = self._expand(ids, [pictures[image] for image in images])

        segments, start, chars_done = [], 0, 0
        for number, (first_char, end_char) in enumerate(rendered.answers, 1):
            first, stop = position[bisect_right(ends, first_char)], position[bisect_left(starts, end_char)]
            if first <= start:
                raise VitkitError("the chat template puts nothing between one answer and the next")
            own = [image for image, (at, _) in zip(images, rendered.images, strict=True) if chars_done <= at < end_char]
            end = len(expanded) if number == len(rendered.answers) else stop
            segments.append(Segment(expanded[start:end], range(first - start, stop - start), own))
            start, chars_done = end, end_char
        own_start = min(start for start, _ in rendered.texts[has_system:] + rendered.images[root_images:])
        return segments, min(position[bisect_right(ends, own_start)], segments[0].answer.start - 1)

    def _encode(self, rendered: Rendered) -> tuple[list[int], list[Span]]:
        """Tokenize. Where users' text spells one of the model's own tokens, it stays text."""
        encoding = self.backend.encode(rendered.text, add_special_tokens=False)
        ids, offsets = encoding.ids, encoding.offsets
        for index in reversed([index for index, token in enumerate(ids) if token in self._reserved]):
            start, end = offsets[index]
            at = rendered.text.find(self._reserved[ids[index]], start, end)
            span = bisect_right(rendered.texts, (at, len(rendered.text))) - 1
            if at >= 0 and span >= 0 and at < rendered.texts[span][1]:
                plain = self._as_text(rendered.text[start : at + 1]) + self._as_text(rendered.text[at + 1 : end])
                ids[index : index + 1], offsets[index : index + 1] = plain, [(start, end)] * len(plain)
        return ids, offsets

    def _as_text(self, text: str) -> list[int]:
        """Encoded after a line break, so that no word-start mark is added."""
        lead = self.backend.encode("\n", add_special_tokens=False).ids
        ids: list[int] = self.backend.encode("\n" + text, add_special_tokens=False).ids
        return ids[len(lead) :] if ids[: len(lead)] == lead else self.backend.encode(text, add_special_tokens=False).ids

    def decode(self, ids: Sequence[int]) -> str:
        return str(self.backend.decode(list(ids), skip_special_tokens=False))
