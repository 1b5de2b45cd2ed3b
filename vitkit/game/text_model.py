"""An agent's BLIP-style text module: one small transformer as text encoder, image-text matcher and decoder."""

import torch
from torch import Tensor, nn
from torch.nn import functional

WIDTH = 128
_LAYERS = 2
_HEADS = 2
_FEED_FORWARD = 512
_CONTRASTIVE_TEMPERATURE = 0.1
_NEGATIVES_TEMPERATURE = 0.5  # any harder, and negatives are near-synonyms from which the matcher learns nothing
_TOP_K = 50
_TOP_P = 0.9
_EMBEDDING_SPREAD = 0.5

_ENCODE, _MATCH, _DECODE = range(3)
"""Opening tokens, numbered after the vocabulary, that tell the transformer its job."""


class _Layer(nn.Module):
    def __init__(self, positions: int) -> None:
        super().__init__()
        self.attention_in = nn.Sequential(nn.LayerNorm(WIDTH), nn.Linear(WIDTH, 3 * WIDTH))
        self.attention_out = nn.Linear(WIDTH, WIDTH)
        # Cross-attention to a single image vector has nothing to weigh, and reduces to a linear map of that vector.
        # Each position scales it in its own way; if all read the image alike, a caption repeats one token.
        self.from_image = nn.Linear(WIDTH, WIDTH)
        self.image_gains = nn.Parameter(torch.randn(positions, WIDTH))
        self.feed_forward = nn.Sequential(
            nn.LayerNorm(WIDTH), nn.Linear(WIDTH, _FEED_FORWARD), nn.GELU(), nn.Linear(_FEED_FORWARD, WIDTH)
        )

    def forward(self, states: Tensor, image: Tensor | None, causal: bool, wanted: slice) -> Tensor:
        """The new states at the `wanted` positions."""
        query, key, value = self.attention_in(states).unflatten(2, (3, _HEADS, -1)).permute(2, 0, 3, 1, 4)
        attended = functional.scaled_dot_product_attention(query, key, value, is_causal=causal)
        gains = self.image_gains[: states.shape[1]][wanted]
        states = states[:, wanted] + self.attention_out(attended.transpose(1, 2)[:, wanted].flatten(2))
        if image is not None:
            states = states + self.from_image(image)[:, None] * gains
        result: Tensor = states + self.feed_forward(states)
        return result


class TextModel(nn.Module):
    def __init__(self, feature_size: int, vocabulary: int, length: int) -> None:
        super().__init__()
        self.vocabulary, self.length = vocabulary, length
        self.image_in = nn.Sequential(nn.Linear(feature_size, WIDTH), nn.LayerNorm(WIDTH))
        self.tokens = nn.Embedding(vocabulary + 3, WIDTH)
        self.positions = nn.Parameter(torch.randn(length + 1, WIDTH) * _EMBEDDING_SPREAD)
        nn.init.normal_(self.tokens.weight, std=_EMBEDDING_SPREAD)
        self.layers = nn.ModuleList(_Layer(length + 1) for _ in range(_LAYERS))
        self.norm = nn.LayerNorm(WIDTH)
        self.image_projection = nn.Linear(feature_size, WIDTH)
        self.text_projection = nn.Linear(WIDTH, WIDTH)
        self.match_head = nn.Linear(WIDTH, 1)
        self.token_head = nn.Linear(WIDTH, vocabulary)
        nn.init.normal_(self.token_head.weight, std=WIDTH**-0.5)

    def embed_images(self, features: Tensor) -> Tensor:
        return functional.normalize(self.image_projection(features), dim=1)

    def embed_captions(self, captions: Tensor) -> Tensor:
        return functional.normalize(self.text_projection(self._run(_ENCODE, captions, None, slice(1))[:, 0]), dim=1)

    def match(self, features: Tensor, captions: Tensor) -> Tensor:
        """The log odds that each caption belongs to its image."""
        logits: Tensor = self.match_head(self._run(_MATCH, captions, features, slice(1)))
        return logits.flatten()

    def write(self, features: Tensor, temperature: float, rng: torch.Generator | None) -> Tensor:
        """A caption for each image: sampled, or greedy where there is no `rng`."""
        captions = features.new_zeros((len(features), 0), dtype=torch.long)
        for _ in range(self.length):
            logits = self.token_head(self._run(_DECODE, captions, features, slice(-1, None))[:, 0])
            tokens = logits.argmax(1) if rng is None else sample_tokens(logits / temperature, rng)
            captions = torch.cat([captions, tokens[:, None]], 1)
        return captions

    def losses(self, features: Tensor, captions: Tensor, rng: torch.Generator) -> Tensor:
        """Contrastive, matching and language-model loss on one batch."""
        cosines = self.embed_images(features) @ self.embed_captions(captions).T
        similarity = cosines / _CONTRASTIVE_TEMPERATURE
        # Images often share a caption, and are then no negatives for each other.
        same = (captions[:, None] == captions).all(2)
        targets = same / same.sum(1, keepdim=True)
        contrastive = functional.cross_entropy(similarity, targets) + functional.cross_entropy(similarity.T, targets)

        others = _draw((cosines.detach() / _NEGATIVES_TEMPERATURE).masked_fill(same, -1e4).softmax(1), rng)
        odds = self.match(features.repeat(2, 1), torch.cat([captions, captions[others]]))
        belongs = torch.cat([same.diagonal(), same.gather(1, others[:, None])[:, 0]])
        matching = functional.binary_cross_entropy_with_logits(odds, belongs.float())

        logits = self.token_head(self._run(_DECODE, captions[:, :-1], features, slice(None)))
        language = functional.cross_entropy(logits.flatten(0, 1), captions.flatten())
        return torch.stack([contrastive / 2, matching, language])

    def _run(self, job: int, captions: Tensor, features: Tensor | None, wanted: slice) -> Tensor:
        tokens = functional.pad(captions, (1, 0), value=self.vocabulary + job)
        states: Tensor = self.tokens(tokens) + self.positions[: tokens.shape[1]]
        image = None if features is None else self.image_in(features)
        for layer in self.layers:
            states = layer(states, image, job == _DECODE, wanted if layer is self.layers[-1] else slice(None))
        normalised: Tensor = self.norm(states)
        return normalised


def sample_tokens(logits: Tensor, rng: torch.Generator) -> Tensor:
    """One token a row, from the top k, cut to the fewest that hold top p of their probability."""
    best, tokens = logits.topk(min(_TOP_K, logits.shape[1]))
    chances = best.softmax(1)
    kept = chances * (chances.cumsum(1) - chances < _TOP_P)
    return tokens.gather(1, _draw(kept, rng)[:, None])[:, 0]


def _draw(weights: Tensor, rng: torch.Generator) -> Tensor:
    """One column a row. The generator is the CPU's on every device, so a seed means the same draws everywhere."""
    bounds = weights.cumsum(1)
    point = (1 - torch.rand(len(weights), 1, generator=rng)).to(weights.device) * bounds[:, -1:]
    return (bounds < point).sum(1)
