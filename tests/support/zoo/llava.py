"""LLaVA and its descendants."""

import transformers as hf

from .configs import SQUARE
from .qwen import qwen_tokenizer
from .recipes import recipe
from .templates import chatml, vicuna
from .vocabulary import sentencepiece_like, tokenizer

CLIP = {"size": {"shortest_edge": 32}, "crop_size": SQUARE}
GRIDS = {"image_grid_pinpoints": [[32, 32], [32, 64], [64, 32], [64, 64]]}


def llama_tokenizer(**named):
    return tokenizer("</s>", bos="<s>", kind=sentencepiece_like, image_token="<image>", **named)


@recipe("llava", vicuna("<image>\n"))
def llava():
    images = hf.CLIPImageProcessor(**CLIP)
    processor = hf.LlavaProcessor(images, llama_tokenizer(), 8, "default", num_additional_image_tokens=1)
    return processor, {"text_config": {"model_type": "mistral", "sliding_window": 24}}


@recipe("llava_onevision", chatml("<image>\n"))
def llava_onevision():
    images = hf.LlavaOnevisionImageProcessor(size=SQUARE, **GRIDS)
    words = qwen_tokenizer(image_token="<image>", video_token="<video>")
    processor = hf.LlavaOnevisionProcessor(images, words, hf.LlavaOnevisionVideoProcessor(), 4, "full")
    return processor, {"vision_config": {"patch_size": 16}, **GRIDS}
