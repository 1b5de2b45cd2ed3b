"""Decoding rules that combine two views of one step's logits."""

import math

import torch
from torch import Tensor

from vitkit.evaluation.orderings import Gate

_PLAUSIBLE = 0.1
_NOISE_STEP = 500


def geass(clean: Tensor, captioned: Tensor) -> tuple[Tensor, Gate]:
    """Lean towards the captioned logits where the model is unsure, and the caption makes it surer."""
    p_clean, p_captioned = clean.softmax(-1), captioned.softmax(-1)
    entropy, entropy_captioned = torch.special.entr(p_clean).sum(), torch.special.entr(p_captioned).sum()
    alpha = torch.sigmoid(-10 * (p_clean.max() - 0.5))
    r = (entropy - entropy_captioned) / (entropy + 1e-8)
    w = torch.sigmoid(5 * r - 2 * (clean.argmax() != captioned.argmax()))
    gate = Gate(*(round(value, 5) for value in torch.stack([alpha, r, w]).tolist()))
    return clean + alpha * w * (captioned - clean), gate


def contrast(clean: Tensor, noised: Tensor) -> Tensor:
    """Visual contrastive decoding, among the tokens that are plausible with the true image."""
    return (2 * clean - noised).masked_fill(clean < clean.max() + math.log(_PLAUSIBLE), -math.inf)


def signal_kept() -> float:
    """The share of an image's variance that survives the diffusion schedule up to VCD's step."""
    betas = 1e-5 + (5e-3 - 1e-5) * torch.linspace(-6, 6, 1000, dtype=torch.float64).sigmoid()
    return float((1 - betas[: _NOISE_STEP + 1]).prod())


def add_noise(pixels: Tensor, seed: int) -> Tensor:
    kept = signal_kept()
    noise = torch.randn(pixels.shape, generator=torch.Generator().manual_seed(seed))
    return math.sqrt(kept) * pixels + math.sqrt(1 - kept) * noise
