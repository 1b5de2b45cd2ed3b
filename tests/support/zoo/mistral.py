"""Models with Pixtral's vision tower."""

import transformers as hf

from .qwen import qwen_tokenizer
from .recipes import recipe
from .templates import FromTrl, chatml
from .vocabulary import tokenizer

SPECIAL = """[INST] [/INST] [SYSTEM_PROMPT] [/SYSTEM_PROMPT] [MODEL_SETTINGS] [/MODEL_SETTINGS] [THINK] [/THINK]
    [AVAILABLE_TOOLS] [/AVAILABLE_TOOLS] [TOOL_CALLS] [ARGS] [TOOL_RESULTS] [/TOOL_RESULTS]
    [IMG] [IMG_BREAK] [IMG_END]"""


def pixtral_images():
    return hf.PixtralImageProcessor(patch_size=8, size={"longest_edge": 64})


@recipe("mistral3", FromTrl("mistral_large_4"))  # Medium 3.5's template adds over 1,000 tokens of system prompt
def mistral3(**text):
    words = tokenizer("</s>", SPECIAL, bos="<s>")
    processor = hf.PixtralProcessor(pixtral_images(), words, patch_size=8, spatial_merge_size=2)
    return processor, {"text_config": text, "vision_config": {"image_size": 64}}


@recipe("mistral_large4", FromTrl("mistral_large_4_v2"))
def mistral_large4():
    return mistral3(num_key_value_heads=2)


@recipe("lighton_ocr", chatml("<|image_pad|>"))
def lighton_ocr():
    named = {"image_token": "<|image_pad|>", "image_break_token": "<|vision_pad|>", "image_end_token": "<|vision_end|>"}
    processor = hf.LightOnOcrProcessor(pixtral_images(), qwen_tokenizer(**named), patch_size=8)
    return processor, {"vision_config": {"image_size": 64}}
