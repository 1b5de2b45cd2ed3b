"""Frozen image and text encoders, whose results are cached by content."""

import math
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from random import Random
from typing import Any, NamedTuple

import numpy as np
import torch
import transformers
from numpy.typing import NDArray
from PIL import Image, ImageOps
from xxhash import xxh3_64_intdigest

from vitkit.media.decoding import load_image
from vitkit.models.loading import load_frozen, loading, model_digest
from vitkit.runtime.errors import VitkitError
from vitkit.storage.cache import Cache

Embeddings = NDArray[np.float32]

_STORED = np.float16
_SMALLEST_CROP = 0.8
_LONGEST_TEXT = 256


class EncoderInput(NamedTuple):
    key: int
    """`content_key` of its bytes."""
    read: Callable[[], bytes]
    """Called only if the cache lacks the picture."""


class ImageEncoder:
    def __init__(self, name: str, device: torch.device) -> None:
        with loading(name):
            config = transformers.AutoConfig.from_pretrained(name, trust_remote_code=False)
            self._processor = transformers.AutoImageProcessor.from_pretrained(name, trust_remote_code=False)
        if hasattr(config, "mask_ratio"):  # a masked autoencoder would hide three patches in four, at random
            config.mask_ratio = 0.0
        self._model = load_frozen(transformers.AutoModel, name, device, config=config)
        if not (hasattr(self._model, "get_image_features") or self._model.main_input_name == "pixel_values"):
            raise VitkitError(f"{name} is not an image encoder; name one such as facebook/dinov2-small")
        self.cache = Cache("images", model_digest(name))

    def embed(self, pictures: Sequence[EncoderInput], view: int = 0) -> Embeddings:
        """One row a picture. View 0 is the whole picture; each other view is its own fixed crop and flip."""

        def decode(position: int) -> Image.Image:
            key, read = pictures[position]
            image = load_image(read(), at_least=512)
            return _augmented(image, Random(f"{key}/{view}")) if view else image

        def make(positions: list[int]) -> list[bytes]:
            with ThreadPoolExecutor(torch.get_num_threads()) as threads:
                return _stored(self._features(list(threads.map(decode, positions))))

        keys = [xxh3_64_intdigest(b"%d" % view, picture.key) for picture in pictures]
        return _vectors(self.cache.get(keys, make, 256 if self._model.device.type == "cuda" else 16))

    @torch.inference_mode()
    def _features(self, images: list[Image.Image]) -> torch.Tensor:
        model = self._model
        inputs = self._processor(list(map(np.array, images)), return_tensors="pt", input_data_format="channels_last")
        inputs = inputs.to(model.device, model.dtype)
        output: Any = getattr(model, "get_image_features", model)(**inputs)
        has_class_token = hasattr(getattr(model, "embeddings", None), "cls_token")
        features = output.last_hidden_state[:, 0] if has_class_token else output.get("pooler_output")
        if features is None or features.numel() != len(images) * max(features.shape[1:]):
            raise VitkitError(f"{model.name_or_path} gives no single vector for an image; choose another encoder")
        return torch.flatten(features, 1)


class TextEncoder:
    """The mean of the token vectors, as sentence-transformers pools them."""

    def __init__(self, name: str, device: torch.device) -> None:
        with loading(name):
            self._tokenizer = transformers.AutoTokenizer.from_pretrained(name, trust_remote_code=False)
        self._model = load_frozen(transformers.AutoModel, name, device)
        if self._model.config.is_encoder_decoder or self._model.config.sub_configs or not self._tokenizer.pad_token:
            raise VitkitError(f"{name} is not a text encoder; name one such as sentence-transformers/all-MiniLM-L6-v2")
        self.cache = Cache("texts", model_digest(name))

    def embed(self, texts: Sequence[str]) -> Embeddings:
        keys = [xxh3_64_intdigest(text.encode()) for text in texts]
        return _vectors(self.cache.get(keys, lambda missing: self._encode([texts[at] for at in missing]), 128))

    @torch.inference_mode()
    def _encode(self, texts: list[str]) -> list[bytes]:
        options = {"padding": True, "truncation": True, "max_length": _LONGEST_TEXT, "split_special_tokens": True}
        inputs = self._tokenizer(texts, return_tensors="pt", **options).to(self._model.device)
        present = inputs.attention_mask[..., None]
        return _stored((self._model(**inputs).last_hidden_state.float() * present).sum(1) / present.sum(1))


def _augmented(image: Image.Image, rng: Random) -> Image.Image:
    side = math.sqrt(rng.uniform(_SMALLEST_CROP, 1))
    width, height = math.ceil(image.width * side), math.ceil(image.height * side)
    left, top = rng.randint(0, image.width - width), rng.randint(0, image.height - height)
    crop = image.crop((left, top, left + width, top + height))
    return ImageOps.mirror(crop) if rng.random() < 0.5 else crop


def _stored(features: torch.Tensor) -> list[bytes]:
    rows = features.float().cpu().numpy().astype(_STORED)
    if not np.isfinite(rows).all():
        raise VitkitError("the encoder gave values that are not finite; choose another")
    return [row.tobytes() for row in rows]


def _vectors(stored: list[bytes]) -> Embeddings:
    """Always by way of the stored form, so that a first run and a cached one agree exactly."""
    return np.frombuffer(b"".join(stored), _STORED).reshape(len(stored), -1).astype(np.float32)
