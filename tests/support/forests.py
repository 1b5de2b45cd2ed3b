"""Random forests, and who sees whom in them, worked out the slow way."""

import random

import torch

from vitkit.models import kernels
from vitkit.models.attention import ForestMask, Sight
from vitkit.models.layout import Forest


def random_mask(seed, device="cpu"):
    """Long and short branches; for some seeds a window, or runs of tokens that all see each other."""
    rng, reach, runs = random.Random(seed), [], []

    def grow(depth):
        start, size = len(reach), rng.choice([3, 20, 300 if depth < 2 else 40])
        reach.extend([0] * size)
        runs.extend([-1, *[start if seed % 3 == 0 else -1] * (size - 2), -1])
        for _ in range(rng.randrange(3 - depth)):
            grow(depth + 1)
        reach[start : start + size] = [len(reach)] * size

    for _ in range(rng.randint(1, 3)):
        grow(0)
    runs, window = torch.tensor(runs), rng.choice([None, 30, 280])

    def own_mask(_row, _head, query, key):
        return ((key <= query) & (query - key < (window or len(runs)))) | (
            (runs[key] >= 0) & (runs[query] == runs[key])
        )

    sight = Sight.of_mask(mask_function=own_mask, q_length=len(runs), device="cpu", local_size=window)
    mask = ForestMask(Forest(torch.tensor(reach), {}), sight, window, torch.device(device))
    mask.runs = runs
    return mask


def visible_pairs(mask):
    reach = mask.forest.reach
    visible = (mask.runs[:, None] == mask.runs) & (mask.runs >= 0)
    for query in range(len(reach)):
        ancestors = (reach[: query + 1] > query).nonzero()[:, 0]
        visible[query, ancestors[-(mask.window or len(reach)) :]] = True
    return visible


def assert_flex_attention_equals_the_reference(seeds, device):
    """In results and gradients, with few compilations."""
    compiled = torch._dynamo.utils.counters["stats"]["unique_graphs"]
    for mask in (random_mask(seed, device) for seed in seeds):
        inputs = [torch.randn(1, heads, len(mask.forest), 64, device=device, requires_grad=True) for heads in (6, 2, 2)]
        found, expected = (
            [result, *torch.autograd.grad(result.sin().sum(), inputs)]
            for result in (kernels.flex(mask, None, *inputs), mask.attend(*inputs, None))
        )
        torch.testing.assert_close(found, expected, atol=1e-3, rtol=0)
    assert 0 < torch._dynamo.utils.counters["stats"]["unique_graphs"] - compiled <= 3
