"""Thinking Machines' models: each attention layer has short convolutions and a relative position bias."""

import transformers as hf

from .recipes import recipe
from .templates import FromTrl
from .vocabulary import tokenizer

SPECIAL = """<|message_system|> <|message_user|> <|message_model|> <|message_tool|> <|end_message|>
    <|content_text|> <|content_thinking|> <|content_image|> <|content_audio_input|> <|content_xml|>
    <|content_invoke_tool_json|> <|audio_end|> <|unused_200053|> <|unused_200054|>"""
TEXT = {"d_rel": 4, "rel_extent": 24}
PATCH = {"height": 16, "width": 16}


def inkling_tokenizer():
    return tokenizer("<|content_model_end_sampling|>", SPECIAL)


@recipe("inkling_mm_model", FromTrl("inkling"))
def inkling():
    images = hf.InklingImageProcessor(size=PATCH)
    return hf.InklingProcessor(hf.InklingFeatureExtractor(), images, inkling_tokenizer()), {
        "text_config": {**TEXT, "logits_mup_width_multiplier": 1.0, "initializer_range": 0.2},
        "vision_config": {"patch_size": 16, "n_layers": 2},
        "audio_config": {"mel_vocab_size": 16},
    }


@recipe("inkling2", FromTrl("inkling"))
def inkling2(**text):
    return hf.Inkling2Processor(hf.Inkling2ImageProcessor(size=PATCH), inkling_tokenizer()), {
        "text_config": {**TEXT, "n_layers_per_attn_res_block": 1, **text},
        "vision_config": {"posemb_grid_size": 4, "projection_hidden_dim": 32},
    }


@recipe("inkling2_loop", FromTrl("inkling"))
def inkling2_loop():
    """The two middle layers run three times."""
    return inkling2(num_hidden_layers=4, loop_layer_index_start=1, loop_layer_index_end=3, loop_gate_rank=8)
