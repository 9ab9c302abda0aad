"""What a preset contributes to a pass: a probability for each voxel."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from levelseg.kernels.resample import resample
from levelseg.marks import Marks
from levelseg.progress import Progress
from levelseg.volume import Grid, Volume, Window


@dataclass(frozen=True, eq=False)
class Estimate:
    """One segment in a window of the image. The arrays divide that window evenly, finer or coarser than its voxels.

    `painted` is `Marks.paint` on the same voxels, and `edge_field` gives Liu and Yu's clamped field there, if any.
    """

    window: Window
    probability: np.ndarray
    painted: np.ndarray
    edge_field: Callable[[], np.ndarray | None]

    def grid_in(self, image: Grid) -> Grid:
        """Where the arrays' voxels lie."""
        return image.crop(self.window).resized(self.probability.shape)

    def carried_to(self, image: Grid, window: Window, shape: tuple[int, ...]) -> np.ndarray:
        """The probability in another window of the image, divided into `shape`."""
        return resample(Volume(self.probability, self.grid_in(image).affine), image.crop(window).resized(shape)).array


class Evidence(Protocol):
    """Belongs to one image, and keeps whatever it can use again."""

    def estimate(self, marks: Marks, previous: Estimate | None, progress: Progress) -> Estimate:
        """Train on the marks, and on the last pass's result if there is one."""
