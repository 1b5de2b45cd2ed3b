"""Z.ai's models."""

import transformers as hf

from .configs import mrope
from .recipes import recipe
from .templates import stand_in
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


@recipe("glm4v", CHAT)
def glm4v():
    words = tokenizer("<|endoftext|>", SPECIAL, added=ADDED)
    images = hf.Glm4vImageProcessor(patch_size=8, size={"shortest_edge": 512, "longest_edge": 8192})
    processor = hf.Glm4vProcessor(images, words, hf.Glm4vVideoProcessor())
    return processor, {"text_config": {"rope_parameters": mrope(2, 1, 1, partial_rotary_factor=0.5)}, **MARKS}
