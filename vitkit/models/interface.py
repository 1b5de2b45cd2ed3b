"""Attention over a forest, registered with transformers as one more implementation. It chooses the kernel."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any, Protocol

import torch
import transformers
from torch import Tensor, nn
from transformers.modeling_utils import ALL_ATTENTION_FUNCTIONS

from vitkit.models import kernels
from vitkit.models.attention import ForestMask, Sight
from vitkit.models.layout import Forest, Unsupported

OURS = "vitkit"


class Attends(Protocol):
    """What may stand in for a forest: a cache of one."""

    def attend(
        self,
        layer: nn.Module,
        query: Tensor,
        key: Tensor,
        value: Tensor,
        sight: Sight,
        window: int | None,
        scale: float | None,
    ) -> Tensor: ...


@contextmanager
def implementation(config: Any, name: str) -> Iterator[None]:
    before, config._attn_implementation_internal = config._attn_implementation, name
    try:
        yield
    finally:
        config._attn_implementation_internal = before


def _tree_attention(
    module: Any,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attention_mask: object,
    dropout: float = 0.0,
    scaling: float | None = None,
    sliding_window: int | None = None,
    **options: Any,
) -> tuple[Tensor, None]:
    sight, forest = attention_mask, options.get("forest")
    has_extras = any(options.get(name) is not None for name in ("softcap", "s_aux", "position_bias"))
    if has_extras or forest is None or not isinstance(sight, Sight):
        raise Unsupported(f"{type(module).__name__} attends in a way of its own")
    window = sight.window or sliding_window
    if not isinstance(forest, Forest):
        return forest.attend(module, query, key, value, sight, window, scaling).transpose(1, 2), None

    if (kind := (sight, window, query.device)) not in forest.kept:
        forest.kept[kind] = ForestMask(forest, sight, window, query.device)
    mask: ForestMask = forest.kept[kind]
    query, key = query.to(value.dtype), key.to(value.dtype)  # under autocast, rotation leaves them in fp32
    attend: kernels.Kernel = partial(mask.attend, scale=scaling, dropout=dropout)
    faster: dict[str, kernels.Kernel] = {}
    own, has_forks = options["own_attention"] or "", len(forest.leaves) > len(forest.trees)
    if "flash" in own and mask.is_causal and not has_forks:
        faster[own] = partial(_packed_flash, module, own, mask, scaling)
    if query.is_cuda:
        faster["FlexAttention"] = partial(kernels.flex, mask, scaling)
    if not dropout:
        trusted = (one for name, one in faster.items() if kernels.is_trusted(name, one, attend, query, key, value))
        attend = next(trusted, attend)
    return attend(query, key, value).transpose(1, 2).contiguous(), None


def _packed_flash(module: Any, name: str, mask: ForestMask, scale: float | None, *inputs: Tensor) -> Tensor:
    """A forest with no fork is what flash-attention knows as packed sequences."""
    if name not in mask.kept:
        bounds = torch.tensor([0, *(tree.stop for tree in mask.forest.trees)], dtype=torch.int32, device=mask.device)
        longest = max(map(len, mask.forest.trees))
        mask.kept[name] = {
            "cu_seq_lens_q": bounds,
            "cu_seq_lens_k": bounds,
            "max_length_q": longest,
            "max_length_k": longest,
        }
    with implementation(module.config, name):
        flash = ALL_ATTENTION_FUNCTIONS[name]
        result: Tensor = flash(module, *inputs, None, scaling=scale, sliding_window=mask.window, **mask.kept[name])[0]
    return result.transpose(1, 2)


transformers.AttentionInterface.register(OURS, _tree_attention)
transformers.AttentionMaskInterface.register(OURS, Sight.of_mask)
