"""How many records each source gives to a mixture."""

import math
from collections.abc import Mapping
from fractions import Fraction

from vitkit.runtime.errors import VitkitError


def fit_shares(sizes: Mapping[str, int], shares: Mapping[str, Fraction]) -> dict[str, int]:
    """The size of each source that has a share. The others stay whole, and so fix the size of the mixture.

    If all have shares, the mixture is as large as the scarcest allows. Nothing is ever repeated unasked.
    """
    free, left = sum(size for name, size in sizes.items() if name not in shares), 1 - sum(shares.values())
    if left and not free:
        raise VitkitError(f"no record is left for the {float(left):.1%} of the mixture that has no `share`")
    total = Fraction(free) / left if left else min(sizes[name] / share for name, share in shares.items())
    fitted = {name: round(total * share) for name, share in shares.items()}
    for name, size in fitted.items():
        if sizes[name] and not size:
            raise VitkitError(f"the `share` of source {name!r} comes to no record; raise it")
        if size > sizes[name] or not sizes[name]:
            more = f", or make its `repeat` {math.ceil(size / sizes[name])} times as large" if sizes[name] else ""
            raise VitkitError(
                f"source {name!r} has {sizes[name]:,} records and needs {size:,}; lower its `share`{more}"
            )
    return fitted
