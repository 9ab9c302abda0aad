"""The working grid, the brain mask, and how much of it each sequence shows."""

from collections.abc import Mapping

import numpy as np

from levelseg.kernels.resample import resample
from levelseg.kernels.runtime import each
from levelseg.tumor.preprocessing.landmarks import landmarks, move
from levelseg.tumor.preprocessing.linear import degrees_of, nearest_rotation, placed
from levelseg.tumor.preprocessing.scan import support
from levelseg.tumor.preprocessing.search import View
from levelseg.tumor.preprocessing.warp import Warp
from levelseg.volume import Grid, Volume, Window, bounds

_MARGIN = 4
_MULTIPLE = 4
_LARGEST_TURN_DEGREES = 25
_UPRIGHT_AXES = np.array([[0.0, 0.0, -1.0], [0.0, -1.0, 0.0], [1.0, 0.0, 0.0]])
_WHOLE_OVERLAP = 0.95


def find_brain(
    views: Mapping[str, View], transforms: Mapping[str, np.ndarray], reference: str, warp: Warp
) -> tuple[Volume, dict[str, np.ndarray]]:
    """The brain mask on the working grid, and each sequence's part of it. A mask that came with the scans is kept."""
    grid = _surrounding_grid(views[reference].scan.volume.grid, warp)

    def shown(name: str) -> np.ndarray:
        return resample(support(views[name].scan.volume), grid, transform=transforms[name]).array > 0.5

    seen = dict(zip(views, each(shown, views), strict=True))
    stripped = [name for name, view in views.items() if view.pose.stripped]
    if len(stripped) == len(views) or any(views[name].pose.overlap > _WHOLE_OVERLAP for name in stripped):
        mask = np.logical_or.reduce([seen[name] for name in stripped])
    else:
        depth = warp.layers_on(grid.resized(np.array(grid.shape) // 2), ["depth"])["depth"]
        mask = (resample(depth, grid, fill=None).array > 0) & np.logical_or.reduce(list(seen.values()))
    window = _tight_window(mask)
    brain = Volume(mask[window].copy(), grid.crop(window).affine)
    return brain, {name: part[window] & brain.array for name, part in seen.items()}


def _surrounding_grid(reference: Grid, warp: Warp) -> Grid:
    """A grid of 1 mm with room around the brain: on the reference's own voxels or axes, unless the head is turned."""
    axes = reference.affine[:3, :3] / reference.spacing
    upright = nearest_rotation(warp.matrix) @ _UPRIGHT_AXES
    affine = reference.affine.copy()
    if degrees_of(axes.T @ upright) > _LARGEST_TURN_DEGREES:
        affine[:3, :3] = upright
    elif not np.allclose(affine[:3, :3].T @ affine[:3, :3], np.eye(3), atol=1e-3):
        affine[:3, :3] = nearest_rotation(axes)
    around = move(np.linalg.inv(affine) @ warp.matrix, warp.displaced(landmarks("medium", True).points))
    first = np.floor(around.min(axis=0)) - 2 * _MARGIN
    shape = np.ceil((around.max(axis=0) + 2 * _MARGIN - first) / _MULTIPLE) * _MULTIPLE
    return Grid(tuple(map(int, shape)), affine @ placed(np.eye(3), np.zeros(3), first))


def _tight_window(mask: np.ndarray) -> Window:
    window = []
    for part, length in zip(bounds(mask, _MARGIN) or (), mask.shape, strict=True):
        size = -(-(part.stop - part.start) // _MULTIPLE) * _MULTIPLE
        start = min(part.start, length - size)
        window.append(slice(start, start + size))
    return tuple(window)
