"""Measuring two agents on held-out images. Only this onlooker ever sees both agents' features."""

from collections.abc import Iterable, Sequence
from statistics import fmean

import numpy as np
from torch import Tensor

from vitkit.game import metrics
from vitkit.game.agent import Agent

LABELS = {
    "text_to_image": "text to image, %",
    "image_to_text": "image to text, %",
    "delta_r2": "Delta R²",
    "text_vision": "text-vision correlation",
    "unique_captions": "unique captions",
    "text_text": "text-text correlation",
    "vision_vision": "vision-vision correlation",
    "same_caption": "same caption from both, %",
    "shared_captions": "shared captions",
}

Figures = dict[str, float]


class Assessment:
    def __init__(self, agents: Sequence[Agent], held_out: Sequence[Tensor], seed: int) -> None:
        self._agents, self._held_out = agents, held_out
        self._written = [agent.caption(features) for agent, features in zip(agents, held_out, strict=True)]
        self._captions = [captions.cpu().numpy() for captions in self._written]
        self._distances = [metrics.caption_distances(captions) for captions in self._captions]
        self._rng = np.random.default_rng(abs(seed))

    def glance(self) -> Figures:
        """The figures that are cheap enough to take after every epoch."""
        return _means(self._retrieval(writer) for writer in range(2)) | self._agreement()

    def in_full(self) -> tuple[Figures, list[Figures]]:
        """The pair's figures, and those of each agent's captions judged in its partner's space."""
        retrievals = [self._retrieval(writer) for writer in range(2)]
        features = [rows.cpu().numpy() for rows in self._held_out]
        vision = [metrics.feature_distances(rows) for rows in features]
        each = [
            retrievals[writer]
            | {
                "delta_r2": metrics.delta_r2(captions, features[1 - writer], self._rng),
                "text_vision": metrics.spearman(self._distances[writer], vision[1 - writer]),
                "unique_captions": metrics.unique_captions(captions),
            }
            for writer, captions in enumerate(self._captions)
        ]
        figures = _means(each) | self._agreement() | {"vision_vision": metrics.spearman(*vision)}
        return {name: figures[name] for name in LABELS}, each

    def _retrieval(self, writer: int) -> Figures:
        reader = self._agents[1 - writer]
        # Each distinct caption is embedded once, so that equal captions tie exactly.
        distinct, which = self._written[writer].unique(dim=0, return_inverse=True)
        scores = reader.embed_images(self._held_out[1 - writer]) @ reader.embed_captions(distinct).T
        similarity = scores[:, which].cpu().numpy()
        return {
            "text_to_image": metrics.retrieval(similarity.T, self._rng),
            "image_to_text": metrics.retrieval(similarity, self._rng),
        }

    def _agreement(self) -> Figures:
        return {
            "text_text": metrics.spearman(*self._distances),
            "same_caption": 100 * metrics.agreed_captions(*self._captions).total() / len(self._captions[0]),
            "shared_captions": len(metrics.shared_captions(*self._captions)),
        }


def _means(rows: Iterable[Figures]) -> Figures:
    first, second = rows
    return {name: fmean([first[name], second[name]]) for name in first}
