"""Benchmarks against peers. Run `python -m benchmarks --help` from the top of a clone."""

import os

os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")  # TRL would report each trainer
