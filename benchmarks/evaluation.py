"""Latin-square evaluation against a plain `generate` loop: `python -m benchmarks.evaluation`.

Both sides share one loaded model and answer the same orderings, each with its own answers as history. It runs on
CUDA where there is one. With no options it downloads nothing: a random model answers questions on drawn scenes.
"""

import argparse
import time
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory

import vitkit
from benchmarks.measure import table
from benchmarks.models import benchmark_model
from vitkit.evaluation.dialogue import Decoding, Dialogue
from vitkit.evaluation.local import LocalModel
from vitkit.evaluation.orderings import MAX_GROUP, Ordering, orderings_of
from vitkit.jobs.question_files import question_source, read_groups
from vitkit.jobs.scenes import write_scenes
from vitkit.models.loading import choose_device, load_model
from vitkit.models.template import as_messages, chat_shape
from vitkit.runtime.images import load_image

ROOM = 16


def generate_loop(model, processor, ordering: Ordering) -> Ordering:
    dialogue = Dialogue(ordering)
    images = [
        {"type": "image", "image": load_image(Path(ordering.image_root, name).read_bytes())} for name in ordering.images
    ]
    while not dialogue.is_over:
        messages = as_messages(chat_shape("", len(images), dialogue.prompt(with_caption=False)[0]), images)
        inputs = processor.apply_chat_template(
            messages, add_generation_prompt=True, tokenize=True, return_dict=True, return_tensors="pt"
        ).to(model.device, dtype=model.dtype)
        tokens = model.generate(**inputs, max_new_tokens=ROOM, do_sample=False)[0, inputs["input_ids"].shape[1] :]
        dialogue.answers.append(processor.decode(tokens, skip_special_tokens=True).strip())
    return dialogue.result()


def timed(answer: Callable, orderings: list[Ordering]) -> tuple[float, dict]:
    started = time.perf_counter()
    answers = {(done.key, at): text for done in answer(orderings) for at, text in enumerate(done.answers)}
    return time.perf_counter() - started, answers


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model")
    parser.add_argument("--data", type=Path, help="a question file, such as VQA-RAD's test set")
    parser.add_argument("--images", type=Path)
    parser.add_argument("--groups", type=int, default=4, help="how many images with four or more questions to take")
    options = parser.parse_args()
    with TemporaryDirectory() as temporary:
        folder, device = Path(temporary), choose_device("auto")
        name, processor = benchmark_model(options.model, folder)
        model = load_model(name, device).to(device)
        source = question_source([options.data or write_scenes(folder, 50)], vitkit.Reading(images=options.images), 1)
        source.open(folder, rejects=None)
        groups = [group for group in read_groups(source, None) if len(group.members) >= 4][: options.groups]
        orderings = orderings_of(groups, "latin", MAX_GROUP)

        greedy, geass = (
            LocalModel(model, processor, Decoding(rule=rule, max_new_tokens=ROOM), 4) for rule in ("greedy", "geass")
        )
        with_captions, _ = timed(geass.answer, orderings)  # it also warms the model up
        results = {
            "vitkit, greedy": timed(greedy.answer, orderings),
            "vitkit, GEASS with its captions made": timed(geass.answer, orderings),
            "generate loop": timed(lambda lines: [generate_loop(model, processor, one) for one in lines], orderings),
        }
    peer, expected = results["generate loop"]
    rows = [
        (
            side,
            f"{seconds:.1f}",
            f"{peer / seconds:.1f}×",
            f"{sum(answers[k] == expected[k] for k in expected)} of {len(expected)}",
        )
        for side, (seconds, answers) in results.items()
    ]
    rows.append(("vitkit, GEASS and captioning", f"{with_captions:.1f}", f"{peer / with_captions:.1f}×", ""))
    sizes = dict(Counter(len(group.members) for group in groups))
    table(f"Latin squares; groups by size: {sizes}", ("", "seconds", "speed", "answers equal to the loop's"), rows)


if __name__ == "__main__":
    main()
