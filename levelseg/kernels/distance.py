"""The exact Euclidean distance transform, by lower envelopes of parabolas (Felzenszwalb and Huttenlocher)."""

import numpy as np
from numpy.typing import ArrayLike

from levelseg.kernels.runtime import kernel, split


def distance_to(mask: np.ndarray, spacing: ArrayLike) -> np.ndarray:
    """Float32 millimetres from each voxel to the nearest non-zero voxel of a 3D mask; infinite if there is none."""
    across, down, along = np.broadcast_to(np.asarray(spacing, float), 3).tolist()
    targets = np.require(mask, bool, ["C", "W"])
    distances = np.empty(targets.shape, np.float32)
    if distances.size:
        split(_count_planes, targets.shape[1], targets, distances)
        split(_spread_in_planes, len(targets), distances, across, down, along)
    return distances


@kernel
def _count_planes(mask: np.ndarray, steps: np.ndarray, start: int, stop: int) -> None:
    """The number of planes to the nearest target straight above or below."""
    depth, _, width = mask.shape
    zero, one, never = np.float32(0), np.float32(1), np.float32(np.inf)
    for y in range(start, stop):
        for x in range(width):
            steps[0, y, x] = zero if mask[0, y, x] else never
        for z in range(1, depth):
            row, before, targets = steps[z, y], steps[z - 1, y], mask[z, y]
            for x in range(width):
                further = before[x] + one
                row[x] = zero if targets[x] else further
        for z in range(depth - 2, -1, -1):
            row, before = steps[z, y], steps[z + 1, y]
            for x in range(width):
                row[x] = min(row[x], before[x] + one)


@kernel
def _spread_in_planes(distances: np.ndarray, across: float, down: float, along: float, start: int, stop: int) -> None:
    _, height, width = distances.shape
    columns = np.empty((width, height), np.float32)
    hull = np.empty((max(height, width), 2))
    for z in range(start, stop):
        plane = distances[z]
        for y in range(height):
            for x in range(width):
                columns[x, y] = (plane[y, x] * across) ** 2
        for x in range(width):
            _lower_envelope(columns[x], down, hull)
        for y in range(height):
            row = plane[y]
            for x in range(width):
                row[x] = columns[x, y]
            _lower_envelope(row, along, hull)
            for x in range(width):
                row[x] = np.sqrt(row[x])


@kernel
def _lower_envelope(squares: np.ndarray, step: float, hull: np.ndarray) -> None:
    """Replace `squares[i]` by the least `squares[j] + (step * (i - j))**2`.

    The parabolas that matter are the lower convex hull of the points (position, square + position**2).
    """
    last = -1
    for i in range(squares.size):
        if squares[i] == np.inf:
            continue
        position = i * step
        lifted = squares[i] + position * position
        while last > 0:
            run, rise = hull[last, 0] - hull[last - 1, 0], hull[last, 1] - hull[last - 1, 1]
            if (lifted - hull[last, 1]) * run > rise * (position - hull[last, 0]):
                break
            last -= 1
        last += 1
        hull[last, 0], hull[last, 1] = position, lifted
    if last < 0:
        return
    best = 0
    for i in range(squares.size):
        position = i * step
        while best < last and hull[best + 1, 1] - hull[best, 1] < 2 * position * (hull[best + 1, 0] - hull[best, 0]):
            best += 1
        if squares[i] > 0:
            squares[i] = hull[best, 1] + position * (position - 2 * hull[best, 0])
