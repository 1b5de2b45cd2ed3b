"""The smoke-train: a few steps from the shards through a real model, scored before and after."""

import io
import math
import time
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import cycle, islice
from typing import Any

import torch
from msgspec.structs import replace

from vitkit.media.decoding import load_image
from vitkit.models.tokens import TokenTree
from vitkit.runtime.progress import track
from vitkit.shards.read import Sample, Shards
from vitkit.training.collator import TreeCollator
from vitkit.validation.checks import Check
from vitkit.validation.holdout import Division
from vitkit.validation.results import Training
from vitkit.validation.turn_scores import TurnScore, autocast, by_depth, mean_loss, score_turns

_ABRIDGED_TURNS = 24
_ABRIDGED_CHARACTERS = 300


@dataclass(frozen=True)
class SmokeTrain:
    name: str
    model: Any
    collator: TreeCollator
    shards: Shards
    division: Division
    steps: int
    batch_size: int
    learning_rate: float
    abridge: bool
    """Train on the start of long conversations only, which keeps the embedded model quick on any data."""

    def run(self) -> tuple[Training, Check]:
        started = time.monotonic()
        held_out = [self._tokens(number) for number in self.division.held_out]
        # The verdict rests on samples that were trained: on held-out ones, a small set may rightly overfit.
        probe = [self._tokens(number) for number in self.division.train[: max(len(held_out), 1)]]
        before, probe_before = self._score(held_out), self._score(probe)
        losses = self._train()
        after, probe_after = self._score(held_out), self._score(probe)
        mismatched = self._score(self._with_other_images())

        if not probe_before:
            check = Check("loss", False, "no answer of the samples drawn fits the length limit")
        else:
            first, last = mean_loss(probe_before), mean_loss(probe_after)
            finite = all(map(math.isfinite, [*losses, first, last, *(score.loss for score in after)]))
            trend = "is not finite" if not finite else "falls" if last < first else "does not fall"
            check = Check("loss", trend == "falls", f"{trend}: {first:.3f} → {last:.3f} on samples that it trained on")
        training = Training(
            model=self.name,
            device=str(self.model.device),
            steps=len(losses),
            trained_samples=len(self.division.train),
            held_out_samples=len(held_out),
            losses=losses,
            scores=by_depth(before, after, mismatched),
            seconds=round(time.monotonic() - started, 1),
        )
        return training, check

    def _train(self) -> list[float]:
        parameters = [parameter for parameter in self.model.parameters() if parameter.requires_grad]
        optimizer = torch.optim.AdamW(parameters, lr=self.learning_rate, weight_decay=0)
        schedule = torch.optim.lr_scheduler.LinearLR(optimizer, 1, 0.1, self.steps)
        numbers = cycle(self.division.train)
        losses = []
        self.model.train()
        for _ in track(range(self.steps), "Training", self.steps):
            inputs = self.collator([self._sample(n) for n in islice(numbers, self.batch_size)]).to(self.model.device)
            with autocast(self.model):
                loss = self.model(**inputs).loss
            losses.append(loss.item())
            if not math.isfinite(losses[-1]):
                break
            loss.backward()
            torch.nn.utils.clip_grad_norm_(parameters, 1)
            optimizer.step()
            schedule.step()
            optimizer.zero_grad()
        return losses

    def _score(self, samples: Sequence[TokenTree | None]) -> list[TurnScore]:
        return score_turns(self.model, self.collator, samples)

    def _sample(self, number: int) -> Sample:
        sample = self.shards[number]
        return abridged(sample) if self.abridge else sample

    def _tokens(self, number: int) -> TokenTree:
        return self.collator.tokens(self._sample(number))

    def _with_other_images(self) -> Sequence[TokenTree | None]:
        """Each held-out sample with the next one's image, scaled so that the tokens stay the same."""
        samples = [self._sample(number) for number in self.division.held_out]
        swapped = []
        for index, sample in enumerate(samples):
            others = (image for other in samples[index:] + samples[:index] for image in other.images)
            other = next((image for image in others if image not in sample.images), None)
            images = [_resized(other, like=own) for own in sample.images] if other else []
            swapped.append(self.collator.tokens(sample._replace(images=images)) if images else None)
        return swapped


def _resized(image: bytes, like: bytes) -> bytes:
    load_image(image).resize(load_image(like).size).save(file := io.BytesIO(), "BMP")
    return file.getvalue()


def abridged(sample: Sample) -> Sample:
    def start(text: str) -> str:
        return text.lstrip()[:_ABRIDGED_CHARACTERS]

    first_trained = next((index for index, turn in enumerate(sample.tree.turns) if turn.loss), 0)
    turns = [
        replace(turn, user=turn.user if turn.images else start(turn.user), assistant=start(turn.assistant))
        for turn in sample.tree.turns[: first_trained + _ABRIDGED_TURNS]
    ]
    tree = replace(sample.tree, system=start(sample.tree.system), turns=turns)
    return Sample(sample.key, tree, sample.images[: len(tree.all_images())])
