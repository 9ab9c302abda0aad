"""Segmentation from boxes, as files describe it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import ClassVar

import numpy as np

from levelseg.box import role_of
from levelseg.errors import LevelSegError
from levelseg.io.images import Source, dicom_series, read_volume
from levelseg.io.markups import read_boxes
from levelseg.io.segmentations import read_segmentation
from levelseg.result import Segmentation
from levelseg.runs.run import Loaded, files_of
from levelseg.settings.boxes import BoxSettings
from levelseg.volume import Grid, Volume


@dataclass(frozen=True)
class BoxJob:
    """Several `images` are channels on one grid. `series`, `channels` and `frame` are as for `read_volume`.

    `seed_names` names values of the seeds, which in a plain label map have no name and so no role.
    """

    name: ClassVar[str] = "boxes"
    images: Sequence[Source]
    boxes: Sequence[Path] = ()
    seeds: Path | None = None
    settings: BoxSettings = field(default_factory=BoxSettings)
    model: Path | None = None
    series: Sequence[int] = ()
    channels: bool = False
    frame: int | None = None
    seed_names: Mapping[int, str] = field(default_factory=dict)

    def files(self) -> list[Path]:
        return files_of(*self.images, *self.boxes, self.seeds, self.model)

    def load(self) -> Loaded:
        if not self.boxes and not self.seeds:
            raise LevelSegError("Nothing says what to segment. Give --boxes, or a label map with --seeds.")
        if self.series and len(self.series) != len(self.images):
            raise LevelSegError("Give --series once for each image, in the images' order.")
        boxes = read_boxes(*self.boxes) if self.boxes else []
        positions: Sequence[int | None] = self.series or [None] * len(self.images)
        sources = [dicom_series(path, n) or path for path, n in zip(self.images, positions, strict=True)]
        image = self._stack([read_volume(source, channels=self.channels, frame=self.frame) for source in sources])
        seeds = self._read_seeds(image.grid)
        from levelseg.boxes.session import segment_boxes

        return Loaded(
            lambda progress: segment_boxes(image, boxes, seeds, self.settings, progress, self.model),
            image,
            sources[0],
            boxes,
            [f"Seeds of value {s.label} '{s.name}': {role_of(s.name)}" for s in (seeds.segments if seeds else ())],
            self.frame,
        )

    def _read_seeds(self, grid: Grid) -> Segmentation | None:
        seeds = read_segmentation(self.seeds, grid) if self.seeds else None
        if absent := self.seed_names.keys() - {segment.label for segment in (seeds.segments if seeds else ())}:
            raise LevelSegError(f"No seed has the value {min(absent)}. Check --seeds and --seed-names.")
        if seeds is None:
            return None
        if not self.boxes and not seeds.labels.array.any():
            raise LevelSegError(f"Nothing is painted in '{self.seeds}'. Paint inside the structure, or give --boxes.")
        named = (replace(s, name=self.seed_names.get(s.label, s.name)) for s in seeds.segments)
        return Segmentation(seeds.labels, tuple(named))

    def _stack(self, volumes: Sequence[Volume]) -> Volume:
        """One volume on the first one's grid. The others may store the same voxels in another axis order."""
        first = volumes[0]
        if len(volumes) == 1:
            return first
        parts = [volume.standard() for volume in volumes]
        for path, part in zip(self.images, parts, strict=True):
            if not part.grid.matches(parts[0].grid):
                raise LevelSegError(
                    f"'{path}' does not lie on the grid of '{self.images[0]}'. "
                    "Channels must be aligned: resample it onto that image first."
                )
        dtype = np.result_type(*(volume.array for volume in volumes))
        stack = first.with_array(np.empty((*first.shape, sum(volume.channels for volume in volumes)), dtype))
        np.concatenate([part.array.reshape(*part.shape, -1) for part in parts], axis=3, out=stack.standard().array)
        return stack
