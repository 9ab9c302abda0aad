"""What the boxes say about the bundles and their voxels."""

from collections.abc import Sequence

import numpy as np

from levelseg.box import BINDING_SHARE, MAX_SEGMENTS, Box, check_boxes, segment_names
from levelseg.errors import LevelSegError
from levelseg.result import Segment, default_colour
from levelseg.volume import Grid

BINDING, RIM = 2, 1


def paint(boxes: Sequence[Box], name: str, grid: Grid) -> np.ndarray:
    """`BINDING` or `RIM`, positive in the boxes of `name` and negative in all others but limits. Later boxes win."""
    marks = np.zeros(grid.shape, np.int8)
    for box in boxes:
        if box.role != "limit":
            for share, strength in ((1, RIM), (BINDING_SHARE, BINDING)):
                window, inside = box.cover(grid, share)
                marks[window][inside] = strength if box.name == name else -strength
    return marks


def covered(boxes: Sequence[Box], grid: Grid) -> np.ndarray:
    mask = np.zeros(grid.shape, bool)
    for box in boxes:
        window, inside = box.cover(grid)
        mask[window] |= inside
    return mask


def segments_of(boxes: Sequence[Box], grid: Grid) -> tuple[Segment, ...]:
    """The segments that the boxes ask for, each in its first box's colour."""
    check_boxes(boxes, grid)
    names = segment_names(boxes)
    if not names:
        raise LevelSegError("There is no object box. Draw a box inside the bundle and name it after its segment.")
    if len(names) > MAX_SEGMENTS:
        raise LevelSegError(f"The boxes name {len(names):,} bundles; the limit is {MAX_SEGMENTS}. Run them in parts.")
    colours = {box.name: box.colour for box in reversed(boxes)}
    return tuple(Segment(n, name, colours[name] or default_colour(n)) for n, name in enumerate(names, 1))


def check_start(name: str, marks: np.ndarray, allowed: np.ndarray, passable: np.ndarray) -> None:
    """Refuse a bundle in whose boxes no fibre can run."""
    marked = allowed & (marks > 0)
    if not marked.any():
        raise LevelSegError(
            f"Every box of '{name}' lies outside the limit box or under a later box. Move or delete one of them."
        )
    if not passable[marked].any():
        raise LevelSegError(
            f"No voxel in the boxes of '{name}' is anisotropic enough to track from. "
            "Move them into the bundle, or lower --min-anisotropy."
        )
