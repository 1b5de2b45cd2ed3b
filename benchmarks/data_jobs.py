"""convert, shard, reading, validate and start-up, against their peers."""

import sys
from pathlib import Path

import vitkit
from benchmarks import mixture
from benchmarks.measure import PEERS, VITKIT, race, table, versus


def library(code: str, path: Path) -> list[object]:
    return [sys.executable, "-c", f"import sys, vitkit\npath = sys.argv[1]\n{code}", path]


def convert(folder: Path, runs: int) -> None:
    for count in (665_000, 20_000):
        path = mixture.write_array(folder / f"mixture-{count}.json", mixture.records(count))
        commands = {
            "vitkit convert": [*VITKIT, "convert", path, "--to", "tree"],
            "vitkit.convert()": library("vitkit.convert(path)", path),
            "orjson script": [*PEERS, "orjson_script", path],
        }
        versus(
            f"convert, {count:,} records, {path.stat().st_size / 1e6:,.0f} MB",
            race(commands, folder, runs),
            "orjson script",
        )


def shard(folder: Path, runs: int) -> None:
    for count in (20_000, 1_000):
        path = mixture.with_images(folder, count)
        size = sum(image.stat().st_size for image in path.parent.rglob("*.jpg"))
        commands = {
            "vitkit shard": [*VITKIT, "shard", path, "--depth-dist", "geometric"],
            "vitkit.shard()": library("vitkit.shard(path, depth_dist='geometric')", path),
            "ShardWriter": [*PEERS, "shard_writer", path],
            "copy only, one core": [*PEERS, "copy_only", path],
        }
        versus(f"shard, {count:,} records, {size / 1e6:,.0f} MB of JPEG", race(commands, folder, runs), "ShardWriter")


def read(folder: Path, runs: int) -> None:
    shards = folder / "shards-20000"
    size = vitkit.shard(mixture.with_images(folder, 20_000), shards).bytes
    commands = {
        "vitkit.open_shards()": library("for sample in vitkit.open_shards(path): pass", shards),
        "WebDataset": [*PEERS, "webdataset_reader", shards],
        "cat": ["sh", "-c", 'cat "$0"/data/*.tar > /dev/null', shards],
    }
    versus(f"read, 20,000 samples, {size / 1e6:,.0f} MB", race(commands, folder, runs), "WebDataset")


def start(folder: Path, runs: int) -> None:
    table("start-up", ("", "median (range)"), race({"vitkit --help": [*VITKIT, "--help"]}, folder, 5 * runs).items())
