"""Google's models."""

import transformers as hf

from .configs import SQUARE
from .recipes import recipe
from .templates import FromTrl
from .vocabulary import tokenizer


@recipe("gemma3", FromTrl("gemma3"))
def gemma3():
    named = {"image_token": "<image_soft_token>", "boi_token": "<start_of_image>", "eoi_token": "<end_of_image>"}
    words = tokenizer("<end_of_turn>", "<start_of_turn>", bos="<bos>", **named)
    processor = hf.Gemma3Processor(hf.Gemma3ImageProcessor(size=SQUARE), words, image_seq_length=4)
    return processor, {
        "mm_tokens_per_image": 4,
        "image_token_index": words.image_token,
        "text_config": {"query_pre_attn_scalar": 16},
    }


def gemma4_tokenizer():
    special = """<|turn> <|channel> <channel|> <|think|> <|video|>
        <|tool> <tool|> <|tool_call> <tool_call|> <|tool_response> <tool_response|> <|"|>"""
    images = {"image_token": "<|image|>", "boi_token": "<|image>", "eoi_token": "<image|>"}
    audio = {"audio_token": "<|audio|>", "boa_token": "<|audio>", "eoa_token": "<audio|>"}
    return tokenizer("<turn|>", special, bos="<bos>", add_bos=False, **images, **audio)


@recipe("gemma4", FromTrl("gemma4_v5"))
def gemma4():
    """It joins the per-layer inputs and shared keys of the small checkpoints with the experts of the large ones."""
    images = hf.Gemma4ImageProcessor(patch_size=4, pooling_kernel_size=2, max_soft_tokens=70)
    words = gemma4_tokenizer()
    processor = hf.Gemma4Processor(hf.Gemma4AudioFeatureExtractor(), images, words, hf.Gemma4VideoProcessor())
    text = {
        "num_hidden_layers": 4,
        "num_kv_shared_layers": 2,
        "global_head_dim": 32,
        "use_bidirectional_attention": "vision",
        "hidden_size_per_layer_input": 8,
        "enable_moe_block": True,
        "num_experts": 4,
        "top_k_experts": 2,
        "moe_intermediate_size": 16,
        "final_logit_softcapping": 30.0,
    }
    vision = {"patch_size": 4, "pooling_kernel_size": 2, "position_embedding_size": 160}
    return processor, {"text_config": text, "vision_config": vision}


@recipe("gemma4_unified", FromTrl("gemma4_v10"))
def gemma4_unified():
    """It has no vision tower: patches are projected straight into the language model."""
    patches = {"patch_size": 4, "pooling_kernel_size": 2}
    processor = hf.Gemma4UnifiedProcessor(
        hf.Gemma4UnifiedAudioFeatureExtractor(),
        hf.Gemma4UnifiedImageProcessor(max_soft_tokens=70, **patches),
        gemma4_tokenizer(),
        hf.Gemma4UnifiedVideoProcessor(),
    )
    return processor, {
        "text_config": {"global_head_dim": 32, "attention_k_eq_v": True},
        "vision_config": {"mm_embed_dim": 32, "output_proj_dims": 32, "mm_posemb_size": 160, **patches},
    }
