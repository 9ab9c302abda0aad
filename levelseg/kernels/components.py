"""Connected pieces of a 3D mask, by union-find over runs of voxels, so that empty space costs almost nothing."""

import numpy as np

from levelseg.kernels.runtime import inline, kernel, split


def label_components(mask: np.ndarray, *, diagonal: bool = False) -> tuple[np.ndarray, np.ndarray]:
    """Int32 labels, from 1 in array order, and `sizes[label]` in voxels, where `sizes[0]` is 0.

    Voxels connect through faces, or with `diagonal` through edges and corners too.
    """
    row_starts, runs, pieces = _find_pieces(mask, diagonal)
    labels = np.zeros(mask.shape, np.int32)
    split(_paint, len(labels), row_starts, runs, pieces, labels)
    return labels, np.bincount(pieces, runs[:, 1] - runs[:, 0], minlength=1).astype(np.int64)


def keep_touching(mask: np.ndarray, seeds: np.ndarray, *, diagonal: bool = False) -> np.ndarray:
    """The pieces of `mask` that share a voxel with `seeds`."""
    if seeds.shape != mask.shape:
        raise ValueError(f"Seeds of shape {seeds.shape} do not fit a mask of shape {mask.shape}.")
    row_starts, runs, pieces = _find_pieces(mask, diagonal)
    touched = np.zeros(pieces.max(initial=0) + 1, bool)
    split(_mark_touched, len(mask), row_starts, runs, pieces, np.require(seeds, bool, ["C", "W"]), touched)
    kept = np.zeros(mask.shape, bool)
    split(_paint, len(kept), row_starts, runs, touched[pieces], kept)
    return kept


def _find_pieces(mask: np.ndarray, diagonal: bool) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each row's first run, each run's start and stop along the last axis, and each run's label."""
    voxels = np.require(mask, bool, ["C", "W"]).view(np.uint8)
    depth, height, _ = voxels.shape
    row_starts = np.zeros(depth * height + 1, np.int64)
    split(_count_runs, depth, voxels, row_starts[1:])
    np.cumsum(row_starts, out=row_starts)
    runs = np.empty((row_starts[-1], 2), np.int32)
    split(_list_runs, depth, voxels, row_starts, runs)
    pieces = np.arange(len(runs), dtype=np.int32)
    _join_runs(row_starts, runs, height, int(diagonal), pieces)
    return row_starts, runs, pieces


@kernel
def _count_runs(mask: np.ndarray, counts: np.ndarray, start: int, stop: int) -> None:
    _, height, width = mask.shape
    for z in range(start, stop):
        for y in range(height):
            row = mask[z, y]
            count = 1 if width and row[0] else 0
            for x in range(width - 1):
                count += (row[x] == 0) & (row[x + 1] != 0)
            counts[z * height + y] = count


@kernel
def _list_runs(mask: np.ndarray, row_starts: np.ndarray, runs: np.ndarray, start: int, stop: int) -> None:
    _, height, width = mask.shape
    for z in range(start, stop):
        for y in range(height):
            row, x = mask[z, y], 0
            for run in range(row_starts[z * height + y], row_starts[z * height + y + 1]):
                while not row[x]:
                    x += 1
                runs[run, 0] = x
                while x < width and row[x]:
                    x += 1
                runs[run, 1] = x


@inline
def _root(parents: np.ndarray, run: int) -> int:
    while parents[run] != run:
        parents[run] = parents[parents[run]]
        run = parents[run]
    return run


@kernel
def _join_runs(row_starts: np.ndarray, runs: np.ndarray, height: int, slack: int, parents: np.ndarray) -> None:
    """Turn `parents`, where each run starts as its own, into labels."""
    for row in range(row_starts.size - 1):
        if row_starts[row] == row_starts[row + 1]:
            continue
        for dz, dy in ((0, -1), (-1, 0), (-1, -1), (-1, 1)):
            other = row + dz * height + dy
            if other < 0 or not 0 <= row % height + dy < height or (dz and dy and not slack):
                continue
            mine, theirs = row_starts[row], row_starts[other]
            while mine < row_starts[row + 1] and theirs < row_starts[other + 1]:
                if runs[mine, 0] < runs[theirs, 1] + slack and runs[theirs, 0] < runs[mine, 1] + slack:
                    a, b = _root(parents, mine), _root(parents, theirs)
                    parents[max(a, b)] = min(a, b)
                if runs[mine, 1] < runs[theirs, 1]:
                    mine += 1
                else:
                    theirs += 1
    count = 0
    for run in range(parents.size):
        if parents[run] == run:
            count += 1
            parents[run] = count
        else:
            parents[run] = parents[parents[run]]  # A parent precedes its child, so it already holds its label.


@kernel
def _mark_touched(
    row_starts: np.ndarray,
    runs: np.ndarray,
    pieces: np.ndarray,
    seeds: np.ndarray,
    touched: np.ndarray,
    start: int,
    stop: int,
) -> None:
    height = seeds.shape[1]
    for row in range(start * height, stop * height):
        for run in range(row_starts[row], row_starts[row + 1]):
            if not touched[pieces[run]]:
                for x in range(runs[run, 0], runs[run, 1]):
                    if seeds[row // height, row % height, x]:
                        touched[pieces[run]] = True
                        break


@kernel
def _paint(
    row_starts: np.ndarray, runs: np.ndarray, values: np.ndarray, out: np.ndarray, start: int, stop: int
) -> None:
    height = out.shape[1]
    for row in range(start * height, stop * height):
        for run in range(row_starts[row], row_starts[row + 1]):
            part, value = out[row // height, row % height, runs[run, 0] : runs[run, 1]], values[run]
            for x in range(part.size):
                part[x] = value
