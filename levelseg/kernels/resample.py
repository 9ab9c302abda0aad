"""Carry voxels from one grid to another."""

import numpy as np
from numpy.typing import ArrayLike

from levelseg.kernels.runtime import each, inline, kernel, split
from levelseg.volume import Grid, Volume

_NO_OFFSETS = np.zeros((0, 0, 0, 3), np.float32)
# Headers hold single precision, so grids that are meant to coincide differ by about this many voxels.
_ROUNDING = 1e-4


def resample(
    volume: Volume,
    grid: Grid,
    *,
    nearest: bool = False,
    transform: np.ndarray | None = None,
    displacement: Volume | None = None,
    fill: float | None = 0.0,
    antialias: bool = True,
) -> Volume:
    """The volume on `grid`: float32 by linear interpolation, or in its own type with `nearest`.

    A voxel at world position x takes its value from `transform @ (x + displacement(x))`, where `displacement` has
    three channels in millimetres, on any grid. Beyond the volume it is `fill`, or with None the nearest edge's
    value. Linear interpolation first averages blocks of voxels along the axes that shrink, unless `antialias` is off.
    """
    to_source = np.eye(4) if transform is None else transform
    if antialias and not nearest:
        steps = np.linalg.norm((np.linalg.inv(volume.affine) @ to_source @ grid.affine)[:3, :3], axis=1)
        volume = shrink(volume, np.maximum(np.floor(steps + 0.4), 1))
    world_to_index = np.linalg.inv(volume.affine) @ to_source
    matrix = (world_to_index @ grid.affine)[:3]
    whole = np.round(matrix)
    matrix = np.where(np.abs(matrix - whole) * [*grid.shape, 1] < _ROUNDING * 10, whole, matrix)
    offsets = _NO_OFFSETS
    if displacement is not None:
        in_voxels = displacement.with_array(np.einsum("...j,ij->...i", displacement.array, world_to_index[:3, :3]))
        offsets = np.ascontiguousarray(resample(in_voxels, grid, fill=None).array)

    dtype = volume.array.dtype if nearest else np.dtype(np.float32)
    channels = np.moveaxis(volume.array.reshape(*volume.shape, -1), 3, 0)
    output = np.full((len(channels), *grid.shape), fill or 0, dtype)
    # Copying needs only a value's size, so one compiled kernel serves every type of that size.
    bits = np.dtype(f"u{dtype.itemsize}") if nearest else dtype
    for channel, target in zip(channels, output, strict=True):
        source = np.require(channel, dtype, ["C", "W"]).view(bits)
        split(_nearest if nearest else _linear, grid.shape[0], source, matrix, offsets, fill is None, target.view(bits))
    return Volume(output[0] if volume.array.ndim == 3 else np.moveaxis(output, 0, 3), grid.affine)


def shrink(volume: Volume, factors: ArrayLike) -> Volume:
    """The float32 means of blocks of `factors` voxels; the volume itself if every factor is 1."""
    block = np.minimum(np.broadcast_to(factors, 3), volume.shape).astype(np.int64)
    if (block == 1).all():
        return volume
    array = volume.array.reshape(*volume.shape, -1)
    output = np.zeros((volume.channels, *-(-np.array(volume.shape) // block)), np.float32)

    def average(task: tuple[int, ...]) -> None:
        channel, plane = task
        slab = array[plane * block[0] : (plane + 1) * block[0], :, :, channel]
        _block_means(np.require(slab, np.float32, ["C", "W"]), block[1], block[2], output[channel, plane])

    each(average, np.ndindex(output.shape[:2]))
    inner = np.diag([*block, 1.0])
    inner[:3, 3] = (block - 1) / 2
    return Volume(output[0] if volume.array.ndim == 3 else np.moveaxis(output, 0, 3), volume.affine @ inner)


@kernel
def _block_means(slab: np.ndarray, height: int, width: int, output: np.ndarray) -> None:
    depth, rows, columns = slab.shape
    line = np.empty(columns, np.float32)
    for j in range(output.shape[0]):
        line[:] = 0
        last = min((j + 1) * height, rows)
        for plane in range(depth):
            for row in range(j * height, last):
                for column in range(columns):
                    line[column] += slab[plane, row, column]
        for k in range(output.shape[1]):
            end = min((k + 1) * width, columns)
            total = np.float32(0)
            for column in range(k * width, end):
                total += line[np.uint64(column)]
            output[j, k] = total / np.float32(depth * (last - j * height) * (end - k * width))


@inline
def _within(position: float, length: int) -> bool:
    return (position >= -0.5 - _ROUNDING) & (position <= length - 0.5 + _ROUNDING)


@inline
def _neighbours(position: float, length: int) -> tuple[np.uint64, np.uint64, np.float32]:
    """The voxels on both sides of a position, and the second one's weight. Unsigned indices skip a wrap-around test."""
    clamped = min(max(position, 0.0), length - 1.0)
    low = int(clamped)
    return np.uint64(low), np.uint64(min(low + 1, length - 1)), np.float32(clamped - low)


@inline
def _mix(first: np.float32, second: np.float32, weight: np.float32) -> np.float32:
    return first + weight * (second - first)


@inline
def _position(matrix: np.ndarray, axis: int, i: int, j: int, k: int) -> float:
    return matrix[axis, 0] * i + matrix[axis, 1] * j + matrix[axis, 3] + matrix[axis, 2] * k


@kernel
def _linear(
    source: np.ndarray, matrix: np.ndarray, offsets: np.ndarray, extend: bool, output: np.ndarray, start: int, stop: int
) -> None:
    depth, rows, columns = source.shape
    displaced = offsets.size > 0
    parallel_rows = not displaced and matrix[0, 2] == 0 and matrix[1, 2] == 0
    line = np.empty(columns, np.float32)
    for i in range(start, stop):
        for j in range(output.shape[1]):
            if parallel_rows:
                z, y = _position(matrix, 0, i, j, 0), _position(matrix, 1, i, j, 0)
                if not (extend or (_within(z, depth) and _within(y, rows))):
                    continue
                z0, z1, dz = _neighbours(z, depth)
                y0, y1, dy = _neighbours(y, rows)
                for k in range(columns):
                    near = _mix(source[z0, y0, k], source[z0, y1, k], dy)
                    line[k] = _mix(near, _mix(source[z1, y0, k], source[z1, y1, k], dy), dz)
                first, step = _position(matrix, 2, i, j, 0), matrix[2, 2]
                for k in range(output.shape[2]):
                    x = first + step * k
                    if extend or _within(x, columns):
                        x0, x1, dx = _neighbours(x, columns)
                        output[i, j, k] = _mix(line[x0], line[x1], dx)
                continue
            for k in range(output.shape[2]):
                z, y, x = _position(matrix, 0, i, j, k), _position(matrix, 1, i, j, k), _position(matrix, 2, i, j, k)
                if displaced:
                    z, y, x = z + offsets[i, j, k, 0], y + offsets[i, j, k, 1], x + offsets[i, j, k, 2]
                if extend or (_within(z, depth) & _within(y, rows) & _within(x, columns)):
                    z0, z1, dz = _neighbours(z, depth)
                    y0, y1, dy = _neighbours(y, rows)
                    x0, x1, dx = _neighbours(x, columns)
                    near = _mix(
                        _mix(source[z0, y0, x0], source[z0, y0, x1], dx),
                        _mix(source[z0, y1, x0], source[z0, y1, x1], dx),
                        dy,
                    )
                    far = _mix(
                        _mix(source[z1, y0, x0], source[z1, y0, x1], dx),
                        _mix(source[z1, y1, x0], source[z1, y1, x1], dx),
                        dy,
                    )
                    output[i, j, k] = _mix(near, far, dz)


@inline
def _closest(position: float, length: int) -> np.uint64:
    return np.uint64(min(max(int(position + 0.5 + _ROUNDING), 0), length - 1))


@kernel
def _nearest(
    source: np.ndarray, matrix: np.ndarray, offsets: np.ndarray, extend: bool, output: np.ndarray, start: int, stop: int
) -> None:
    depth, rows, columns = source.shape
    displaced = offsets.size > 0
    for i in range(start, stop):
        for j in range(output.shape[1]):
            for k in range(output.shape[2]):
                z, y, x = _position(matrix, 0, i, j, k), _position(matrix, 1, i, j, k), _position(matrix, 2, i, j, k)
                if displaced:
                    z, y, x = z + offsets[i, j, k, 0], y + offsets[i, j, k, 1], x + offsets[i, j, k, 2]
                if extend or (_within(z, depth) & _within(y, rows) & _within(x, columns)):
                    output[i, j, k] = source[_closest(z, depth), _closest(y, rows), _closest(x, columns)]
