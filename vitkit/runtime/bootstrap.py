"""Intervals for ratios, by drawing whole clusters: the questions about one image are not independent."""

from collections.abc import Hashable, Iterable, Mapping

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

RESAMPLES = 1000
_WEIGHTS_AT_ONCE = 4_000_000

Ratios = Mapping[str, tuple[float, float]]
"""What one item adds to the numerator and the denominator of each named ratio."""
Draws = NDArray[np.float64]
"""A ratio's value on the data, then on each resample. Arithmetic on these gives a derived figure's interval."""


class Estimate(Struct):
    """A figure with its 95% interval. With fewer than two clusters there is no interval."""

    mean: float
    low: float | None
    high: float | None

    @classmethod
    def of(cls, draws: Draws) -> "Estimate":
        resampled = draws[1:][np.isfinite(draws[1:])]
        low, high = np.percentile(resampled, [2.5, 97.5]).tolist() if len(resampled) else (None, None)
        return cls(float(draws[0]), low, high)


def bootstrap(items: Iterable[tuple[Hashable, Ratios]]) -> dict[str, Draws]:
    """Equal clusters in equal order get equal resamples, so the difference of two results is paired."""
    clusters: dict[Hashable, int] = {}
    columns: dict[str, int] = {}
    entries = [
        (row, columns.setdefault(name, len(columns)), *parts)
        for cluster, ratios in items
        for row in [clusters.setdefault(cluster, len(clusters))]
        for name, parts in ratios.items()
    ]
    if not entries:
        return {}
    table = np.array(entries)
    sums = np.zeros((len(clusters), len(columns), 2))
    np.add.at(sums, (table[:, 0].astype(int), table[:, 1].astype(int)), table[:, 2:])

    rng, size = np.random.default_rng(0), len(clusters)
    totals = [sums.sum(0, keepdims=True)]
    step = max(_WEIGHTS_AT_ONCE // size, 1)
    for start in range(0, RESAMPLES if size > 1 else 0, step):
        drawn = rng.integers(size, size=(min(step, RESAMPLES - start), size))
        totals.append(np.tensordot(np.array([np.bincount(row, minlength=size) for row in drawn], float), sums, 1))
    above, below = np.concatenate(totals).T
    ratios = np.divide(above, below, out=np.full_like(above, np.nan), where=below != 0)
    ratios[:, 0] = np.nan_to_num(ratios[:, 0])  # such as the precision of a model that never says yes
    return dict(zip(columns, ratios, strict=True))
