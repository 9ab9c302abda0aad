"""What preprocessing hands on."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from levelseg.kernels.resample import resample
from levelseg.tumor.atlas import Atlas
from levelseg.volume import Grid, Volume


@dataclass(frozen=True, eq=False)
class Prepared:
    """A patient's aligned sequences. Every array lies on `grid`, and every mapping is keyed by sequence.

    `grid` has voxels of 1 mm in standard axis order, holds the brain with a small margin, and lies in the world of
    the sequence that `reference` names.
    """

    grid: Grid
    reference: str
    sequences: Mapping[str, np.ndarray]
    """float32, corrected, with white matter at 1, and 0 outside the sequence's coverage."""
    coverage: Mapping[str, np.ndarray]
    """The part of `brain` that each sequence shows."""
    brain: np.ndarray
    atlas: Atlas
    """The registered atlas, on a grid of 2 mm: that of `resample.shrink(volume, 2)` for a volume on `grid`."""
    mirror: np.ndarray
    """The 4 x 4 reflection of the world in the registered midplane: a `transform` for `resample`."""
    from_atlas: np.ndarray
    """The linear part of the registration: the 4 x 4 matrix from the atlas's space to this world."""
    transforms: Mapping[str, np.ndarray]
    """Rigid 4 x 4 matrices from the world of `grid` to each input's own."""
    originals: Mapping[str, np.ndarray]
    """On request: as `sequences`, but with no correction beyond the one factor that puts white matter at 1."""
    templates: Mapping[str, Volume]
    """On request: the registered atlas with its intensities fitted to each of `originals`, on the atlas's grid."""
    details: Mapping[str, Any]
    """Plain JSON: what was recognised, and the alignment scores."""
    doubts: tuple[str, ...]

    def to_input(self, volume: Volume, grid: Grid, sequence: str | None = None, nearest: bool = False) -> Volume:
        """Carry a volume in this world onto a grid in the world of an input, by default the reference."""
        transform = np.linalg.inv(self.transforms[sequence or self.reference])
        return resample(volume, grid, nearest=nearest, transform=transform)

    def from_input(self, volume: Volume, sequence: str | None = None, nearest: bool = False) -> Volume:
        """Carry a volume in the world of an input, such as its labels, onto `grid`."""
        return resample(volume, self.grid, nearest=nearest, transform=self.transforms[sequence or self.reference])

    def volumes(self) -> dict[str, Volume]:
        """The sequences, the brain mask and the registered atlas, all on `grid`, by the stem of a file name."""
        volumes = {name: Volume(array, self.grid.affine) for name, array in self.sequences.items()}
        volumes["brain_mask"] = Volume(self.brain.astype(np.uint8), self.grid.affine)
        for name in ("t1", "t2", "gm", "wm", "csf"):
            volumes[f"atlas_{name}"] = resample(getattr(self.atlas, name), self.grid, fill=None)
        return volumes
