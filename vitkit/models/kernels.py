"""Faster attention over a forest, on CUDA. A kernel is used only once it has given the reference's results."""

import warnings
from collections.abc import Callable
from functools import cache
from typing import Any

import torch
from torch import Tensor
from torch.nn.attention.flex_attention import BlockMask, flex_attention
from torch.nn.functional import pad

from vitkit.models.attention import ForestMask, Rule

Kernel = Callable[[Tensor, Tensor, Tensor], Tensor]
"""From query, key and value to the result, all of [1, heads, tokens, width]."""

_TILE = 128
_COMPILATIONS = 64
"""The row's length is dynamic, but each dtype, head shape and set of gradients is compiled anew."""

verdicts: dict[tuple[object, ...], bool] = {}
"""Whether a kernel passed, by its name and then the kind of its inputs."""


def is_trusted(name: str, kernel: Kernel, reference: Kernel, *inputs: Tensor) -> bool:
    kind = [(t.device, t.dtype, t.shape[1], t.shape[3], t.requires_grad and torch.is_grad_enabled()) for t in inputs]
    key = (name, *kind)
    if key not in verdicts:
        try:
            problem = _disagreement(kernel, reference, inputs)
        except Exception as error:  # compilers and kernels raise all manner of types
            problem = f"fails ({' '.join(str(error).split())[:200]})"
        if problem:
            warnings.warn(f"{name} {problem}, so PyTorch's own attention is used, tree by tree", stacklevel=2)
        verdicts[key] = not problem
    return verdicts[key]


def _disagreement(kernel: Kernel, reference: Kernel, inputs: tuple[Tensor, ...]) -> str:
    def outcome(attend: Kernel) -> list[Tensor]:
        copies = [tensor.detach().requires_grad_(tensor.requires_grad) for tensor in inputs]
        result = attend(*copies)
        wanted = [copy for copy in copies if copy.requires_grad and result.requires_grad]
        return [result, *(torch.autograd.grad(result, wanted, result.detach().sin()) if wanted else ())]

    # Activation checkpointing must not count what is saved here, since the check is not repeated.
    with torch.autograd.graph.saved_tensors_hooks(Tensor.detach, lambda tensor: tensor):
        for found, expected in zip(outcome(kernel), outcome(reference), strict=True):
            error = (found - expected).float().norm() / expected.float().norm().clamp(min=1e-30)
            if not error <= (1e-2 if found.dtype == torch.float32 else 5e-2):  # fp32 may mean TF32
                return f"differs from the reference by {error:.0%}"
    return ""


def flex(mask: ForestMask, scale: float | None, query: Tensor, key: Tensor, value: Tensor) -> Tensor:
    if flex not in mask.kept:
        mask.kept[flex] = block_mask(mask.rule, mask.device)
    tiles, length = mask.kept[flex], query.shape[2]
    padded = [pad(tensor, (0, 0, 0, tiles.seq_lengths[0] - length)).contiguous() for tensor in (query, key, value)]
    for tensor in (*padded, *_tables(tiles)):
        torch._dynamo.maybe_mark_dynamic(tensor, 2)
    with torch._dynamo.config.patch(recompile_limit=_COMPILATIONS):
        result: Tensor = _compiled()(*padded, block_mask=tiles, scale=scale, enable_gqa=True)
    return result[:, :, :length]


def _tables(tiles: BlockMask) -> list[Tensor]:
    return [value for value in vars(tiles).values() if isinstance(value, Tensor)]


@cache
def _compiled() -> Any:
    return torch.compile(flex_attention, fullgraph=True)  # so that it fails, and never runs unfused


def block_mask(rule: Rule, device: torch.device) -> BlockMask:
    """Worked out from each tile's extremes; PyTorch's own builder would test every pair of tokens."""
    length = len(rule.reach)
    extra = torch.arange(length, max(-(-length // _TILE), 2) * _TILE)  # each sees only itself
    rule = Rule(*map(torch.cat, zip(rule, (extra + 1, extra * 0, extra, extra), strict=True)))
    first = torch.arange(0, len(rule.reach), _TILE)
    last = first + _TILE - 1
    farthest = rule.depth - rule.window  # each query sees only keys deeper than this
    reach, depth, ahead, floor = (tensor.view(-1, _TILE).aminmax(dim=1) for tensor in (*rule[:3], farthest))
    some = (first <= ahead.max[:, None]) & (first[:, None] < reach.max) & (floor.min[:, None] < depth.max)
    whole = (last <= ahead.min[:, None]) & (last[:, None] < reach.min) & (floor.max[:, None] < depth.min)

    def listed(tiles: Tensor) -> tuple[Tensor, Tensor]:
        counts, order = tiles.sum(1), tiles.int().argsort(dim=1, descending=True, stable=True)
        return counts[None, None].to(device, torch.int32), order[None, None].to(device, torch.int32)

    there = rule.to(device)
    for tensor in there:
        torch._dynamo.maybe_mark_dynamic(tensor, 0)
    return BlockMask.from_kv_blocks(
        *listed(some & ~whole), *listed(whole), _TILE, lambda _row, _head, query, key: there.sees(query, key)
    )
