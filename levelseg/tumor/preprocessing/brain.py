"""The working grid and the brain mask."""

import numpy as np

from levelseg.kernels.resample import resample
from levelseg.tumor.preprocessing.landmarks import landmarks, move
from levelseg.tumor.preprocessing.linear import nearest_rotation
from levelseg.tumor.preprocessing.warp import Warp
from levelseg.volume import Grid, Volume, bounds

_MARGIN = 4
_LARGEST_TURN_DEGREES = 25
_UPRIGHT_AXES = np.array([[0.0, 0.0, -1.0], [0.0, -1.0, 0.0], [1.0, 0.0, 0.0]])


def surrounding_grid(reference: Grid, warp: Warp) -> Grid:
    """A grid of 1 mm with room around the brain: on the reference's own voxels or axes, unless the head is turned."""
    axes = reference.affine[:3, :3] / reference.spacing
    upright = nearest_rotation(warp.matrix) @ _UPRIGHT_AXES
    affine = reference.affine.copy()
    if (np.trace(axes.T @ upright) - 1) / 2 < np.cos(np.radians(_LARGEST_TURN_DEGREES)):
        affine[:3, :3] = upright
    elif not np.allclose(affine[:3, :3].T @ affine[:3, :3], np.eye(3), atol=1e-3):
        affine[:3, :3] = nearest_rotation(axes)
    corners = move(np.linalg.inv(affine) @ warp.matrix, warp.displaced(landmarks("medium", True).points))
    return _block(affine, np.floor(corners.min(axis=0)) - _MARGIN, np.ceil(corners.max(axis=0)) + _MARGIN)


def tight_grid(brain: Volume) -> Grid:
    """The voxels of the mask's grid that hold the brain and a margin, in multiples of four."""
    window = bounds(brain.array) or ()
    first, last = np.array([[part.start - _MARGIN, part.stop + _MARGIN] for part in window]).T
    return _block(brain.affine, first, last)


def _block(affine: np.ndarray, first: np.ndarray, last: np.ndarray) -> Grid:
    shift = np.eye(4)
    shift[:3, 3] = first
    return Grid(tuple(int(length) for length in np.ceil((last - first) / 4) * 4), affine @ shift)


def carry_mask(mask: Volume, grid: Grid, transform: np.ndarray | None = None) -> np.ndarray:
    """A mask on another grid, with its steps between thick slices smoothed."""
    return resample(mask, grid, transform=transform).array > 0.5
