"""`convert` on each dialect and container, and ten times the size."""

import csv
import gzip
import json
from collections.abc import Callable, Iterator
from itertools import islice
from pathlib import Path

import pyarrow
import pyarrow.parquet

from benchmarks import mixture
from benchmarks.measure import VITKIT, print_row, race
from benchmarks.mixture import Record

COUNT = 100_000


def _pairs(record: Record) -> list[list[str]]:
    texts = [message["value"] for message in record["conversations"]]
    return [texts[start : start + 2] for start in range(0, len(texts), 2)]


def _images(record: Record) -> list[str]:
    return [record["image"]] if "image" in record else []


def _messages(record: Record, content: Callable[[str], object] = str) -> list[Record]:
    roles = {"human": "user", "gpt": "assistant"}
    return [
        {"role": roles[message["from"]], "content": content(message["value"])} for message in record["conversations"]
    ]


def _typed(record: Record) -> Record:
    def parts(text: str) -> list[Record]:
        images = [{"type": "image_url", "image_url": {"url": record["image"]}}] if "<image>" in text else []
        return [*images, {"type": "text", "text": text.replace("<image>", "").strip()}]

    return {"messages": _messages(record, parts)}


def _with_history(question: str, answer: str) -> Callable[[Record], Record]:
    def spell(record: Record) -> Record:
        *history, last = _pairs(record)
        return {question: last[0], answer: last[1], "history": history, "images": _images(record)}

    return spell


def _qwen(record: Record) -> Record:
    tag = f"Picture 1: <img>{record.get('image')}</img>"
    chat = [message | {"value": message["value"].replace("<image>", tag)} for message in record["conversations"]]
    return {"id": record["id"], "conversations": chat}


def _flat(count: int) -> Iterator[Record]:
    turns = ((record, pair) for record in mixture.records(count // 4) for pair in _pairs(record))
    for record, (question, answer) in islice(turns, count):
        yield {"image": record.get("image", ""), "question": question.replace("<image>", "").strip(), "answer": answer}


DIALECTS: dict[str, Callable[[Record], Record]] = {
    "LLaVA": lambda record: record,
    "messages": lambda record: {"messages": _messages(record), "images": _images(record)},
    "typed parts": _typed,
    "ms-swift": _with_history("query", "response"),
    "Alpaca": _with_history("instruction", "output"),
    "Qwen-VL": _qwen,
    "InternVL": lambda record: record | {"width": 640, "height": 480},
    "pairs": lambda record: {
        "images": _images(record),
        "texts": [{"user": q, "assistant": a} for q, a in _pairs(record)],
    },
}


def _write(path: Path, rows: Iterator[Record]) -> Path:
    if path.exists():
        return path
    if path.suffix == ".json":
        return mixture.write_array(path, rows)
    if path.suffix == ".parquet":
        rows = (
            {"id": str(row["id"]), "image": row.get("image"), "conversations": row["conversations"]} for row in rows
        )
        pyarrow.parquet.write_table(pyarrow.Table.from_pylist(list(rows)), path, row_group_size=10_000)
        return path
    with gzip.open(path, "wt", 4) if path.suffix == ".gz" else path.open("w", newline="") as file:
        if path.suffix == ".csv":
            writer = csv.DictWriter(file, ["image", "question", "answer"])
            writer.writeheader()
            writer.writerows(rows)
        else:
            file.writelines(json.dumps(row) + "\n" for row in rows)
    return path


def _coco(path: Path) -> Path:
    images = [{"id": number, "file_name": f"{number:012d}.jpg"} for number in range(COUNT // 5)]
    captions = [{"image_id": n // 5, "id": n, "caption": row["question"]} for n, row in enumerate(_flat(COUNT))]
    path.write_text(json.dumps({"images": images, "annotations": captions}))
    return path


def dialects(folder: Path, runs: int) -> None:
    files = {
        f"{name}, JSON Lines": _write(folder / f"{name}.jsonl", map(spell, mixture.records(COUNT)))
        for name, spell in DIALECTS.items()
    }
    for container, suffix in (("JSON array", ".json"), ("gzip", ".jsonl.gz"), ("Parquet", ".parquet")):
        files[f"LLaVA, {container}"] = _write(folder / f"LLaVA{suffix}", mixture.records(COUNT))
    files["flat rows, JSON Lines"] = _write(folder / "flat.jsonl", _flat(COUNT))
    files["flat rows, CSV"] = _write(folder / "flat.csv", _flat(COUNT))
    files["COCO captions"] = _coco(folder / "coco.json")
    commands = {name: [path] for name, path in files.items()}
    commands["LLaVA, to messages"] = [files["LLaVA, JSON Lines"], "--to", "messages"]
    for name, arguments in commands.items():
        timing = race({name: [*VITKIT, "convert", *arguments]}, arguments[:1], folder, runs)[name]
        print_row(["convert", f"{COUNT:,}: {name}", timing, *[""] * 5])


def scaling(folder: Path, runs: int) -> None:
    jobs = {"convert": [], "inspect": [], "resample": ["--depth-dist", "beta"], "convert --group-by-image": []}
    for job, options in (jobs | {"orderings": [], "select --by random": []}).items():
        for count in (COUNT, 10 * COUNT):
            is_flat = "group" in job or job == "orderings"
            name, rows = ("flat", _flat(count)) if is_flat else ("LLaVA", mixture.records(count))
            path = _write(folder / f"{name}-{count}.jsonl", rows)
            timing = race({job: [*VITKIT, *job.split(), path, *options]}, [path], folder, 1)[job]
            print_row([job, f"{count:,} {name} records", timing, *[""] * 5])
