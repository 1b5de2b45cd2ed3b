"""Hugging Face's models."""

import transformers as hf

from .recipes import recipe
from .templates import FromTrl
from .vocabulary import tokenizer

TILES = " ".join(f"<row_{row}_col_{column}>" for row in (1, 2) for column in (1, 2))
NAMED = {
    "image_token": "<image>",
    "fake_image_token": "<fake_token_around_image>",
    "global_image_token": "<global-img>",
}
SIZES = {"size": {"longest_edge": 64}, "max_image_size": {"longest_edge": 32}}


@recipe("idefics3", FromTrl("idefics3"))
def idefics3():
    words = tokenizer("<end_of_utterance>", TILES, bos="<|begin_of_text|>", **NAMED)
    return hf.Idefics3Processor(hf.Idefics3ImageProcessor(**SIZES), words, image_seq_len=4), {}


@recipe("smolvlm", FromTrl("smolvlm"))
def smolvlm():
    words = tokenizer("<end_of_utterance>", f"<video> {TILES}", bos="<|im_start|>", add_bos=False, **NAMED)
    images = hf.SmolVLMImageProcessor(**SIZES)
    return hf.SmolVLMProcessor(images, words, hf.SmolVLMVideoProcessor(), image_seq_len=4), {}
