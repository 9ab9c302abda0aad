"""Separable filters. Beyond the array, the nearest voxel repeats."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from levelseg.kernels.runtime import kernel, split

_REACH_IN_SIGMAS = 3.0
_BLOCK = 2048  # Sums of this length stay in the first-level cache.


def gaussian_taps(sigma: float) -> np.ndarray:
    """A sampled Gaussian that sums to one, cut off at three sigmas."""
    radius = int(_REACH_IN_SIGMAS * sigma + 0.5)
    if not radius:
        return np.ones(1)
    taps = np.exp(-0.5 * (np.arange(-radius, radius + 1) / sigma) ** 2)
    return taps / taps.sum()


def gaussian(array: np.ndarray, sigma: ArrayLike) -> np.ndarray:
    """Blur a 3D array into float32. `sigma` is in voxels, one for all axes or one for each; zero leaves an axis."""
    return separable(array, [gaussian_taps(s) for s in np.broadcast_to(sigma, 3)])


def separable(array: np.ndarray, taps: Sequence[ArrayLike]) -> np.ndarray:
    """Correlate a 3D array with one centred filter of odd length per axis, into float32; `[1]` leaves an axis."""
    weights = [np.array(along, np.float32) for along in taps]
    if array.ndim != 3 or len(weights) != 3 or any(w.size % 2 == 0 for w in weights):
        raise ValueError("A separable filter needs a 3D array and three filters of odd length.")
    source = np.require(array, np.float32, ["C", "W"])
    filtered = np.empty(source.shape, np.float32)
    if filtered.size:
        split(_filter_planes, len(source), source.reshape(-1), *weights, filtered)
    return filtered


@kernel
def weighted_sum(source: np.ndarray, offsets: np.ndarray, weights: np.ndarray, total: np.ndarray) -> None:
    """`total[i] = sum(weights * source[offsets + i])`, four taps to a store. All arrays are flat."""
    for begin in range(0, total.size, _BLOCK):
        block = total[begin : begin + _BLOCK]
        first = source[offsets[0] + begin :]
        weight = weights[0]
        for i in range(block.size):
            block[i] = weight * first[i]
        tap = 1
        while tap + 4 <= weights.size:
            a, b = source[offsets[tap] + begin :], source[offsets[tap + 1] + begin :]
            c, d = source[offsets[tap + 2] + begin :], source[offsets[tap + 3] + begin :]
            wa, wb, wc, wd = weights[tap], weights[tap + 1], weights[tap + 2], weights[tap + 3]
            for i in range(block.size):
                block[i] += wa * a[i] + wb * b[i] + wc * c[i] + wd * d[i]
            tap += 4
        if tap + 2 <= weights.size:
            a, b = source[offsets[tap] + begin :], source[offsets[tap + 1] + begin :]
            wa, wb = weights[tap], weights[tap + 1]
            for i in range(block.size):
                block[i] += wa * a[i] + wb * b[i]
            tap += 2
        if tap < weights.size:
            a, wa = source[offsets[tap] + begin :], weights[tap]
            for i in range(block.size):
                block[i] += wa * a[i]


@kernel
def _copy(source: np.ndarray, target: np.ndarray) -> None:
    for i in range(target.size):
        target[i] = source[i]


@kernel
def _filter_planes(
    source: np.ndarray, across: np.ndarray, down: np.ndarray, along: np.ndarray, out: np.ndarray, start: int, stop: int
) -> None:
    """All three passes plane by plane, each as one flat sum over a padded buffer, so short rows cost no more."""
    depth, height, width = out.shape
    top, left = down.size // 2, along.size // 2
    area, wide = height * width, width + 2 * left
    tall = np.empty(area + 2 * top * width, np.float32)
    plane = np.empty(height * wide, np.float32)
    padded = np.empty(height * wide, np.float32)
    planes, rows, columns = np.arange(across.size), np.arange(down.size), np.arange(along.size)
    for tap in range(down.size):
        rows[tap] = tap * width
    for z in range(start, stop):
        for tap in range(across.size):
            planes[tap] = min(max(z + tap - across.size // 2, 0), depth - 1) * area
        weighted_sum(source, planes, across, tall[top * width : top * width + area])
        for y in range(top):
            _copy(tall[top * width :], tall[y * width : (y + 1) * width])
            end = (top + height + y) * width
            _copy(tall[end - width :], tall[end : end + width])
        if along.size == 1 and along[0] == 1:
            weighted_sum(tall, rows, down, out[z].reshape(area))
            continue
        weighted_sum(tall, rows, down, plane[:area])
        for y in range(height):
            row, target = plane[y * width : (y + 1) * width], padded[y * wide : (y + 1) * wide]
            _copy(row, target[left : left + width])
            for x in range(left):
                target[x], target[left + width + x] = row[0], row[width - 1]
        weighted_sum(padded, columns, along, plane[: height * wide - 2 * left])
        for y in range(height):
            _copy(plane[y * wide :], out[z, y])
