"""Evaluation: orderings, generation, decoding rules, metrics and benchmarks."""
