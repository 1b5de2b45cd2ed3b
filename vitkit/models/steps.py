"""A forest cut into plain sequences, for a layer that knows nothing of trees."""

from collections.abc import Iterator
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from vitkit.models.layout import Forest
from vitkit.tree import ROOT

SHORTEST_STEM = 64
"""A shorter run before a fork is cheaper to repeat than to give a call of its own."""
_TOKENS_A_STEP = 16_384
_MOST_PADDING = 1.25


class Step(NamedTuple):
    """One call of the layer. Its sequences are padded on the right, where no causal layer looks."""

    after: int
    """The stem whose last state it starts from, or ROOT."""
    is_stem: bool
    tokens: Tensor
    """[sequences, width]: places in the row."""
    distinct: Tensor
    """Where each token first stands, flattened."""
    copies: Tensor
    """[sequences, width]: places in `distinct`."""


class Steps(NamedTuple):
    steps: list[Step]
    order: Tensor
    """Where each token of the row is among the steps' distinct tokens."""


def steps_of(forest: Forest, resumes: bool, device: torch.device) -> Steps:
    """If the layer `resumes` from a state, what many paths share runs once. If not, each path runs whole."""
    steps: list[Step] = []
    tips: dict[int, list[Tensor]] = {}
    reach = forest.reach.tolist()
    stack = [(tree.start, ROOT, forest.reach[:0]) for tree in reversed(forest.trees)]
    while stack:
        start, after, before = stack.pop()
        stop = next((at for at in range(start, reach[start]) if reach[at] != reach[start]), reach[start])
        run = torch.cat([before, torch.arange(start, stop)])
        forks = []
        while stop < reach[start]:
            forks.append(stop)
            stop = reach[stop]
        if not forks:
            tips.setdefault(after, []).append(run)
        elif resumes and len(run) >= SHORTEST_STEM:
            steps.append(_step(after, True, run[None]))
            after, run = len(steps) - 1, run[:0]
        stack += [(fork, after, run) for fork in reversed(forks)]
    steps += [_step(after, False, batch) for after, runs in tips.items() for batch in _padded(runs)]

    order = _firsts(torch.cat([step.tokens.flatten()[step.distinct] for step in steps]), len(forest))
    there = [Step(after, is_stem, *(part.to(device) for part in parts)) for after, is_stem, *parts in steps]
    return Steps(there, order.to(device))


def _padded(runs: list[Tensor]) -> Iterator[Tensor]:
    """Neighbours go together, since they share most. A width of 1 would be taken for a step of generation."""
    groups: list[list[Tensor]] = []
    for run in runs:
        sizes = [len(run), *map(len, groups[-1])] if groups else []
        if not sizes or max(sizes) * len(sizes) > min(_TOKENS_A_STEP, _MOST_PADDING * sum(sizes) + SHORTEST_STEM):
            groups.append([])
        groups[-1].append(run)
    for group in groups:
        padding = group[0][:1].repeat(2)
        yield pad_sequence([*group, padding], batch_first=True, padding_value=int(padding[0]))[:-1]


def _step(after: int, is_stem: bool, tokens: Tensor) -> Step:
    places, copies = tokens.unique(return_inverse=True)
    return Step(after, is_stem, tokens, _firsts(copies.flatten(), len(places)), copies)


def _firsts(numbers: Tensor, count: int) -> Tensor:
    """Where each of 0 to `count` first stands."""
    return numbers.new_zeros(count).scatter_reduce(0, numbers, torch.arange(len(numbers)), "amin", include_self=False)
