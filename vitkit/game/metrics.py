"""The game's measures, on plain arrays. Captions are (image, position) token ids."""

from collections import Counter

import numpy as np
from numpy.typing import NDArray
from scipy.spatial.distance import pdist
from scipy.stats import rankdata

Captions = NDArray[np.int64]
Floats = NDArray[np.floating]
Caption = tuple[int, ...]

CANDIDATES = 10
SHARED_FROM = 10
_DRAWS = 20
_COMPONENTS = 64
_FOLDS = 5
_SHUFFLES = 3
_RIDGES = np.logspace(0, 4, 5)


def caption_distances(captions: Captions) -> Floats:
    return np.asarray(pdist(captions, "hamming"))


def feature_distances(features: Floats) -> Floats:
    return np.asarray(pdist(features, "cosine"))


def spearman(first: Floats, second: Floats) -> float:
    """0 where either side is constant, as when every image has the same caption."""
    if not (np.ptp(first) > 0 and np.ptp(second) > 0):
        return 0.0
    return float(np.corrcoef(rankdata(first), rankdata(second))[0, 1])


def delta_r2(captions: Captions, features: Floats, rng: np.random.Generator) -> float:
    """How much more of the features' top principal components the captions explain than shuffled captions do."""
    left, sizes, _ = np.linalg.svd(features - features.mean(0, dtype=np.float64), full_matrices=False)
    components = (left * sizes)[:, :_COMPONENTS]
    one_hot = np.hstack([tokens[:, None] == np.unique(tokens) for tokens in captions.T]).astype(np.float64)
    folds = rng.permutation(len(captions)) % _FOLDS
    shuffled = [probe_r2(rng.permutation(one_hot), components, folds) for _ in range(_SHUFFLES)]
    return probe_r2(one_hot, components, folds) - float(np.mean(shuffled))


def probe_r2(inputs: Floats, targets: Floats, folds: NDArray[np.int64]) -> float:
    """Variance-weighted R² of a ridge regression, each fold being predicted from the others.

    It is taken at the best of several penalties. With one light penalty the probe overfits shuffled captions to an
    R² far below 0, and subtracting that would reward captions merely for being varied.
    """
    errors = np.zeros(len(_RIDGES))
    for fold in np.unique(folds):
        tested = folds == fold
        x, y = inputs - inputs[~tested].mean(0), targets - targets[~tested].mean(0)
        left, sizes, right = np.linalg.svd(x[~tested], full_matrices=False)
        asked, learnt = x[tested] @ right.T, left.T @ y[~tested]
        errors += [np.square(asked * sizes / (sizes**2 + ridge) @ learnt - y[tested]).sum() for ridge in _RIDGES]
    total = np.square(targets - targets.mean(0)).sum()
    return float(1 - errors.min() / total) if total else 0.0


def retrieval(similarity: Floats, rng: np.random.Generator) -> float:
    """How often, in percent, row i prefers column i to nine others drawn at random.

    A tie of k candidates counts 1/k: the mean of breaking it at random.
    """
    count = len(similarity)
    offsets = np.array([rng.choice(count - 1, CANDIDATES - 1, replace=False) + 1 for _ in range(_DRAWS)])
    order = rng.permutation(count)  # neighbours in the given order may well be alike
    rows = np.arange(count)[:, None, None]
    rivals = similarity[order[rows], order[(rows + offsets) % count]]
    right = similarity[order[rows], order[rows]]
    return 100 * float(((rivals <= right).all(2) / (1 + (rivals == right).sum(2))).mean())


def unique_captions(captions: Captions) -> int:
    return len(np.unique(captions, axis=0))


def agreed_captions(first: Captions, second: Captions) -> Counter[Caption]:
    """For each caption, the number of images to which both agents gave it."""
    return Counter(map(tuple, first[(first == second).all(1)].tolist()))


def shared_captions(first: Captions, second: Captions) -> list[Caption]:
    """Those that both agents gave to the same ten or more images, the commonest first."""
    return [caption for caption, images in agreed_captions(first, second).most_common() if images >= SHARED_FROM]
