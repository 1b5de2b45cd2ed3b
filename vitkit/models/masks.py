"""A layout as a model's inputs: attention masks, positions and pixels."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor
from torch.nn.attention.flex_attention import BlockMask, create_block_mask

from vitkit.models.families import attention_windows, family_of, uses_flex_attention
from vitkit.models.layout import Layout
from vitkit.models.pictures import Picture


class ModelInputs(dict[str, Any]):
    """Keyword arguments for a model's forward pass."""

    def to(self, device: torch.device | str, **options: Any) -> "ModelInputs":
        def move(value: Any) -> Any:
            if isinstance(value, dict):
                return {key: move(item) for key, item in value.items()}
            return value.to(device, **options) if hasattr(value, "to") else value

        return ModelInputs(move(self))


@dataclass(frozen=True)
class TreeMask:
    """Who sees whom. The dense mask and FlexAttention's block mask both come from `sees`."""

    reach: Tensor
    positions: Tensor
    image_runs: Tensor | None
    """Given where the tokens of an image all see each other."""
    window: int | None

    def sees(self, row: Tensor, _head: Tensor | None, query: Tensor, key: Tensor) -> Tensor:
        visible = (key <= query) & (query < self.reach[row, key])
        if self.image_runs is not None:
            run = self.image_runs[row, key]
            visible = visible | ((run >= 0) & (run == self.image_runs[row, query]))
        if self.window:  # measured along the path, not along the row
            visible = visible & (self.positions[row, query] - self.positions[row, key] < self.window)
        return visible

    def dense(self, dtype: torch.dtype) -> Tensor:
        rows, length = self.reach.shape
        tokens = torch.arange(length)
        return additive(self.sees(torch.arange(rows)[:, None, None], None, tokens[:, None], tokens), dtype)

    def to(self, device: torch.device | str, **_: Any) -> BlockMask:
        """A block mask cannot be moved, and a loader's worker must not touch the GPU, so it is built on arrival."""
        runs = None if self.image_runs is None else self.image_runs.to(device)
        moved = replace(self, reach=self.reach.to(device), positions=self.positions.to(device), image_runs=runs)
        rows, length = self.reach.shape

        def sees(row: Tensor, head: Tensor, query: Tensor, key: Tensor) -> Tensor:
            # The last block runs past the row's end.
            return moved.sees(row, head, query.clamp(max=length - 1), key.clamp(max=length - 1))

        return create_block_mask(sees, rows, None, length, length, device=device)


def additive(visible: Tensor, dtype: torch.dtype) -> Tensor:
    """[rows, 1, queries, keys]. Eager attention silently misreads a boolean mask."""
    return torch.full(visible.shape, torch.finfo(dtype).min, dtype=dtype).masked_fill_(visible, 0)[:, None]


def tree_masks(layout: Layout, config: Any) -> dict[str, TreeMask]:
    """One for each type of layer."""
    runs = layout.image_runs if family_of(config).bidirectional_images else None
    windows = attention_windows(config)
    return {name: TreeMask(layout.reach, layout.positions, runs, window) for name, window in windows.items()}


def select_masks(masks: dict[str, Any], config: Any) -> Any:
    return masks if family_of(config).mask_by_layer_type else next(iter(masks.values()))


def pixel_inputs(pictures: Sequence[Picture], config: Any, dtype: torch.dtype) -> dict[str, Tensor]:
    axis, keys = family_of(config).pixel_axis, pictures[0].tensors if pictures else ()
    joined = {key: torch.cat([picture.tensors[key] for picture in pictures], axis) for key in keys}
    return {key: tensor.to(dtype) if tensor.is_floating_point() else tensor for key, tensor in joined.items()}


def model_inputs(layout: Layout, config: Any, dtype: torch.dtype) -> ModelInputs:
    flex = uses_flex_attention(config)
    masks = {name: mask if flex else mask.dense(dtype) for name, mask in tree_masks(layout, config).items()}
    return ModelInputs(
        input_ids=layout.ids,
        labels=layout.labels,
        attention_mask=select_masks(masks, config),
        position_ids=layout.grid_positions if family_of(config).grid_positions else layout.positions,
        use_cache=False,
        **pixel_inputs(layout.pictures, config, dtype),
    )
