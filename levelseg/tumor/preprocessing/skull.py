"""Skull removal."""

from collections.abc import Sequence

import numpy as np

from levelseg.kernels.resample import resample
from levelseg.tumor.preprocessing.search import View
from levelseg.tumor.preprocessing.warp import Warp
from levelseg.volume import Grid


def remove_skull(heads: Sequence[View], warp: Warp, grid: Grid) -> np.ndarray:
    return resample(warp.atlas_on(grid.resized(np.array(grid.shape) // 2)).depth, grid, fill=None).array > 0
