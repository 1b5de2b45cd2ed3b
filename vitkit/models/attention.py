"""Attention over a forest: each token sees its ancestors. No mask ever covers the whole row."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.nn.functional import scaled_dot_product_attention
from torch.utils.checkpoint import checkpoint

from vitkit.models.layout import Forest

_QUERIES_AT_ONCE = 1024
# cuDNN plans anew for each shape, and ours change at every step.
_BACKENDS = [SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]


@dataclass(frozen=True, eq=False)
class Sight:
    """What a model's own mask adds to plain causality, in one type of layer."""

    ahead: Tensor
    """The last place that each token sees: its own, or the end of an image whose tokens all see each other."""
    behind: Tensor
    """How many tokens each sees back to its image's start, whatever the window."""
    window: int | None

    def windows(self, window: int) -> Tensor:
        return self.behind.clamp(min=window)

    @classmethod
    def of_mask(
        cls,
        *,
        mask_function: Callable[..., Tensor],
        q_length: int,
        device: torch.device,
        local_size: int | None = None,
        **_: Any,
    ) -> "Sight":
        """Stands in for the function that would build the mask."""

        def sees(queries: Tensor, keys: Tensor) -> Tensor:
            zeros = torch.zeros_like(queries, device=device)
            return mask_function(zeros, zeros, queries.to(device), keys.to(device)).expand(len(queries)).cpu()

        places = torch.arange(q_length)
        ends = torch.cat([places[:-1][~sees(places[:-1], places[1:])], places[-1:]])
        run = torch.searchsorted(ends, places)
        starts = torch.cat([places[:1], ends + 1])[run]
        return cls(ends[run], (places - starts + 1) * sees(places, starts), local_size)


class Rule(NamedTuple):
    """Who sees whom in a forest. Every kernel's mask comes from `sees`."""

    reach: Tensor
    depth: Tensor
    ahead: Tensor
    window: Tensor

    def sees(self, query: Tensor, key: Tensor) -> Tensor:
        is_near = self.depth[query] - self.depth[key] < self.window[query]  # along the path, not along the row
        return (key <= self.ahead[query]) & (query < self.reach[key]) & is_near

    def to(self, device: torch.device) -> "Rule":
        return Rule(*(tensor.to(device) for tensor in self))


class Block(NamedTuple):
    """Some queries of one tree, and the keys that they may see. Both are places in the row."""

    queries: Tensor
    keys: Tensor


class ForestMask:
    """A forest as one type of layer sees it. All layers of that type share it."""

    def __init__(self, forest: Forest, sight: Sight, window: int | None, device: torch.device) -> None:
        self.forest, self.window, self.device = forest, window, device
        self.rule = Rule(forest.reach, forest.depth, sight.ahead, sight.windows(window or len(forest)))
        self.is_causal = bool((sight.ahead == torch.arange(len(forest))).all())
        self._rule_there = self.rule.to(device)
        self._blocks: dict[range, list[Block]] = {}
        self.kept: dict[object, Any] = {}
        """What a faster kernel works out once."""

    def attend(self, query: Tensor, key: Tensor, value: Tensor, scale: float | None, dropout: float = 0.0) -> Tensor:
        """The reference: PyTorch's own attention, tree by tree. Tensors are [1, heads, tokens, width]."""

        def masked(block: Block, first: int, query: Tensor, key: Tensor, value: Tensor) -> Tensor:
            visible, keys = self._rule_there.sees(block.queries[:, None], block.keys), block.keys - first
            return attention(query, key.index_select(2, keys), value.index_select(2, keys), visible, scale, dropout)

        parts, sizes = [], list(map(len, self.forest.trees))
        for tree, *own in zip(self.forest.trees, *(t.split(sizes, 2) for t in (query, key, value)), strict=True):
            blocks = self._blocks_of(tree)
            if not blocks:
                parts.append(attention(own[0], own[1], own[2], None, scale, dropout))
            elif len(blocks) == 1:
                parts.append(masked(blocks[0], tree.start, *own))
            else:  # kept for the backward pass, the blocks' masks and keys would add up to the square of the tree
                for block, queries in zip(blocks, own[0].split(_QUERIES_AT_ONCE, 2), strict=True):
                    parts.append(checkpoint(masked, block, tree.start, queries, *own[1:], use_reentrant=False))
        return torch.cat(parts, 2)

    def _blocks_of(self, tree: range) -> list[Block]:
        """None for a chain that needs no mask."""
        if tree not in self._blocks:
            reach, depth, ahead, window = self.rule
            self._blocks[tree] = []
            if not (self.is_causal and depth[tree[-1]] == len(tree) - 1 < window[tree[-1]]):
                for queries in torch.arange(tree.start, tree.stop).split(_QUERIES_AT_ONCE):
                    keys = torch.arange(tree.start, int(ahead[queries[-1]]) + 1)
                    keys = keys[(reach[keys] > queries[0]) & (depth[keys] > (depth[queries] - window[queries]).min())]
                    self._blocks[tree].append(Block(queries.to(self.device), keys.to(self.device)))
        return self._blocks[tree]


def attention(
    query: Tensor, key: Tensor, value: Tensor, visible: Tensor | None, scale: float | None, dropout: float = 0.0
) -> Tensor:
    """Causal, unless told what is `visible`."""
    if query.is_cuda and (groups := query.shape[1] // key.shape[1]) > 1:  # its one kernel for masks has no groups
        key, value = key.repeat_interleave(groups, 1), value.repeat_interleave(groups, 1)
    with sdpa_kernel(_BACKENDS):
        return scaled_dot_product_attention(
            query, key, value, visible, dropout, visible is None, scale=scale, enable_gqa=key.shape[1] < query.shape[1]
        )
