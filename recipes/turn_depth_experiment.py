"""The StochasT experiment at the scale of two CPU cores: does the training depth matter at test time?

The embedded model learns drawn scenes under `multi`, `single` and `beta`, on the same data for the same steps. It
is then asked each held-out question alone, and again within its conversation (with the true history). An answer
counts only if every token of it is the model's first choice. The plot needs matplotlib.

python recipes/turn_depth_experiment.py results
"""

import argparse
import json
from pathlib import Path
from statistics import fmean

import torch
from matplotlib.figure import Figure
from torch.utils.data import DataLoader

import vitkit
from vitkit.models.tiny import tiny_model
from vitkit.sources.scenes import write_scenes
from vitkit.validation.turn_scores import score_turns

DEPTHS = ("multi", "single", "beta")
TREES_PER_STEP = 16
LEARNING_RATE = 2e-3
MEASURES = {"single": "single-turn accuracy, %", "multi": "multi-turn accuracy, %", "tokens": "tokens trained on"}


def run(shards: Path, depth: str, seed: int, epochs: int) -> dict:
    dataset = vitkit.TreeDataset(shards, TREES_PER_STEP, depth_dist=depth, seed=seed)
    trees = [sample.tree for sample in dataset.shards]
    texts = [text for tree in trees for text in (*tree.questions(), *(turn.assistant for turn in tree.turns))]
    model, processor = tiny_model(texts, seed)
    collator = vitkit.TreeCollator(processor, model)
    optimizer = torch.optim.AdamW(model.parameters(), weight_decay=0)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, LEARNING_RATE, epochs * dataset.steps, pct_start=0.1)
    tokens = 0
    for epoch in range(epochs):
        dataset.set_epoch(epoch)
        for batch in DataLoader(dataset, batch_sampler=dataset.batches(), collate_fn=collator):
            model(**batch).loss.backward()
            torch.nn.utils.clip_grad_norm_(model.parameters(), 1)
            optimizer.step()
            schedule.step()
            optimizer.zero_grad()
            tokens += batch["input_ids"].numel()

    result = {"depth": depth, "seed": seed, "tokens": tokens}
    for asked in ("single", "multi"):
        test = vitkit.TreeDataset(shards, 1, split="test", depth_dist=asked)
        scores = score_turns(model, collator, [collator.tokens(sample) for sample in test])
        result[asked] = 100 * fmean(score.correct == score.tokens for score in scores)
    return result


def plot(results: list[dict], path: Path) -> None:
    figure = Figure(figsize=(9, 2.8), layout="constrained")
    for axes, (measure, title) in zip(figure.subplots(1, 3), MEASURES.items(), strict=True):
        values = [[result[measure] for result in results if result["depth"] == depth] for depth in DEPTHS]
        bars = axes.bar(DEPTHS, list(map(fmean, values)), color="#9db8ea")
        axes.bar_label(bars, fmt="{:,.0f}" if measure == "tokens" else "{:.1f}", label_type="center", fontsize=9)
        for depth, seeds in zip(DEPTHS, values, strict=True):
            axes.plot([depth] * len(seeds), seeds, "k.")
        axes.set(title=title, xlabel="trained with (a dot is a seed)")
        axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(path, dpi=110)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--scenes", type=int, default=2000)
    parser.add_argument("--epochs", type=int, default=6)
    parser.add_argument("--seeds", type=int, default=3)
    options = parser.parse_args()
    shards = options.folder / "shards"
    vitkit.shard(write_scenes(options.folder / "train", options.scenes, seed=0), shards)
    vitkit.shard(write_scenes(options.folder / "test", options.scenes // 5, seed=1), shards, split="test")
    results = []
    for seed in range(options.seeds):
        for depth in DEPTHS:
            results.append(run(shards, depth, seed, options.epochs))
            print(json.dumps(results[-1]), flush=True)
    (options.folder / "results.json").write_text(json.dumps(results, indent=1))
    plot(results, options.folder / "turn-depth.png")


if __name__ == "__main__":
    main()
