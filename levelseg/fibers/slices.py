"""The world planes that boxes are drawn on, and the tensors there."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product
from typing import Self

import numpy as np

from levelseg.box import BINDING_SHARE, Box
from levelseg.errors import LevelSegError
from levelseg.kernels.resample import resample
from levelseg.kernels.tensors import SHAPE_CHANNELS, principal_directions
from levelseg.volume import Grid, Volume

MAX_SLICES = 250

_PARALLEL = np.cos(np.radians(10))
_FLAT_VOXELS = 1.5
_CROSSING = np.cos(np.radians(45))
_GRAZING = np.sin(np.radians(20))
_PIXELS_PER_VOXEL = 2


def _unit_axes(box: Box) -> tuple[np.ndarray, np.ndarray]:
    """The normals of a box's faces, as rows, and the distances between opposite faces."""
    normals = np.linalg.inv(box.axes)
    lengths = np.linalg.norm(normals, axis=1)
    return normals / lengths[:, None], box.size / lengths


def _voxel_along(normals: np.ndarray, grid: Grid) -> np.ndarray:
    return np.linalg.norm(normals @ grid.affine[:3, :3], axis=-1)


def mean_direction(shapes: np.ndarray) -> np.ndarray:
    """The direction of several tensor shapes, in which the most anisotropic count most."""
    return principal_directions(np.square(shapes).sum(axis=1) @ shapes)


def _direction_in(box: Box, shapes: Volume) -> np.ndarray:
    window, inside = box.cover(shapes.grid)
    return mean_direction(shapes.array[window][inside])


@dataclass(frozen=True, eq=False)
class Plane:
    """The points x with `normal @ x == offset`, in a slice that is `thickness` millimetres, one voxel, thick."""

    normal: np.ndarray
    offset: float
    thickness: float

    @classmethod
    def across(cls, box: Box, shapes: Volume) -> Self:
        """The plane across a box's thinnest side, unless the box is thick and its fibres would not cross that."""
        normals, sides = _unit_axes(box)
        voxel = _voxel_along(normals, shapes.grid)
        crossing = np.abs(normals @ _direction_in(box, shapes))
        side = int(np.lexsort((-crossing, sides.round(3)))[0])
        if sides[side] > _FLAT_VOXELS * voxel[side] and crossing[side] < _CROSSING:
            side = int(crossing.argmax())
        normal = normals[side] * np.sign(normals[side][np.abs(normals[side]).argmax()])
        return cls(normal, float(normal @ box.center), float(voxel[side]))

    def grazes(self, box: Box, shapes: Volume) -> bool:
        """Whether the fibres in a box run along the plane, so that few of their bundle cross it."""
        direction = _direction_in(box, shapes)
        return bool(abs(self.normal @ direction) < _GRAZING * np.linalg.norm(direction))

    def _side(self, box: Box) -> float:
        """The length of the box's side that lies most nearly across the plane."""
        normals, sides = _unit_axes(box)
        return sides[np.abs(normals @ self.normal).argmax()]

    def _cuts(self, box: Box, share: float) -> bool:
        return abs(self.normal @ box.center - self.offset) <= max(share * self._side(box), self.thickness) / 2

    def serves(self, box: Box, own: "Plane") -> bool:
        """Whether an object box, which alone would have the plane `own`, can share this one."""
        return abs(self.normal @ own.normal) > _PARALLEL and self._cuts(box, BINDING_SHARE)

    def holding(self, boxes: Sequence[Box], objects: Sequence[Box]) -> list[Box]:
        """The boxes that lie on the slice of `objects`, rather than beside or across it."""
        depth = max(self.thickness, *map(self._side, objects))
        return [b for b in boxes if self._cuts(b, 1) and self._side(b) <= 2 * max(_unit_axes(b)[1].min(), depth)]

    def grid_over(self, volume: Grid) -> Grid:
        """One layer of pixels that covers the volume's shadow, with one of them in line with its first voxel."""
        rows = np.cross(self.normal, np.eye(3)[np.abs(self.normal).round(6).argmin()])
        axes = np.array([rows, np.cross(self.normal, rows)]) / np.linalg.norm(rows)
        pixel = np.cbrt(1000 * volume.voxel_ml) / _PIXELS_PER_VOXEL
        anchor = volume.affine[:3, 3]
        corners = (volume.to_world(list(product(*((-1, length) for length in volume.shape)))) - anchor) @ axes.T / pixel
        low, high = np.floor(corners.min(axis=0).round(3)), np.ceil(corners.max(axis=0).round(3))
        affine = np.eye(4)
        affine[:3, :3] = np.column_stack([self.normal * self.thickness, *(axes * pixel)])
        affine[:3, 3] = anchor + (self.offset - self.normal @ anchor) * self.normal + pixel * low @ axes
        return Grid((1, *(high - low + 1).astype(int).tolist()), affine)


def planes_of(boxes: Sequence[Box], shapes: Volume) -> dict[Plane, list[Box]]:
    """The slices of the object boxes, each with the object and background boxes that lie on it, in their order."""
    objects: dict[Plane, list[Box]] = {}
    for box in boxes:
        if box.role == "object":
            own = Plane.across(box, shapes)
            objects.setdefault(next((plane for plane in objects if plane.serves(box, own)), own), []).append(box)
        if len(objects) > MAX_SLICES:
            raise LevelSegError(f"The object boxes lie on more than {MAX_SLICES} slices. Run the bundles in parts.")
    backgrounds = [box for box in boxes if box.role == "background"]
    held = {plane: {*drawn, *plane.holding(backgrounds, drawn)} for plane, drawn in objects.items()}
    return {plane: [box for box in boxes if box in chosen] for plane, chosen in held.items()}


@dataclass(frozen=True, eq=False)
class Slice:
    """Interpolated tensors on a plane. Every array has the shape of `grid`, then its channels."""

    grid: Grid
    shapes: np.ndarray
    directions: np.ndarray
    anisotropy: np.ndarray

    @classmethod
    def sample(cls, shapes: Volume, grid: Grid) -> Self:
        values = resample(shapes, grid, antialias=False).array.reshape(*grid.shape, SHAPE_CHANNELS)
        squares = np.square(values).sum(axis=3) + values[..., 0] * values[..., 3]
        return cls(grid, values, principal_directions(values), np.sqrt(3 * squares))
