"""Meta's models."""

import transformers as hf

from .configs import SQUARE
from .recipes import recipe
from .templates import FromTrl, stand_in
from .vocabulary import tokenizer

MUSE_SPECIAL = """<|start|> <|message|> <|eom|> <|patch|> <|image_start|> <|image_end|>
    <|video|> <|vid_start|> <|vid_end|> <|vid_frame_separator|>"""


def llama_chat(header_start, header_end, end):
    return stand_in(
        start="<|begin_of_text|>",
        opening=rf"'{header_start}' ~ m.role ~ '{header_end}\n\n'",
        image="<|image|>",
        closing=repr(end),
        prompt=f"{header_start}assistant{header_end}\n\n",
    )


@recipe("mllama", llama_chat("<|start_header_id|>", "<|end_header_id|>", "<|eot_id|>"))
def mllama():
    """An image is one token. The text reads its tiles through cross attention."""
    special = "<|start_header_id|> <|end_header_id|> <|python_tag|> <|image|>"
    words = tokenizer("<|eot_id|>", special, bos="<|begin_of_text|>")
    vision = {"patch_size": 16, "num_global_layers": 1, "intermediate_layers_indices": [0], "vision_output_dim": 64}
    return hf.MllamaProcessor(hf.MllamaImageProcessor(size=SQUARE), words), {
        "text_config": {"num_hidden_layers": 3, "cross_attention_layers": [1]},
        "vision_config": vision,
    }


@recipe("llama4", llama_chat("<|header_start|>", "<|header_end|>", "<|eot|>"))
def llama4():
    special = """<|header_start|> <|header_end|> <|image|> <|patch|> <|image_start|> <|image_end|>
        <|tile_x_separator|> <|tile_y_separator|>"""
    words = tokenizer("<|eot|>", special, bos="<|begin_of_text|>")
    images = hf.Llama4ImageProcessor(size=SQUARE, max_patches=2, do_normalize=False)  # normalising casts to bfloat16
    projector = {"projector_input_dim": 32, "projector_output_dim": 32, "vision_output_dim": 32}
    return hf.Llama4Processor(images, words, patch_size=8), {
        "text_config": {"intermediate_size_mlp": 48, "num_experts_per_tok": 1, "moe_layers": [1]},
        "vision_config": {"intermediate_size": 128, **projector},
        "image_token_index": "<|patch|>",
        "boi_token_index": "<|image_start|>",
        "eoi_token_index": "<|image_end|>",
    }


def muse(processor_class, special="", **parts):
    words = tokenizer("<|eot|>", f"{MUSE_SPECIAL} {special}", bos="<|begin_of_text|>")
    images = hf.MuseGlimmerImageProcessor(patch_size=8, max_image_tokens=16)
    return processor_class(images, hf.MuseGlimmerVideoProcessor(), words, **parts)


@recipe("muse_glimmer", FromTrl("muse_glimmer_v2"))
def muse_glimmer():
    return muse(hf.MuseGlimmerProcessor), {"out_hidden_size": 128}


@recipe("muse_spark", FromTrl("muse_spark_v3"))
def muse_spark():
    special = "<|audio|> <|soft_audio_start|> <|soft_audio_end|>"
    return muse(hf.MuseSparkProcessor, special, feature_extractor=hf.MuseSparkFeatureExtractor()), {
        "text_config": {"moe_hidden_size": 16, "output_multiplier": 1.0, "num_hidden_layers": 4},
        "audio_config": {"patch_sizes": [4, 4], "hidden_sizes": [8, 8], "depths": [1, 1]},
        "out_hidden_size": 128,
    }
