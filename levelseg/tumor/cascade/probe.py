"""Read maps, their surroundings and their blurs at chosen voxels."""

import numpy as np

from levelseg.kernels.enclosure import enclosure
from levelseg.kernels.filters import gaussian
from levelseg.kernels.window import resize

_RAY_MM = 60.0


class Probe:
    """`points` are flat indices into arrays of `shape`. Scales are in voxels."""

    def __init__(self, shape: tuple[int, ...], spacing: float, points: np.ndarray) -> None:
        self.shape, self.spacing, self.points = shape, spacing, points
        self.indices = np.array(np.unravel_index(points, shape), np.int32)
        self._half_shape = tuple((length + 1) // 2 for length in shape)
        self.half_points = np.ravel_multi_index(tuple(self.indices // 2), self._half_shape)
        self._neighbours = [self.shifted(sign * axis[:, None]) for axis in np.eye(3, dtype=int) for sign in (1, -1)]

    def shifted(self, offsets: np.ndarray) -> np.ndarray:
        """The flat indices at whole `offsets` (axis, point) from the points, kept inside the array."""
        return np.ravel_multi_index(tuple(self.indices + offsets), self.shape, mode="clip")

    def at(self, array: np.ndarray) -> np.ndarray:
        return array.take(self.points)

    def halve(self, array: np.ndarray) -> np.ndarray:
        return resize(array, self._half_shape)

    def wide(self, half: np.ndarray, sigma: float) -> np.ndarray:
        """A wide blur at the points, from a halved array."""
        return gaussian(half, sigma / 2).take(self.half_points)

    def around(self, array: np.ndarray) -> np.ndarray:
        """The six neighbours: (axis, side, point)."""
        return np.stack([array.take(points) for points in self._neighbours]).reshape(3, 2, -1)

    def gradient(self, array: np.ndarray) -> np.ndarray:
        sides = self.around(array)
        return sides[:, 0] - sides[:, 1]

    def enclosed(self, half: np.ndarray) -> list[np.ndarray]:
        """How high the values of a halved array rise on every side, on both sides of a line, and on average."""
        rays = enclosure(half, self.half_points, np.exp(-2 * self.spacing / _RAY_MM))
        both = rays.min(axis=1)
        return [both.min(axis=0), both.mean(axis=0), rays.mean(axis=(0, 1))]
