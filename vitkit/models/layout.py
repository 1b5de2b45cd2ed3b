"""Token trees laid out in rows: the one attention layout.

Turns are laid depth first, so a turn's descendants follow it without a gap. One number a token then describes
the whole mask: a token is seen from its own place up to its `reach`, the end of its subtree.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field

import torch

from vitkit.models.pictures import Picture
from vitkit.models.tokens import Segment, TokenTree
from vitkit.tree import ROOT

IGNORE = -100


@dataclass
class Layout:
    """Tensors of [rows, length], but for `grid_positions`."""

    ids: torch.Tensor
    labels: torch.Tensor
    reach: torch.Tensor
    positions: torch.Tensor
    """Each token's place in its own root-to-leaf path."""
    grid_positions: torch.Tensor
    """The same for M-RoPE: [3, rows, length]."""
    image_runs: torch.Tensor
    """Equal for the tokens of one run of image tokens; -1 for text."""
    pictures: list[Picture] = field(default_factory=list)
    """In the order of their tokens."""
    places: dict[tuple[int, int], tuple[int, range]] = field(default_factory=dict)
    """From (tree, node) to the row and columns of its segment. The node of a root is -1."""


def pack(lengths: Sequence[int]) -> list[list[int]]:
    """Best fit, longest first, into rows no longer than the longest tree: a longer row costs more attention."""
    rows: list[list[int]] = []
    room: list[int] = []
    for index in sorted(range(len(lengths)), key=lambda index: -lengths[index]):
        fitting = [row for row, left in enumerate(room) if left >= lengths[index]]
        if not fitting:
            fitting = [len(rows)]
            rows.append([])
            room.append(max(lengths))
        row = min(fitting, key=room.__getitem__)
        rows[row].append(index)
        room[row] -= lengths[index]
    return rows


def lay_out(trees: Sequence[TokenTree], pad_id: int, image_id: int) -> Layout:
    lengths = [len(tree) for tree in trees]
    rows = pack(lengths)
    shape = (len(rows), max(lengths))
    layout = Layout(
        ids=torch.full(shape, pad_id),
        labels=torch.full(shape, IGNORE),
        reach=torch.arange(1, shape[1] + 1).repeat(len(rows), 1),  # padding sees itself, so no softmax is empty
        positions=torch.zeros(shape, dtype=torch.long),
        grid_positions=torch.zeros((3, *shape), dtype=torch.long),
        image_runs=torch.full(shape, -1),
    )
    for row, members in enumerate(rows):
        column = 0
        for number in members:
            _place_tree(layout, trees[number], number, row, column, image_id)
            column += lengths[number]
    return layout


def _place_tree(layout: Layout, tree: TokenTree, number: int, row: int, column: int, image_id: int) -> None:
    segments = {ROOT: tree.root} | dict(enumerate(tree.segments))
    subtree = {index: len(segment.ids) for index, segment in segments.items()}
    for index in reversed(range(len(tree.nodes))):
        subtree[tree.nodes[index].parent] += subtree[index]

    ends: dict[int, tuple[int, int]] = {}  # the position and the grid position at which a node's children start
    for index in (ROOT, *tree.order()):
        segment = segments[index]
        size = len(segment.ids)
        position, grid_position = (0, 0) if index == ROOT else ends[tree.nodes[index].parent]
        here = (row, slice(column, column + size))
        layout.ids[here] = torch.tensor(segment.ids, dtype=torch.long)
        layout.reach[here] = column + subtree[index]
        layout.positions[here] = torch.arange(position, position + size)
        if index != ROOT and tree.nodes[index].trained:
            answer = (row, slice(column + segment.answer.start, column + segment.answer.stop))
            layout.labels[answer] = layout.ids[answer]
        pictures = [tree.pictures[image] for image in segment.images]
        layout.pictures += pictures
        layout.places[number, index] = row, range(column, column + size)
        ends[index] = position + size, _place_images(layout, segment, pictures, row, column, grid_position, image_id)
        column += size


def _place_images(
    layout: Layout, segment: Segment, pictures: list[Picture], row: int, column: int, position: int, image_id: int
) -> int:
    """Mark the runs of image tokens, and fill in grid positions. Returns the grid position after the segment."""
    grid = layout.grid_positions[:, row, column : column + len(segment.ids)]
    done = 0
    for picture in pictures:
        for run in picture.runs:
            start = segment.ids.index(image_id, done)
            layout.image_runs[row, column + start : column + start + run] = column + start
            height, width = picture.grid
            grid[:, done:start] = torch.arange(position, position := position + start - done)
            if height:
                cells = torch.arange(run)
                grid[:, start : start + run] = position + torch.stack([cells * 0, cells // width, cells % width])
            position, done = position + max(height, width), start + run
    grid[:, done:] = torch.arange(position, position := position + len(segment.ids) - done)
    return position
