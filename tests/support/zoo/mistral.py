"""Models with Pixtral's vision tower."""

import transformers as hf

from .recipes import recipe
from .templates import FromTrl
from .vocabulary import tokenizer

SPECIAL = """[INST] [/INST] [SYSTEM_PROMPT] [/SYSTEM_PROMPT] [MODEL_SETTINGS] [/MODEL_SETTINGS] [THINK] [/THINK]
    [AVAILABLE_TOOLS] [/AVAILABLE_TOOLS] [TOOL_CALLS] [ARGS] [TOOL_RESULTS] [/TOOL_RESULTS]
    [IMG] [IMG_BREAK] [IMG_END]"""


@recipe("mistral3", FromTrl("mistral_large_4"))  # Medium 3.5 adds a system prompt of over 1,000 tiny tokens
def mistral3():
    images = hf.PixtralImageProcessor(patch_size=8, size={"longest_edge": 64})
    processor = hf.PixtralProcessor(images, tokenizer("</s>", SPECIAL, bos="<s>"), patch_size=8, spatial_merge_size=2)
    return processor, {"vision_config": {"image_size": 64}}
