"""A stock model's forward pass over a forest. Any other input runs as it always did."""

import inspect
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any, Protocol, runtime_checkable

import torch
import transformers
from torch import Tensor, nn
from transformers.masking_utils import LAYER_PATTERN_TO_MASK_FUNCTION_MAPPING
from transformers.modeling_layers import GradientCheckpointingLayer
from transformers.modeling_utils import ALL_ATTENTION_FUNCTIONS

from vitkit.models import kernels
from vitkit.models.attention import ForestMask, Sight
from vitkit.models.layout import Forest, Unsupported
from vitkit.models.mixers import CACHE_NAMES, run_on_paths

_OURS = "vitkit"
_PLAIN = {"full_attention", "sliding_attention"}


@runtime_checkable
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
def _implementation(config: Any, name: str) -> Iterator[None]:
    before, config._attn_implementation_internal = config._attn_implementation, name
    try:
        yield
    finally:
        config._attn_implementation_internal = before


class TreeLayers:
    """Finds the modules that mix tokens, and wraps each to heed a forest among its keyword arguments.

    The forest travels so, and not as state, because activation checkpointing runs a layer again much later.
    """

    def __init__(self, model: Any) -> None:
        self.model, self.decoder = model, model.get_decoder()
        self.config = model.config.get_text_config()
        self._own = self.config._attn_implementation
        self._is_running = False
        mixers = list(_mixers(self.decoder))
        attending = [mixer for mixer in mixers if hasattr(mixer, "is_causal")]
        is_plain = all(self._kind(mixer) in _PLAIN and not _reweighs(mixer) for mixer in attending)
        self.on_paths = [mixer for mixer in mixers if not (is_plain and mixer in attending)]
        self.resumes = True
        """Whether recurrent layers go on from their state at a fork. The probe finds out if they can."""
        for mixer in mixers:
            # Not `forward`: transformers puts that back whenever a model with kernels changes mode.
            mixer._call_impl = partial(self._mix, mixer)  # type: ignore[method-assign]

    def _kind(self, mixer: Any) -> str:
        kinds = getattr(self.config, "layer_types", None)
        return str(kinds[mixer.layer_idx]) if kinds else "full_attention"

    @contextmanager
    def heeding(self, forest: Forest | Attends) -> Iterator[None]:
        def hand_over(_: nn.Module, arguments: Any, options: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
            return arguments, options | {"forest": forest}

        self._own, self._is_running = self.config._attn_implementation, True
        try:
            with (
                _implementation(self.config, _OURS),
                self.decoder.register_forward_pre_hook(hand_over, with_kwargs=True),
            ):
                yield
        finally:
            self._is_running = False

    def _mix(self, mixer: nn.Module, *arguments: Any, **options: Any) -> Any:
        stock = partial(type(mixer)._call_impl, mixer)
        if "forest" not in options:
            if self._is_running:
                raise Unsupported(f"its layers pass no keyword arguments on to {type(mixer).__name__}")
            return stock(*arguments, **options)
        if mixer not in self.on_paths:
            with _implementation(self.config, _OURS):
                return stock(*arguments, own_attention=self._own, **options)
        with _implementation(self.config, self._own):
            forest, forward = options.pop("forest"), partial(self._with_own_mask, mixer, stock)
            recurrent = self.config if self.resumes and not hasattr(mixer, "is_causal") else None
            return run_on_paths(mixer, forward, forest, recurrent, *arguments, **options | {"attention_mask": None})

    def _with_own_mask(self, mixer: nn.Module, stock: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
        if hasattr(mixer, "is_causal"):
            states = arguments[0] if arguments else options["hidden_states"]
            make: Any = LAYER_PATTERN_TO_MASK_FUNCTION_MAPPING.get(self._kind(mixer))
            if not callable(make):
                raise Unsupported(f"no mask is known for its {self._kind(mixer)} layers")
            options["attention_mask"] = make(self.config, states, None, None)
        return stock(*arguments, **options)

    def rotary_positions(self, inputs: dict[str, Any]) -> Tensor | None:
        """[axes, 1, tokens], from a model that numbers an image's tokens by row and column."""
        number = getattr(self.model.base_model, "get_rope_index", None)
        if number is None:
            return None
        taken = inspect.signature(number).parameters
        positions: Tensor = number(**{key: value for key, value in inputs.items() if key in taken})[0]
        return positions

    def positions(self, inputs: dict[str, Any], forest: Forest) -> Tensor:
        """The model numbers the row as one text; then each token moves back to follow its ancestors alone."""
        if (in_row := self.rotary_positions(inputs)) is None:
            return forest.depth[None].to(inputs["input_ids"].device)
        first_axis = in_row[0, 0].cpu()
        steps = first_axis.diff(append=first_axis[-1:] + 1)
        return in_row + (forest.over_ancestors(steps) - first_axis).to(in_row.device)


def _mixers(module: nn.Module) -> Iterator[nn.Module]:
    """Whatever mixes tokens takes a cache, or the model could not generate."""
    for child in module.children():
        takes_a_cache = CACHE_NAMES.intersection(inspect.signature(child.forward).parameters)
        if takes_a_cache and hasattr(child, "layer_idx") and not isinstance(child, GradientCheckpointingLayer):
            yield child
        else:
            yield from _mixers(child)


def _reweighs(attention: Any) -> bool:
    """Sinks and capped scores change the softmax."""
    return getattr(attention, "sinks", None) is not None or bool(getattr(attention, "attn_logit_softcapping", None))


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
    if (
        "flash" in (own := options["own_attention"] or "")
        and mask.is_causal
        and len(forest.leaves) == len(forest.trees)
    ):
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
    with _implementation(module.config, name):
        flash = ALL_ATTENTION_FUNCTIONS[name]
        result: Tensor = flash(module, *inputs, None, scaling=scale, sliding_window=mask.window, **mask.kept[name])[0]
    return result.transpose(1, 2)


transformers.AttentionInterface.register(_OURS, _tree_attention)
transformers.AttentionMaskInterface.register(_OURS, Sight.of_mask)
