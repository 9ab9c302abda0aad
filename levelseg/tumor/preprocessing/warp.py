"""Non-linear alignment of the atlas: a smooth displacement that raises the information of all sequences together."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from levelseg.kernels.filters import gaussian
from levelseg.kernels.registration import information, pool_forces, sample
from levelseg.kernels.resample import resample, shrink
from levelseg.kernels.runtime import each
from levelseg.tumor.atlas import Atlas, decode, read_layer
from levelseg.tumor.preprocessing.landmarks import Level, landmarks, layer_name
from levelseg.tumor.preprocessing.linear import bins_for
from levelseg.tumor.preprocessing.scan import Scan
from levelseg.tumor.preprocessing.search import Pose, View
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
        inverse = self.field.with_array(-self.field.array)
        for _ in range(5):
            inverse = inverse.with_array(-resample(self.field, inverse.grid, displacement=inverse, fill=None).array)
        shifts = Volume(np.einsum("...j,ij->...i", inverse.array, self.matrix[:3, :3]), self.matrix @ inverse.affine)
        names = list(Atlas.__annotations__)
        stack = Volume(np.moveaxis([read_layer(name).array for name in names], 0, 3), read_layer("t1").affine)
        moved = resample(stack, grid, transform=np.linalg.inv(self.matrix), displacement=shifts, antialias=False).array
        return Atlas(**{name: decode(name, Volume(moved[..., i], grid.affine)) for i, name in enumerate(names)})


def fit_warp(views: Sequence[View], matrix: np.ndarray, tick: Callable[[], None]) -> Warp:
    """Demons steps on a grid of 6 mm. The poses all stand for `matrix`, each in its own scan's world."""
    nodes = shrink(read_layer(layer_name("fine", True)), 2).grid
    field = np.zeros((3, *nodes.shape), np.float32)
    for level, steps, step_blur, field_blur in _SCHEDULE:
        layers = {pose.stripped: read_layer(layer_name(level, pose.stripped)) for _, pose in views}
        used = {stripped: np.flatnonzero(layer.array) for stripped, layer in layers.items()}
        numbers = Volume(np.arange(field[0].size, dtype=np.int32).reshape(nodes.shape), nodes.affine)
        grid = next(iter(layers.values())).grid
        owners = resample(numbers, grid, nearest=True, fill=None).array.ravel()
        cells = {stripped: owners[where] for stripped, where in used.items()}
        for _ in range(steps):
            tick()
            shifts = [resample(Volume(part, nodes.affine), grid, fill=None).array.ravel() for part in field]
            points = {
                stripped: landmarks(level, stripped).points + np.stack([part[where] for part in shifts], axis=1)
                for stripped, where in used.items()
            }
            tasks = [(scan, pose, level, points[pose.stripped], cells[pose.stripped]) for scan, pose in views]
            sums = np.sum(each(lambda task: _forces(*task, field[0].size), tasks), axis=0).reshape(4, *nodes.shape)
            *forces, stiffness = (gaussian(part, step_blur / nodes.spacing) for part in sums)
            step = _GAIN * np.array(forces) / (stiffness + 0.2 * stiffness.mean() + 1e-9)
            step /= np.maximum(np.sqrt((step**2).sum(axis=0)) / _LONGEST_STEP_MM, 1)
            field[:] = [gaussian(part, field_blur / nodes.spacing) for part in field + step]
    return Warp(matrix, Volume(np.moveaxis(field, 0, 3), nodes.affine))


def _forces(scan: Scan, pose: Pose, level: Level, points: np.ndarray, cells: np.ndarray, count: int) -> np.ndarray:
    marks = landmarks(level, pose.stripped)
    values, gradients = sample(scan.pyramid[level], pose.matrix, points)
    return pool_forces(cells, gradients, information(values, marks.kinds, bins_for(marks))[2], count)
