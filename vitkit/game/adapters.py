"""ProbVLM-style adapters, which turn an image's or a caption's embedding into a density over the shared space."""

import math
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from vitkit.game.text_model import WIDTH

_SMALLEST_SCALE = 0.05


class Density(NamedTuple):
    location: Tensor
    scale: Tensor

    def log_prob(self, point: Tensor) -> Tensor:
        return -(((point - self.location) / self.scale) ** 2 + self.scale.log() + 0.5 * math.log(math.pi)).sum(-1)

    def sample(self, rng: torch.Generator) -> Tensor:
        """The density is a normal one whose variance is half the squared scale."""
        noise = torch.randn(self.location.shape, generator=rng).to(self.location.device)
        return self.location + self.scale * noise / math.sqrt(2)


class Adapter(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        last = nn.Linear(WIDTH, 2 * WIDTH)
        nn.init.zeros_(last.weight)  # so that an untrained density sits on the embedding itself
        nn.init.zeros_(last.bias)
        self.layers = nn.Sequential(nn.Linear(WIDTH, WIDTH), nn.ReLU(), last)

    def forward(self, embeddings: Tensor) -> Density:
        points = _as_points(embeddings)
        shift, spread = self.layers(points).chunk(2, 1)
        return Density(points + shift, functional.softplus(spread) + _SMALLEST_SCALE)


class Adapters(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.image, self.text = Adapter(), Adapter()

    def loss(self, images: Tensor, texts: Tensor) -> Tensor:
        """Each density should explain its own embedding and its partner's. In nats a dimension."""
        terms = [
            density.log_prob(_as_points(own)) + density.log_prob(_as_points(partner))
            for density, own, partner in ((self.image(images), images, texts), (self.text(texts), texts, images))
        ]
        return -torch.stack(terms).mean() / WIDTH


def _as_points(embeddings: Tensor) -> Tensor:
    """Unit vectors, stretched so that a coordinate is about 1, which suits freshly initialised layers."""
    return embeddings * math.sqrt(WIDTH)
