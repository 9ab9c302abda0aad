"""Segments from boxes or seeds, in a scalar, colour or tensor volume."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from slicer.i18n import tr as _

from levelseg.box import Box, role_of
from levelseg.errors import LevelSegError
from levelseg.result import Segment, default_colour
from levelseg.settings.base import Settings
from levelseg.settings.boxes import BoxSettings
from levelseg.settings.fibers import FiberSettings
from levelseg.volume import Volume
from levelseg.worker.protocol import Inputs, Region, Request, Run
from LevelSegLib import displays, nodes, rois, segments
from LevelSegLib.client import Job
from LevelSegLib.history import Outcome
from LevelSegLib.logic import SegmentationLogic
from LevelSegLib.nodes import Node
from LevelSegLib.segments import OwnSegments


def settings_class(volume: Node) -> type[Settings]:
    return FiberSettings if nodes.is_tensor(volume) else BoxSettings


class LevelSetsOfProbabilitiesLogic(SegmentationLogic):
    kind = "boxes"

    def start(
        self,
        volume: Node,
        boxes: Sequence[Node] | None = None,
        segmentation: Node = None,
        *,
        settings: Settings | None = None,
        seeds: Node = None,
        model: str | Path | None = None,
        watch: bool = False,
    ) -> Job[Outcome]:
        """Segment a volume node from ROI nodes, by default the segmentation's own, and cancel any earlier run.

        Without `segmentation` a new one is made. The visible segments of the segmentation node `seeds` count like
        boxes of their names. A tensor volume takes `FiberSettings`, any other `BoxSettings`.
        """
        expected = settings_class(volume)
        settings = settings or expected()
        if not isinstance(settings, expected):
            message = _("'{name}' takes {expected}, not {given}.")
            raise LevelSegError(
                message.format(name=volume.GetName(), expected=expected.__name__, given=type(settings).__name__)
            )
        if nodes.is_tensor(volume) and (seeds or model):
            raise LevelSegError(_("Fibre bundles are found from boxes alone. Leave out the seeds and the model."))
        painted = segments.world_regions(seeds, self.seed_ids(seeds, segmentation)) if seeds else ()
        run = Run(self._boxes(boxes, segmentation), settings, painted, Path(model).absolute() if model else None)
        return self._start_run(_inputs(volume), run, [volume], segmentation, boxes is None, watch)

    def seed_ids(self, seeds: Node, segmentation: Node) -> list[str]:
        """A run does not feed on its own earlier result."""
        own = self.own(seeds).ids().values() if seeds is segmentation else ()
        return [segment_id for segment_id in segments.visible_ids(seeds) if segment_id not in own]

    def add_segment(self, segmentation: Node, name: str = "") -> str:
        """Add an empty segment of this module's, and return its name."""
        own = self.own(segmentation)
        count = len(own.ids()) + 1
        numbered = (_("Segment {number}").format(number=number) for number in range(count, 2 * count + 1))
        name = name.strip() or next(other for other in numbered if other not in own.ids())
        self._check_name(own, name)
        segments.check_writable(segmentation)
        taken = [own.colour(other) for other in own.ids()]
        colours = map(default_colour, range(1, count + 1))
        own.add(Segment(count, name, next((c for c in colours if c not in taken), default_colour(count))))
        return name

    def rename_segment(self, segmentation: Node, name: str, new_name: str) -> None:
        """Rename a segment and its boxes."""
        own, new_name = self.own(segmentation), new_name.strip()
        if new_name != name:
            self._check_name(own, new_name)
            for roi in self._boxes_named(segmentation, name):
                rois.label(roi, new_name, None)
            self.history(segmentation).rename(name, new_name)
            self.cancel_runs()
        own.rename(name, new_name)

    def remove_segment(self, segmentation: Node, name: str) -> list[str]:
        """Remove a segment and its boxes; undo brings both back. Returns notes for the user."""
        own = self.own(segmentation)
        self.cancel_runs()
        self._record(own, (), rois.snapshot(segmentation), self.outcome(segmentation))
        for roi in self._boxes_named(segmentation, name):
            nodes.remove(roi)
        notes = own.write((), [name])
        self._record(own, (), rois.snapshot(segmentation), None)
        return notes

    def plot_energy(self, outcome: Outcome) -> Node:
        """A chart node of the energies after each pass. It follows later runs."""
        colours = {region.segment.name: region.segment.colour for region in outcome.found.regions}
        return displays.plot_energies(outcome.segmentation, outcome.found.energies, colours)

    def load_demo(self) -> Job[tuple[Node, Node]]:
        """The job gives the atlas's T1 as a volume node, and a segmentation node with boxes for its white matter."""

        def finish(demo: tuple[Volume, list[Box]]) -> tuple[Node, Node]:
            volume = nodes.add_volume(_("Demo brain"), demo[0])
            segmentation = self.new_segmentation(volume)
            own = self.own(segmentation)
            for box in demo[1]:
                if box.role == "object" and box.name not in own.ids():
                    self.add_segment(segmentation, box.name)
                rois.add_box(segmentation, replace(box, colour=own.colour(box.name) if box.role == "object" else None))
            return volume, segmentation

        return self._submit("demo", Request("box_demo"), finish)

    def _boxes_named(self, segmentation: Node, name: str) -> list[Node]:
        return [roi for roi in rois.owned(segmentation) if rois.name_of(roi) == name]

    def _check_name(self, own: OwnSegments, name: str) -> None:
        if not name or name in own.ids() or role_of(name) != "object":
            message = _("A segment cannot be called '{name}'. Choose a new name other than 'background' and 'limit'.")
            raise LevelSegError(message.format(name=name))

    def _left_over(self, own: OwnSegments, names: Sequence[str]) -> tuple[list[Region], list[str]]:
        """A segment that has lost its boxes is emptied, unless the user has worked on it."""
        regions = [own.region(name) for name in own.ids() if name not in names and not own.is_edited(name)]
        return [Region.empty(region.segment, region.affine) for region in regions if not region.is_empty], []

    def _present(self, segmentation: Node, outcome: Outcome | None) -> None:
        if displays.companion(segmentation, "chart") is None:
            return
        if outcome:
            self.plot_energy(outcome)
        else:
            displays.plot_energies(segmentation, (), {})


def _inputs(volume: Node) -> Inputs:
    values: dict[str, Any] = {"image": nodes.volume_of(volume)}
    if volume.IsA("vtkMRMLDiffusionWeightedVolumeNode"):
        message = _("'{name}' is a diffusion-weighted series. Fit tensors to it, and choose the tensor volume.")
        raise LevelSegError(message.format(name=volume.GetName()))
    if not nodes.is_tensor(volume):
        return Inputs("boxes", nodes.state_of(volume), values)
    values["frame"] = nodes.to_world(volume) @ nodes.matrix_from(volume.GetMeasurementFrameMatrix)
    return Inputs("fibers", (nodes.state_of(volume), values["frame"].tobytes()), values)
