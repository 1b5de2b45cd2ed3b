"""A layout as a model's inputs: attention masks, positions and pixels."""

from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor
from torch.nn.attention.flex_attention import BlockMask, create_block_mask

from vitkit.models.families import attention_windows, family_of, uses_flex_attention
from vitkit.models.layout import Layout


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
        """Additive, because eager attention silently misreads a boolean mask."""
        rows, length = self.reach.shape
        tokens = torch.arange(length)
        visible = self.sees(torch.arange(rows)[:, None, None], None, tokens[:, None], tokens)
        return torch.full(visible.shape, torch.finfo(dtype).min, dtype=dtype).masked_fill_(visible, 0)[:, None]

    def to(self, device: torch.device | str, **_: Any) -> BlockMask:
        """A block mask cannot be moved, and a loader's worker must not touch the GPU, so it is built on arrival."""
        runs = None if self.image_runs is None else self.image_runs.to(device)
        moved = replace(self, reach=self.reach.to(device), positions=self.positions.to(device), image_runs=runs)
        rows, length = self.reach.shape

        def sees(row: Tensor, head: Tensor, query: Tensor, key: Tensor) -> Tensor:
            # The last block runs past the row's end.
            return moved.sees(row, head, query.clamp(max=length - 1), key.clamp(max=length - 1))

        return create_block_mask(sees, rows, None, length, length, device=device)


def model_inputs(layout: Layout, config: Any, dtype: torch.dtype) -> ModelInputs:
    family, flex = family_of(config), uses_flex_attention(config)
    runs = layout.image_runs if family.bidirectional_images else None
    masks: dict[str, Any] = {}
    for layer_type, window in attention_windows(config).items():
        mask = TreeMask(layout.reach, layout.positions, runs, window)
        masks[layer_type] = mask if flex else mask.dense(dtype)
    inputs = ModelInputs(
        input_ids=layout.ids,
        labels=layout.labels,
        attention_mask=masks if family.mask_by_layer_type else masks.popitem()[1],
        position_ids=layout.grid_positions if family.grid_positions else layout.positions,
        use_cache=False,
    )
    for key in layout.pictures[0].tensors if layout.pictures else ():
        joined = torch.cat([picture.tensors[key] for picture in layout.pictures], family.pixel_axis)
        inputs[key] = joined.to(dtype) if joined.is_floating_point() else joined
    return inputs
