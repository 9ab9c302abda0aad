"""What every job returns."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from levelseg.box import Colour
from levelseg.volume import Volume

_PALETTE: tuple[Colour, ...] = (
    (0.90, 0.33, 0.25),
    (0.25, 0.70, 0.40),
    (0.95, 0.75, 0.15),
    (0.70, 0.40, 0.85),
    (0.15, 0.75, 0.80),
    (0.95, 0.50, 0.70),
    (0.60, 0.75, 0.20),
    (0.85, 0.55, 0.25),
)


def default_colour(label: int) -> Colour:
    return _PALETTE[(label - 1) % len(_PALETTE)]


@dataclass(frozen=True)
class Code:
    """A SNOMED CT concept."""

    value: str
    meaning: str


TISSUE = Code("85756007", "Tissue")


@dataclass(frozen=True)
class Segment:
    """One value of a label map. `category` and `kind` are its DICOM terminology."""

    label: int
    name: str
    colour: Colour
    category: Code = TISSUE
    kind: Code = TISSUE


@dataclass(frozen=True, eq=False)
class Segmentation:
    """A label map without overlaps, where 0 is unlabelled, and what its values mean."""

    labels: Volume
    segments: tuple[Segment, ...]

    def volumes_ml(self) -> dict[str, float]:
        array, voxel_ml = self.labels.array, self.labels.grid.voxel_ml
        return {s.name: voxel_ml * sum(int(np.count_nonzero(p == s.label)) for p in array) for s in self.segments}


@dataclass(frozen=True)
class PassEnergy:
    """Liu and Yu's two energies (equations 3 and 5) after one pass, counted from 1, over one segment."""

    segment: str
    number: int
    classifier: float
    edge: float


@dataclass(frozen=True, eq=False)
class Result(Segmentation):
    """A job's segmentation, on its input's grid, with what a report or a panel shows beside it.

    `maps` makes further volumes on request: always "probability" (float32, on the labels' grid), and per job
    "brain_mask", "atlas" or "anisotropy". `notes` are sentences for the user, and `doubts` are reasons to check
    the result by eye. `settings` and `details` hold plain JSON values.
    """

    settings: Mapping[str, Any] = field(default_factory=dict)
    maps: Mapping[str, Callable[[], Volume]] = field(default_factory=dict)
    energies: tuple[PassEnergy, ...] = ()
    notes: tuple[str, ...] = ()
    doubts: tuple[str, ...] = ()
    details: Mapping[str, Any] = field(default_factory=dict)
