"""What the boxes say about one bundle's voxels."""

from collections.abc import Sequence

import numpy as np

from levelseg.box import BINDING_SHARE, Box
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
