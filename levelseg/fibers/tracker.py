"""Backward tracking: each voxel takes the probability at which its fibre crosses a slice."""

import time
from collections.abc import Callable, Iterator, Sequence
from itertools import product
from typing import TypeVar

import numpy as np

from levelseg.kernels.crossings import extents, highest_crossed, passes_through
from levelseg.kernels.runtime import each, thread_count
from levelseg.kernels.tracking import Fibers, Field, Stepping
from levelseg.progress import Progress, Step
from levelseg.volume import Grid, Volume

Value = TypeVar("Value")

_SEEDS_PER_TASK = 2048
_ROUND_SECONDS = 0.1


class Tracker:
    """The fibres from all `passable` voxels.

    It keeps only the corners of the block around each fibre, so that a later run tracks just those near its sections.
    """

    def __init__(self, shapes: Volume, passable: np.ndarray, stepping: Stepping) -> None:
        self._grid, self._stepping = shapes.grid, stepping
        self._field = Field(shapes.array, shapes.grid, passable)
        self._seeds = np.flatnonzero(passable)
        self._extents: np.ndarray | None = None

    @property
    def seed_count(self) -> int:
        return len(self._seeds)

    def carry(
        self, bundles: Sequence[Sequence[Volume]], barrier: np.ndarray, progress: Progress
    ) -> list[tuple[np.ndarray, np.ndarray]]:
        """For each bundle, given by its sections, the flat indices of voxels with a probability, and those values.

        A value is negative if the fibre passes through `barrier`, or crosses only where the sections are negative.
        """
        first_run, walls = self._extents is None, barrier if barrier.any() else None
        seeds = self._seeds if first_run else self._seeds[self._near([s for bundle in bundles for s in bundle])]

        def visit(voxels: np.ndarray, fibers: Fibers) -> tuple[np.ndarray | None, list[tuple[np.ndarray, np.ndarray]]]:
            carried = [self._carried(voxels, fibers, sections, walls) for sections in bundles]
            return extents(fibers) if first_run else None, carried

        corners, parts = zip(*self.each_batch(seeds, visit, progress), strict=True)
        if first_run:
            self._extents = np.concatenate(corners).transpose(1, 2, 0).copy()
        return [
            (np.concatenate([voxels for voxels, _ in bundle]), np.concatenate([values for _, values in bundle]))
            for bundle in zip(*parts, strict=True)
        ]

    def each_batch(
        self, voxels: np.ndarray, visit: Callable[[np.ndarray, Fibers], Value], progress: Progress
    ) -> Iterator[Value]:
        """Track from `voxels`, which are flat indices, on all cores; visit each batch, and drop its fibres."""

        def task(batch: np.ndarray) -> Value:
            seeds = np.stack(np.unravel_index(batch, self._grid.shape), axis=1, dtype=np.float32)
            return visit(batch, self._field.track(seeds, self._stepping))

        yield task(voxels[:0])  # Loads the kernels while no thread computes.
        batches = [voxels[start : start + _SEEDS_PER_TASK] for start in range(0, len(voxels), _SEEDS_PER_TASK)]
        done, at_once = 0, thread_count()
        while done < len(batches):
            progress(Step(done / len(batches), "Tracking fibres"))
            began = time.perf_counter()
            yield from each(task, batches[done : done + at_once])
            done += at_once
            # Longer rounds keep the cores busier, and shorter ones let Cancel through.
            at_once = 2 * at_once if time.perf_counter() - began < _ROUND_SECONDS else max(at_once // 2, thread_count())

    def _carried(
        self, voxels: np.ndarray, fibers: Fibers, sections: Sequence[Volume], barrier: np.ndarray | None
    ) -> tuple[np.ndarray, np.ndarray]:
        crossed = [highest_crossed(fibers, np.linalg.solve(s.affine, self._grid.affine), s.array[0]) for s in sections]
        highest = np.max(crossed, axis=0)
        values = np.where(highest > 0, highest, np.min(crossed, axis=0))
        if barrier is not None:
            likely = np.flatnonzero(values > 0)
            barred = passes_through(Fibers(fibers.points, fibers.starts[likely], fibers.stops[likely]), barrier)
            values[likely[barred]] *= -1
        chosen = np.flatnonzero(values)
        return voxels[chosen], values[chosen]

    def _near(self, sections: Sequence[Volume]) -> np.ndarray:
        """Which fibres' blocks meet the block around a section."""
        assert self._extents is not None
        near = np.zeros(self.seed_count, bool)
        for section in sections:
            low, high = _index_range(section.grid, self._grid)
            near |= ((self._extents[0] <= high[:, None]) & (self._extents[1] >= low[:, None])).all(axis=0)
        return near


def _index_range(part: Grid, grid: Grid) -> tuple[np.ndarray, np.ndarray]:
    """The lowest and highest indices in `grid` at which a slice's pixels have an effect."""
    corners = grid.to_index(part.to_world(list(product((-0.5, 0.5), *((-1, length) for length in part.shape[1:])))))
    return corners.min(axis=0).astype(np.float32), corners.max(axis=0).astype(np.float32)
