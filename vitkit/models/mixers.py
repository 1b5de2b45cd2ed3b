"""Layers that mix tokens in a way of their own (delta nets, convolutions, sparse attention), run on each path.

The stock layer does the work, so it is exact. Its linear projections still see each token once.
"""

from collections.abc import Callable, Iterator
from contextlib import ExitStack
from functools import partial
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence
from torch.utils._pytree import tree_map_only
from torch.utils.checkpoint import checkpoint

from vitkit.models.layout import Forest, Unsupported

_TOKENS_A_BATCH = 16_384
_MOST_PADDING = 1.25
_MOST_REPEATED = 8
"""Where paths hold this many times the row's tokens, their activations are computed again and not kept."""


class PathBatch(NamedTuple):
    """Neighbouring paths, padded on the right, where no causal layer looks."""

    tokens: Tensor
    """[paths, width]: places in the row."""
    new: Tensor
    """Which of them, flattened, no earlier path holds."""
    distinct: Tensor
    """Where each token first stands, flattened."""
    copies: Tensor
    """[paths, width]: places in `distinct`."""


def run_on_paths(mixer: nn.Module, forward: Callable[..., Any], forest: Forest, *arguments: Any, **options: Any) -> Any:
    """`forward` gets whatever has a value for each token of the row, with one for each token of a batch of paths."""
    device = (arguments[0] if arguments else options["hidden_states"]).device
    if (PathBatch, device) not in forest.kept:
        forest.kept[PathBatch, device] = [PathBatch(*(part.to(device) for part in one)) for one in _batches(forest)]
    batches: list[PathBatch] = forest.kept[PathBatch, device]

    def run(batch: PathBatch, arguments: Any, options: Any) -> Any:
        def spread(tensor: Tensor) -> Tensor:
            return _picked(tensor[0], batch.tokens) if tensor.shape[:2] == (1, len(forest)) else tensor

        arguments, options = tree_map_only(Tensor, spread, (arguments, options))
        with ExitStack() as hooks:
            if len(batch.tokens) > 1:
                for projection in (child for child in mixer.children() if hasattr(child, "in_features")):
                    _share(projection, batch, hooks)
            output = forward(*arguments, **options)
        if isinstance(output, tuple) and any(other is not None for other in output[2:]):  # past the attention weights
            raise Unsupported(f"{type(mixer).__name__} hands more than its result to the next layer")
        states = output[0] if isinstance(output, tuple) else output
        return _picked(states.flatten(0, 1), batch.new), len(output) - 1 if isinstance(output, tuple) else 0

    repeats = sum(batch.tokens.numel() for batch in batches) > _MOST_REPEATED * len(forest)
    step = partial(checkpoint, run, use_reentrant=False) if repeats and len(batches) > 1 else run
    parts, others = zip(*(step(batch, arguments, options) for batch in batches), strict=True)
    states = torch.cat(parts)[None]
    return (states, *[None] * others[0]) if others[0] else states


def _picked(tensor: Tensor, places: Tensor) -> Tensor:
    """As `tensor[places]`, whose backward pass is several times slower."""
    return tensor.index_select(0, places.flatten()).view(*places.shape, *tensor.shape[1:])


def _share(projection: nn.Module, batch: PathBatch, hooks: ExitStack) -> None:
    """A token's input is the same on every path, so one copy of it is projected."""
    is_shared = False

    def gather(_: nn.Module, arguments: tuple[Tensor, ...]) -> tuple[Tensor, ...]:
        nonlocal is_shared
        is_shared = arguments[0].shape[:2] == batch.tokens.shape
        return (_picked(arguments[0].flatten(0, 1), batch.distinct)[None],) if is_shared else arguments

    def scatter(_: nn.Module, __: object, output: Tensor) -> Tensor:
        return _picked(output[0], batch.copies) if is_shared else output

    hooks.enter_context(projection.register_forward_pre_hook(gather))
    hooks.enter_context(projection.register_forward_hook(scatter))


def _batches(forest: Forest) -> Iterator[PathBatch]:
    group: list[tuple[Tensor, range]] = []
    real = width = 0
    for path, new in forest.paths():
        padded = max(width, len(path)) * (len(group) + 1)
        if group and padded > min(_TOKENS_A_BATCH, _MOST_PADDING * (real + len(path))):
            yield _batch(group)
            group, real, width = [], 0, 0
        group.append((path, new))
        real, width = real + len(path), max(width, len(path))
    yield _batch(group)


def _batch(group: list[tuple[Tensor, range]]) -> PathBatch:
    tokens = pad_sequence([path for path, _ in group], batch_first=True, padding_value=int(group[0][0][0]))
    width = tokens.shape[1]
    new = [row * width + torch.arange(len(path) - len(own), len(path)) for row, (path, own) in enumerate(group)]
    places, copies = tokens.unique(return_inverse=True)
    distinct = places.scatter_reduce(0, copies.flatten(), torch.arange(tokens.numel()), "amin", include_self=False)
    return PathBatch(tokens, torch.cat(new), distinct, copies)
