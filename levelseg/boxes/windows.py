"""Where the default method looks, and how finely. Time follows the object's size, not the scan's."""

import numpy as np

from levelseg.kernels.window import resize
from levelseg.marks import BINDING, Marks
from levelseg.volume import Grid, Volume, Window, bounds, hull, lengths, overlap

COARSE_SIDE, FINE_SIDE = 40, 64
"""A window is divided into about as many voxels as a cube of this side: while searching, and once it fits."""

_BLOCK = 8  # The network halves its input three times.
_LEAST_BLOCKS = 4
_SAMPLES_PER_SIDE = 3  # More samples in a working voxel would cost time and remove little noise.
_FINEST_SHARE = 0.6
_FEW_SLICES = 8
_TOUCHING_SHARE = 0.02


def widen(window: Window, grid: Grid, own: float, common: float, least_voxels: float = 2) -> Window:
    """Add `own` times each side's length, and `common` times the sides' mean length, at both of its ends."""
    sides = lengths(window) * grid.spacing
    typical = np.prod(np.maximum(sides, np.median(sides) / 2)) ** (1 / 3)
    margins = np.maximum(own * sides + common * typical, least_voxels * grid.spacing.min()) / grid.spacing
    return tuple(
        slice(max(s.start - m, 0), min(s.stop + m, n))
        for s, m, n in zip(window, np.ceil(margins).astype(int).tolist(), grid.shape, strict=True)
    )


def allowed_window(marks: Marks) -> Window:
    """The whole image, or the limit with enough around it to show the object's edge."""
    limit = marks.limit
    return widen(limit, marks.grid, 0.06, 0.04) if limit else marks.grid.whole


def first_window(marks: Marks) -> Window:
    """Generously around the segment's marks; a limit that is not far larger is taken whole."""
    allowed = allowed_window(marks)
    sides = lengths(marks.extent) * marks.grid.spacing
    flatness = 1 - sides.min() / np.median(sides)
    window = overlap(widen(marks.extent, marks.grid, 0.3, 0.4 + 0.6 * flatness, least_voxels=10), allowed) or allowed
    return allowed if marks.limit and lengths(allowed).prod() < 64 * lengths(window).prod() else window


def wider_window(marks: Marks, window: Window) -> Window:
    return overlap(widen(window, marks.grid, 0, 0.3), allowed_window(marks)) or window


def holding_window(marks: Marks, window: Window, inside: np.ndarray, margin: int = 0) -> Window:
    """The image's voxels that hold the segment's marks and the mask `inside`, which divides `window`."""
    found = bounds(inside, margin)
    return hull([marks.extent, _native_window(window, inside.shape, found)]) if found else marks.extent


def fitted_window(marks: Marks, window: Window, inside: np.ndarray) -> Window:
    """Around the marks and an earlier result, `inside`, which divides `window`."""
    held = holding_window(marks, window, inside)
    return overlap(widen(held, marks.grid, 0.1, 0.15, least_voxels=4), allowed_window(marks)) or window


def grown_window(marks: Marks, window: Window, inside: np.ndarray) -> Window:
    """`window`, pushed out at each face that the result reaches."""
    sides = lengths(window) * marks.grid.spacing
    steps = np.ceil(0.25 * (sides + np.median(sides)) / marks.grid.spacing).astype(int).tolist()
    grown = []
    for axis, (now, most, step) in enumerate(zip(window, allowed_window(marks), steps, strict=True)):
        areas = inside.sum(axis=tuple({0, 1, 2} - {axis}))
        low, high = (areas[end] > _TOUCHING_SHARE * areas.max() for end in (0, -1))
        grown.append(slice(max(now.start - step * int(low), most.start), min(now.stop + step * int(high), most.stop)))
    return tuple(grown)


def is_sheet(window: Window, grid: Grid) -> bool:
    """Whether the scan has one slice, or so few that they show nothing of the object's third dimension."""
    shares = grid.spacing * grid.shape / np.median(lengths(window) * grid.spacing)
    return any(
        n == 1 or share < (0.25 if n <= _FEW_SLICES else 0.1) for n, share in zip(grid.shape, shares, strict=True)
    )


def _native_window(window: Window, shape: tuple[int, ...], part: Window) -> Window:
    """The image's voxels under `part` of an array of `shape` that divides `window`."""
    return tuple(
        slice(w.start + p.start * size // n, w.start - (-p.stop * size // n))
        for w, p, size, n in zip(window, part, lengths(window).tolist(), shape, strict=True)
    )


def working_shape(window: Window, grid: Grid, side: float) -> tuple[int, ...]:
    """Nearly cubic voxels, about `side` cubed of them, and never much finer than the image's own."""
    sides = lengths(window) * grid.spacing
    step = max(np.prod(sides) ** (1 / 3) / side, _FINEST_SHARE * grid.spacing.min())
    blocks = np.maximum(np.rint(sides / step / _BLOCK), 1)
    while blocks.prod() > 2 * (side / _BLOCK) ** 3:  # A sheet or a needle, whose thin sides were rounded up.
        blocks = np.maximum(np.floor(blocks * 0.9), 1)
    # A thin scan is stretched, so that the network sees a column and not a sliver.
    return tuple(_BLOCK * int(n) for n in np.maximum(blocks, _LEAST_BLOCKS * (lengths(window) == grid.shape)))


def native_shape(window: Window, grid: Grid, side: float) -> tuple[int, ...]:
    """The image's own voxels, made coarser where there would be more than about `side` cubed."""
    sides = lengths(window) * grid.spacing
    return tuple(np.minimum(lengths(window), np.ceil(sides * side / sides.prod() ** (1 / 3))).astype(int).tolist())


def look(image: Volume, window: Window, shape: tuple[int, ...]) -> np.ndarray:
    """The image's channels in a window, as float32 of shape (channel, *shape). Missing values read as the darkest."""
    strides = np.maximum(lengths(window) // (_SAMPLES_PER_SIDE * np.array(shape)), 1).tolist()
    part = image.array[window][tuple(slice((s - 1) // 2, None, s) for s in strides)]
    channels = []
    for channel in np.moveaxis(part, 3, 0) if part.ndim == 4 else [part]:
        if channel.dtype.kind == "f" and not (finite := np.isfinite(channel)).all():
            channel = np.where(finite, channel, channel[finite].min() if finite.any() else 0)
        if channel.dtype == np.float64:  # Its values may lie beyond float32's range, and no cue depends on scale.
            channel = np.ldexp(channel, -np.frexp(np.abs(channel).max())[1])
        channels.append(resize(channel, shape))
    return np.stack(channels)


def paint(marks: Marks, window: Window, shape: tuple[int, ...]) -> np.ndarray:
    """The marks on the working voxels, of which at least one belongs to the segment."""
    painted = marks.paint(window, shape)
    if not (painted > 0).any():  # On voxels this coarse, a later box hides all of a small one.
        painted[resize(marks.paint(window) > 0, shape) > 0] = BINDING
    return painted
