"""A prepared patient, reduced to what the models read."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations
from pathlib import Path
from typing import Self

import numpy as np

from levelseg.kernels.resample import shrink
from levelseg.tumor.preprocessing.prepared import Prepared
from levelseg.volume import Grid, Volume

WHOLE, CORE, ENHANCING = range(3)
"""The nested regions. A voxel's rank is the number of them that hold it."""
REGIONS = ("whole", "core", "enhancing")

_STEPS = 2048  # Stored values per unit of white matter.
_RANGE = np.iinfo(np.int16).max / _STEPS


@dataclass(frozen=True, eq=False)
class Study:
    """`sequences` are float32 on `grid`, with white matter near 1, and positive just where they show the brain.

    `atlas` holds the registered layers on a grid of 2 mm; for the paper preset, the fitted templates too.
    """

    grid: Grid
    sequences: Mapping[str, np.ndarray]
    atlas: Mapping[str, Volume]
    mirror: np.ndarray

    @classmethod
    def from_prepared(cls, prepared: Prepared, preset: str) -> Self:
        """The paper preset takes its features from the uncorrected scans."""
        scans = prepared.originals if preset == "paper" else prepared.sequences
        sequences = {name: scan.clip(1 / _STEPS, _RANGE) * prepared.coverage[name] for name, scan in scans.items()}
        atlas = {name: getattr(prepared.atlas, name) for name in ("t1", "t2", "gm", "wm", "csf", "depth")}
        if preset == "paper":
            atlas |= {f"template_{name}": template for name, template in prepared.templates.items()}
        return cls(prepared.grid, sequences, atlas, prepared.mirror)

    @property
    def spacing(self) -> int:
        return round(self.grid.spacing[0])

    @cached_property
    def brain(self) -> np.ndarray:
        return np.any([scan > 0 for scan in self.sequences.values()], axis=0)

    @cached_property
    def _halved(self) -> "Study":
        halves = {}
        for name, scan in self.sequences.items():
            total, share = (shrink(Volume(array, self.grid.affine), 2).array for array in (scan, scan > 0))
            halves[name] = total / np.maximum(share, 0.5) * (share >= 0.5)
        return replace(self, grid=self.grid.resized(np.array(self.grid.shape) // 2), sequences=halves)

    def at(self, spacing: int) -> "Study":
        """The study with voxels of 1, 2 or 4 mm, but no finer than it is."""
        return self if spacing <= self.spacing else self._halved.at(spacing)

    def only(self, names: Iterable[str]) -> "Study":
        return replace(self, sequences={name: self.sequences[name] for name in names})

    def moved(self, matrix: np.ndarray) -> "Study":
        """The same voxels in another world, to which the rigid `matrix` leads."""
        atlas = {name: Volume(layer.array, matrix @ layer.affine) for name, layer in self.atlas.items()}
        grid = Grid(self.grid.shape, matrix @ self.grid.affine)
        return replace(self, grid=grid, atlas=atlas, mirror=matrix @ self.mirror @ np.linalg.inv(matrix))

    def save(self, path: Path) -> None:
        scans = {f"scan_{name}": np.ceil(scan * _STEPS).astype(np.int16) for name, scan in self.sequences.items()}
        layers = {f"atlas_{name}": layer.array for name, layer in self.atlas.items()}
        with path.open("wb") as file:
            geometry = np.array([self.grid.affine, self.atlas["depth"].affine, self.mirror])
            np.savez(file, allow_pickle=False, geometry=geometry, **scans, **layers)

    @classmethod
    def load(cls, path: Path, names: Iterable[str]) -> Self:
        with np.load(path) as stored:
            affine, atlas_affine, mirror = stored["geometry"]
            sequences = {name: stored[f"scan_{name}"] * np.float32(1 / _STEPS) for name in names}
            layers = [key for key in stored if key.startswith("atlas_")]
            atlas = {key.removeprefix("atlas_"): Volume(stored[key], atlas_affine) for key in layers}
        return cls(Grid(next(iter(sequences.values())).shape, affine), sequences, atlas, mirror)


def subsets(sequences: Sequence[str]) -> list[tuple[str, ...]]:
    """Every set of one or more of the sequences, in their order."""
    return [chosen for size in range(len(sequences)) for chosen in combinations(sequences, size + 1)]
