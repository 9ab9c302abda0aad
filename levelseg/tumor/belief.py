"""What a model, or one stage of it, makes of a study."""

from dataclasses import dataclass

import numpy as np

from levelseg.kernels.resample import resample
from levelseg.volume import Grid, Volume, bounds

_CHUNK = 16


@dataclass(frozen=True, eq=False)
class Belief:
    """Float32 probabilities of the nested regions, of shape (region, *grid.shape). Beyond `grid` they are zero."""

    grid: Grid
    maps: np.ndarray

    def region(self, region: int) -> Volume:
        return Volume(self.maps[region], self.grid.affine)

    def on(self, grid: Grid) -> "Belief":
        return Belief(grid, np.stack([resample(self.region(r), grid).array for r in range(len(self.maps))]))

    def cropped(self) -> "Belief":
        """Without the margin in which no surface can come to lie."""
        planes, rows, columns = bounds(self.maps[0] > 0.2, 2) or np.s_[0:1, 0:1, 0:1]
        # The solver lets rows rest in chunks. Keeping those in place keeps a surface the same whatever else is found.
        window = planes, rows, slice(columns.start // _CHUNK * _CHUNK, -(-columns.stop // _CHUNK) * _CHUNK)
        return Belief(self.grid.crop(window), self.maps[(slice(None), *window)])

    def without_shell(self) -> "Belief":
        """Join the two inner surfaces where they would leave a shell of necrosis, the least likely part there."""
        if len(self.maps) == 1:
            return self
        whole, core, enhancing = self.maps
        shell, between = core - enhancing < np.minimum(1 - core, enhancing), (core + enhancing) / 2
        return Belief(self.grid, np.stack([whole, np.where(shell, between, core), np.where(shell, between, enhancing)]))
