"""Tensor volumes whose fibres and bundles are known exactly. Positions are RAS millimetres about the centre."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from levelseg.box import Box
from levelseg.kernels.tensors import tensor_shapes
from levelseg.kernels.tracking import Field, Stepping
from levelseg.volume import Grid, Volume


class Phantom(NamedTuple):
    tensors: Volume
    boxes: list[Box]
    bundles: list[np.ndarray]


def box(name: str, center: ArrayLike, size: ArrayLike) -> Box:
    return Box(name, np.asarray(center), np.asarray(size))


def centred_grid(shape: tuple[int, ...], steps: np.ndarray | None = None) -> Grid:
    """`steps` has the world step of each array axis as a column; by default they are 1 mm along x, y and z."""
    affine = np.eye(4)
    if steps is not None:
        affine[:3, :3] = steps
    affine[:3, 3] = -affine[:3, :3] @ (np.array(shape) - 1) / 2
    return Grid(shape, affine)


def positions(grid: Grid) -> np.ndarray:
    return np.moveaxis(grid.to_world(np.moveaxis(np.indices(grid.shape), 0, -1)), -1, 0)


def matrices_of(channels: np.ndarray) -> np.ndarray:
    return channels[..., [0, 1, 2, 1, 3, 4, 2, 4, 5]].reshape(*channels.shape[:-1], 3, 3)


def channels_of(matrices: np.ndarray) -> np.ndarray:
    return matrices[..., [0, 0, 0, 1, 1, 2], [0, 1, 2, 1, 2, 2]]


def tensors(grid: Grid, *bundles: tuple[np.ndarray, Sequence[ArrayLike]], noise: float = 0.0) -> Volume:
    """Each bundle is a mask and its direction's three components, in isotropic tissue. Noise is in mm²/s."""
    matrices = np.tile(0.8e-3 * np.eye(3), (*grid.shape, 1, 1))
    for mask, direction in bundles:
        vectors = np.stack([np.broadcast_to(part, grid.shape)[mask] for part in direction], axis=-1)
        vectors = vectors / np.linalg.norm(vectors, axis=1, keepdims=True)
        matrices[mask] = 0.3e-3 * np.eye(3) + 1.4e-3 * vectors[:, :, None] * vectors[:, None]
    channels = channels_of(matrices) + noise * np.random.default_rng(0).normal(size=(*grid.shape, 6))
    return Volume(channels.astype(np.float32), grid.affine)


def arc(noise: float = 0.0, grid: Grid | None = None) -> Phantom:
    """Half a ring over the origin, with a box on the sagittal slice through its top."""
    grid = grid or centred_grid((56, 20, 56))
    x, y, z = positions(grid)
    bundle = (np.hypot(np.hypot(x, z) - 20, y) < 5) & (z > 0)
    return Phantom(tensors(grid, (bundle, (z, 0, -x)), noise=noise), [box("arc", (0, 0, 20), (1, 4, 4))], [bundle])


def helix(noise: float = 0.0) -> Phantom:
    """One and a half turns, with a box on a slice that the helix crosses three times."""
    grid = centred_grid((44, 44, 48))
    x, y, z = positions(grid)
    rise = 4.0
    height = (z - rise * np.arctan2(y, x) + np.pi * rise) % (2 * np.pi * rise) - np.pi * rise
    bundle = (np.hypot(np.hypot(x, y) - 14, height) < 5) & (np.abs(z - height) < 1.5 * np.pi * rise)
    return Phantom(tensors(grid, (bundle, (-y, x, rise)), noise=noise), [box("helix", (14, 0, 0), (4, 1, 4))], [bundle])


def touching(noise: float = 0.0) -> Phantom:
    """Two arcs that lie against each other and run the same way at x = 0, where their boxes are."""
    grid = centred_grid((44, 16, 44))
    x, y, z = positions(grid)
    bundles = [(np.abs(np.hypot(x, z - c) - 26) < 4.5) & (np.abs(y) < 5) & (z * c > 0) for c in (30, -30)]
    fibers = [(bundle, (z - c, 0, -x)) for bundle, c in zip(bundles, (30, -30), strict=True)]
    boxes = [box("upper", (0, 0, 4), (1, 4, 4)), box("lower", (0, 0, -4), (1, 4, 4))]
    return Phantom(tensors(grid, *fibers, noise=noise), boxes, bundles)


def stacked(noise: float = 0.0, degrees: float = 30.0) -> Phantom:
    """Two straight bundles, one on top of the other and at an angle to it. Only the upper one has a box."""
    grid = centred_grid((40, 40, 20))
    x, y, z = positions(grid)
    cosine, sine = np.cos(np.radians(degrees)), np.sin(np.radians(degrees))
    upper, lower = (np.abs(y) < 5) & (np.abs(z - 4) < 4), (np.abs(y * cosine - x * sine) < 5) & (np.abs(z + 4) < 4)
    volume = tensors(grid, (upper, (1.0, 0, 0)), (lower, (cosine, sine, 0)), noise=noise)
    return Phantom(volume, [box("upper", (0, 0, 4), (1, 4, 4))], [upper])


def fork() -> Phantom:
    """A trunk along x whose two halves, which are the bundles, part from x = 0 on. The box is on the trunk."""
    grid = centred_grid((48, 44, 14))
    x, y, z = positions(grid)
    bend = np.maximum(x, 0)
    halves = [(np.abs(side * y - 3 - bend**2 / 50) < 3) & (np.abs(z) < 4) for side in (1, -1)]
    fibers = [(half, (1.0, side * bend / 25, 0)) for half, side in zip(halves, (1, -1), strict=True)]
    return Phantom(tensors(grid, *fibers), [box("trunk", (-15, 0, 0), (1, 6, 4))], halves)


def tracking_errors(rise: float, steps: Sequence[float], radius: float = 60.0, length: float = 96.0) -> list[float]:
    """For each fixed step, the millimetres by which a fibre misses its place after `length` along a helix.

    The helix climbs `rise` per radian, so that zero makes it an arc.
    """
    angle = length / np.hypot(radius, rise)
    grid = centred_grid((int(2.4 * radius), int(2.4 * radius), int(2 * rise * angle) + 8))
    x, y, _ = positions(grid)
    everywhere = np.ones(grid.shape, bool)
    field = Field(tensor_shapes(tensors(grid, (everywhere, (-y, x, rise))).array)[0], grid, everywhere)
    seed, errors = grid.to_index([[radius, 0, 0]]), []
    for step in steps:
        line = field.track(seed, Stepping(90, np.inf, step, step))[0]
        middle = np.flatnonzero((line == seed).all(axis=1))[0]
        reached = grid.to_world(line[middle + round(length / step)])
        turned = np.sign(reached[1]) * angle
        errors.append(
            float(np.linalg.norm(reached - (radius * np.cos(turned), radius * np.sin(turned), rise * turned)))
        )
    return errors
