"""Many conversations advancing on one key-value cache, which holds whatever they share only once.

The cache is a tree of tokens that grows. Each path through it gets its positions and its mask from the training
layout; only the columns differ, since here tokens lie in the order in which they arrived.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import torch
import transformers

from vitkit.models.families import family_of
from vitkit.models.layout import lay_out
from vitkit.models.masks import ModelInputs, additive, pixel_inputs, select_masks, tree_masks
from vitkit.models.pictures import Picture
from vitkit.models.tokens import Segment, TokenTree
from vitkit.tree import ROOT


class Stream:
    """A prompt, and what has been generated after it."""

    def __init__(self, prompt: Segment, pictures: Sequence[Picture], room: int, config: Any) -> None:
        self.ids = list(prompt.ids)
        self.slots: list[int] = []
        """Where each token that has been placed lies in the cache."""
        padded = TokenTree(replace(prompt, ids=prompt.ids + [-1] * room), [], [], pictures)
        layout = lay_out([padded], 0, config.image_token_id)
        self.masks = tree_masks(layout, config)
        self.positions = layout.grid_positions if family_of(config).grid_positions else layout.positions
        self.pictures: dict[int, Picture] = {}
        """By the place of their first token."""
        image_tokens = (layout.image_runs[0] >= 0).nonzero()[:, 0].tolist()
        for picture in layout.pictures:
            self.pictures[image_tokens[0]], image_tokens = picture, image_tokens[sum(picture.runs) :]


class PrefixCache:
    """Keep every Picture alive while this lives: they are told apart by identity."""

    def __init__(self, model: Any) -> None:
        self.model = model
        self._cache = transformers.DynamicCache()  # with no configuration it keeps every token, as the masks expect
        self._children: dict[tuple[int, int, int], int] = {}
        self._size = self._computed = 0
        self._waiting: list[tuple[Stream, int]] = []

    @property
    def waiting_tokens(self) -> int:
        return self._size - self._computed

    def place(self, stream: Stream) -> None:
        """Find or make a slot for each of the stream's new tokens."""
        first_new = None
        for index in range(len(stream.slots), len(stream.ids)):
            picture = stream.pictures.get(index)
            key = stream.slots[-1] if index else ROOT, stream.ids[index], id(picture) if picture else 0
            slot = self._children.setdefault(key, self._size)
            if index == len(stream.ids) - 1 and slot < self._computed:
                slot = self._size  # its logits are gone, so it is computed again
            if slot == self._size:
                self._size += 1
                first_new = index if first_new is None else first_new
            stream.slots.append(slot)
        if first_new is not None:
            self._waiting.append((stream, first_new))

    @torch.inference_mode()
    def next_logits(self, streams: Sequence[Stream]) -> torch.Tensor:
        """One forward pass over all that waits. The streams must have been placed since the last."""
        config, dtype = self.model.config, self.model.dtype
        visible = {name: torch.zeros(self.waiting_tokens, self._size, dtype=torch.bool) for name in streams[0].masks}
        for stream, first in self._waiting:
            path, top = torch.arange(len(stream.slots)), stream.slots[first] - self._computed
            for name, mask in stream.masks.items():
                seen = mask.sees(torch.tensor(0), None, path[first:, None], path)
                visible[name][top : top + len(seen), stream.slots] = seen
        pictures = [
            picture for stream, first in self._waiting for at, picture in stream.pictures.items() if at >= first
        ]
        inputs = ModelInputs(
            input_ids=torch.tensor([[token for stream, first in self._waiting for token in stream.ids[first:]]]),
            position_ids=torch.cat(
                [stream.positions[..., first : len(stream.ids)] for stream, first in self._waiting], -1
            ),
            attention_mask=select_masks({name: additive(seen[None], dtype) for name, seen in visible.items()}, config),
            logits_to_keep=torch.tensor([stream.slots[-1] - self._computed for stream in streams]),
            **pixel_inputs(pictures, config, dtype),
        )
        logits: torch.Tensor = self.model(**inputs.to(self.model.device), cache=self._cache, use_cache=True).logits[0]
        self._computed, self._waiting = self._size, []
        return logits.float()
