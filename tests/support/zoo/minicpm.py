"""OpenBMB's models, on Qwen3.5's backbone."""

import transformers as hf

from .qwen import HYBRID, qwen_tokenizer
from .recipes import recipe
from .templates import FromTrl

NAMED = {
    "image_token": "<|image_pad|>",
    "video_token": "<|video_pad|>",
    "image_start_token": "<image>",
    "image_end_token": "</image>",
    "slice_start_token": "<slice>",
    "slice_end_token": "</slice>",
    "image_id_start_token": "<image_id>",
    "image_id_end_token": "</image_id>",
}
SLICES = {"patch_size": 4, "scale_resolution": 48, "max_slice_nums": 2}
SETTINGS = {"text_config": HYBRID, "vision_config": {"patch_size": 4}, "patch_size": 4, "insert_layer_id": 0}


@recipe("minicpmv4_6", FromTrl("minicpmv4_7"))
def minicpmv4_6():
    images = hf.MiniCPMV4_6ImageProcessor(**SLICES)
    return hf.MiniCPMV4_6Processor(images, hf.MiniCPMV4_6VideoProcessor(), qwen_tokenizer(**NAMED)), SETTINGS


@recipe("minicpmv4_7", FromTrl("minicpmv4_7"))
def minicpmv4_7():
    words = qwen_tokenizer(**NAMED)
    processor = hf.MiniCPMV4_7Processor(hf.MiniCPMV4_6ImageProcessor(**SLICES), hf.MiniCPMV4_6VideoProcessor(), words)
    marks = ("image_start", "image_end", "slice_start", "slice_end")
    ids = {f"{mark}_id": getattr(words, f"{mark}_token_id") for mark in marks}
    return processor, {**SETTINGS, **ids, "newline_id": words.encode("\n")[0]}


@recipe("minicpm_ocr", FromTrl("minicpmv4_7"))
def minicpm_ocr():
    images = hf.MiniCPMOcrImageProcessor(**SLICES | {"scale_resolution": 32})
    return hf.MiniCPMOcrProcessor(images, hf.MiniCPMOcrVideoProcessor(), qwen_tokenizer(**NAMED)), SETTINGS
