"""Fibre bundles from boxes on a tensor volume (Liu and Yu, section 5.2)."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from levelseg.box import Box, covered, segment_names
from levelseg.errors import LevelSegError
from levelseg.fibers.result import FiberResult
from levelseg.fibers.section import section_probability
from levelseg.fibers.slices import Plane, Slice, planes_of
from levelseg.fibers.surface import bundle_posterior
from levelseg.fibers.tracker import Tracker
from levelseg.kernels.tensors import tensor_shapes
from levelseg.kernels.tracking import Stepping
from levelseg.marks import read_marks
from levelseg.progress import Progress, Step, portion, silent
from levelseg.settings.fibers import FiberSettings
from levelseg.tensors import COLUMNS, ROWS
from levelseg.volume import Volume, bounds

_DEFAULTS = FiberSettings()
_LEAST_VALID_SHARE = 0.03
_KEPT_SLICES = 8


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
        wanted = read_marks(self._grid, boxes)
        segments = tuple(wanted)
        shapes, anisotropy = self._measures
        limits = [box for box in boxes if box.role == "limit"]
        allowed = covered(limits, self._grid) if limits else np.ones(self._grid.shape, bool)
        passable = allowed & (anisotropy > settings.min_anisotropy)
        for segment in segments:
            progress(Step(0, "Checking the boxes"))
            if not passable[wanted[segment].paint() > 0].any():
                raise LevelSegError(
                    f"No voxel in the boxes of '{segment.name}' is anisotropic enough to track from. "
                    "Move them into the bundle, or lower --min-anisotropy."
                )

        planes = planes_of(boxes, shapes)
        sections = self._sections(planes, settings, portion(progress, 0, 0.1))
        on_slices = {box for drawn in planes.values() for box in drawn}
        barriers = [box for box in boxes if box.role == "background" and box not in on_slices]
        barrier = covered(barriers, self._grid)
        tracker = self._tracker(passable, settings.max_turn)
        carried = tracker.carry([sections[s.name] for s in segments], barrier, portion(progress, 0.1, 0.85))

        labels, probability = self._empty(np.uint8), self._empty(np.float32)
        found, best = labels.standard().array, probability.standard().array
        open_anisotropy = anisotropy * (passable & ~barrier)
        for number, (segment, (voxels, values)) in enumerate(zip(segments, carried, strict=True)):
            part = portion(portion(progress, 0.85, 1), number / len(segments), (number + 1) / len(segments))
            marks = wanted[segment].paint()
            window, posterior = bundle_posterior(shapes, open_anisotropy, voxels, values, marks, settings, part)
            found[window][posterior > np.maximum(best[window], 0.5)] = segment.label
            np.maximum(best[window], posterior, out=best[window])

        seeds = [
            voxels[(values > 0.5) & (found[np.unravel_index(voxels, found.shape)] == segment.label)]
            for segment, (voxels, values) in zip(segments, carried, strict=True)
        ]
        counts = {segment.name: len(voxels) for segment, voxels in zip(segments, seeds, strict=True)}
        progress(Step(1, "Finding the surface"))
        return FiberResult(
            labels,
            segments,
            settings.to_dict(),
            {"probability": lambda: probability, "anisotropy": self.anisotropy},
            notes=_notes(boxes, barriers, planes, shapes),
            doubts=tuple(
                f"No fibre of '{name}' is left. Check its boxes, and the background boxes off its slice."
                for name, count in counts.items()
                if not count
            ),
            details={"seeds": tracker.seed_count, "fibers": counts},
            tracker=tracker,
            seeds=seeds,
        )

    def anisotropy(self) -> Volume:
        """The fractional anisotropy on the tensors' grid; zero where a tensor is not finite and positive."""
        volume = self._empty(np.float32)
        volume.standard().array[...] = self._measures[1]
        return volume

    def _empty(self, dtype: type) -> Volume:
        return Volume(np.zeros(self._original.shape, dtype), self._original.affine)

    @cached_property
    def _measures(self) -> tuple[Volume, np.ndarray]:
        shapes, anisotropy = tensor_shapes(self._tensors.array)
        if not anisotropy.any() or _are_no_tensors(self._tensors.array[::3, ::3, ::3], anisotropy[::3, ::3, ::3]):
            raise LevelSegError(
                "The image holds too few positive tensors. Check that it is a tensor image, and --tensor-order."
            )
        return self._tensors.with_array(shapes), anisotropy

    def _sections(
        self, planes: dict[Plane, list[Box]], settings: FiberSettings, progress: Progress
    ) -> dict[str, list[Volume]]:
        """Each bundle's probabilities on each of its slices."""
        sections: dict[str, list[Volume]] = {}
        for number, (plane, drawn) in enumerate(planes.items()):
            sampled = self._slice(plane)
            for name in segment_names(drawn):
                progress(Step(number / len(planes), "Classifying the slice"))
                whole = Volume(section_probability(sampled, drawn, name, settings), sampled.grid.affine)
                part = whole.crop(bounds(whole.array, 1) or np.s_[:, :1, :1])
                sections.setdefault(name, []).append(part.with_array(part.array.copy()))
        return sections

    def _slice(self, plane: Plane) -> Slice:
        grid = plane.grid_over(self._grid)
        key = grid.affine.tobytes()
        sampled = self._slices.pop(key, None) or Slice.sample(self._measures[0], grid)
        self._slices = dict([*self._slices.items(), (key, sampled)][-_KEPT_SLICES:])
        return sampled

    def _tracker(self, passable: np.ndarray, max_turn: float) -> Tracker:
        if not (self._tracking and self._tracking[0] == max_turn and np.array_equal(self._tracking[1], passable)):
            self._tracking = max_turn, passable, Tracker(self._measures[0], passable, Stepping(max_turn))
        return self._tracking[2]


def segment_fibers(
    tensors: Volume, boxes: Sequence[Box], settings: FiberSettings = _DEFAULTS, progress: Progress = silent
) -> FiberResult:
    """One run of a `FiberSession`."""
    return FiberSession(tensors).segment(boxes, settings, progress)


def _are_no_tensors(channels: np.ndarray, anisotropy: np.ndarray) -> bool:
    """Fits to air may fail, so a minority of positive tensors is enough, unless the diagonal seems misplaced."""
    filled = channels[np.isfinite(channels).all(axis=3) & channels.any(axis=3)]
    positives, valid = np.count_nonzero(filled > 0, axis=0), np.count_nonzero(anisotropy)
    misplaced = positives[ROWS == COLUMNS].min() < positives[ROWS != COLUMNS].max()
    return bool(valid < (0.5 if misplaced else _LEAST_VALID_SHARE) * len(filled))


def _notes(
    boxes: Sequence[Box], barriers: Sequence[Box], planes: dict[Plane, list[Box]], shapes: Volume
) -> tuple[str, ...]:
    notes = dict.fromkeys(barriers, "lies off the slices, so the fibres through it are left out.")
    for plane, drawn in planes.items():
        grazed = [box for box in drawn if box.role == "object" and plane.grazes(box, shapes)]
        notes |= dict.fromkeys(grazed, "lies along its fibres. For the whole bundle, draw it on a slice across them.")
    return tuple(f"Box {number} ('{box.name}') {notes[box]}" for number, box in enumerate(boxes, 1) if box in notes)
