"""The summary of validate."""

import math
from collections.abc import Sequence
from statistics import fmean
from typing import TYPE_CHECKING

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from vitkit.cli.render.summaries import counted, interval, say, show_findings
from vitkit.cli.render.text import safe
from vitkit.runtime.errors import has_train_extra
from vitkit.validation.results import Preflight, Training

if TYPE_CHECKING:
    from vitkit.jobs.validate import ValidateReport

_CURVE_WIDTH, _CURVE_HEIGHT = 50, 5
_EIGHTHS = " ▁▂▃▄▅▆▇█"


def show_verdict(console: Console, report: "ValidateReport") -> None:
    show_findings(console, report.findings)
    if report.preflight:
        _show_preflight(console, report.preflight)
    if report.training:
        _show_training(console, report.training)
    table = Table.grid(padding=(0, 2))
    for overflow in ("ellipsis", "ellipsis", "fold"):
        table.add_column(overflow=overflow, no_wrap=overflow != "fold")
    for check in report.checks:
        table.add_row(
            Text("pass", "green") if check.passed else Text("FAIL", "bold red"), check.name, safe(check.detail)
        )
    console.print(table)
    if not report.passed:
        say(console, "\nFAILED. Do not train on these shards; `vitkit push` will refuse them.", "bold red")
    elif report.training:
        say(console, "\nPASSED. The path from shard to gradient works.", "bold green")
        say(console, "This does not show that the answers are true: loss also falls on shuffled answers.")
    else:
        needs = "" if has_train_extra() else " (needs the train extra)"
        say(
            console,
            f"\nPASSED, without training. Add --train-steps 100{needs} to rehearse that too.",
            "green",
        )


def _show_preflight(console: Console, found: Preflight) -> None:
    if not found.tokens:
        return
    say(console, f"Tokens in {counted(found.samples, 'sample')}", "bold")
    say(
        console,
        f"  a sample: median {found.median_length:,}, 99th percentile {found.p99_length:,}, longest {found.longest:,}",
    )
    say(
        console,
        f"  an epoch: {found.tokens:,}, of which {found.image_tokens:,} image and {found.answer_tokens:,} trained",
    )
    ratio = found.single_turn_tokens / found.tokens
    say(console, f"  one sample a turn would take {found.single_turn_tokens:,} ({ratio:.1f}× as many)")
    say(
        console,
        f"  at {found.max_length:,} tokens: "
        f"{counted(found.shortened_turns, 'turn')} with less history, {found.lost_turns:,} lost",
    )
    say(console, "\nOne sample, with its trained tokens in ⟦brackets⟧", "bold")
    stretches = (safe(f"⟦{text}⟧", "bold green") if trained else safe(text, "dim") for text, trained in found.example)
    say(console, Text.assemble("  ", *stretches, "\n"))


def _show_training(console: Console, training: Training) -> None:
    heading = (
        f"Loss over {counted(training.steps, 'step')}: {training.model} on {training.device}, {training.seconds} s"
    )
    say(console, heading, "bold")
    for line in loss_curve(training.losses):
        say(console, line)
    if training.saved:
        say(console, f"Saved to {training.saved}")
    if not training.scores:
        return say(console, "\nNo image could be held out, so there are no scores.\n")
    say(
        console,
        f"\nPer answer token, before → after, on {counted(training.held_out_samples, 'held-out sample')}",
        "bold",
    )
    table = Table(box=box.SIMPLE_HEAD, show_edge=False)
    for name in ("depth", "turns", "loss", "accuracy %", "visual contribution (95%)"):
        table.add_column(name, justify="right")
    for score in training.scores:
        table.add_row(
            score.depth,
            f"{score.turns:,}",
            f"{score.loss_before:.2f} → {score.loss_after:.2f}",
            f"{score.accuracy_before:.1f} → {score.accuracy_after:.1f}",
            interval(score.visual_contribution, "+.3f"),
        )
    return console.print(table, "")


def loss_curve(losses: Sequence[float]) -> list[str]:
    """Columns from zero, each the mean of a few steps."""
    finite = [loss for loss in losses if math.isfinite(loss)]
    if not finite or max(finite) <= 0:
        return []
    step = math.ceil(len(finite) / _CURVE_WIDTH)
    means = [fmean(finite[start : start + step]) for start in range(0, len(finite), step)]
    heights = [round(mean / max(means) * 8 * _CURVE_HEIGHT) for mean in means]
    labels = {_CURVE_HEIGHT - 1: f"{max(means):.2f}", 0: "0"}
    return [
        f"{labels.get(row, ''):>7} │"
        + "".join(_EIGHTHS[min(max(height - 8 * row, 0), 8)] for height in heights).rstrip()
        + (f" {means[-1]:.2f}" if row == 0 else "")
        for row in reversed(range(_CURVE_HEIGHT))
    ]
