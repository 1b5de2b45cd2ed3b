"""Liquid AI's models, which mix convolutions with attention."""

import transformers as hf

from .configs import layers
from .qwen import ADDED, qwen_images
from .recipes import recipe
from .templates import FromTrl
from .vocabulary import tokenizer


@recipe("lfm2_vl", FromTrl("lfm2_2_5_vl"))
def lfm2_vl():
    tiles = " ".join(f"<|img_row_{row}_col_{column}|>" for row in range(1, 5) for column in range(1, 5))
    special = f"<|im_start|> <image> <|image_start|> <|image_end|> <|img_thumbnail|> {tiles}"
    added = "<think> </think> <|tool_call_start|> <|tool_call_end|>"
    words = tokenizer("<|im_end|>", special, added=added, bos="<|startoftext|>")
    images = hf.Lfm2VlImageProcessor(
        encoder_patch_size=8,
        tile_size=32,
        max_tiles=4,
        min_image_tokens=2,
        max_image_tokens=6,
        max_pixels_tolerance=1.5,
    )
    return hf.Lfm2VlProcessor(images, words), {
        "text_config": {**layers("conv", "full_attention", "conv"), "full_attn_idxs": [1], "block_multiple_of": 16},
        "vision_config": {"vision_use_head": False},
    }


@recipe("lfm3_vl", FromTrl("lfm3"))
def lfm3_vl():
    special = "<|im_start|> <|vision_start|> <|vision_end|>"
    named = {"image_token": "<|image|>", "video_token": "<|video|>"}
    words = tokenizer("<|im_end|>", special, added=ADDED, bos="<|startoftext|>", **named)
    processor = hf.Lfm3VlProcessor(qwen_images(), words, hf.Qwen3VLVideoProcessor())
    return processor, {"text_config": {"num_hidden_layers": 4}}
