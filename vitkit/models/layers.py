"""A stock model's forward pass over a forest. Any other input runs as it always did."""

import inspect
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

from torch import Tensor, nn
from transformers.masking_utils import LAYER_PATTERN_TO_MASK_FUNCTION_MAPPING
from transformers.modeling_layers import GradientCheckpointingLayer

from vitkit.models.interface import OURS, Attends, implementation
from vitkit.models.layout import Forest, Unsupported
from vitkit.models.mixers import CACHE_NAMES, run_on_paths

_PLAIN = {"full_attention", "sliding_attention"}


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
                implementation(self.config, OURS),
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
            with implementation(self.config, OURS):
                return stock(*arguments, own_attention=self._own, **options)
        with implementation(self.config, self._own):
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
