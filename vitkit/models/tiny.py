"""The embedded model: a stock LLaVA, tiny and randomly initialised, that needs no download."""

from collections.abc import Iterable
from typing import Any

import torch
import transformers
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, trainers

IMAGE_SIZE = 48
_PATCH = 12
_VOCABULARY = 1024
_SPECIAL = ("<pad>", "<image>", "<system>", "<user>", "<assistant>", "<end>")
_TEMPLATE = (
    "{% for message in messages %}<{{ message.role }}>{% for part in message.content %}"
    "{{ '<image>' if part.type == 'image' else part.text }}{% endfor %}<end>{% endfor %}"
    "{{ '<assistant>' if add_generation_prompt }}"
)


def byte_level_tokenizer(texts: Iterable[str], special: Iterable[str], size: int = _VOCABULARY) -> Tokenizer:
    """BPE fitted to `texts`. It starts from all 256 bytes, so it can spell any text in any script."""
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    alphabet = pre_tokenizers.ByteLevel.alphabet()
    trainer = trainers.BpeTrainer(
        vocab_size=size, special_tokens=list(special), initial_alphabet=alphabet, show_progress=False
    )
    tokenizer.train_from_iterator(texts, trainer)
    return tokenizer


def tiny_model(texts: Iterable[str], seed: int = 0) -> tuple[Any, Any]:
    """A two-layer model and its processor, with a vocabulary fitted to `texts`."""
    tokenizer = transformers.PreTrainedTokenizerFast(
        tokenizer_object=byte_level_tokenizer(texts, _SPECIAL), pad_token="<pad>", eos_token="<end>"
    )
    square = {"height": IMAGE_SIZE, "width": IMAGE_SIZE}
    processor = transformers.LlavaProcessor(
        image_processor=transformers.CLIPImageProcessorPil(size=square, do_center_crop=False, crop_size=square),
        tokenizer=tokenizer,
        patch_size=_PATCH,
        vision_feature_select_strategy="default",
        num_additional_image_tokens=1,
        chat_template=_TEMPLATE,
    )
    layers = {"hidden_size": 64, "intermediate_size": 192, "num_hidden_layers": 2, "num_attention_heads": 4}
    tokens = {"bos_token_id": None, "eos_token_id": tokenizer.eos_token_id, "pad_token_id": tokenizer.pad_token_id}
    settings: dict[str, Any] = {
        "vision_config": {"model_type": "clip_vision_model", "image_size": IMAGE_SIZE, "patch_size": _PATCH, **layers},
        "text_config": {"model_type": "llama", "vocab_size": len(tokenizer), **tokens, **layers},
        "image_token_index": tokenizer.convert_tokens_to_ids("<image>"),
        "image_seq_length": (IMAGE_SIZE // _PATCH) ** 2,
        "vision_feature_layer": -1,
    }
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(seed)
        return transformers.LlavaForConditionalGeneration(transformers.LlavaConfig(**settings)), processor
