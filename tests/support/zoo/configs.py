"""Shrink the default config of any model type."""

import re
from copy import deepcopy
from itertools import cycle, islice

import transformers as hf

SQUARE = {"height": 32, "width": 32}

# The tiny value of each field that a config has, under all the names that the families give it.
_NAMES_BY_VALUE = {
    0.1: "initializer_range",
    1: """num_key_value_heads swa_num_key_value_heads linear_num_key_heads
        n_group topk_group n_shared_experts first_k_dense_replace""",
    2: """num_hidden_layers depth num_experts_per_tok moe_k num_attention_heads num_heads attention_heads
        swa_num_attention_heads linear_num_heads linear_num_value_heads""",
    4: "num_experts num_local_experts n_routed_experts moe_num_experts pos_emb_height pos_emb_width",
    8: "patch_size qk_rope_head_dim qk_nope_head_dim",
    12: "sliding_window sliding_window_size",
    16: """head_dim swa_head_dim v_head_dim index_head_dim linear_head_dim linear_key_head_dim linear_value_head_dim
        q_lora_rank kv_lora_rank moe_intermediate_size shared_expert_intermediate_size
        num_position_embeddings num_patches index_topk attention_chunk_size""",
    24: "index_n_heads",  # with few heads many keys score zero, and length decides the ties
    32: "hidden_size embed_dim out_hidden_size text_hidden_size projector_hidden_size projection_dim image_size",
    48: "intermediate_size",
    4096: "max_position_embeddings",
}
_TINY = {name: value for value, names in _NAMES_BY_VALUE.items() for name in names.split()}
_TOKEN_ID = re.compile(r"(\w+_token)_(?:id|index)")


def tiny_config(model_type, processor, settings):
    """The type's default config made tiny, with `settings` on top.

    The settings of a sub-config are a nested dict, whose `model_type` can choose another backbone.
    A token id may be given as the token's text.
    """
    config_class = hf.CONFIG_MAPPING[model_type]
    return config_class(**_shrunk(config_class(), deepcopy(settings), processor))


def layers(*kinds):
    return {"num_hidden_layers": len(kinds), "layer_types": list(kinds)}


def mrope(*section, **more):
    """The rope parameters that divide a head's frequencies between time, height and width."""
    return {"rope_type": "default", "rope_theta": 1e4, "mrope_section": list(section), **more}


def _shrunk(default, settings, processor):
    fields = default.to_dict()
    fields.pop("per_layer_config", None)  # the config derives it again
    depth = fields.get("num_hidden_layers")
    for name, value in fields.items():
        if name in default.sub_configs:
            fields[name] = _shrunk_part(default, name, settings.pop(name, {}), processor)
        elif token := _TOKEN_ID.fullmatch(name):
            fields[name] = _token_id(token[1], settings.pop(name, None), processor)
        elif isinstance(value, list | tuple) and len(value) == depth:
            fields[name] = _each_kind(value, settings.get("num_hidden_layers", _TINY["num_hidden_layers"]))
        elif name in ("vocab_size", "unpadded_vocab_size", "vocab_size_per_layer_input"):
            fields[name] = len(processor.tokenizer)
        elif name in _TINY and isinstance(value, int | float) and value:
            fields[name] = _TINY[name]
        elif re.search("dropout|drop_path|jitter", name) and isinstance(value, float):
            fields[name] = 0.0
    return fields | settings


def _shrunk_part(parent, name, settings, processor):
    default = getattr(parent, name)
    if settings is None or (default is None and not settings):
        return None
    if "model_type" in settings:
        default = hf.AutoConfig.for_model(settings["model_type"])
    return _shrunk(default or parent.sub_configs[name](), settings, processor)


def _each_kind(kinds, depth):
    """Shorten a list with one entry a layer, keeping each kind of layer."""
    return list(islice(cycle(dict.fromkeys(kinds)), depth))


def _token_id(name, text, processor):
    words = processor.tokenizer
    text = text or getattr(processor, name, None) or getattr(words, name, None)
    if name == "bos_token" and text is None:
        return None
    return words.convert_tokens_to_ids(str(text or "<unused>"))
