"""Fibre bundles from boxes on a tensor volume (Liu and Yu, section 5.2)."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from levelseg.box import MAX_SEGMENTS, Box, check_boxes, segment_names
from levelseg.errors import LevelSegError
from levelseg.fibers.marks import covered, paint
from levelseg.fibers.section import section_probability
from levelseg.fibers.slices import Slice, planes_of
from levelseg.fibers.surface import bundle_posterior
from levelseg.fibers.tracker import Tracker
from levelseg.io.streamlines import Streamlines
from levelseg.kernels.tensors import tensor_shapes
from levelseg.kernels.tracking import Fibers, Stepping
from levelseg.progress import Progress, Step, portion, silent
from levelseg.result import Result, Segment, default_colour
from levelseg.settings.fibers import FiberSettings
from levelseg.tensors import CHANNEL_OF
from levelseg.volume import Volume

MOST_STREAMLINES = 20_000
"""For each bundle: more only slow a viewer down."""

_DEFAULTS = FiberSettings()
_NEGLIGIBLE = 0.02
_LEAST_VALID_SHARE = 0.2


@dataclass(frozen=True, eq=False)
class FiberResult(Result):
    """A result that can also track its bundles' fibres again."""

    _tracker: Tracker = field(kw_only=True, repr=False)
    _seeds: Sequence[np.ndarray] = field(kw_only=True, repr=False)

    def streamlines(self, progress: Progress = silent) -> Streamlines:
        """The fibres of each segment's voxels that cross its section, evenly thinned to `MOST_STREAMLINES`."""
        grid = self.labels.standard().grid
        lines: list[np.ndarray] = []
        labels: list[int] = []

        def in_world(voxels: np.ndarray, fibers: Fibers) -> list[np.ndarray]:
            placed = Fibers(grid.to_world(fibers.points).astype(np.float32), fibers.starts, fibers.stops)
            return [placed[n] for n in np.flatnonzero(fibers.stops - fibers.starts > 1)]

        for segment, seeds in zip(self.segments, self._seeds, strict=True):
            chosen = seeds[np.linspace(0, len(seeds), min(len(seeds), MOST_STREAMLINES), endpoint=False, dtype=int)]
            part = portion(progress, (segment.label - 1) / len(self.segments), segment.label / len(self.segments))
            for batch in self._tracker.each_batch(chosen, in_world, part):
                lines += batch
                labels += [segment.label] * len(batch)
        return Streamlines(lines, labels)


class FiberSession:
    """Segments bundles in one tensor volume, and keeps what makes the next run on it quick."""

    def __init__(self, tensors: Volume) -> None:
        if tensors.channels != 6:
            raise LevelSegError(
                f"Fibres need diffusion tensors with six channels, but this image has {tensors.channels}. "
                "Read it with read_tensors, or use `levelseg boxes` for a scalar image."
            )
        self._original, self._tensors = tensors.grid, tensors.standard()
        self._grid = self._tensors.grid
        self._slices: dict[bytes, Slice] = {}
        self._tracking: tuple[float, np.ndarray, Tracker] | None = None

    def segment(
        self, boxes: Sequence[Box], settings: FiberSettings = _DEFAULTS, progress: Progress = silent
    ) -> FiberResult:
        """One segment for each name among the object boxes, on the tensors' grid."""
        settings = settings.resolved()
        segments = self._segments(boxes)
        progress(Step(0, "Reading the slice"))
        shapes, anisotropy = self._measures
        limits = [box for box in boxes if box.role == "limit"]
        allowed = covered(limits, self._grid) if limits else np.ones(self._grid.shape, bool)
        passable = allowed & (anisotropy > settings.min_anisotropy)
        for segment in segments:
            self._check_start(segment.name, boxes, allowed, passable, settings)

        sections, barriers = self._sections(boxes, segments, settings, portion(progress, 0.02, 0.1))
        barrier = covered(barriers, self._grid) if barriers else None
        tracker = self._tracker(passable, settings.max_turn)
        carried = tracker.carry(sections, barrier, portion(progress, 0.1, 0.9))

        labels = Volume(np.zeros(self._original.shape, np.uint8), self._original.affine)
        probability = labels.with_array(np.zeros(labels.shape, np.float32))
        all_labels, best = labels.standard().array, probability.standard().array
        for segment, (voxels, values) in zip(segments, carried, strict=True):
            part = portion(progress, *(0.9 + 0.1 * n / len(segments) for n in (segment.label - 1, segment.label)))
            window, posterior = bundle_posterior(
                shapes.with_array(anisotropy), voxels, values, boxes, segment.name, allowed, settings, part
            )
            all_labels[window][(posterior > 0.5) & (posterior > best[window])] = segment.label
            np.maximum(best[window], posterior, out=best[window])

        seeds = [
            voxels[(values > 0.5) & (all_labels[np.unravel_index(voxels, all_labels.shape)] == segment.label)]
            for segment, (voxels, values) in zip(segments, carried, strict=True)
        ]
        counts = {segment.name: len(voxels) for segment, voxels in zip(segments, seeds, strict=True)}
        progress(Step(1, "Done"))
        return FiberResult(
            labels,
            segments,
            settings.to_dict(),
            {"probability": lambda: probability, "anisotropy": self.anisotropy},
            notes=tuple(
                f"Box {number} ('{box.name}') lies off the slices, so the fibres through it are left out."
                for number, box in enumerate(boxes, 1)
                if box in barriers
            ),
            doubts=tuple(
                f"No fibre of '{name}' is left. Check its boxes, and the background boxes off its slice."
                for name, count in counts.items()
                if not count
            ),
            details={"seeds": tracker.seed_count, "fibers": counts},
            _tracker=tracker,
            _seeds=seeds,
        )

    def anisotropy(self) -> Volume:
        """The fractional anisotropy on the tensors' grid; zero where a tensor is not finite and positive."""
        volume = Volume(np.empty(self._original.shape, np.float32), self._original.affine)
        volume.standard().array[...] = self._measures[1]
        return volume

    @cached_property
    def _measures(self) -> tuple[Volume, np.ndarray]:
        shapes, anisotropy = tensor_shapes(self._tensors.array)
        sample = self._tensors.array[::2, ::2, ::2]
        filled = np.count_nonzero(np.isfinite(sample).all(axis=3) & sample.any(axis=3))
        if not anisotropy.any() or np.count_nonzero(anisotropy[::2, ::2, ::2]) < _LEAST_VALID_SHARE * filled:
            raise LevelSegError(
                "The image holds hardly any positive, anisotropic tensor. "
                "Check that it is a tensor image, and its order of components."
            )
        return self._tensors.with_array(shapes), anisotropy

    @cached_property
    def _diffusivity(self) -> np.ndarray:
        trace = sum(self._tensors.array[..., channel] for channel in CHANNEL_OF.diagonal())
        return np.where(self._measures[1] > 0, trace, 0)

    def _segments(self, boxes: Sequence[Box]) -> tuple[Segment, ...]:
        check_boxes(boxes, self._grid)
        names = segment_names(boxes)
        if not names:
            raise LevelSegError("There is no object box. Draw a box inside the bundle and name it after its segment.")
        if len(names) > MAX_SEGMENTS:
            raise LevelSegError(
                f"The boxes name {len(names):,} bundles; the limit is {MAX_SEGMENTS}. Run them in parts."
            )
        colours = {box.name: box.colour for box in reversed(boxes)}
        return tuple(Segment(n, name, colours[name] or default_colour(n)) for n, name in enumerate(names, 1))

    def _check_start(
        self, name: str, boxes: Sequence[Box], allowed: np.ndarray, passable: np.ndarray, settings: FiberSettings
    ) -> None:
        marked = allowed & (paint(boxes, name, self._grid) > 0)
        if not marked.any():
            raise LevelSegError(
                f"Every box of '{name}' lies outside the limit box or under a later box. Move or delete one of them."
            )
        if not passable[marked].any():
            raise LevelSegError(
                f"No voxel in the boxes of '{name}' has an anisotropy above {settings.min_anisotropy:g}. "
                "Move them into the bundle, or lower the least anisotropy (--min-anisotropy)."
            )

    def _sections(
        self, boxes: Sequence[Box], segments: Sequence[Segment], settings: FiberSettings, progress: Progress
    ) -> tuple[list[list[Volume]], list[Box]]:
        """Each segment's probabilities on each of its slices, and the background boxes that lie on no slice."""
        shapes = self._measures[0]
        planes = planes_of(boxes, shapes)
        sections: dict[str, list[Volume]] = {segment.name: [] for segment in segments}
        earlier, self._slices = self._slices, {}
        for number, (plane, drawn) in enumerate(planes.items()):
            grid = plane.grid_over(self._grid)
            key = grid.affine.tobytes()
            self._slices[key] = earlier.get(key) or Slice.sample(shapes, self._diffusivity, grid)
            for name in segment_names(drawn):
                progress(Step(number / len(planes), "Classifying the slice"))
                probability = section_probability(self._slices[key], drawn, name, settings)
                probability[probability < _NEGLIGIBLE] = 0
                sections[name].append(Volume(probability, grid.affine))
        on_slices = {box for drawn in planes.values() for box in drawn}
        return list(sections.values()), [box for box in boxes if box.role == "background" and box not in on_slices]

    def _tracker(self, passable: np.ndarray, max_turn: float) -> Tracker:
        if not (self._tracking and self._tracking[0] == max_turn and np.array_equal(self._tracking[1], passable)):
            self._tracking = max_turn, passable, Tracker(self._measures[0], passable, Stepping(max_turn))
        return self._tracking[2]


def segment_fibers(
    tensors: Volume, boxes: Sequence[Box], settings: FiberSettings = _DEFAULTS, progress: Progress = silent
) -> FiberResult:
    """One run of a `FiberSession`."""
    return FiberSession(tensors).segment(boxes, settings, progress)
