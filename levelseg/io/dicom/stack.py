"""Where a series' slices lie: their order, any that are missing, and a regular grid that holds them all."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from levelseg.errors import LevelSegError
from levelseg.io.series import Frame, Series
from levelseg.io.voxels import check_claim, damaged
from levelseg.volume import LPS_TO_RAS, Grid

_SAME_PLACE_MM = 0.01
_ROUNDING = 0.05
"""The share of a voxel by which the decimals of a header may miss a regular grid."""
_MOST_GROWTH = 32


@dataclass(frozen=True, eq=False)
class Layout:
    """A grid with right angles, and each slice's first pixel as an index of it."""

    grid: Grid
    corners: np.ndarray

    @property
    def is_regular(self) -> bool:
        """Whether the slices are the grid's planes as they stand."""
        return np.array_equal(self.corners, np.outer(range(len(self.corners)), [1, 0, 0]))


def frame_grid(frame: Frame) -> Grid:
    along_row, along_column = (np.divide(v, np.linalg.norm(v)) for v in (frame.orientation[:3], frame.orientation[3:]))
    normal = np.cross(along_row, along_column)
    # PixelSpacing gives the distance between rows first.
    steps = normal / np.linalg.norm(normal), along_column * frame.pixel_spacing[0], along_row * frame.pixel_spacing[1]
    affine = np.vstack([np.column_stack([*steps, frame.position]), [0, 0, 0, 1]])
    return Grid((1, *frame.shape[:2]), LPS_TO_RAS @ affine)


def volumes_of(series: Series) -> list[list[Frame]]:
    """The slices in spatial order; several such lists if each position was scanned several times."""
    first = series.frames[0]
    if np.linalg.norm(np.cross(first.orientation[:3], first.orientation[3:])) < 0.9:
        raise damaged(series.folder, "its slices have no valid orientation")
    heights = _indices(series.frames)[:, 0]
    order = np.argsort(heights)
    places = np.split(order, np.flatnonzero(np.diff(heights[order]) > _SAME_PLACE_MM) + 1)
    repeats = [sorted((series.frames[n] for n in place), key=lambda f: (f.moment, f.index)) for place in places]
    fewest, most = min(repeats, key=len), max(repeats, key=len)
    if len(fewest) != len(most):
        raise LevelSegError(
            f"'{series}' has {len(most)} images at the position of slice {most[0].number} but {len(fewest)} at that "
            f"of slice {fewest[0].number}: some are missing or repeated. Export one whole volume."
        )
    volumes = [list(frames) for frames in zip(*repeats, strict=True)]
    _check_gaps(series, volumes[0])
    return volumes


def layout_of(series: Series, frames: Sequence[Frame]) -> Layout:
    """Tilted slices are shifted within their planes, and uneven gaps are divided by the usual small one."""
    corners = _indices(frames)
    heights = corners[:, 0]
    step = heights[-1] / (len(frames) - 1) if len(frames) > 1 else frames[0].thickness
    if not _is_whole(heights / step).all() or (np.diff(heights) < step / 2).any():
        step = np.quantile(np.diff(heights), 0.1, method="lower")
        step /= 1 if _is_whole(heights / step).all() else 2
    corners[:, 0] /= step
    corners = np.where(_is_whole(corners).all(axis=0), np.rint(corners), corners)
    start = np.floor(corners.min(axis=0) + _ROUNDING)
    shape = tuple(int(n) for n in np.rint(corners.max(axis=0)) - start + (1, *frames[0].shape[:2]))
    check_claim(series.folder, (*shape, len(series.frames) // len(frames), *frames[0].shape[2:]))
    if np.prod(shape) > _MOST_GROWTH * len(frames) * np.prod(frames[0].shape[:2]):
        raise LevelSegError(f"The slices of '{series}' lie too far apart to form one volume. Export one stack.")
    shift = np.eye(4)
    shift[0, 0], shift[:3, 3] = step, start
    return Layout(Grid(shape, frame_grid(frames[0]).affine @ shift), corners - start)


def _indices(frames: Sequence[Frame]) -> np.ndarray:
    """Each slice's first pixel, from the first one's: millimetres along the normal, then rows and columns."""
    return frame_grid(frames[0]).to_index(np.array([frame.position for frame in frames]) @ LPS_TO_RAS[:3, :3])


def _is_whole(numbers: np.ndarray) -> np.ndarray:
    return np.abs(numbers - np.rint(numbers)) <= _ROUNDING


def _check_gaps(series: Series, frames: Sequence[Frame]) -> None:
    """A gap wider than its neighbours is a hole if the numbers jump there, or if it is a multiple of both."""
    if len(frames) < 3:
        return
    gaps, counts = np.diff(_indices(frames)[:, 0]), np.diff([frame.number for frame in frames])
    padded = np.pad(gaps, 1, mode="reflect")
    ratios = gaps / [padded[:-2], padded[2:]]
    numbered = (counts > 0).all() or (counts < 0).all()
    jumps = numbered & (np.abs(counts) > np.abs(counts).min()) & (ratios.max(axis=0) > 1.1)
    holes = np.flatnonzero(jumps | (_is_whole(ratios) & (ratios > 1.5)).all(axis=0))
    if holes.size:
        hole = holes[0]
        low, high = sorted(frame.number for frame in frames[hole : hole + 2])
        if jumps[hole] and np.abs(counts).min() == 1:
            what = f"slice {low + 1}" if high - low == 2 else f"slices {low + 1} to {high - 1}"
        else:
            what = f"a slice between slices {low} and {high}" if numbered else f"a slice after the first {hole + 1}"
        others = f", and has {holes.size - 1} more such gaps" if holes.size > 1 else ""
        raise LevelSegError(
            f"'{series}' is missing {what}, which leaves a gap of {gaps[hole]:.3g} mm{others}. "
            "Copy or export the whole series again."
        )
