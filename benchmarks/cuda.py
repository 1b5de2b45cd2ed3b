"""Everything that needs a GPU, with no download: the tests, a smoke-train and the training benchmark."""

import argparse
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import torch
import transformers

import vitkit
from vitkit.sources.scenes import write_scenes

REPOSITORY = Path(__file__).parents[1]


def run(title: str, *arguments: object) -> tuple[bool, str]:
    print(title, flush=True)
    started = time.monotonic()
    command = [sys.executable, "-m", *map(str, arguments)]
    done = subprocess.run(command, cwd=REPOSITORY, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    outcome = "failed" if done.returncode else "passed"
    return (
        not done.returncode,
        f"\n## {title}: {outcome} in {time.monotonic() - started:.0f} s\n\n```\n{done.stdout}```\n",
    )


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.cuda", description=__doc__)
    parser.add_argument("results", type=Path, help="the Markdown file to write")
    parser.add_argument("--vqa-rad", type=Path, help="VQA-RAD's folder, for the benchmark; default: generated data")
    arguments = parser.parse_args()
    if not torch.cuda.is_available():
        parser.error("PyTorch finds no GPU")

    with TemporaryDirectory() as temporary, arguments.results.open("w") as results:
        shards = Path(temporary, "shards")
        vitkit.shard(write_scenes(Path(temporary), 400), shards)
        data = ["--vqa-rad", arguments.vqa_rad.absolute()] if arguments.vqa_rad else []
        steps = {
            "Tests": ["pytest", "-q", "-m", "gpu", "--numprocesses=auto", "--maxprocesses=8", "--tb=short"],
            "Smoke-train": ["vitkit", "validate", shards, "--train-steps", 100, "--device", "cuda"],
            "Training benchmark": ["benchmarks", "training", *data],
        }
        results.write(
            f"# {torch.cuda.get_device_name()}, torch {torch.__version__}, transformers {transformers.__version__}\n"
        )
        failures = 0
        for title, command in steps.items():
            passed, text = run(title, *command)
            print(text, file=results, end="", flush=True)
            failures += not passed
    sys.exit(bool(failures))


if __name__ == "__main__":
    main()
