"""What people run instead of vitkit, each as a whole process: `python peers.py NAME PATH`."""

import gc
import sys
from pathlib import Path


def orjson_script(path: Path) -> None:
    """Load, pair the turns and write JSON Lines, with the garbage collector off and no checks."""
    import orjson

    gc.disable()
    with open("out.jsonl", "wb") as out:
        for record in orjson.loads(path.read_bytes()):
            chat = record["conversations"]
            turns = [
                {"user": question["value"], "assistant": answer["value"], "parent": index - 1}
                for index, (question, answer) in enumerate(zip(chat[0::2], chat[1::2], strict=True))
            ]
            images = [record["image"]] if "image" in record else []
            out.write(orjson.dumps({"id": str(record["id"]), "images": images, "turns": turns}) + b"\n")


def shard_writer(path: Path) -> None:
    """No checks, shuffle, checksums or index."""
    import orjson

    webdataset = _webdataset()
    with webdataset.ShardWriter("train-%05d.tar", maxsize=500e6, verbose=0) as writer:
        for number, record in enumerate(orjson.loads(path.read_bytes())):
            image = (path.parent / record["image"]).read_bytes()
            writer.write({"__key__": f"{number:09d}", "json": record, "jpg": image})


def copy_only(path: Path) -> None:
    """The floor for one core: read each image and append it to a file."""
    with open("out.bin", "wb") as out:
        for image in path.parent.rglob("*.jpg"):
            out.write(image.read_bytes())


def webdataset_reader(folder: Path) -> None:
    import json

    for sample in _webdataset().WebDataset(sorted(map(str, folder.glob("data/*.tar"))), shardshuffle=False):
        json.loads(sample["json"])


def _webdataset():
    # webdataset imports torch wherever that is installed. The second or two that takes is not held against it.
    sys.modules["torch"] = None
    import webdataset

    return webdataset


if __name__ == "__main__":
    globals()[sys.argv[1]](Path(sys.argv[2]))
