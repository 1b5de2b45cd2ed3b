"""Ai2's models."""

import transformers as hf

from .configs import SQUARE
from .qwen import qwen_tokenizer
from .recipes import recipe
from .templates import chatml

NAMED = {
    "image_token": "<|image|>",
    "video_token": "<|video|>",
    "image_patch_token": "<im_patch>",
    "image_col_token": "<im_col>",
    "image_start_token": "<im_start>",
    "image_end_token": "<im_end>",
    "low_res_image_start_token": "<low_res_im_start>",
    "image_low_res_token": "<im_low>",
    "frame_start_token": "<frame_start>",
    "frame_end_token": "<frame_end>",
}
POINTING = {  # the config's field, and the tokenizer's name for the token
    "point_patch_id": "point_patch",
    "point_subpatch_id": "point_subpatch",
    "point_loc_id": "point_location",
    "seg_mask_id": "segmentation_mask",
    "center_patch_id": "center_patch",
}


def molmo(processor_class, videos, words):
    images = hf.Molmo2ImageProcessor(size=SQUARE, patch_size=8, max_crops=2, overlap_margins=[1, 1])
    return processor_class(images, videos, words), {
        "vision_config": {"image_size": [32, 32]},
        "adapter_config": {"vision_feature_layer": [1, 0]},
        "image_patch_id": words.image_patch_token_id,
    }


@recipe("molmo2", chatml("<|image|>"))
def molmo2():
    return molmo(hf.Molmo2Processor, hf.Molmo2VideoProcessor(), qwen_tokenizer(**NAMED))


@recipe("molmo3", chatml("<|image|>"))
def molmo3():
    words = qwen_tokenizer(**NAMED, **{f"{name}_token": f"<{name}>" for name in POINTING.values()})
    processor, settings = molmo(hf.Molmo3Processor, hf.Molmo3VideoProcessor(), words)
    ids = {field: getattr(words, f"{name}_token_id") for field, name in POINTING.items()}
    ids["image_low_res_id"] = words.image_low_res_token_id
    heads = {"point_query_dims": [16, 16, 16], "subpatch_hidden_size": 16, "patch_position_embedding_size": 16}
    return processor, settings | ids | heads
