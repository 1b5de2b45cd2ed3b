"""Other models that cut an image into tiles."""

import transformers as hf

from .configs import SQUARE, layers
from .qwen import qwen_tokenizer
from .recipes import recipe
from .templates import chatml
from .vocabulary import tokenizer

INTERN_TOKENS = {"start_image_token": "<img>", "end_image_token": "</img>", "context_image_token": "<IMG_CONTEXT>"}


@recipe("internvl", chatml("<IMG_CONTEXT>\n"))
def internvl():
    words = qwen_tokenizer(video_token="<video>", **INTERN_TOKENS)
    images = hf.GotOcr2ImageProcessor(size=SQUARE, max_patches=2)
    processor = hf.InternVLProcessor(images, words, hf.InternVLVideoProcessor(), image_seq_length=4)
    return processor, {"vision_config": {"image_size": 32, "patch_size": 8}}


@recipe("qianfan_ocr", chatml("<image>\n"))
def qianfan_ocr():
    images = hf.GotOcr2ImageProcessor(size=SQUARE, max_patches=2)
    processor = hf.QianfanOCRProcessor(images, qwen_tokenizer(**INTERN_TOKENS), image_seq_length=4)
    return processor, {"vision_config": {"image_size": 32, "patch_size": 8}}


@recipe("ovis2", chatml("<image>\n"))
def ovis2():
    marks = ["<IMG_START>", "<IMG_GRID>", "<IMG_COL>", "<IMG_ROW>", "<IMG_END>"]
    words = qwen_tokenizer(" ".join(["<IMG_ATOM>", *marks]))
    images = hf.Ovis2ImageProcessor(size=SQUARE, crop_to_patches=True, max_patches=2)
    return hf.Ovis2Processor(images, words, image_seq_length=4), {
        "vision_config": {"hidden_stride": 2, "vocab_size": 16},
        "image_token_id": "<IMG_ATOM>",
        "visual_indicator_token_ids": words.convert_tokens_to_ids(marks),
    }


@recipe("aria", chatml("<fim_prefix><|img|><fim_suffix>"))
def aria():
    """Its image processor accepts only the released sizes, so the patches are large."""
    words = tokenizer("<|im_end|>", "<|im_start|> <fim_prefix> <fim_suffix>", image_token="<|img|>")
    processor = hf.AriaProcessor(hf.AriaImageProcessor(), words, size_conversion={980: 4})
    return processor, {
        "vision_config": {"image_size": 980, "patch_size": 70},
        "projector_patch_to_query_dict": {196: 4},
    }


@recipe("step3p7", chatml("<im_patch>"))
def step3p7():
    words = qwen_tokenizer("<im_patch> <im_start> <im_end> <patch_start> <patch_end> <patch_newline>")
    images = hf.Step3p7ImageProcessor(size={"height": 112, "width": 112}, patch_size=56)
    text = {**layers("sliding_attention", "full_attention"), "sliding_window": 12, "num_sliding_attention_heads": 4}
    rope = {kind: {"rope_type": "default", "rope_theta": 1e4} for kind in text["layer_types"]}
    return hf.Step3p7Processor(images, words), {
        "text_config": {**text, "rope_parameters": rope, "share_expert_dim": 16, "query_pre_attn_scalar": 16},
        "vision_config": {"image_size": 112, "patch_size": 14},
    }
