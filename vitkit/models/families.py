"""What sets each family of models apart. A model that is not listed is refused: its masks would be a guess."""

from dataclasses import dataclass
from typing import Any

from vitkit.runtime.errors import VitkitError


@dataclass(frozen=True)
class Family:
    pixel_keys: tuple[str, ...] = ("pixel_values",)
    """The processor's outputs that the model needs."""
    pixel_axis: int = 0
    """The axis along which those of several images are joined."""
    grid_positions: bool = False
    """M-RoPE: an image's tokens are numbered by frame, row and column."""
    bidirectional_images: bool = False
    """The tokens of one image all see each other."""
    mask_by_layer_type: bool = False
    """The model takes one mask for its full layers and one for its sliding layers."""
    flex_attention: bool = True


_IDEFICS = Family(pixel_keys=("pixel_values", "pixel_attention_mask"), pixel_axis=1)
_QWEN = Family(pixel_keys=("pixel_values", "image_grid_thw"), grid_positions=True, flex_attention=False)

FAMILIES = {
    "llava": Family(),
    "internvl": Family(),
    "idefics3": _IDEFICS,
    "smolvlm": _IDEFICS,
    "qwen2_vl": _QWEN,
    "qwen2_5_vl": _QWEN,
    "qwen3_vl": _QWEN,
    "gemma3": Family(bidirectional_images=True, mask_by_layer_type=True),
}


def family_of(config: Any) -> Family:
    if config.model_type not in FAMILIES:
        raise VitkitError(f"vitkit has no tree layout for {config.model_type!r} models; it knows {', '.join(FAMILIES)}")
    if getattr(getattr(config, "vision_config", None), "model_type", "") == "pixtral":
        raise VitkitError("vitkit has no tree layout for Pixtral's vision tower")
    return FAMILIES[config.model_type]


def attention_windows(config: Any) -> dict[str, int | None]:
    """The sliding window, if any, of each type of layer in the language model."""
    text = config.get_text_config()
    window = getattr(text, "sliding_window", None) if getattr(text, "use_sliding_window", True) else None
    types = set(getattr(text, "layer_types", None) or ["sliding_attention" if window else "full_attention"])
    windows = {"full_attention": None, "sliding_attention": window}
    if other := types.difference(windows):
        raise VitkitError(f"{min(other)} layers ignore a tree mask, so turns would see their siblings")
    if family_of(config).mask_by_layer_type:
        return windows
    if len(types) > 1:
        raise VitkitError(f"this {config.model_type} model mixes full and sliding layers, but takes only one mask")
    return {name: windows[name] for name in types}


def uses_flex_attention(config: Any) -> bool:
    """Refuses every attention implementation that would not apply a tree mask."""
    implementation = config.get_text_config()._attn_implementation or "sdpa"
    if implementation in ("sdpa", "eager") or (implementation == "flex_attention" and family_of(config).flex_attention):
        return bool(implementation == "flex_attention")
    raise VitkitError(
        f"{implementation} cannot apply a tree mask in a {config.model_type} model, so turns would see their "
        'siblings; load the model with attn_implementation="sdpa"'
    )
