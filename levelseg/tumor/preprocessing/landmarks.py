"""The atlas as sets of points, each of a kind: points of one kind look alike in any sequence."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Literal

import numpy as np

from levelseg.kernels.filters import gaussian
from levelseg.kernels.registration import sample
from levelseg.kernels.resample import resample
from levelseg.tumor.atlas import decode, read_layer
from levelseg.volume import Grid

Level = Literal["coarse", "medium", "fine"]
BRAIN_CENTRE = np.array([0.0, -22.0, 10.0])
_SURROUNDINGS_MM = 8.0
_SKULL_MM = 7.0


@dataclass(frozen=True, eq=False)
class Landmarks:
    points: np.ndarray
    kinds: np.ndarray

    def __getitem__(self, which: np.ndarray | slice) -> "Landmarks":
        return Landmarks(np.ascontiguousarray(self.points[which]), np.ascontiguousarray(self.kinds[which]))


def move(matrix: np.ndarray, points: np.ndarray) -> np.ndarray:
    """`transform_points` in single precision, and without waking the linear algebra library's threads."""
    x, y, z = np.moveaxis(points, -1, 0)
    return np.stack([x * a + y * b + z * c + d for a, b, c, d in matrix[:3].astype(np.float32)], axis=-1)


def layer_name(level: Level, stripped: bool) -> str:
    return f"{'brain' if stripped else 'head'}_{level}"


def atlas_at(name: str, points: np.ndarray) -> np.ndarray:
    """A layer of the atlas, such as "wm", at points in the atlas's space."""
    return sample(decode(name, read_layer(name)), np.eye(4), points)[0]


def depth_on(grid: Grid, matrix: np.ndarray) -> np.ndarray:
    """Each voxel's depth in the brain of an atlas that `matrix` places."""
    return decode("depth", resample(read_layer("depth"), grid, transform=np.linalg.inv(matrix), antialias=False)).array


@cache
def landmarks(level: Level, stripped: bool) -> Landmarks:
    """Points in the brain and around it, in a head or in the empty space around a stripped brain."""
    layer = read_layer(layer_name(level, stripped))
    used = layer.array > 0
    return Landmarks(move(layer.affine, np.argwhere(used).astype(np.float32)), layer.array[used] - 1)


@cache
def within_skull(level: Level, stripped: bool) -> np.ndarray:
    """Selects the landmarks that leave out the scalp, whose distance from the brain differs from head to head."""
    points = landmarks(level, stripped).points
    return np.ones(len(points), bool) if stripped else atlas_at("depth", points) > -_SKULL_MM


@cache
def vault() -> np.ndarray:
    """Points above the ears that lie within any head, but outside its brain: in the skull or the scalp."""
    points = landmarks("medium", False).points
    return points[(np.abs(atlas_at("depth", points) + _SKULL_MM) < 2) & (points[:, 2] > 0)]


@cache
def interior() -> Landmarks:
    """Points well inside the brain, where an outline alone cannot make a match."""
    every = landmarks("fine", True)[::3]
    return every[atlas_at("depth", every.points) > 6]


@cache
def interior_priors() -> dict[str, np.ndarray]:
    return {name: atlas_at(name, interior().points) for name in ("gm", "wm", "csf", "depth")}


def local_mean(points: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
    """A function that averages values at the points over each point's surroundings."""
    indices = ((points - points.min(axis=0, initial=0)) // _SURROUNDINGS_MM).astype(int)
    shape = tuple(indices.max(axis=0, initial=0) + 1)
    cells = np.ravel_multi_index(indices.T, shape)

    def total(values: np.ndarray | None) -> np.ndarray:
        return gaussian(np.bincount(cells, values, np.prod(shape)).reshape(shape), 1.0).ravel()[cells]

    counts = total(None)
    return lambda values: total(values) / counts
