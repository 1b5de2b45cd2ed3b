"""Cohere's models."""

import transformers as hf

from .configs import SQUARE, layers, mrope
from .qwen import qwen_images
from .recipes import recipe
from .templates import stand_in
from .vocabulary import tokenizer

ROLES = "<|START_OF_TURN_TOKEN|> <|SYSTEM_TOKEN|> <|USER_TOKEN|> <|CHATBOT_TOKEN|>"
TEXT = {"logit_scale": 0.5}  # the released scale would hide small changes


def chat(image):
    return stand_in(
        start="<BOS_TOKEN>",
        opening="'<|START_OF_TURN_TOKEN|><|' ~ m.role | replace('assistant', 'chatbot') | upper ~ '_TOKEN|>'",
        image=image,
        closing="'<|END_OF_TURN_TOKEN|>'",
        prompt="<|START_OF_TURN_TOKEN|><|CHATBOT_TOKEN|>",
    )


def cohere_tokenizer(special="", **named):
    return tokenizer("<|END_OF_TURN_TOKEN|>", f"{ROLES} {special}", bos="<BOS_TOKEN>", **named)


@recipe("aya_vision", chat("<image>"))
def aya_vision():
    words = cohere_tokenizer("<|START_OF_IMG|> <|END_OF_IMG|> <|IMG_PATCH|> <|IMG_LINE_BREAK|>")
    images = hf.GotOcr2ImageProcessor(size=SQUARE, max_patches=2)
    processor = hf.AyaVisionProcessor(images, words, patch_size=16, img_size=32)
    return processor, {"text_config": TEXT, "image_token_index": "<|IMG_PATCH|>"}


@recipe("cohere2_vision", chat("<|IMG_PATCH|>"))
def cohere2_vision():
    words = cohere_tokenizer(
        image_token="<|IMG_PATCH|>",
        boi_token="<|START_OF_IMG|>",
        eoi_token="<|END_OF_IMG|>",
        img_line_break_token="<|IMG_LINE_BREAK|>",
    )
    images = hf.Cohere2VisionImageProcessor(size=SQUARE, max_patches=2, patch_size=2)
    return hf.Cohere2VisionProcessor(images, words), {"text_config": TEXT, "alignment_intermediate_size": 48}


@recipe("cohere_compass", chat("<|VISION_START|><|IMAGE_PAD|><|VISION_END|>"))
def cohere_compass():
    words = cohere_tokenizer("<|VISION_START|> <|VISION_END|> <|IMAGE_PAD|> <|VIDEO_PAD|>")
    images = qwen_images(hf.CohereCompassImageProcessor)
    rope = {"sliding_attention": mrope(4, 2, 2), "full_attention": None}
    return hf.CohereCompassProcessor(images, words, hf.CohereCompassVideoProcessor()), {
        "text_config": {**TEXT, **layers("sliding_attention", "full_attention"), "rope_parameters": rope},
        "vision_config": {"deepstack_visual_indexes": [0]},
    }
