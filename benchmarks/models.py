"""The model that the training and evaluation benchmarks use."""

from pathlib import Path

import transformers

from benchmarks import mixture
from vitkit.models.loading import load_processor
from vitkit.models.tiny import byte_level_tokenizer

_SPECIAL = ("<pad>", "<image>", "<fake_token_around_image>", "<global-img>", "<end_of_utterance>")
_TEMPLATE = (
    "{% for message in messages %}{{ message.role | capitalize }}: {% for part in message.content %}"
    "{{ '<image>' if part.type == 'image' else part.text }}{% endfor %}{{ '<end_of_utterance>\\n' }}{% endfor %}"
    "{{ 'Assistant:' if add_generation_prompt }}"
)


def benchmark_model(name: str | None, folder: Path) -> tuple[str, object]:
    """The named model, or a random one of SmolVLM-256M's shape; and its processor, with image splitting off."""
    name = name or _save_random_model(folder / "model")
    return name, load_processor(name, {"do_image_splitting": False})[0]


def _save_random_model(folder: Path) -> str:
    texts = (message["value"] for record in mixture.records(3000, seed=1) for message in record["conversations"])
    words = byte_level_tokenizer(texts, _SPECIAL, 16_000)
    tokenizer = transformers.PreTrainedTokenizerFast(tokenizer_object=words, pad_token="<pad>", eos_token=_SPECIAL[-1])
    pictures = transformers.Idefics3ImageProcessor(max_image_size={"longest_edge": 512})
    transformers.Idefics3Processor(pictures, tokenizer, 64, chat_template=_TEMPLATE).save_pretrained(folder)
    text = {"hidden_size": 576, "intermediate_size": 1536, "num_hidden_layers": 30, "num_attention_heads": 9}
    text |= {"model_type": "llama", "num_key_value_heads": 3, "vocab_size": 49280, "max_position_embeddings": 8192}
    vision = {"hidden_size": 768, "intermediate_size": 3072, "num_hidden_layers": 12, "num_attention_heads": 12}
    config = transformers.Idefics3Config(
        text_config=text | {"pad_token_id": 0},
        vision_config=vision | {"image_size": 512, "patch_size": 16},
        scale_factor=4,
        image_token_id=1,
        pad_token_id=0,
    )
    transformers.Idefics3ForConditionalGeneration(config).save_pretrained(folder)
    return str(folder)
