"""Voxels and their place in the world, which is RAS in millimetres."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import permutations
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from levelseg.errors import LevelSegError

MAX_VOXELS = 2**31
"""Values in one image, channels included: ten times a whole-body CT of 512 x 512 x 800."""

LPS_TO_RAS = np.diag([-1.0, -1.0, 1.0, 1.0])
"""Its own inverse."""

Window = tuple[slice, ...]
Shape = Sequence[int] | np.ndarray

_REVERSED_AXES = [2, 1, 0, 3]
# Superior, posterior, left: how an axial scan is usually stored, so that most need no reordering.
_STANDARD_AXES = np.array([[0.0, 0.0, 1.0], [0.0, -1.0, 0.0], [-1.0, 0.0, 0.0]])


def transform_points(matrix: np.ndarray, points: ArrayLike) -> np.ndarray:
    """Apply a 4 x 4 matrix to points whose last axis has length 3."""
    return np.asarray(points, float) @ matrix[:3, :3].T + matrix[:3, 3]


def bounds(mask: np.ndarray, margin: ArrayLike = 0) -> Window | None:
    """The smallest window that holds every non-zero voxel, widened by `margin` voxels; None if there is none."""
    planes = np.flatnonzero(mask.any(axis=(1, 2)))
    if not planes.size:
        return None
    shadow = np.asarray(mask[planes[0] : planes[-1] + 1].any(axis=0))
    used = planes, np.flatnonzero(shadow.any(axis=1)), np.flatnonzero(shadow.any(axis=0))
    return tuple(
        slice(max(int(indices[0] - extra), 0), min(int(indices[-1] + 1 + extra), length))
        for indices, extra, length in zip(used, np.broadcast_to(margin, 3), mask.shape, strict=True)
    )


def hull(windows: Sequence[Window]) -> Window:
    return tuple(slice(min(s.start for s in axis), max(s.stop for s in axis)) for axis in zip(*windows, strict=True))


def overlap(first: Window, second: Window) -> Window | None:
    common = tuple(slice(max(a.start, b.start), min(a.stop, b.stop)) for a, b in zip(first, second, strict=True))
    return common if all(s.start < s.stop for s in common) else None


def within(inner: Window, outer: Window) -> Window:
    """`inner` as a window of `array[outer]`."""
    return tuple(slice(i.start - o.start, i.stop - o.start) for i, o in zip(inner, outer, strict=True))


def lengths(window: Window) -> np.ndarray:
    return np.array([s.stop - s.start for s in window])


@dataclass(frozen=True, eq=False)
class Grid:
    """A shape, and the matrix that takes an array index, in the array's own axis order, to the world."""

    shape: tuple[int, ...]
    affine: np.ndarray

    @property
    def spacing(self) -> np.ndarray:
        """Millimetres between voxels along each array axis."""
        return np.linalg.norm(self.affine[:3, :3], axis=0)

    @property
    def whole(self) -> Window:
        return tuple(slice(0, n) for n in self.shape)

    @property
    def voxel_ml(self) -> float:
        return float(abs(np.linalg.det(self.affine[:3, :3]))) / 1000

    @property
    def ijk_to_ras(self) -> np.ndarray:
        """The matrix as Slicer and ITK order it: their arrays run k, j, i."""
        return self.affine[:, _REVERSED_AXES]

    def to_world(self, indices: ArrayLike) -> np.ndarray:
        return transform_points(self.affine, indices)

    def to_index(self, points: ArrayLike) -> np.ndarray:
        return transform_points(np.linalg.inv(self.affine), points)

    def crop(self, window: Window) -> "Grid":
        """The grid of `array[window]`; steps may be any integer."""
        ranges = [range(*part.indices(length)) for part, length in zip(window, self.shape, strict=True)]
        inner = np.diag([*(float(r.step) for r in ranges), 1.0])
        inner[:3, 3] = [r.start for r in ranges]
        return Grid(tuple(map(len, ranges)), self.affine @ inner)

    def resized(self, shape: Shape) -> "Grid":
        """The same block of the world, divided into another number of voxels."""
        step = np.divide(self.shape, shape)
        inner = np.diag([*step, 1.0])
        inner[:3, 3] = (step - 1) / 2
        return Grid(tuple(map(int, shape)), self.affine @ inner)

    def matches(self, other: "Grid") -> bool:
        """Whether both put every voxel in the same place, to a hundredth of a voxel."""
        corners = np.array(list(np.ndindex(2, 2, 2))) * self.shape
        return self.shape == other.shape and np.allclose(other.to_index(self.to_world(corners)), corners, 0, 0.01)


@dataclass(frozen=True, eq=False)
class Volume:
    """An array with three spatial axes and, for several channels, a fourth; `affine` is as on `Grid`."""

    array: np.ndarray
    affine: np.ndarray

    def __post_init__(self) -> None:
        array, affine = np.asarray(self.array), np.array(self.affine, dtype=np.float64)
        if array.ndim not in (3, 4) or not array.size:
            raise LevelSegError(f"A volume needs three axes, or four with channels last, but has shape {array.shape}.")
        if array.size > MAX_VOXELS:
            raise LevelSegError(f"The volume has {array.size:,} values; the limit is {MAX_VOXELS:,}. Crop it first.")
        if array.dtype.kind not in "biuf":
            raise LevelSegError(f"Voxels must be real numbers, not {array.dtype}. Export the magnitude image.")
        if affine.shape != (4, 4) or not np.isfinite(affine).all() or np.linalg.matrix_rank(affine[:3, :3]) < 3:
            raise LevelSegError("The volume's position is not an invertible 4 x 4 matrix. Check its spacing and axes.")
        affine.flags.writeable = False
        object.__setattr__(self, "array", array)
        object.__setattr__(self, "affine", affine)

    @classmethod
    def from_ijk_to_ras(cls, array: np.ndarray, ijk_to_ras: ArrayLike) -> Self:
        """A volume from a k, j, i array and its matrix, as Slicer holds them."""
        return cls(array, np.asarray(ijk_to_ras, float)[:, _REVERSED_AXES])

    @property
    def grid(self) -> Grid:
        return Grid(self.shape, self.affine)

    @property
    def shape(self) -> tuple[int, ...]:
        return self.array.shape[:3]

    @property
    def spacing(self) -> np.ndarray:
        return self.grid.spacing

    @property
    def channels(self) -> int:
        return self.array.shape[3] if self.array.ndim == 4 else 1

    def with_array(self, array: np.ndarray) -> "Volume":
        return Volume(array, self.affine)

    def crop(self, window: Window) -> "Volume":
        return Volume(self.array[window], self.grid.crop(window).affine)

    def standard(self) -> "Volume":
        """A view whose axes run most nearly superior, posterior and left, however the file ordered them.

        It shares its voxels, so writing to the view of an empty volume fills that volume in its own order.
        """
        cosines = _STANDARD_AXES @ (self.affine[:3, :3] / self.spacing)
        order = max(permutations(range(3)), key=lambda axes: np.abs(cosines[range(3), axes]).sum())
        turned = Volume(self.array.transpose(*order, *range(3, self.array.ndim)), self.affine[:, [*order, 3]])
        return turned.crop(tuple(slice(None, None, -1 if c < 0 else 1) for c in cosines[range(3), order]))
