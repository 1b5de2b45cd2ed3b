"""Run the data benchmarks. They need about 20 GB of disk."""

import argparse
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks import data_jobs, dialects

BENCHMARKS = {
    job.__name__: job
    for job in (
        data_jobs.start,
        data_jobs.convert,
        data_jobs.shard,
        data_jobs.read,
        dialects.dialects,
        dialects.scaling,
    )
}

parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
parser.add_argument("names", nargs="*", metavar="NAME", help=f"any of {', '.join(BENCHMARKS)}; default: all")
parser.add_argument("--folder", type=Path, help="keep the generated data here, and use it again")
parser.add_argument("--runs", type=int, default=3)
arguments = parser.parse_args()
if unknown := set(arguments.names) - set(BENCHMARKS):
    parser.error(f"no benchmark is named {', '.join(unknown)}")
with TemporaryDirectory() as temporary:
    folder = (arguments.folder or Path(temporary)).absolute()
    folder.mkdir(parents=True, exist_ok=True)
    for name in arguments.names or BENCHMARKS:
        BENCHMARKS[name](folder, arguments.runs)
