"""Large mixtures of experts whose attention is latent, or reads only the keys that an indexer picks."""

import transformers as hf

from .configs import mrope
from .qwen import PIXELS, qwen_images, qwen_tokenizer
from .recipes import recipe
from .templates import chatml, stand_in
from .vocabulary import tokenizer

LATENT = {"num_key_value_heads": 2}  # latent attention has a key for each head
KIMI_CHAT = stand_in(
    opening="'<|im_' ~ m.role ~ '|>' ~ m.role ~ '<|im_middle|>'",
    image="<|media_begin|>image<|media_content|><|media_pad|><|media_end|>\n",
    closing="'<|im_end|>'",
    prompt="<|im_assistant|>assistant<|im_middle|>",
)
MINIMAX_CHAT = stand_in(
    start="]~!b[",
    opening=r"']~b]' ~ m.role | replace('assistant', 'ai') ~ '\n'",
    image="]<]image[>[",
    closing=r"'[e~[\n'",
    prompt="]~b]ai\n",
)


@recipe("kimi_k25", KIMI_CHAT)
def kimi_k25():
    special = """<|im_system|> <|im_user|> <|im_assistant|> <|im_middle|>
        <|media_begin|> <|media_content|> <|media_pad|> <|media_end|> <|kimi_k25_video_placeholder|>"""
    images = hf.Kimi_K25ImageProcessor(patch_size=8, max_patches=48)
    return hf.Kimi_K25Processor(images, tokenizer("<|im_end|>", special), hf.Kimi_K25VideoProcessor()), {
        "text_config": {**LATENT, "head_dim": 8},
        "projection_hidden_size": 32,
        "vision_start_token_id": "<|media_begin|>",
        "vision_end_token_id": "<|media_end|>",
    }


@recipe("minimax_m3_vl", MINIMAX_CHAT)
def minimax_m3_vl():
    special = ["]~!b[", "]~b]", "]<]image[>[", "]<]video[>[", "]<]start of image[>[", "]<]end of image[>["]
    images = qwen_images(hf.MiniMaxM3VLImageProcessor)
    text = {
        "layer_types": None,
        "sparse_attention_config": {
            "sparse_attention_freq": [0, 1]
        },  # versions of transformers name the type differently
        "rotary_dim": 8,
        "shared_intermediate_size": 16,
        "index_n_heads": 1,
        "index_block_size": 4,
        "index_topk_blocks": 4,
    }
    processor = hf.MiniMaxM3VLProcessor(images, tokenizer("[e~[", special), hf.MiniMaxM3VLVideoProcessor())
    return processor, {"text_config": text, "merged_hidden_size": 128}


@recipe("hy_v4_vl", chatml("<|vision_start|><|image_pad|><|vision_end|>"))
def hy_v4_vl():
    images = qwen_images(hf.HYV4VLImageProcessor)
    return hf.HYV4VLProcessor(images, qwen_tokenizer(), hf.HYV4VLVideoProcessor()), {
        "text_config": {**LATENT, "head_dim": 8, "rope_parameters": mrope(2, 1, 1)},
        "vision_config": {"num_key_value_heads": 2, "max_image_size": 64},
    }


@recipe("dots3_note", chatml("<|img|><|imgpad|><|endofimg|>"))
def dots3_note():
    words = qwen_tokenizer("<|img|> <|imgpad|> <|endofimg|> <|audio_comp_pad|>")
    images = hf.Qwen2VLImageProcessor(patch_size=8, temporal_patch_size=1, size=PIXELS)
    processor = hf.Dots3NoteProcessor(images, words, hf.Qwen3VLVideoProcessor(), hf.Dots3NoteFeatureExtractor())
    text = {**LATENT, "head_dim": 32, "qk_nope_head_dim": 24, "shared_experts_intermediate_size": 16}
    return processor, {
        "text_config": {**text, "per_layer_config": {1: {"kv_lora_rank": 24}}},
        "vision_config": {"adapter_in_dim": 32, "adapter_out_dim": 32},
        "audio_config": {"downsample_hidden_size": 4, "adapter_input_size": 32, "adapter_out_dim": 32},
    }
