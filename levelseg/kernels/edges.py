"""Canny's edges in three dimensions, and Liu and Yu's edge field."""

import numpy as np
from numpy.typing import ArrayLike

from levelseg.kernels.components import keep_touching
from levelseg.kernels.distance import distance_to
from levelseg.kernels.filters import gaussian, separable
from levelseg.kernels.runtime import inline, kernel, split

_LUMA = (0.299, 0.587, 0.114)  # ITU-R BT.601.
_SAMPLES_FOR_PCA = 100_000


def to_grey(array: np.ndarray, method: str) -> np.ndarray:
    """Float32 grey from finite voxels with or without a last axis of channels.

    "plain" is the luma of three channels, or the mean of any other number. "pca" projects on the direction in which
    the colours vary most, so it keeps apart colours of equal brightness.
    """
    if array.ndim == 3:
        return np.asarray(array, np.float32)
    count = array.shape[3]
    weights = np.array(_LUMA if count == 3 else [1 / count] * count)
    if method == "pca" and count > 1:
        stride = max(1, round((array[..., 0].size / _SAMPLES_FOR_PCA) ** (1 / 3)))
        colours = array[::stride, ::stride, ::stride].reshape(-1, count)
        weights = np.linalg.eigh(np.cov(colours.T, bias=True))[1][:, -1]
    grey = np.zeros(array.shape[:3], np.float32)
    for plane, target in zip(array, grey, strict=True):
        for channel, weight in enumerate(weights.astype(np.float32)):
            target += weight * plane[..., channel]
    return grey


def sobel(grey: np.ndarray, spacing: ArrayLike) -> list[np.ndarray]:
    """The gradient along each axis, per millimetre."""
    return [
        separable(grey, [np.array([-0.5, 0, 0.5]) / step if other == axis else [0.25, 0.5, 0.25] for other in range(3)])
        for axis, step in enumerate(np.broadcast_to(spacing, 3))
    ]


def canny(
    grey: np.ndarray, spacing: ArrayLike, *, sigma: float = 1.0, low: float = 1.0, high: float = 2.0
) -> np.ndarray:
    """Voxels where the gradient peaks above `low`, in sheets that somewhere pass `high`.

    Both thresholds are multiples of the mean gradient. `sigma`, of the blur beforehand, counts in the finest spacing.
    """
    lengths = np.array(np.broadcast_to(spacing, 3), float)
    gradient = sobel(gaussian(grey, sigma * lengths.min() / lengths), lengths)
    magnitude = np.empty(grey.shape, np.float32)
    split(_measure, len(grey), *gradient, magnitude)
    # Rounding leaves a gradient of about 1e-7 of the intensity even where the image is flat.
    mean = max(float(magnitude.mean(dtype=float)), 1e-6 * abs(float(grey.flat[0])) / lengths.min())
    peaks = np.zeros(grey.shape, bool)
    split(_mark_peaks, len(grey), *gradient, magnitude, lengths, low * mean, peaks)
    return keep_touching(peaks, magnitude > high * mean, diagonal=True)


def edge_field(edges: np.ndarray, spacing: ArrayLike, d_max: float) -> np.ndarray:
    """The distance to the nearest edge as a share of `d_max` millimetres, and 1 beyond that."""
    field = distance_to(edges, np.divide(spacing, d_max))
    return np.minimum(field, 1, out=field)


@kernel
def _measure(gz: np.ndarray, gy: np.ndarray, gx: np.ndarray, magnitude: np.ndarray, start: int, stop: int) -> None:
    for z in range(start, stop):
        for y in range(magnitude.shape[1]):
            for x in range(magnitude.shape[2]):
                magnitude[z, y, x] = np.sqrt(gz[z, y, x] ** 2 + gy[z, y, x] ** 2 + gx[z, y, x] ** 2)


@inline
def _beside(values: np.ndarray, z: int, y: int, x: int, dz: float, dy: float, dx: float) -> float:
    """The value at most one voxel away, by linear interpolation."""
    depth, height, width = values.shape
    z1 = min(max(z + (1 if dz > 0 else -1), 0), depth - 1)
    y1 = min(max(y + (1 if dy > 0 else -1), 0), height - 1)
    x1 = min(max(x + (1 if dx > 0 else -1), 0), width - 1)
    total = 0.0
    for plane, plane_share in ((z, 1 - abs(dz)), (z1, abs(dz))):
        for row, row_share in ((y, 1 - abs(dy)), (y1, abs(dy))):
            near = values[plane, row, x]
            total += plane_share * row_share * (near + abs(dx) * (values[plane, row, x1] - near))
    return total


@kernel
def _mark_peaks(
    gz: np.ndarray,
    gy: np.ndarray,
    gx: np.ndarray,
    magnitude: np.ndarray,
    spacing: np.ndarray,
    least: float,
    peaks: np.ndarray,
    start: int,
    stop: int,
) -> None:
    """Non-maximum suppression: compare each voxel with the points one voxel up and down its gradient."""
    for z in range(start, stop):
        for y in range(magnitude.shape[1]):
            for x in range(magnitude.shape[2]):
                here = magnitude[z, y, x]
                if here > least:
                    dz, dy, dx = gz[z, y, x] / spacing[0], gy[z, y, x] / spacing[1], gx[z, y, x] / spacing[2]
                    scale = 1 / max(abs(dz), abs(dy), abs(dx))
                    dz, dy, dx = dz * scale, dy * scale, dx * scale
                    if here >= _beside(magnitude, z, y, x, dz, dy, dx):
                        peaks[z, y, x] = here >= _beside(magnitude, z, y, x, -dz, -dy, -dx)
