"""Qwen's models."""

import transformers as hf

from .configs import mrope
from .recipes import recipe
from .templates import FromTrl
from .vocabulary import tokenizer

PIXELS = {"shortest_edge": 256, "longest_edge": 4096}  # bounds on the area: 1 to 16 tokens of 16 × 16 pixels
SPECIAL = """<|im_start|> <|endoftext|> <|vision_start|> <|vision_end|> <|image_pad|> <|video_pad|>
    <|box_start|> <|box_end|> <|object_ref_start|> <|object_ref_end|>"""
ADDED = "<think> </think> <tool_call> </tool_call> <tool_response> </tool_response>"
VISION_MARKS = {"vision_start_token_id": "<|vision_start|>", "vision_end_token_id": "<|vision_end|>"}
OMNI_TOKENS = {
    "image_token": "<|image_pad|>",
    "video_token": "<|video_pad|>",
    "audio_token": "<|audio_pad|>",
    "vision_bos_token": "<|vision_start|>",
    "vision_eos_token": "<|vision_end|>",
    "audio_bos_token": "<|audio_start|>",
    "audio_eos_token": "<|audio_end|>",
}
WINDOWED_VISION = {"window_size": 32, "fullatt_block_indexes": [1]}
HYBRID = {"num_hidden_layers": 3, "rope_parameters": mrope(2, 1, 1, mrope_interleaved=True, partial_rotary_factor=0.5)}


def qwen_tokenizer(special="", **named):
    return tokenizer("<|im_end|>", f"{SPECIAL} {special}", added=ADDED, **named)


def qwen_images(image_processor=None):
    return (image_processor or hf.Qwen2VLImageProcessor)(patch_size=8, size=PIXELS)


def qwen2(processor_class, **vision):
    processor = processor_class(qwen_images(), qwen_tokenizer(), hf.Qwen2VLVideoProcessor())
    return processor, {"text_config": {"rope_parameters": mrope(4, 2, 2)}, "vision_config": vision, **VISION_MARKS}


def qwen3(text, **vision):
    processor = hf.Qwen3VLProcessor(qwen_images(), qwen_tokenizer(), hf.Qwen3VLVideoProcessor())
    return processor, {"text_config": text, "vision_config": vision}


@recipe("qwen2_vl", FromTrl("qwen2_5_vl"))
def qwen2_vl():
    return qwen2(hf.Qwen2VLProcessor)


@recipe("qwen2_5_vl", FromTrl("qwen2_5_vl"))
def qwen2_5_vl():
    return qwen2(hf.Qwen2_5_VLProcessor, **WINDOWED_VISION)


@recipe("cosmos3_omni", FromTrl("qwen3_vl"))
@recipe("qwen3_vl_moe", FromTrl("qwen3_vl"))
@recipe("qwen3_vl", FromTrl("qwen3_vl"))
def qwen3_vl():
    return qwen3({"rope_parameters": mrope(4, 2, 2, mrope_interleaved=True)}, deepstack_visual_indexes=[0])


@recipe("qwen3_5_moe", FromTrl("qwen3_6"))
@recipe("qwen3_5", FromTrl("qwen3_5_think"))
def qwen3_5():
    return qwen3(HYBRID)


@recipe("qwen4", FromTrl("qwen3_8"))
def qwen4(**text):
    """Each query of an indexed layer reads the best four blocks of four tokens."""
    indexer = {"indexer_n_heads": 24, "indexer_kv_heads": 1, "indexer_head_dim": 16}
    return qwen3({**HYBRID, **indexer, "indexer_budget": 16, "indexer_compress_ratio": 4, "hc_lowrank": 8, **text})


@recipe("qwen4_exp", FromTrl("qwen3_8"))
@recipe("qwen4_moe", FromTrl("qwen3_8"))
def qwen4_moe():
    ngrams = {"heads_per_ngram": 2, "ngram_vocab_size_base": 200, "split_ngram_parts": 2}
    return qwen4(ple_layer_ids=[1], ple_embed_dim=32, number_of_conv_states=3, **ngrams)


def omni(processor_class, rope, vision, **audio):
    words = qwen_tokenizer(**OMNI_TOKENS)
    processor = processor_class(qwen_images(), hf.Qwen2VLVideoProcessor(), hf.WhisperFeatureExtractor(), words)
    audio |= {"d_model": 16, "encoder_layers": 1, "encoder_attention_heads": 2, "encoder_ffn_dim": 16, "output_dim": 32}
    return processor, {
        "text_config": {"rope_parameters": rope},
        "vision_config": vision,
        "audio_config": audio,
        "audio_start_token_id": words.audio_bos_token,
        "vision_start_token_id": words.vision_bos_token_id,
    }


@recipe("qwen2_5_omni_thinker", FromTrl("qwen2_5_vl"))
def qwen2_5_omni_thinker():
    return omni(hf.Qwen2_5OmniProcessor, mrope(4, 2, 2), WINDOWED_VISION)


@recipe("qwen3_omni_moe_thinker", FromTrl("qwen3_vl"))
def qwen3_omni_moe_thinker():
    rope = mrope(4, 2, 2, mrope_interleaved=True)
    return omni(hf.Qwen3OmniMoeProcessor, rope, {"deepstack_visual_indexes": [0]}, downsample_hidden_size=4)
