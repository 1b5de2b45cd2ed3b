"""What the smoke test measures. These need no torch, so reports can be read without it."""

from msgspec import Struct

from vitkit.runtime.bootstrap import Estimate


class Preflight(Struct, kw_only=True):
    """The whole dataset through the processor alone."""

    max_length: int
    samples: int
    tokens: int
    """In one epoch of the stored trees."""
    image_tokens: int
    answer_tokens: int
    single_turn_tokens: int
    """What one sample for each turn would take."""
    median_length: int
    p99_length: int
    longest: int
    shortened_turns: int
    lost_turns: int
    refused_samples: int
    example: list[tuple[str, bool]]
    """One sample's text as the model sees it, in stretches, each with whether it is trained."""


class Score(Struct, kw_only=True):
    """Per answer token, on held-out samples."""

    depth: str
    """Turns of history, or "all"."""
    turns: int
    tokens: int
    loss_before: float
    loss_after: float
    accuracy_before: float
    accuracy_after: float
    visual_contribution: Estimate | None
    """log p(answer | its image) - log p(answer | another image), after training. None without two images."""


class Training(Struct, kw_only=True):
    model: str
    device: str
    steps: int
    trained_samples: int
    held_out_samples: int
    """0 if every sample shares one image; there are no scores then."""
    losses: list[float]
    scores: list[Score]
    seconds: float
    saved: str | None = None
