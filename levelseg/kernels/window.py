"""Divide a block of voxels into another number of voxels, along its own axes."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from levelseg.kernels.runtime import kernel, split
from levelseg.volume import Shape


def resize(array: np.ndarray, shape: Shape, part: Sequence[slice] = np.s_[:, :, :]) -> np.ndarray:
    """The same block as float32 of `shape`: area means along an axis that shrinks, linear along one that grows.

    Only `part` of the result is computed and returned.
    """
    source = np.ascontiguousarray(array, np.float32)
    if source.shape == tuple(shape):
        return source[tuple(part)]
    taps = [
        np.ascontiguousarray(table[:, wanted])
        for old, new, wanted in zip(source.shape, shape, part, strict=True)
        for table in _taps(old, int(new))
    ]
    resized = np.empty([table.shape[1] for table in taps[::2]], np.float32)
    split(_resize_planes, len(resized), source, *taps, resized)
    return resized


@lru_cache(maxsize=256)
def _taps(old: int, new: int) -> tuple[np.ndarray, np.ndarray]:
    """The source indices of each new voxel and their weights, both of shape (tap, new)."""
    width = max(old / new, 1.0)
    low = (np.arange(new) + 0.5) * old / new - width / 2
    count = 1 if old == new else int(np.ceil(width)) + 1
    cells = np.floor(low + 1e-9) + np.arange(count)[:, None]
    weights = np.clip(np.minimum(cells + 1, low + width) - np.maximum(cells, low), 0, None) / width
    return np.clip(cells, 0, old - 1).astype(np.uint32), weights.astype(np.float32)


@kernel
def _resize_planes(
    source: np.ndarray,
    planes: np.ndarray,
    plane_weights: np.ndarray,
    rows: np.ndarray,
    row_weights: np.ndarray,
    columns: np.ndarray,
    column_weights: np.ndarray,
    resized: np.ndarray,
    start: int,
    stop: int,
) -> None:
    height, width = source.shape[1:]
    plane = np.empty((height, width), np.float32)
    # Gathering along a row is the slow step, so it runs on whichever side has fewer rows.
    gather_first = resized.shape[1] > height
    between = np.empty((height, resized.shape[2]) if gather_first else (resized.shape[1], width), np.float32)
    for z in range(start, stop):
        _mix_rows(source.reshape(len(source), -1), planes, plane_weights, z, plane.reshape(-1))
        if gather_first:
            _gather_columns(plane, columns, column_weights, between)
            for y in range(resized.shape[1]):
                _mix_rows(between, rows, row_weights, y, resized[z, y])
        else:
            for y in range(resized.shape[1]):
                _mix_rows(plane, rows, row_weights, y, between[y])
            _gather_columns(between, columns, column_weights, resized[z])


@kernel
def _mix_rows(source: np.ndarray, rows: np.ndarray, weights: np.ndarray, index: int, mixed: np.ndarray) -> None:
    for x in range(len(mixed)):
        mixed[x] = 0
    for tap in range(len(rows)):
        row, weight = source[rows[tap, index]], weights[tap, index]
        if weight > 0:
            for x in range(len(mixed)):
                mixed[x] += weight * row[x]


@kernel
def _gather_columns(source: np.ndarray, columns: np.ndarray, weights: np.ndarray, gathered: np.ndarray) -> None:
    for y in range(len(source)):
        for x in range(gathered.shape[1]):
            gathered[y, x] = weights[0, x] * source[y, columns[0, x]]
        for tap in range(1, len(columns)):
            for x in range(gathered.shape[1]):
                gathered[y, x] += weights[tap, x] * source[y, columns[tap, x]]
