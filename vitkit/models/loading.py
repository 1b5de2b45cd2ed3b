"""Choosing a device, and loading a pretrained model by name or from a folder."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import torch
import transformers

from vitkit.models.families import family_of
from vitkit.runtime.errors import VitkitError

_LORA_RANK = 8


def choose_device(name: str) -> torch.device:
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
    kind, _, number = name.partition(":")
    if name != "cpu" and not (kind == "cuda" and (number or "0").isdecimal()):
        raise VitkitError(f"unknown --device {name!r}; choose from auto, cpu, cuda, cuda:N")
    if kind == "cuda" and int(number or 0) >= torch.cuda.device_count():
        raise VitkitError(f"--device {name} was asked for, but PyTorch finds no such GPU; use --device cpu")
    return torch.device(name)


@contextmanager
def _loading(name: str) -> Iterator[None]:
    try:
        yield
    except (OSError, ValueError, ImportError, KeyError) as error:
        raise VitkitError(f"cannot load the model {name!r}: {' '.join(str(error).split())[:400]}") from None


def load_processor(name: str, options: Mapping[str, object]) -> tuple[Any, Any]:
    """The processor and the configuration, with no weights. A repository's own code is never run."""
    with _loading(name):
        config = transformers.AutoConfig.from_pretrained(name, trust_remote_code=False)
        family_of(config)
        processor = transformers.AutoProcessor.from_pretrained(name, trust_remote_code=False)
    for option, value in options.items():
        if not hasattr(processor.image_processor, option):
            raise VitkitError(f"the image processor of {name} has no option {option!r}")
        setattr(processor.image_processor, option, value)
    return processor, config


def load_with_lora(name: str, device: torch.device, seed: int) -> Any:
    """The model, frozen, with LoRA adapters on its language model's linear layers."""
    import peft

    dtype = torch.bfloat16 if device.type == "cuda" else torch.float32
    with _loading(name):
        model = transformers.AutoModelForImageTextToText.from_pretrained(
            name, dtype=dtype, attn_implementation="sdpa", trust_remote_code=False
        )
    language = set(model.get_decoder().modules())
    targets = [key for key, part in model.named_modules() if part in language and isinstance(part, torch.nn.Linear)]
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(seed)
        lora = peft.LoraConfig(r=_LORA_RANK, lora_alpha=2 * _LORA_RANK, target_modules=targets)
        return peft.get_peft_model(model, lora).to(device)
