"""Segment an image from boxes or painted seeds."""

from collections.abc import Hashable, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from levelseg.box import Box
from levelseg.boxes.assembly import label_map, probability_map
from levelseg.boxes.evidence import Evidence
from levelseg.boxes.finishing import finishing_evidence
from levelseg.boxes.learned import LearnedEvidence
from levelseg.boxes.passes import Pass, run_pass
from levelseg.boxes.weigher import load_weigher
from levelseg.errors import LevelSegError
from levelseg.marks import Marks, read_marks
from levelseg.progress import Progress, portion, silent
from levelseg.result import PassEnergy, Result, Segment, Segmentation
from levelseg.settings.boxes import BoxSettings
from levelseg.volume import Volume

MAX_CHANNELS = 32
_DOUBTFUL_DICE = 0.75
_DEFAULTS = BoxSettings()


class BoxSession:
    """One image, with the features and passes that later runs can use again.

    The result for a set of boxes does not depend on what the session ran before.
    """

    def __init__(self, image: Volume) -> None:
        _check_image(image)
        self._grid, self._image = image.grid, image.standard()
        self._evidence: dict[Hashable, Evidence] = {}
        self._passes: dict[tuple, list[Pass]] = {}

    def segment(
        self,
        boxes: Sequence[Box] = (),
        seeds: Segmentation | None = None,
        settings: BoxSettings = _DEFAULTS,
        progress: Progress = silent,
        model: Path | None = None,
    ) -> Result:
        """One segment for each name among the object boxes and seeds. `model` replaces the shipped network."""
        settings = settings.resolved()
        wanted = read_marks(self._image.grid, tuple(boxes), seeds)
        evidence = self._evidence_for(settings, model)
        keys = {s: (evidence, replace(settings, passes=1), marks.fingerprint()) for s, marks in wanted.items()}
        self._passes = {key: self._passes.get(key, []) for key in keys.values()}
        passes = {}
        for index, (segment, marks) in enumerate(wanted.items()):
            share = portion(progress, index / len(wanted), (index + 1) / len(wanted))
            passes[segment] = self._run(evidence, marks, segment, self._passes[keys[segment]], settings, share)
        found = {segment.label: (marks, passes[segment][-1].estimate) for segment, marks in wanted.items()}
        return Result(
            label_map(self._grid, found),
            tuple(wanted),
            settings=settings.to_dict(),
            maps={"probability": lambda: probability_map(self._grid, found)},
            energies=tuple(
                PassEnergy(segment.name, number, done.classifier_energy, done.edge_energy)
                for segment in wanted
                for number, done in enumerate(passes[segment][: settings.passes], 1)
            ),
            doubts=tuple(
                f"The image shows little of the surface of '{segment.name}'. Check it, and add boxes where it is wrong."
                for segment in wanted
                if passes[segment][settings.passes - 1].expected_dice < _DOUBTFUL_DICE
            ),
        )

    def _evidence_for(self, settings: BoxSettings, model: Path | None) -> Evidence:
        if model and settings.preset == "paper":
            raise LevelSegError("The paper preset learns from the boxes alone, and takes no model. Leave one out.")
        weigher = load_weigher(model) if settings.preset == "default" else None
        key = weigher, settings.grey
        if key not in self._evidence:
            if weigher:
                self._evidence = {key: LearnedEvidence(self._image, weigher, settings.grey)}
            else:
                from levelseg.boxes.paper import PaperEvidence

                self._evidence = {key: PaperEvidence(self._image, settings.grey)}
        return self._evidence[key]

    def _run(
        self,
        evidence: Evidence,
        marks: Marks,
        segment: Segment,
        done: list[Pass],
        settings: BoxSettings,
        progress: Progress,
    ) -> list[Pass]:
        """The passes that the settings ask for. `done` keeps them, so that one more costs only itself."""
        count = settings.passes + (settings.preset == "default")
        for index in range(len(done), settings.passes):
            previous = done[-1].lesson if done else None
            share = portion(progress, index / count, (index + 1) / count)
            done.append(run_pass(evidence, marks, segment.label, previous, settings, share))
        passes = done[: settings.passes]
        result = passes[-1].estimate
        if settings.preset == "default" and (finish := finishing_evidence(self._image, result, settings.reach)):
            passes.append(run_pass(finish, marks, segment.label, result, settings, portion(progress, 1 - 1 / count, 1)))
        return passes


def segment_boxes(
    image: Volume,
    boxes: Sequence[Box] = (),
    seeds: Segmentation | None = None,
    settings: BoxSettings = _DEFAULTS,
    progress: Progress = silent,
    model: Path | None = None,
) -> Result:
    """Segment the structures that boxes or seeds mark, in one run; see `BoxSession.segment`."""
    return BoxSession(image).segment(boxes, seeds, settings, progress, model)


def _check_image(image: Volume) -> None:
    if image.channels > MAX_CHANNELS:
        raise LevelSegError(f"The image has {image.channels} channels; the limit is {MAX_CHANNELS}. Choose a frame.")
    voxels = image.array.reshape(*image.shape, -1) if image.array.ndim == 3 else image.array
    for sample in (voxels[::8, ::8, ::8], voxels):
        values = (channel[np.isfinite(channel)] for channel in np.moveaxis(sample, 3, 0))
        if any(channel.size and channel.min() < channel.max() for channel in values):
            return
    raise LevelSegError("The image is constant: every voxel has the same value. Check that it is the right file.")
