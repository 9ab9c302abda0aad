"""Layers of a small convolutional network.

A feature map is float32 of shape (z, y, x, channel), framed by one voxel of zeros. The inner loop holds sixteen
output channels of eight voxels in vector registers, which the compiler does not find by itself.
"""

from functools import lru_cache

import numpy as np

from levelseg.kernels.runtime import kernel, split
from levelseg.kernels.vectors import LANES, add_product, load, store_at_least

INSIDE = np.s_[1:-1, 1:-1, 1:-1]
_VOXELS = 8


def empty_map(shape: tuple[int, ...], channels: int) -> np.ndarray:
    return np.zeros((*np.add(shape, 2), channels), np.float32)


def pack_weights(weights: np.ndarray) -> np.ndarray:
    """Reorder (out, in, k, k, k) weights as `convolve` reads them. `out` is a multiple of `LANES`."""
    blocks = weights.reshape(-1, LANES, *weights.shape[1:])
    return np.ascontiguousarray(blocks.transpose(0, 3, 4, 5, 2, 1), np.float32)


def convolve(features: np.ndarray, packed: np.ndarray, bias: np.ndarray, rectify: bool = True) -> np.ndarray:
    """One layer. A window of 1 or 3 keeps the size; a window of 2 moves by 2, and halves it."""
    size, channels = packed.shape[1], features.shape[3]
    shape, sources, targets, taps = _walk(features.shape[:3], size)
    result = empty_map(shape, len(bias))
    floor = np.float32(0 if rectify else -np.inf)
    flat = features.reshape(-1), channels, sources, taps, size * channels, packed.reshape(-1), bias, floor
    split(_convolve, len(sources), *flat, targets, result.reshape(-1))
    return result


@lru_cache(maxsize=32)
def _walk(framed: tuple[int, ...], size: int) -> tuple[tuple[int, ...], np.ndarray, np.ndarray, np.ndarray]:
    """The output's shape; each voxel's first source and its target, in groups; and where a window's rows start."""
    stride, first = (2 if size == 2 else 1), (0 if size == 3 else 1)
    shape = tuple((n - 2) // stride for n in framed)
    z, y, x = np.ogrid[: shape[0], : shape[1], : shape[2]]
    sources = ((z * stride + first) * framed[1] + y * stride + first) * framed[2] + x * stride + first
    targets = ((z + 1) * (shape[1] + 2) + y + 1) * (shape[2] + 2) + x + 1
    taps = np.array([(dz * framed[1] + dy) * framed[2] for dz, dy in np.ndindex(size, size)])
    sources, targets = (np.pad(a.ravel(), (0, -a.size % _VOXELS), "edge") for a in (sources, targets))
    return shape, sources.reshape(-1, _VOXELS), targets.reshape(-1, _VOXELS), taps


@kernel
def _convolve(
    features: np.ndarray,
    channels: int,
    sources: np.ndarray,
    taps: np.ndarray,
    run: int,
    weights: np.ndarray,
    bias: np.ndarray,
    floor: float,
    targets: np.ndarray,
    result: np.ndarray,
    start: int,
    stop: int,
) -> None:
    outputs = len(bias)
    for block in range(0, outputs, LANES):
        for group in range(start, stop):
            s0, s1 = sources[group, 0] * channels, sources[group, 1] * channels
            s2, s3 = sources[group, 2] * channels, sources[group, 3] * channels
            s4, s5 = sources[group, 4] * channels, sources[group, 5] * channels
            s6, s7 = sources[group, 6] * channels, sources[group, 7] * channels
            t0 = t1 = t2 = t3 = t4 = t5 = t6 = t7 = load(bias, block)
            at = block * len(taps) * run
            for tap in range(len(taps)):
                for k in range(taps[tap] * channels, taps[tap] * channels + run):
                    w = load(weights, at)
                    at += LANES
                    t0, t1 = add_product(features, s0 + k, w, t0), add_product(features, s1 + k, w, t1)
                    t2, t3 = add_product(features, s2 + k, w, t2), add_product(features, s3 + k, w, t3)
                    t4, t5 = add_product(features, s4 + k, w, t4), add_product(features, s5 + k, w, t5)
                    t6, t7 = add_product(features, s6 + k, w, t6), add_product(features, s7 + k, w, t7)
            totals = (t0, t1, t2, t3, t4, t5, t6, t7)
            for voxel in range(_VOXELS):
                store_at_least(result, targets[group, voxel] * outputs + block, totals[voxel], floor)


@kernel
def add_doubled(fine: np.ndarray, coarse: np.ndarray) -> None:
    """Add each voxel of `coarse` to the eight of `fine` that it covers."""
    for z in range(1, fine.shape[0] - 1):
        for y in range(1, fine.shape[1] - 1):
            for x in range(1, fine.shape[2] - 1):
                for channel in range(fine.shape[3]):
                    fine[z, y, x, channel] += coarse[(z + 1) // 2, (y + 1) // 2, (x + 1) // 2, channel]


@kernel
def weigh(cues: np.ndarray, head: np.ndarray, logit: np.ndarray) -> None:
    """A linear model per 2 x 2 x 2 cell: `head` holds an offset for each of its voxels, then a weight per cue."""
    for z in range(logit.shape[0]):
        for y in range(logit.shape[1]):
            for x in range(logit.shape[2]):
                k, j, i = z // 2 + 1, y // 2 + 1, x // 2 + 1
                total = head[k, j, i, z % 2 * 4 + y % 2 * 2 + x % 2]
                for cue in range(8):
                    total += head[k, j, i, 8 + cue] * cues[z + 1, y + 1, x + 1, cue]
                logit[z, y, x] = total
