"""Latin-square evaluation against a plain `generate` loop.

Both sides share one loaded model and answer the same orderings, each with its own answers as history. It runs on
CUDA where there is one. By default it downloads nothing: a random model answers questions on drawn scenes.
"""

import time
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory

import vitkit
from benchmarks.measure import print_row
from benchmarks.models import save_smolvlm
from vitkit.evaluation.dialogue import Decoding, Dialogue
from vitkit.evaluation.local import LocalModel
from vitkit.evaluation.orderings import MAX_GROUP, Ordering, orderings_of
from vitkit.evaluation.question_files import question_source, read_groups
from vitkit.media.decoding import load_image
from vitkit.models.chat import Chat
from vitkit.models.loading import choose_device, load_model, load_processor
from vitkit.sources.scenes import write_scenes
from vitkit.storage import locate

ROOM, GROUPS = 16, 3


def generate_loop(model, processor, ordering: Ordering) -> Ordering:
    dialogue = Dialogue(ordering)
    images = [
        {"type": "image", "image": load_image(Path(ordering.image_root, name).read_bytes())} for name in ordering.images
    ]
    while not dialogue.is_over:
        messages = Chat("", len(images), dialogue.prompt(with_caption=False)[0]).messages(images)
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


def measure(model_name: str | None, vqa_rad: Path | None) -> None:
    data, images = (vqa_rad / "testset.json", vqa_rad / "images") if vqa_rad else (None, None)
    with TemporaryDirectory() as temporary:
        folder, device = Path(temporary), choose_device("auto")
        name = model_name or save_smolvlm(folder / "model")
        processor, _ = load_processor(name, {"do_image_splitting": False})
        model = load_model(name, device).to(device)
        source = question_source([locate(data or write_scenes(folder, 50))], vitkit.Reading(images=images))
        source.open(folder)
        groups = [group for group in read_groups(source, None) if len(group.members) >= 4][:GROUPS]
        orderings = orderings_of(groups, "latin", MAX_GROUP)

        greedy, geass = (
            LocalModel(model, processor, Decoding(rule=rule, max_new_tokens=ROOM), 4) for rule in ("greedy", "geass")
        )
        timed(geass.answer, orderings)  # it makes the captions, and warms the model up
        generate_loop(model, processor, orderings[0])
        ours, answers = timed(greedy.answer, orderings)
        with_geass, _ = timed(geass.answer, orderings)
        peer, expected = timed(lambda lines: [generate_loop(model, processor, one) for one in lines], orderings)
    equal = sum(answers[key] == expected[key] for key in expected)
    label = f"Latin squares: {len(expected)} answers, {equal} equal to the loop's"
    print_row(["eval", label, "", f"{ours:.1f} s", f"generate loop, {peer:.1f} s", f"{peer / ours:.1f}×", "", ""])
    print_row(["eval --decode geass", "the same, captioning aside", "", f"{with_geass:.1f} s", *[""] * 4])
