"""Write docs/models.md by probing a tiny model of each type. Run it as `python -m docs.write_models`."""

from collections import Counter
from pathlib import Path

import transformers

from tests.support import zoo
from vitkit import TreeCollator

INTRODUCTION = """# Models

<!-- Written by docs/write_models.py. -->

Of the {total} image-text model types in transformers {version}, {trees} train on trees and {rows} on
[one row a path](training.md#the-probe). The other {neither} are not tested, for the reason given.

Each tested type is a tiny random model with its real processor class. `nox -s models` checks that its loss and
gradients equal those of the stock processor and model on each turn alone (fp32, to 1e-4): with all weights trained,
and with LoRA and activation checkpointing on two ranks under DDP. A named chat template is a real one, as the trl
package ships it; the others imitate the family's. For your own checkpoint, the probe decides, and an older transformers
may give rows where this table says trees, as 5.17 does for LFM2-VL.

| Type | Trains on | Chat template | Notes |
|---|---|---|---|
"""


def row(name: str) -> tuple[str, str, str]:
    if name in zoo.UNBUILT:
        return "neither", "", zoo.UNBUILT[name]
    model, processor = zoo.build(name)
    collator = TreeCollator(processor, model)
    layout, reason = collator.probe()
    if layout == "trees":
        on_paths = sorted({type(mixer).__name__ for mixer in model._tree_forward.layers.on_paths})
        reason = f"runs {' and '.join(on_paths)} along each path" if on_paths else ""
    return layout, zoo.template_source(name), reason


if __name__ == "__main__":
    rows = {name: row(name) for name in sorted([*zoo.NAMES, *zoo.UNBUILT])}
    counts = Counter(layout for layout, *_ in rows.values())
    table = "".join(f"| `{name}` | {' | '.join(cells)} |\n" for name, cells in rows.items())
    text = INTRODUCTION.format(total=len(rows), version=transformers.__version__, **counts) + table
    Path(__file__).with_name("models.md").write_text(text)
