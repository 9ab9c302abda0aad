"""Distances along paths that pay for every change of a guide image."""

import numpy as np

from levelseg.kernels.runtime import kernel

UNREACHED = np.float32(1e9)


def geodesic_distance(guide: np.ndarray, sources: np.ndarray, step_cost: float, rounds: int = 2) -> np.ndarray:
    """The cheapest path from `sources` over 18 neighbours, by `rounds` pairs of raster sweeps.

    A step costs the change of `guide`, plus `step_cost` times its length in voxels. Each round lets paths turn back
    once more. Without sources, every distance is `UNREACHED`.
    """
    if not sources.any():
        return np.full(guide.shape, UNREACHED)
    # A wall around the block lets the sweeps treat it as one long row.
    walled = np.full(np.add(guide.shape, 2), 2 * UNREACHED)
    distance = np.full(walled.shape, UNREACHED)
    walled[1:-1, 1:-1, 1:-1] = guide
    distance[1:-1, 1:-1, 1:-1][sources] = 0
    _sweep(walled.reshape(-1), distance.reshape(-1), walled.shape, np.float32(step_cost), rounds)
    return distance[1:-1, 1:-1, 1:-1]


@kernel
def _relax(guide: np.ndarray, distance: np.ndarray, first: int, count: int, offset: int, cost: np.float32) -> None:
    here, there = distance[first : first + count], distance[first + offset : first + offset + count]
    guide_here, guide_there = guide[first : first + count], guide[first + offset : first + offset + count]
    for i in range(count):
        through = there[i] + abs(guide_here[i] - guide_there[i]) + cost
        here[i] = through if through < here[i] else here[i]


@kernel
def _sweep(guide: np.ndarray, distance: np.ndarray, shape: tuple[int, ...], cost: np.float32, rounds: int) -> None:
    depth, height, width = shape
    plane, diagonal = height * width, np.float32(np.sqrt(2.0) * cost)
    for sweep in range(2 * rounds):
        back = -1 if sweep % 2 == 0 else 1
        for layer in range(1, depth - 1):
            z = layer if back < 0 else depth - 1 - layer
            for offset in (0, -1, 1, -width, width):
                length = cost if offset == 0 else diagonal
                _relax(guide, distance, z * plane + width + 1, plane - 2 * width - 2, back * plane + offset, length)
            for line in range(1, height - 1):
                first = z * plane + (line if back < 0 else height - 1 - line) * width + 1
                for offset in (0, -1, 1):
                    _relax(guide, distance, first, width - 2, back * width + offset, cost if offset == 0 else diagonal)
                at = first if back < 0 else first + width - 3
                best, value = distance[at], guide[at]
                for _ in range(width - 3):
                    at -= back
                    index = np.uint64(at)
                    through = best + (abs(guide[index] - value) + cost)
                    best = through if through < distance[index] else distance[index]
                    value, distance[index] = guide[index], best
