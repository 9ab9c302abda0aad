"""Non-linear alignment of the atlas: a smooth displacement that raises the information of all sequences together."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from levelseg.kernels.filters import gaussian
from levelseg.kernels.registration import information, pool_forces, sample
from levelseg.kernels.resample import resample, shrink
from levelseg.kernels.runtime import each
from levelseg.tumor.atlas import Atlas, decode, read_layer
from levelseg.tumor.preprocessing.landmarks import Level, landmarks, layer_name, move, within_skull
from levelseg.tumor.preprocessing.linear import bins_for
from levelseg.tumor.preprocessing.search import View
from levelseg.volume import Grid, Volume

# The level, its number of steps, and the blur in millimetres of each step and of the whole field after it.
_SCHEDULE: tuple[tuple[Level, int, float, float], ...] = (("medium", 10, 12.0, 4.0), ("fine", 10, 7.0, 3.0))
_GAIN = 4.0
_LONGEST_STEP_MM = 1.5


@dataclass(frozen=True, eq=False)
class Warp:
    """A point x of the atlas lies at `matrix @ (x + field(x))` in the patient."""

    matrix: np.ndarray
    field: Volume

    def displaced(self, points: np.ndarray) -> np.ndarray:
        """`x + field(x)`, for any matrix from the atlas's affine space to take further."""
        shifts = [sample(self.field.with_array(self.field.array[..., axis]), np.eye(4), points)[0] for axis in range(3)]
        return points + np.nan_to_num(np.stack(shifts, axis=1))

    def mirror(self) -> np.ndarray:
        """The reflection of the patient's world in the atlas's midplane."""
        plane = np.linalg.inv(self.matrix)[0]
        plane /= np.linalg.norm(plane[:3])
        return np.eye(4) - 2 * np.outer([*plane[:3], 0], plane)

    def atlas_on(self, grid: Grid) -> Atlas:
        return Atlas(**self.layers_on(grid, list(Atlas.__annotations__)))

    def layers_on(self, grid: Grid, names: list[str]) -> dict[str, Volume]:
        stack = Volume(np.moveaxis(np.array([read_layer(name).array for name in names]), 0, 3), read_layer("t1").affine)
        moved = resample(stack, grid, transform=np.linalg.inv(self.matrix), displacement=self._inverse, antialias=False)
        return {name: decode(name, moved.with_array(moved.array[..., index])) for index, name in enumerate(names)}

    @cached_property
    def _inverse(self) -> Volume:
        """The displacement that undoes the field, in the patient's world, by fixed-point iteration."""
        inverse = self.field.with_array(-self.field.array)
        for _ in range(5):
            inverse = inverse.with_array(-resample(self.field, inverse.grid, displacement=inverse, fill=None).array)
        return Volume(move(self.matrix * [1, 1, 1, 0], inverse.array), self.matrix @ inverse.affine)


def fit_warp(views: Sequence[View], matrix: np.ndarray, tick: Callable[[], None]) -> Warp:
    """Demons steps on a grid of 6 mm. The poses all stand for `matrix`, each in its own scan's world."""
    nodes = shrink(read_layer(layer_name("fine", True)), 2).grid
    field = np.zeros((3, *nodes.shape), np.float32)
    for level, steps, step_blur, field_blur in _SCHEDULE:
        probes = {stripped: _Probes(level, stripped, nodes) for stripped in {view.pose.stripped for view in views}}
        for _ in range(steps):
            tick()
            for probe in probes.values():
                probe.follow(field)
            tasks = [(probes[view.pose.stripped], view) for view in views]
            sums = np.sum(each(lambda task: task[0].forces(task[1]), tasks), axis=0)
            *forces, stiffness = (gaussian(part, step_blur / nodes.spacing) for part in sums)
            step = _GAIN * np.array(forces) / (stiffness + 0.2 * stiffness.mean() + 1e-9)
            step /= np.maximum(np.sqrt((step**2).sum(axis=0)) / _LONGEST_STEP_MM, 1)
            field[:] = [gaussian(part, field_blur / nodes.spacing) for part in field + step]
    return Warp(matrix, Volume(np.moveaxis(field, 0, 3), nodes.affine))


class _Probes:
    """Landmarks that move with the field, each of which pushes its nearest node."""

    def __init__(self, level: Level, stripped: bool, nodes: Grid) -> None:
        layer, used = read_layer(layer_name(level, stripped)), within_skull(level, stripped)
        self._level, self._nodes, self._grid = level, nodes, layer.grid
        self._marks, self._voxels = landmarks(level, stripped)[used], np.flatnonzero(layer.array)[used]
        numbers = Volume(np.arange(np.prod(nodes.shape), dtype=np.int32).reshape(nodes.shape), nodes.affine)
        self._cells = resample(numbers, layer.grid, nearest=True, fill=None).array.ravel()[self._voxels]
        self._points = self._marks.points.copy()

    def follow(self, field: np.ndarray) -> None:
        for axis, part in enumerate(field):
            shifts = resample(Volume(part, self._nodes.affine), self._grid, fill=None).array
            np.add(self._marks.points[:, axis], shifts.take(self._voxels), out=self._points[:, axis])

    def forces(self, view: View) -> np.ndarray:
        values, gradients = sample(view.scan.pyramid[self._level], view.pose.matrix, self._points)
        slopes = information(values, self._marks.kinds, bins_for(self._marks))[2]
        shape = self._nodes.shape
        return pool_forces(self._cells, gradients, slopes, int(np.prod(shape))).reshape(4, *shape)
