"""Backward tracking: each voxel takes the probability at which its fibre crosses a slice."""

from collections.abc import Callable, Iterator, Sequence
from itertools import product
from typing import TypeVar

import numpy as np

from levelseg.kernels.crossings import extents, highest_crossed, passes_through
from levelseg.kernels.runtime import each, thread_count
from levelseg.kernels.tracking import Fibers, Field, Stepping
from levelseg.progress import Progress, Step
from levelseg.volume import Grid, Volume, bounds

Value = TypeVar("Value")

_SEEDS_PER_TASK = 4096
_TASKS_PER_THREAD = 8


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
        self, bundles: Sequence[Sequence[Volume]], barrier: np.ndarray | None, progress: Progress
    ) -> list[tuple[np.ndarray, np.ndarray]]:
        """For each bundle, given by its sections, the flat indices of voxels with a probability, and those values.

        A fibre that passes through `barrier` carries nothing.
        """
        first_run = self._extents is None
        seeds = self._seeds if first_run else self._seeds[self._near([s for bundle in bundles for s in bundle])]

        def visit(voxels: np.ndarray, fibers: Fibers) -> tuple[np.ndarray | None, list[tuple[np.ndarray, np.ndarray]]]:
            carried = [self._carried(voxels, fibers, sections, barrier) for sections in bundles]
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
        at_once = _TASKS_PER_THREAD * thread_count()
        for start in range(0, len(batches), at_once):
            progress(Step(start / len(batches), "Tracking fibres"))
            yield from each(task, batches[start : start + at_once])

    def _carried(
        self, voxels: np.ndarray, fibers: Fibers, sections: Sequence[Volume], barrier: np.ndarray | None
    ) -> tuple[np.ndarray, np.ndarray]:
        crossed = [highest_crossed(fibers, np.linalg.solve(s.affine, self._grid.affine), s.array[0]) for s in sections]
        values = np.max(crossed, axis=0)
        chosen = np.flatnonzero(values)
        if barrier is not None:
            chosen = chosen[
                ~passes_through(Fibers(fibers.points, fibers.starts[chosen], fibers.stops[chosen]), barrier)
            ]
        return voxels[chosen], values[chosen]

    def _near(self, sections: Sequence[Volume]) -> np.ndarray:
        """Which fibres' blocks meet the block around a section's non-zero pixels."""
        assert self._extents is not None
        near = np.zeros(self.seed_count, bool)
        for section in sections:
            if window := bounds(section.array):
                low, high = _index_range(section.grid.crop(window), self._grid)
                near |= ((self._extents[0] <= high[:, None]) & (self._extents[1] >= low[:, None])).all(axis=0)
        return near


def _index_range(part: Grid, grid: Grid) -> tuple[np.ndarray, np.ndarray]:
    """The lowest and highest indices in `grid` at which a slice's pixels have an effect."""
    corners = grid.to_index(part.to_world(list(product((-0.5, 0.5), *((-1, length) for length in part.shape[1:])))))
    return corners.min(axis=0).astype(np.float32), corners.max(axis=0).astype(np.float32)
