"""Z.ai's models."""

import transformers as hf

from .configs import mrope
from .recipes import recipe
from .templates import FromTrl, stand_in
from .vocabulary import tokenizer

SPECIAL = """[gMASK] <sop> <|system|> <|user|> <|assistant|> <|observation|> <|image|> <|video|>
    <|begin_of_image|> <|end_of_image|> <|begin_of_video|> <|end_of_video|>"""
ADDED = "<think> </think> <tool_call> </tool_call> <tool_response> </tool_response>"
MARKS = {
    "image_start_token_id": "<|begin_of_image|>",
    "image_end_token_id": "<|end_of_image|>",
    "video_start_token_id": "<|begin_of_video|>",
    "video_end_token_id": "<|end_of_video|>",
}
# No token closes a turn: the next role's token ends it.
CHAT = stand_in(
    start="[gMASK]<sop>",
    opening=r"'<|' ~ m.role ~ '|>\n'",
    image="<|begin_of_image|><|image|><|end_of_image|>",
    closing="''",
    prompt="<|assistant|>\n",
)
PIXELS = {"shortest_edge": 512, "longest_edge": 8192}  # they count both frames of a temporal patch
HALF_ROTARY = {"text_config": {"rope_parameters": mrope(2, 1, 1, partial_rotary_factor=0.5)}, **MARKS}


def glm_tokenizer():
    return tokenizer("<|endoftext|>", SPECIAL, added=ADDED)


@recipe("glm4v_moe", CHAT)
@recipe("glm4v", CHAT)
def glm4v():
    images = hf.Glm4vImageProcessor(patch_size=8, size=PIXELS)
    return hf.Glm4vProcessor(images, glm_tokenizer(), hf.Glm4vVideoProcessor()), HALF_ROTARY


@recipe("glm46v", CHAT)
def glm46v():
    images = hf.Glm46VImageProcessor(patch_size=8, size=PIXELS)
    return hf.Glm46VProcessor(images, glm_tokenizer(), hf.Glm46VVideoProcessor()), HALF_ROTARY


@recipe("glmga", CHAT)
def glmga():
    images = hf.GlmgaImageProcessor(patch_size=8, size=PIXELS)
    return hf.Glm46VProcessor(images, glm_tokenizer(), hf.GlmgaVideoProcessor()), HALF_ROTARY


@recipe("glm_ocr", CHAT)
def glm_ocr():
    processor, _ = glm46v()
    return processor, {"text_config": {"rope_parameters": mrope(4, 2, 2)}, **MARKS}


@recipe("glm5_next", FromTrl("glm5_3_flash"))
def glm5_next():
    images = hf.Glm5NextImageProcessor(patch_size=8, min_image_tokens=1, max_image_tokens=16)
    return hf.Glm5NextProcessor(images, glm_tokenizer(), hf.Glm5NextVideoProcessor()), {
        "text_config": {"num_hidden_layers": 3, "num_key_value_heads": 2, "index_kpool": 4},
        "vision_config": {"projection_intermediate_size": 48},
        **MARKS,
    }
