"""What people run instead of vitkit, each as a whole process: `python peers.py NAME PATH`. None checks its input."""

import gc
import os
import sys
from pathlib import Path

CORES = len(os.sched_getaffinity(0))


def _load(path: Path) -> list[dict]:
    import orjson

    gc.disable()
    data = path.read_bytes()
    return list(map(orjson.loads, data.splitlines())) if path.suffix == ".jsonl" else orjson.loads(data)


def _write(records) -> None:
    import orjson

    with open("out.jsonl", "wb") as out:
        for record in records:
            out.write(orjson.dumps(record) + b"\n")


def _as_tree(record: dict) -> dict:
    chat = record["conversations"]
    turns = [
        {"user": question["value"], "assistant": answer["value"], "parent": index - 1}
        for index, (question, answer) in enumerate(zip(chat[0::2], chat[1::2], strict=True))
    ]
    return {"id": str(record["id"]), "images": [record["image"]] if record.get("image") else [], "turns": turns}


def convert_script(path: Path) -> None:
    _write(map(_as_tree, _load(path)))


def convert_datasets(path: Path) -> None:
    rows = _without_torch("datasets").load_dataset("json", data_files=str(path), split="train")
    rows.map(_as_tree, remove_columns=rows.column_names, num_proc=CORES).to_json("out.jsonl")


def resample_script(path: Path) -> None:
    from random import random

    def resampled(tree: dict) -> dict:
        turns = tree["turns"]
        for turn in turns:
            parent = turn["follows"]
            while parent >= 0 and random() < 0.5:
                parent = turns[parent]["follows"]
            turn["parent"] = parent
        return tree

    import orjson

    with path.open("rb") as lines:
        _write(resampled(orjson.loads(line)) for line in lines)


def inspect_script(path: Path) -> None:
    """Histograms of folders, turns and text lengths, and questions with two answers on one image."""
    from collections import Counter

    records, answers, conflicts = _load(path), {}, 0
    print(Counter(record.get("image", "").partition("/")[0] for record in records))
    print(Counter(len(record["conversations"]) for record in records))
    print(Counter((one["from"], len(one["value"]).bit_length()) for row in records for one in row["conversations"]))
    for record in records:
        chat = [message["value"] for message in record["conversations"]] if "image" in record else []
        for question, answer in zip(chat[0::2], chat[1::2], strict=True):
            conflicts += answers.setdefault((record["image"], question), answer.lower()) != answer.lower()


def leaks_script(path: Path) -> None:
    """A difference hash of each side's images, on all cores, and every pair's distance."""
    from multiprocessing import Pool

    import numpy as np

    with Pool(CORES) as pool:
        sides = [pool.map(_dhash, [path.parent / record["image"] for record in _load(path)]) for _ in range(2)]
    train, test = (np.frombuffer(b"".join(side), np.uint64) for side in sides)
    print(sum(np.bitwise_count(train ^ one).min() <= 4 for one in test))


def _dhash(path: Path) -> bytes:
    import numpy as np
    from PIL import Image

    pixels = np.asarray(Image.open(path).convert("L").resize((9, 8), Image.Resampling.LANCZOS))
    return np.packbits(pixels[:, 1:] > pixels[:, :-1]).tobytes()


def shard_writer(path: Path) -> None:
    """No shuffle, checksums or index."""
    with _without_torch("webdataset").ShardWriter("train-%05d.tar", maxsize=500e6, verbose=0) as writer:
        for number, record in enumerate(_load(path)):
            image = path.parent / record["image"]
            writer.write({"__key__": f"{number:09d}", "json": record, image.suffix[1:]: image.read_bytes()})


def shard_litdata(path: Path, output: str = "out") -> None:
    import orjson

    samples = [(str(path.parent / record["image"]), orjson.dumps(record)) for record in _load(path)]
    options = {"chunk_bytes": "500MB", "num_workers": CORES, "start_method": "fork", "reorder_files": False}
    _litdata().optimize(_litdata_sample, samples, output, **options)


def _litdata_sample(sample: tuple[str, bytes]) -> dict:
    return {"image": Path(sample[0]).read_bytes(), "json": sample[1]}


def shard_locally(path: Path) -> None:
    os.execv(sys.executable, [sys.executable, "-m", "vitkit", "shard", path])


def prepare_readers(source: Path, shards: Path) -> None:
    import subprocess

    shard_litdata(source, str(shards.with_suffix(".litdata")))
    options = ["--non-interactive", "--split-ratio", "1,0,0", "--sample-type", "CrudeWebdataset", "--force-overwrite"]
    subprocess.run([Path(sys.executable).with_name("energon"), "prepare", shards, *options], check=True)


def _tars(folder: Path) -> list[str]:
    return sorted(map(str, folder.glob("data/*.tar")))


def read_webdataset(folder: Path) -> None:
    import json

    for sample in _without_torch("webdataset").WebDataset(_tars(folder), shardshuffle=False):
        json.loads(sample["json"])


def read_datasets(folder: Path) -> None:
    for _ in _without_torch("datasets").load_dataset(str(folder), split="train", streaming=True).decode(False):
        pass


def read_litdata(folder: Path) -> None:
    import json

    for sample in _litdata().StreamingDataset(str(folder.with_suffix(".litdata"))):
        json.loads(sample["json"])


def read_energon(folder: Path) -> None:
    from megatron import energon

    @energon.stateless
    def cook(crude: dict) -> energon.TextSample:
        return energon.TextSample(**energon.basic_sample_keys(crude), text=crude["json"])

    class Encoder(energon.TaskEncoder):
        cookers, decoder = (energon.Cooker(cook),), None

    one = energon.WorkerConfig(rank=0, world_size=1, num_workers=0)
    samples = energon.get_val_dataset(
        folder, split_part="train", worker_config=one, batch_size=None, task_encoder=Encoder()
    )
    for _ in energon.get_loader(samples):
        pass


def decode_webdataset(folder: Path) -> None:
    for _ in _without_torch("webdataset").WebDataset(_tars(folder), shardshuffle=False).decode("pil"):
        pass


def upload_folder(folder: Path) -> None:
    from huggingface_hub import HfApi

    HfApi().create_repo("me/data", repo_type="dataset", private=True, exist_ok=True)
    wanted = ["data/*.tar", "index/*", "README.md", "manifest.json"]
    HfApi().upload_folder(repo_id="me/data", folder_path=folder, repo_type="dataset", allow_patterns=wanted)


def mix_datasets(recipe: Path) -> None:
    """Concatenate, drop exact duplicates, split by image and write JSON Lines, on all cores."""
    import numpy as np
    import orjson
    from xxhash import xxh3_64_intdigest

    datasets = _without_torch("datasets")
    text = datasets.Value("string")
    features = datasets.Features(id=text, image=text, model=text, conversations=[{"from": text, "value": text}])
    files = sorted(map(str, recipe.parent.glob("*.json*")))
    rows = datasets.load_dataset("json", data_files=files, features=features, split="train", num_proc=CORES)

    def keys(batch: dict) -> dict:
        pairs = list(zip(batch["image"], batch["conversations"], strict=True))
        whole = [xxh3_64_intdigest(orjson.dumps(pair)) >> 1 for pair in pairs]
        sides = [
            xxh3_64_intdigest(pair[0].encode()) >> 1 if pair[0] else key for pair, key in zip(pairs, whole, strict=True)
        ]
        return {"whole": whole, "side": sides}

    hashed = rows.map(keys, batched=True, remove_columns=rows.column_names, num_proc=CORES).with_format("numpy")[:]
    kept = np.sort(np.unique(hashed["whole"], return_index=True)[1])
    held_out = hashed["side"][kept] % 50 == 0
    for name, chosen in (("train", kept[~held_out]), ("val", kept[held_out])):
        rows.select(chosen).to_json(f"{name}.jsonl", num_proc=CORES, batch_size=10_000)


def select_loop(path: Path) -> None:
    """The pool and the target are the same images here, and like vitkit it embeds them once."""
    import torch
    import transformers
    from PIL import Image

    name, records, found = "google/siglip-base-patch16-224", _load(path), []
    gc.enable()
    model, processor = (
        transformers.AutoModel.from_pretrained(name),
        transformers.AutoImageProcessor.from_pretrained(name),
    )
    with torch.inference_mode():
        for start in range(0, len(records), 16):
            images = [
                Image.open(path.parent / record["image"]).convert("RGB") for record in records[start : start + 16]
            ]
            found.append(model.get_image_features(**processor(images, return_tensors="pt")).pooler_output)
    vectors = torch.nn.functional.normalize(torch.cat(found))
    _write(records[at] for at in (vectors @ vectors.T).argmax(1)[: len(records) // 20])


def search_script(path: Path) -> None:
    import numpy as np

    vectors = np.load(path)
    pool, targets, used = vectors[1000:], vectors[:1000], set()
    budget = len(vectors) // 20
    blocks = (np.argsort(-targets[start : start + 50] @ pool.T)[:, :budget].copy() for start in range(0, 1000, 50))
    wishes = [iter(row) for block in blocks for row in block]
    for turn in range(budget):
        used.add(next(item for item in wishes[turn % 1000] if item not in used))


def _by_image(path: Path) -> list[list[dict]]:
    groups: dict[str, list[dict]] = {}
    for row in _load(path):
        groups.setdefault(row["image"], []).append(row)
    return list(groups.values())


def orderings_script(path: Path) -> None:
    def square(rows: list[dict]):
        size = len(rows)
        first = [(step + 1) // 2 if step % 2 else -step // 2 % size for step in range(size)]
        for shift in range(size):
            order = [(entry + shift) % size for entry in first]
            yield {"image": rows[0]["image"], "order": order, "questions": [rows[at] for at in order]}

    _write(line for rows in _by_image(path) for line in square(rows))


def score_script(path: Path) -> None:
    """Normalised accuracy, with an interval from 1,000 resamples of the images."""
    import re

    import numpy as np

    def normal(text: str) -> list[str]:
        return [word for word in re.findall(r"\w+", text.lower()) if word not in ("a", "an", "the")]

    said = {row["question_id"]: row["text"] for row in _load(path.with_name("answers.jsonl"))}
    groups = _by_image(path)
    right = np.array(
        [sum(normal(said[row["question_id"]]) == normal(row["answer"]) for row in rows) for rows in groups]
    )
    sizes, rng = np.array(list(map(len, groups))), np.random.default_rng(0)
    draws = (rng.integers(len(groups), size=len(groups)) for _ in range(1000))
    print(right.sum() / sizes.sum(), np.percentile([right[at].sum() / sizes[at].sum() for at in draws], [2.5, 97.5]))


def copy_file(path: Path) -> None:
    import shutil

    shutil.copyfile(path, "copy")


def copy_images(path: Path) -> None:
    """Every core reads its share of the images, and appends them to a file of its own."""
    names = [os.path.join(folder, name) for folder, _, names in os.walk(path.parent) for name in names]
    for core in range(CORES):
        if not os.fork():
            bytes(16 << 20)  # after this the allocator keeps its memory
            with open(f"copy-{core}", "wb", buffering=1 << 20) as out:
                for name in names[core::CORES]:
                    with open(name, "rb", buffering=0) as image:
                        out.write(image.read())
            os._exit(0)
    for _ in range(CORES):
        os.wait()


def read_files(folder: Path) -> None:
    from mmap import mmap

    buffer = mmap(-1, 1 << 18)  # page-aligned: some AMD processors copy slowly to a few bytes past a page's start
    for name in _tars(folder):
        with open(name, "rb", buffering=0) as file:
            while file.readinto(buffer):
                pass


def nothing(_: Path) -> None:
    """Starting Python."""


def _without_torch(name: str):
    # These import torch wherever it is installed. The second or two that takes is not held against them.
    if name == "datasets":
        os.environ["USE_TORCH"] = "0"
    else:
        sys.modules["torch"] = None
    return __import__(name)


def _litdata():
    os.environ |= {"LITDATA_DISABLE_VERSION_CHECK": "1", "DATA_OPTIMIZER_CACHE_FOLDER": os.path.abspath("cache")}
    import litdata

    return litdata


if __name__ == "__main__":
    globals()[sys.argv[1]](*map(Path, sys.argv[2:]))
