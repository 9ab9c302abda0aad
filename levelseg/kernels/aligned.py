"""Smoothing among voxels whose fibres run the same way."""

import numpy as np
from numpy.typing import ArrayLike

from levelseg.kernels.runtime import kernel, split

REACH_IN_SIGMAS = 2.3


def aligned_mean(values: np.ndarray, directions: np.ndarray, anisotropy: np.ndarray, sigma: ArrayLike) -> np.ndarray:
    """A Gaussian mean, in which a neighbour counts by its anisotropy and the fourth power of the directions' cosine.

    A neighbour's value shrinks by the ratio of the anisotropies where it has the higher one, so that a bundle does not
    spread into the fainter tissue around it. `sigma` is in voxels for each axis. Without anisotropy the mean is zero.
    """
    sigmas = np.broadcast_to(sigma, 3)
    radii = (REACH_IN_SIGMAS * sigmas).astype(int)
    offsets = np.indices(2 * radii + 1).reshape(3, -1).T
    squares = np.square((offsets - radii) / sigmas).sum(axis=1)
    near = squares <= REACH_IN_SIGMAS**2
    padded = np.zeros((5, *(values.shape + 2 * radii)), np.float32)
    inner = tuple(slice(radius, radius + length) for radius, length in zip(radii, values.shape, strict=True))
    for target, source in zip(padded, (values, anisotropy, *np.moveaxis(directions, 3, 0)), strict=True):
        target[inner] = source
    means = np.empty(values.shape, np.float32)
    weights = np.exp(-squares[near] / 2).astype(np.float32)
    split(_aligned_mean, len(means), padded, radii, np.ascontiguousarray(offsets[near]), weights, means)
    return means


@kernel
def _aligned_mean(
    padded: np.ndarray,
    radii: np.ndarray,
    offsets: np.ndarray,
    weights: np.ndarray,
    out: np.ndarray,
    start: int,
    stop: int,
) -> None:
    _, height, width = out.shape
    sums, totals = np.empty(width, np.float32), np.empty(width, np.float32)
    for z in range(start, stop):
        for y in range(height):
            sums[:], totals[:] = 0, 1e-20
            k, j, i = z + radii[0], y + radii[1], radii[2]
            own, own_x, own_y, own_z = (
                padded[1, k, j, i:],
                padded[2, k, j, i:],
                padded[3, k, j, i:],
                padded[4, k, j, i:],
            )
            for tap in range(weights.size):
                k, j, i, nearness = z + offsets[tap, 0], y + offsets[tap, 1], offsets[tap, 2], weights[tap]
                values, theirs = padded[0, k, j, i:], padded[1, k, j, i:]
                their_x, their_y, their_z = padded[2, k, j, i:], padded[3, k, j, i:], padded[4, k, j, i:]
                for x in range(width):
                    cosine = own_x[x] * their_x[x] + own_y[x] * their_y[x] + own_z[x] * their_z[x]
                    weight = nearness * (cosine * cosine) * (cosine * cosine)
                    sums[x] += weight * values[x] * (own[x] if own[x] < theirs[x] else theirs[x])
                    totals[x] += weight * theirs[x]
            for x in range(width):
                out[z, y, x] = sums[x] / totals[x]
