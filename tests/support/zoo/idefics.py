"""Idefics and its descendants."""

import transformers as hf

from .configs import SQUARE
from .recipes import recipe
from .templates import FromTrl, stand_in
from .vocabulary import sentencepiece_like, tokenizer

TILES = " ".join(f"<row_{row}_col_{column}>" for row in (1, 2) for column in (1, 2))
NAMED = {
    "image_token": "<image>",
    "fake_image_token": "<fake_token_around_image>",
    "global_image_token": "<global-img>",
}
SIZES = {"size": {"longest_edge": 64}, "max_image_size": {"longest_edge": 32}}
GRANITE_CHAT = stand_in(
    opening="'<|start_of_role|>' ~ m.role ~ '<|end_of_role|>'",
    image="<image>",
    closing=r"'<|end_of_text|>\n'",
    prompt="<|start_of_role|>assistant<|end_of_role|>",
)


@recipe("idefics2", FromTrl("idefics2"))
def idefics2():
    special = "<image> <fake_token_around_image> <end_of_utterance>"
    words = tokenizer("</s>", special, bos="<s>", kind=sentencepiece_like)
    images = hf.Idefics2ImageProcessor(size={"shortest_edge": 16, "longest_edge": 32})
    resampler = {"resampler_n_latents": 4, "resampler_depth": 1, "resampler_n_heads": 2, "resampler_head_dim": 16}
    return hf.Idefics2Processor(images, words, image_seq_len=4), {
        "text_config": {"sliding_window": None},
        "perceiver_config": resampler,
    }


@recipe("idefics3", FromTrl("idefics3"))
def idefics3():
    words = tokenizer("<end_of_utterance>", TILES, bos="<|begin_of_text|>", **NAMED)
    return hf.Idefics3Processor(hf.Idefics3ImageProcessor(**SIZES), words, image_seq_len=4), {}


@recipe("smolvlm", FromTrl("smolvlm"))
def smolvlm():
    words = tokenizer("<end_of_utterance>", f"<video> {TILES}", bos="<|im_start|>", add_bos=False, **NAMED)
    images = hf.SmolVLMImageProcessor(**SIZES)
    return hf.SmolVLMProcessor(images, words, hf.SmolVLMVideoProcessor(), image_seq_len=4), {}


@recipe("granite_docling", GRANITE_CHAT)
def granite_docling():
    words = tokenizer("<|end_of_text|>", f"<|start_of_role|> <|end_of_role|> {TILES}", **NAMED)
    images = hf.GraniteDoclingImageProcessor(size=SQUARE, max_patches=2)
    return hf.GraniteDoclingProcessor(images, words, image_seq_len=4), {
        "text_config": {"attention_multiplier": 0.25, "embedding_multiplier": 2.0},
        "vision_config": {"patch_size": 4, "deepstack_visual_indexes": [0]},
    }
