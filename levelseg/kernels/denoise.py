"""Edge-preserving noise reduction."""

import numpy as np

from levelseg.kernels.runtime import inline, kernel, split


def denoise(array: np.ndarray, tolerance: float) -> np.ndarray:
    """Average each voxel with its six neighbours, weighted by 1 / (1 + (difference / tolerance)^2)^2, into float32."""
    padded = np.pad(array.astype(np.float32, order="C"), 1, mode="edge")
    output = np.empty(array.shape, np.float32)
    split(_denoise, len(output), padded, np.float32(1 / tolerance), output)
    return output


@inline
def _add(sums: tuple[np.float32, np.float32], difference: np.float32, sharpness: np.float32) -> tuple:
    spread = np.float32(1) + (difference * sharpness) * (difference * sharpness)
    weight = np.float32(1) / (spread * spread)
    return sums[0] + weight * difference, sums[1] + weight


@kernel
def _denoise(padded: np.ndarray, sharpness: np.float32, output: np.ndarray, start: int, stop: int) -> None:
    for i in range(start, stop):
        for j in range(output.shape[1]):
            row, target = padded[i + 1, j + 1], output[i, j]
            below, above, front, back = padded[i, j + 1], padded[i + 2, j + 1], padded[i + 1, j], padded[i + 1, j + 2]
            for k in range(len(target)):
                centre = row[k + 1]
                sums = _add((np.float32(0), np.float32(1)), row[k] - centre, sharpness)
                sums = _add(sums, row[k + 2] - centre, sharpness)
                sums = _add(sums, below[k + 1] - centre, sharpness)
                sums = _add(sums, above[k + 1] - centre, sharpness)
                sums = _add(sums, front[k + 1] - centre, sharpness)
                sums = _add(sums, back[k + 1] - centre, sharpness)
                target[k] = centre + sums[0] / sums[1]
