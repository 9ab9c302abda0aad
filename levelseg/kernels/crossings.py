"""What tracked fibres pass through."""

import numpy as np

from levelseg.kernels.runtime import inline, kernel
from levelseg.kernels.tracking import Fibers, nearest_is_set, samples_along


def extents(fibers: Fibers) -> np.ndarray:
    """Each fibre's lowest and highest index along each axis, with shape (fibre, 2, 3)."""
    corners = np.empty((len(fibers.starts), 2, 3), np.float32)
    _extents(fibers.points, fibers.starts, fibers.stops, corners)
    return corners


def highest_crossed(fibers: Fibers, to_slice: np.ndarray, values: np.ndarray) -> np.ndarray:
    """The highest of a slice's interpolated `values` where each fibre crosses it, or runs within it.

    If none is positive it is the lowest, and without a crossing it is zero.
    `to_slice` takes a fibre's point to the distance from the slice, in its thicknesses, and to its row and column.
    """
    highest = np.zeros(len(fibers.starts), np.float32)
    matrix, plane = np.ascontiguousarray(to_slice[:3], np.float32), np.require(values, np.float32, ["C", "W"])
    _highest_crossed(fibers.points, fibers.starts, fibers.stops, matrix, plane, highest)
    return highest


def passes_through(fibers: Fibers, mask: np.ndarray) -> np.ndarray:
    """Whether each fibre meets a voxel of `mask`."""
    meets = np.zeros(len(fibers.starts), bool)
    _passes_through(fibers.points, fibers.starts, fibers.stops, np.require(mask, bool, ["C", "W"]), meets)
    return meets


@kernel
def _extents(points: np.ndarray, starts: np.ndarray, stops: np.ndarray, corners: np.ndarray) -> None:
    for fiber in range(starts.size):
        for axis in range(3):
            low = high = points[starts[fiber], axis]
            for point in range(starts[fiber] + 1, stops[fiber]):
                value = points[np.uint64(point), axis]
                low, high = low if low < value else value, high if high > value else value
            corners[fiber, 0, axis], corners[fiber, 1, axis] = low, high


@inline
def _coordinate(matrix: np.ndarray, axis: int, points: np.ndarray, point: int) -> np.float32:
    at = np.uint64(point)
    turned = matrix[axis, 0] * points[at, 0] + matrix[axis, 1] * points[at, 1] + matrix[axis, 2] * points[at, 2]
    return turned + matrix[axis, 3]


@inline
def _bilinear(values: np.ndarray, row: np.float32, column: np.float32) -> float:
    if not (0 <= row < values.shape[0] - 1 and 0 <= column < values.shape[1] - 1):
        return 0.0
    i, j = int(row), int(column)
    upper = values[i, j] + (column - j) * (values[i, j + 1] - values[i, j])
    lower = values[i + 1, j] + (column - j) * (values[i + 1, j + 1] - values[i + 1, j])
    return upper + (row - i) * (lower - upper)


@kernel
def _highest_crossed(
    points: np.ndarray, starts: np.ndarray, stops: np.ndarray, matrix: np.ndarray, values: np.ndarray, out: np.ndarray
) -> None:
    for fiber in range(starts.size):
        first, last = starts[fiber], stops[fiber] - 1
        after = _coordinate(matrix, 0, points, first)
        for point in range(first, max(last, first + 1)):
            following = min(point + 1, last)
            before, after = after, _coordinate(matrix, 0, points, following)
            if before * after <= 0 and before != after:
                share = before / (before - after)
            elif abs(before) < 0.5 and abs(after) < 0.5:
                share = np.float32(abs(after) < abs(before))
            else:
                continue
            row, column = _coordinate(matrix, 1, points, point), _coordinate(matrix, 2, points, point)
            row += share * (_coordinate(matrix, 1, points, following) - row)
            column += share * (_coordinate(matrix, 2, points, following) - column)
            value = _bilinear(values, row, column)
            out[fiber] = max(out[fiber], value) if out[fiber] > 0 or value > 0 else min(out[fiber], value)


@kernel
def _passes_through(
    points: np.ndarray, starts: np.ndarray, stops: np.ndarray, mask: np.ndarray, out: np.ndarray
) -> None:
    for fiber in range(starts.size):
        for point in range(starts[fiber], stops[fiber]):
            following = min(point + 1, stops[fiber] - 1)
            z, y, x = points[point, 0], points[point, 1], points[point, 2]
            dz, dy, dx = points[following, 0] - z, points[following, 1] - y, points[following, 2] - x
            count = samples_along(dz, dy, dx)
            for sample in range(count):
                share = np.float32(sample / count)
                out[fiber] |= nearest_is_set(mask, z + share * dz, y + share * dy, x + share * dx)
