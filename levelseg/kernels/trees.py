"""Oblivious trees: every node of one level asks the same question, so a tree is a few comparisons and one look-up."""

import numpy as np

from levelseg.kernels.runtime import kernel, split

MAX_DEPTH = 8
_BLOCK = 1024
# Below this many histogram updates, waking another thread costs more than it saves.
_WORTH_THREADS = 200_000


def grow_tree(
    codes: np.ndarray, bins: int, weights: np.ndarray, targets: np.ndarray, depth: int, ridge: float
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Fit `targets` by weighted least squares, level by level, on uint8 `codes` (feature, sample) below `bins`.

    Returns each level's feature and cut, each leaf's value and each sample's leaf. A code above its level's cut sets
    that level's bit of the leaf. `ridge` is the weight that pulls every leaf towards zero.
    """
    count, samples = codes.shape
    sums = np.stack([weights * targets, weights], axis=1).astype(np.float32)
    leaves = np.zeros(samples, np.uint8)
    features, cuts = np.zeros(depth, np.int32), np.zeros(depth, np.int32)
    gains, best_cuts = np.empty(count), np.empty(count, np.int32)
    for level in range(depth):
        arguments = codes, sums, leaves, 1 << level, bins, float(ridge), gains, best_cuts
        if codes.size < _WORTH_THREADS:
            _best_cuts(*arguments, 0, count)
        else:
            split(_best_cuts, count, *arguments)
        features[level] = best = gains.argmax()
        cuts[level] = best_cuts[best]
        leaves |= (codes[best] > int(cuts[level])).view(np.uint8) * np.uint8(1 << level)
    totals, masses = (np.bincount(leaves, column, 1 << depth) for column in sums.T)
    return features, cuts, (totals / (masses + ridge)).astype(np.float32), leaves


def sum_trees(samples: np.ndarray, features: np.ndarray, thresholds: np.ndarray, values: np.ndarray) -> np.ndarray:
    """The float32 sum of all trees' `values` (tree, leaf), for `samples` (feature, sample) of uint8 or float32.

    `features` and `thresholds` are (tree, level), and the thresholds have the samples' type.
    """
    total = np.zeros(samples.shape[1], np.float32)
    split(_sum_blocks, -(-total.size // _BLOCK), samples, features, thresholds, values, total)
    return total


@kernel
def _best_cuts(
    codes: np.ndarray,
    sums: np.ndarray,
    leaves: np.ndarray,
    leaf_count: int,
    bins: int,
    ridge: float,
    gains: np.ndarray,
    cuts: np.ndarray,
    start: int,
    stop: int,
) -> None:
    histogram = np.empty((leaf_count, bins, 2))
    scores = np.empty(bins)
    for feature in range(start, stop):
        histogram.fill(0)
        scores.fill(0)
        row = codes[feature]
        for i in range(row.size):
            histogram[leaves[i], row[i], 0] += sums[i, 0]
            histogram[leaves[i], row[i], 1] += sums[i, 1]
        for leaf in range(leaf_count):
            below = histogram[leaf]
            for cut in range(1, bins):
                below[cut, 0] += below[cut - 1, 0]
                below[cut, 1] += below[cut - 1, 1]
            total, mass = below[bins - 1, 0], below[bins - 1, 1]
            for cut in range(bins):
                left, weight = below[cut, 0], below[cut, 1]
                scores[cut] += left * left / (weight + ridge) + (total - left) ** 2 / (mass - weight + ridge)
        best = 0
        for cut in range(bins):
            if scores[cut] > scores[best]:
                best = cut
        gains[feature], cuts[feature] = scores[best], best


@kernel
def _sum_blocks(
    samples: np.ndarray,
    features: np.ndarray,
    thresholds: np.ndarray,
    values: np.ndarray,
    total: np.ndarray,
    start: int,
    stop: int,
) -> None:
    leaves = np.empty(_BLOCK, np.uint8)
    for block in range(start, stop):
        part = total[block * _BLOCK : (block + 1) * _BLOCK]
        for tree in range(len(features)):
            leaves.fill(0)
            for level in range(features.shape[1]):
                row, threshold = samples[features[tree, level], block * _BLOCK :], thresholds[tree, level]
                bit = np.uint8(1 << level)
                for i in range(part.size):
                    leaves[i] |= bit if row[i] > threshold else np.uint8(0)
            table = values[tree]
            for i in range(part.size):
                part[i] += table[leaves[i]]
