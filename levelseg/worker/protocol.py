"""What the client and the worker say to each other. The worker does one request at a time."""

import math
import zlib
from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, Self
from uuid import uuid4

import numpy as np

from levelseg.box import Box
from levelseg.result import PassEnergy, Segment
from levelseg.settings.base import Settings
from levelseg.volume import Grid, Volume, Window, bounds

Kind = Literal["boxes", "fibers", "tumor"]


@dataclass(frozen=True, eq=False)
class Region:
    """A segment's voxels: one bit each, in the smallest window of the grid that `affine` places."""

    segment: Segment
    affine: np.ndarray
    window: Window
    bits: np.ndarray

    @classmethod
    def of(cls, segment: Segment, labels: np.ndarray, affine: np.ndarray, start: Any = (0, 0, 0)) -> Self:
        """Where `labels`, whose first voxel has the index `start`, holds the segment's label."""
        mask = labels == segment.label
        if (used := bounds(mask)) is None:
            return cls.empty(segment, affine)
        window = tuple(slice(first + part.start, first + part.stop) for first, part in zip(start, used, strict=True))
        return cls(segment, affine, window, np.packbits(mask[used].ravel()))

    @classmethod
    def empty(cls, segment: Segment, affine: np.ndarray) -> Self:
        return cls(segment, affine, (slice(0, 1),) * 3, np.zeros(1, np.uint8))

    @property
    def is_empty(self) -> bool:
        return not self.bits.any()

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(part.stop - part.start for part in self.window)

    @property
    def digest(self) -> str:
        """Changes with any edit of the voxels, but not with their grid's extent."""
        return f"{zlib.crc32(self.bits.data, zlib.crc32(repr(self.shape).encode())):08x}"

    @property
    def volume_ml(self) -> float:
        return int(np.bitwise_count(self.bits).sum()) * Grid(self.shape, self.affine).voxel_ml

    def mask(self) -> Volume:
        """The window's voxels, as 0 and 1."""
        shift = np.eye(4)
        shift[:3, 3] = [part.start for part in self.window]
        return Volume(np.unpackbits(self.bits, count=math.prod(self.shape)).reshape(self.shape), self.affine @ shift)


@dataclass(frozen=True, eq=False)
class Inputs:
    """What a session is made from. The worker keeps one session of each kind, so `values` is sent once per `key`."""

    kind: Kind
    key: Hashable
    values: Mapping[str, Any] | None


@dataclass(frozen=True, eq=False)
class Run:
    """One call of a session. The worker remembers the last result by its `token`."""

    boxes: tuple[Box, ...]
    settings: Settings
    seeds: tuple[Region, ...] = ()
    model: Path | None = None
    token: str = field(default_factory=lambda: uuid4().hex)


@dataclass(frozen=True, eq=False)
class Request:
    """A function of `levelseg.worker.tasks`, by name."""

    task: str
    arguments: Mapping[str, Any] = field(default_factory=dict)
    inputs: Inputs | None = None


@dataclass(frozen=True)
class Cancel:
    """Stops the last request, which still ends with an `Answer`."""


@dataclass(frozen=True)
class Forget:
    """Drops the sessions, and with them every voxel."""


@dataclass(frozen=True)
class Hello:
    """The interpreter's process id, which a launcher hides."""

    process: int


@dataclass(frozen=True, eq=False)
class Update:
    fraction: float
    message: str
    compiling: bool = False
    preview: Volume | None = None


@dataclass(frozen=True, eq=False)
class Answer:
    """The end of a request. `trace` comes with an error that the user cannot mend."""

    value: Any = None
    error: str = ""
    trace: str = ""


@dataclass(frozen=True, eq=False)
class Found:
    """A `Result` with cropped labels, and only the names of its maps."""

    regions: tuple[Region, ...]
    maps: tuple[str, ...]
    energies: tuple[PassEnergy, ...]
    notes: tuple[str, ...]
    doubts: tuple[str, ...]
    details: Mapping[str, Any]
