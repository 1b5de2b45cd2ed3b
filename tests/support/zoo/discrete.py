"""Models that turn an image into tokens of their own vocabulary, by a codebook."""

import transformers as hf

from .recipes import recipe
from .templates import stand_in, vicuna
from .vocabulary import tokenizer

CODES = 16
ENCODER = {"codebook_size": CODES, "base_channels": 32, "num_res_blocks": 1, "embed_dim": 4, "latent_channels": 4}
PIXELS = {"min_pixels": 256, "max_pixels": 1024}
NAMED = {
    "image_token": "<image>",
    "boi_token": "<|image_start|>",
    "eoi_token": "<|image_end|>",
    "image_wrapper_token": "<|image_token|>",
}
APERTUS_CHAT = stand_in(
    start="<s>",
    opening="'<|' ~ m.role ~ '_start|>'",
    image="<image>",
    closing="'<|' ~ m.role ~ '_end|>'",
    prompt="<|assistant_start|>",
)


@recipe("emu3", vicuna("<image>"))
def emu3():
    codes = [f"<|visual token {code:06}|>" for code in range(CODES)]
    words = tokenizer("</s>", ["<|extra_200|>", *codes], bos="<s>", add_bos=False, eof_token="<|extra_201|>", **NAMED)
    return hf.Emu3Processor(hf.Emu3ImageProcessor(**PIXELS), words), {
        "vq_config": {**ENCODER, "channel_multiplier": [1, 1, 1, 1]},
        "vocabulary_map": words.get_vocab(),
    }


@recipe("apertus1p5", APERTUS_CHAT)
def apertus1p5():
    """The codes of images, then those of sounds, follow the text's tokens in the vocabulary."""
    roles = "<|system_start|> <|system_end|> <|user_start|> <|user_end|> <|assistant_start|>"
    audio = {"audio_token": "<|audio|>", "boa_token": "<|audio_start|>", "eoa_token": "<|audio_end|>"}
    words = tokenizer("<|assistant_end|>", roles, bos="<s>", eol_token="<|image_row_end|>", **NAMED, **audio)
    images = hf.Apertus1p5ImageProcessor(size=PIXELS, spatial_factor=8)
    return hf.Apertus1p5Processor(images, hf.WavTokenizerFeatureExtractor(), words), {
        "text_config": {"vocab_size": len(words) + 2 * CODES, "output_vocab_size": len(words)},
        "vision_config": {**ENCODER, "channel_multiplier": [1, 1, 1, 1]},
        "audio_config": {"codebook_size": CODES, "codebook_dim": 32, "num_filters": 2},
        "image_token_offset": len(words),
        "audio_token_offset": len(words) + CODES,
    }
