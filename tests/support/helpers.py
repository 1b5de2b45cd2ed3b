import json
import os
import random
import subprocess
import sys
from pathlib import Path

import msgspec
import pyarrow.parquet
from PIL import Image
from typer.testing import CliRunner

import vitkit
from vitkit.cli import app

REPOSITORY = Path(__file__).parents[2]
SHORT = "Answer the question using a single word or phrase."


def chat(*texts, **fields):
    messages = [{"from": ("human", "gpt")[index % 2], "value": text} for index, text in enumerate(texts)]
    return {**fields, "conversations": messages}


def messages(*contents, **fields):
    turns = [{"role": ("user", "assistant")[index % 2], "content": text} for index, text in enumerate(contents)]
    return {**fields, "messages": turns}


def image(path, size=(40, 30), seed=0, mode="RGB", **options):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Image.frombytes("RGB", size, random.Random(seed).randbytes(3 * size[0] * size[1])).convert(mode).save(
        path, **options
    )
    return str(path)


def write_json(path, records, **options):
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    lines = path.suffix == ".jsonl"
    path.write_text("".join(json.dumps(row) + "\n" for row in records) if lines else json.dumps(records, **options))
    return path


def read_lines(path):
    return [json.loads(line) for line in Path(path).read_bytes().splitlines()]


def read_trees(path):
    return msgspec.json.Decoder(vitkit.Tree).decode_lines(Path(path).read_bytes())


def convert(source, **reading):
    """Records or a path, to (trees, report)."""
    source = write_json("in.json", source) if isinstance(source, list) else source
    report = vitkit.convert(source, output="out.tree.jsonl", reading=vitkit.Reading(**reading), workers=1)
    assert report.read == report.written + report.merged + report.rejected
    return read_trees(report.output) if report.output else [], report


def pairs(tree):
    return [(turn.user, turn.assistant) for turn in tree.turns]


def parents(tree):
    return [turn.parent for turn in tree.turns]


def kinds(report):
    return {finding.kind: finding.count for finding in report.findings}


def snapshot(folder):
    return {str(path.relative_to(folder)): path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def cli(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)


def process(*arguments, timeout=300, **options):
    command = [sys.executable, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=timeout, check=False, **options)


HOSTILE = '<script>document.title="run"</script><img src=x onerror=alert(1)> [bold red]x[/] \x1b[2J {{ 7 * 7 }}'
WITHOUT_TORCH = (
    "import sys; sys.modules.update(torch=None, transformers=None, peft=None); from vitkit.cli import main; main()"
)


def parquet(path, rows):
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(rows), path)
    return path


def torchrun(ranks, *arguments, **options):
    launcher = ["-m", "torch.distributed.run", "--nproc-per-node", ranks, "--rdzv-backend", "c10d"]
    where = ["--rdzv-endpoint", "127.0.0.1:0", "--local-addr", "127.0.0.1"]
    paths = os.pathsep.join([str(REPOSITORY), *sys.path])
    env = os.environ | {"GLOO_SOCKET_IFNAME": "lo", "CUDA_VISIBLE_DEVICES": "", "PYTHONPATH": paths}
    return process(*launcher, *where, *arguments, env=env, **options)
