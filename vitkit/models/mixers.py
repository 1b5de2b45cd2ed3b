"""Layers that mix tokens in a way of their own (delta nets, convolutions, sparse attention), run along each path.

The stock layer does the work, so it is exact. A recurrent one goes on from its own state at a fork, and the linear
projections of any see a step's tokens once.
"""

import copy
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils._pytree import tree_leaves, tree_map_only
from torch.utils.checkpoint import checkpoint
from transformers import DynamicCache

from vitkit.models.layout import Forest, Unsupported
from vitkit.models.steps import Step, Steps, steps_of
from vitkit.tree import ROOT

CACHE_NAMES = {"cache", "cache_params", "past_key_values"}
_MOST_REPEATED = 4
"""Where whole paths hold this many times the row's tokens, their activations are computed again and not kept."""


class _State(DynamicCache):
    """The model's own cache, through which gradients flow."""

    def update_recurrent_state(self, recurrent_states: Any, layer_idx: int, state_idx: int = 0, **kwargs: Any) -> Any:
        # A new buffer, since the backward pass needs the old one.
        layer: Any = self.layers[layer_idx]
        layer.is_recurrent_states_initialized[state_idx] = False
        return super().update_recurrent_state(recurrent_states, layer_idx, state_idx, **kwargs)


def run_on_paths(
    mixer: Any, forward: Callable[..., Any], forest: Forest, recurrent: Any, *arguments: Any, **options: Any
) -> Any:
    """`forward` gets whatever has a value for each token of the row, with one for each token of a step.

    `recurrent` is the model's configuration if the layer can go on from a cache, else None.
    """
    hidden = arguments[0] if arguments else options["hidden_states"]
    if (kind := (Steps, recurrent is None, hidden.device)) not in forest.kept:
        forest.kept[kind] = steps_of(forest, recurrent is not None, hidden.device)
    steps, order = forest.kept[kind]
    states: dict[int, Any] = {}

    def resumed(step: Step) -> _State:
        cache = _State(config=recurrent)
        if step.after != ROOT:
            cache.layers[mixer.layer_idx] = layer = copy.copy(states[step.after])
            vars(layer).update(tree_map_only(Tensor, Tensor.clone, vars(layer)))
            layer.reorder_cache(torch.zeros_like(step.tokens[:, 0]))
        return cache

    def run(number: int, step: Step, arguments: Any, options: Any) -> tuple[Tensor, int]:
        def spread(tensor: Tensor) -> Tensor:
            return _picked(tensor[0], step.tokens) if tensor.shape[:2] == (1, len(forest)) else tensor

        arguments, options = tree_map_only(Tensor, spread, (arguments, options))
        if step.is_stem or step.after != ROOT:
            options[min(CACHE_NAMES.intersection(options))] = cache = resumed(step)
        with ExitStack() as hooks:
            if len(step.tokens) > 1:
                for projection in (child for child in mixer.children() if hasattr(child, "in_features")):
                    _share(projection, step, hooks)
            output = forward(*arguments, **options)
        result, *others = output if isinstance(output, tuple) else [output]
        if any(other is not None for other in others[1:]):  # past the attention weights
            raise Unsupported(f"{type(mixer).__name__} hands more than its result to the next layer")
        if step.is_stem:
            states[number] = cache.layers[mixer.layer_idx]
            has_gradients = any(getattr(one, "requires_grad", False) for one in tree_leaves(vars(states[number])))
            if hidden.requires_grad and result.requires_grad and not has_gradients:  # the probe cannot see this
                raise Unsupported(f"the cache of {type(mixer).__name__} cuts off its gradients")
        return _picked(result.flatten(0, 1), step.distinct), len(others)

    repeats = recurrent is None and sum(step.tokens.numel() for step in steps) > _MOST_REPEATED * len(forest)
    call = partial(checkpoint, run, use_reentrant=False) if repeats else run
    parts, others = zip(*(call(number, step, arguments, options) for number, step in enumerate(steps)), strict=True)
    result = _picked(torch.cat(parts), order)[None]
    return (result, *[None] * others[0]) if others[0] else result


def _picked(tensor: Tensor, places: Tensor) -> Tensor:
    """As `tensor[places]`, whose backward pass is several times slower."""
    return tensor.index_select(0, places.flatten()).view(*places.shape, *tensor.shape[1:])


def _share(projection: nn.Module, step: Step, hooks: ExitStack) -> None:
    """A token's input is the same on every path, so one copy of it is projected."""
    is_shared = False

    def gather(_: nn.Module, arguments: tuple[Tensor, ...]) -> tuple[Tensor, ...]:
        nonlocal is_shared
        is_shared = arguments[0].shape[:2] == step.tokens.shape
        return (_picked(arguments[0].flatten(0, 1), step.distinct)[None],) if is_shared else arguments

    def scatter(_: nn.Module, __: object, output: Tensor) -> Tensor:
        return _picked(output[0], step.copies) if is_shared else output

    hooks.enter_context(projection.register_forward_pre_hook(gather))
    hooks.enter_context(projection.register_forward_hook(scatter))
