"""Other models that cut an image into tiles."""

import transformers as hf

from .configs import SQUARE
from .qwen import qwen_tokenizer
from .recipes import recipe
from .templates import FromTrl, chatml
from .vocabulary import tokenizer


@recipe("internvl", chatml("<IMG_CONTEXT>\n"))
def internvl():
    named = {"start_image_token": "<img>", "end_image_token": "</img>", "context_image_token": "<IMG_CONTEXT>"}
    words = qwen_tokenizer(video_token="<video>", **named)
    images = hf.GotOcr2ImageProcessor(size=SQUARE, max_patches=2)
    processor = hf.InternVLProcessor(images, words, hf.InternVLVideoProcessor(), image_seq_length=4)
    return processor, {"vision_config": {"image_size": 32, "patch_size": 8}}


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
        "text_config": {
            "num_hidden_layers": 3,
            "layer_types": ["conv", "full_attention", "conv"],
            "full_attn_idxs": [1],
        },
        "vision_config": {"num_patches": 16, "vision_use_head": False},
    }
