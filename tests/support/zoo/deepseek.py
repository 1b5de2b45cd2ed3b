"""DeepSeek's models."""

import transformers as hf

from .configs import SQUARE
from .recipes import recipe
from .templates import stand_in
from .vocabulary import tokenizer

CHAT = stand_in(
    opening="m.role | capitalize ~ ': '",
    image="<image_placeholder>",
    closing=r"'<|end_of_sentence|>' if m.role == 'assistant' else '\n\n'",
    prompt="Assistant:",
)
SAM = {"output_channels": 16, "mlp_dim": 48, "window_size": 2, "global_attn_indexes": [1]}
OCR_SAM = {**SAM, "patch_size": 16, "downsample_channels": [16, 32]}


def deepseek_tokenizer(**named):
    return tokenizer("<|end_of_sentence|>", bos="<|begin_of_sentence|>", image_token="<image_placeholder>", **named)


@recipe("deepseek_vl", CHAT)
def deepseek_vl():
    images = hf.DeepseekVLImageProcessor(size=SQUARE)
    processor = hf.DeepseekVLProcessor(images, deepseek_tokenizer(), num_image_tokens=4)
    return processor, {"vision_config": {"patch_size": 16}}


@recipe("deepseek_vl_hybrid", CHAT)
def deepseek_vl_hybrid():
    images = hf.DeepseekVLHybridImageProcessor(size=SQUARE, high_res_size={"height": 64, "width": 64})
    return hf.DeepseekVLHybridProcessor(images, deepseek_tokenizer(), num_image_tokens=4), {
        "vision_config": {"patch_size": 16},
        "high_res_vision_config": {**SAM, "image_size": 64},
    }


@recipe("janus", CHAT)
def janus():
    words = deepseek_tokenizer(boi_token="<begin_of_image>", eoi_token="<end_of_image>")
    generator = {"num_embeddings": 16, "latent_channels": 32, "base_channels": 32, "image_token_embed_dim": 32}
    return hf.JanusProcessor(hf.JanusImageProcessor(size=SQUARE), words, num_image_tokens=4), {
        "vision_config": {"patch_size": 16, "num_image_tokens": 4},
        "vq_config": {**generator, "channel_multiplier": [1], "num_res_blocks": 1},
    }


@recipe("deepseek_ocr2", CHAT)
def deepseek_ocr2():
    """Its vision tower always returns 144 tokens a view, so the processor's patch size is set to count as many."""
    images = hf.DeepseekOcr2ImageProcessor(size={"height": 192, "width": 192}, tile_size=192)
    return hf.DeepseekOcr2Processor(images, deepseek_tokenizer(), patch_size=4), {
        "text_config": {"num_experts_per_tok": 2, "mlp_layer_types": ["dense", "sparse"]},
        "vision_config": {"sam_config": {**OCR_SAM, "image_size": 192}},
    }


@recipe("unlimited_ocr", CHAT)
def unlimited_ocr():
    images = hf.UnlimitedOcrImageProcessor(size={"height": 128, "width": 128}, tile_size=64, max_patches=2)
    processor = hf.UnlimitedOcrProcessor(images, deepseek_tokenizer())
    return processor, {"vision_config": {"sam_config": {**OCR_SAM, "image_size": 128}}}
