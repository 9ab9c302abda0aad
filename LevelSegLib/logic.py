"""What the two logic classes share: running in the worker, writing results, undo, maps and comparison."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, ClassVar, TypeVar

import numpy as np
from slicer.i18n import tr as _
from slicer.ScriptedLoadableModule import ScriptedLoadableModuleLogic
from slicer.util import getNodesByClass

from levelseg.box import MAX_BOXES, Box
from levelseg.errors import LevelSegError
from levelseg.volume import Volume
from levelseg.worker.protocol import Found, Inputs, Kind, Region, Request, Run
from LevelSegLib import displays, nodes, rois, segments
from LevelSegLib.application import shared_worker
from LevelSegLib.client import Job, Worker
from LevelSegLib.history import History, Outcome, State
from LevelSegLib.nodes import Node
from LevelSegLib.segments import OwnSegments

Value = TypeVar("Value")


class SegmentationLogic(ScriptedLoadableModuleLogic):
    """Methods that return a `Job` do not block; its `wait` does. The scene changes only when a job succeeds."""

    kind: ClassVar[Kind]

    def __init__(self, worker: Worker | None = None) -> None:
        super().__init__()
        self.worker = worker or shared_worker()
        self._jobs: dict[str, Job[Any]] = {}
        self._histories: dict[Node, History] = {}

    def start(self, *arguments: Any, **options: Any) -> Job[Outcome]:
        raise NotImplementedError

    def run(self, *arguments: Any, **options: Any) -> Outcome:
        """`start`, and wait for the outcome."""
        return self.start(*arguments, **options).wait()

    @property
    def jobs(self) -> list[Job[Any]]:
        return list(self._jobs.values())

    def cancel(self) -> None:
        for job in self.jobs:
            job.cancel()

    def cancel_runs(self) -> None:
        """Drop the work on segmentations, but neither training nor installing, and keep the worker."""
        self._drop("run", "about")

    def install(self, wheels: str | Path | None = None) -> Job[None]:
        """Install the worker's packages, from the network or a folder of wheels. This asks no questions."""
        return self._track("install", self.worker.install(Path(wheels).absolute() if wheels else None))

    def own(self, segmentation: Node) -> OwnSegments:
        return OwnSegments(segmentation, self.moduleName)

    def new_segmentation(self, volume: Node) -> Node:
        name = _("{volume} tumour") if self.kind == "tumor" else _("{volume} segments")
        node = segments.new_segmentation(name.format(volume=volume.GetName()), volume)
        node.SetNodeReferenceID(self._source_role, volume.GetID())
        return node

    def segmentation_of(self, volume: Node) -> Node:
        """The latest segmentation that this module made from a volume, if any."""
        found = [
            n for n in getNodesByClass("vtkMRMLSegmentationNode") if n.GetNodeReference(self._source_role) is volume
        ]
        return found[-1] if found and volume else None

    def outcome(self, segmentation: Node) -> Outcome | None:
        """The run that the segmentation shows, if this logic made it."""
        present = self.history(segmentation).present
        return present.outcome if present else None

    def history(self, segmentation: Node) -> History:
        self._histories = {node: history for node, history in self._histories.items() if nodes.in_scene(node)}
        return self._histories.setdefault(segmentation, History())

    def can_undo(self, segmentation: Node) -> bool:
        return len(self.history(segmentation).past) > 1 or self._boxes_changed(segmentation)

    def can_redo(self, segmentation: Node) -> bool:
        return bool(self.history(segmentation).future) and not self._boxes_changed(segmentation)

    def undo(self, segmentation: Node) -> list[str]:
        """Go back to the previous result, and the segmentation's boxes of that time. Returns notes for the user."""
        if not self.can_undo(segmentation):
            raise LevelSegError(_("There is nothing to undo."))
        history = self.history(segmentation)
        if self._boxes_changed(segmentation):
            history.record(replace(history.past[-1], boxes=rois.snapshot(segmentation)))
        return self._restore(segmentation, history.back())

    def redo(self, segmentation: Node) -> list[str]:
        if not self.can_redo(segmentation):
            raise LevelSegError(_("There is nothing to redo."))
        return self._restore(segmentation, self.history(segmentation).forward())

    def show_map(self, outcome: Outcome, name: str) -> Job[Node]:
        """Lay one of `outcome.found.maps` over the slice views; the job gives its volume node."""
        if name not in outcome.found.maps:
            message = _("This run has no map '{name}', only: {names}.")
            raise LevelSegError(message.format(name=name, names=", ".join(outcome.found.maps)))

        def finish(volume: Volume) -> Node:
            local = Volume(volume.array, np.linalg.solve(outcome.to_world, volume.affine))
            return displays.show_map(outcome.segmentation, name, local, outcome.volume.GetTransformNodeID())

        request = Request("make_map", {"run": outcome.run, "name": name}, outcome.inputs)
        return self._submit(f"about {name}", request, finish, [outcome.segmentation, outcome.volume])

    def hide(self, segmentation: Node, name: str) -> None:
        """Take a map out of the scene again, or with "scores" a comparison."""
        self._drop(f"about {name}")
        displays.hide(segmentation, name)

    def is_making(self, name: str) -> bool:
        return f"about {name}" in self._jobs

    def compare(self, segmentation: Node, reference: Node) -> Job[list[dict[str, Any]]]:
        """Score this module's segments against a reference, in a table, and colour their surface by distance."""
        own = list(self.own(segmentation).ids().values())
        others = [
            i for i in reference.GetSegmentation().GetSegmentIDs() if reference is not segmentation or i not in own
        ]
        ours, theirs = segments.world_regions(segmentation, own), segments.world_regions(reference, others)
        if not (ours and theirs):
            empty = (reference if ours else segmentation).GetName()
            raise LevelSegError(_("'{name}' has nothing to compare: its segments are empty.").format(name=empty))
        to_world = nodes.to_world(segmentation)

        def finish(answer: tuple[list[dict[str, Any]], Volume, Volume]) -> list[dict[str, Any]]:
            scores, *volumes = answer
            mask, distances = (Volume(volume.array, np.linalg.solve(to_world, volume.affine)) for volume in volumes)
            displays.show_scores(segmentation, scores)
            model = displays.show_distances(segmentation, mask, distances)
            model.SetAndObserveTransformNodeID(segmentation.GetTransformNodeID())
            return scores

        request = Request("compare", {"result": ours, "reference": theirs})
        return self._submit("about scores", request, finish, [segmentation, reference])

    @property
    def _source_role(self) -> str:
        return f"LevelSeg.Source.{self.moduleName}"

    def _boxes(self, roi_nodes: Sequence[Node] | None, segmentation: Node) -> tuple[Box, ...]:
        chosen = rois.placed(segmentation) if roi_nodes is None else list(roi_nodes)
        if len(chosen) > MAX_BOXES:
            raise LevelSegError(_("There are more than {limit} boxes. Paint seeds instead.").format(limit=MAX_BOXES))
        return tuple(map(rois.box_of, chosen))

    def _left_over(self, own: OwnSegments, names: Sequence[str]) -> tuple[list[Region], list[str]]:
        """For own segments that a state or result lacks: regions to write in their place, and names to remove."""
        raise NotImplementedError

    def _present(self, segmentation: Node, outcome: Outcome | None) -> None:
        """Bring tables and plots up to date with the segments."""
        raise NotImplementedError

    def _submit(
        self, purpose: str, request: Request, finish: Callable[[Any], Value], needs: Sequence[Node] = ()
    ) -> Job[Value]:
        """A job replaces an earlier one of the same purpose, and ends when a node that it `needs` leaves the scene."""
        self._drop(purpose)
        job = self._track(purpose, self.worker.submit(request, finish))
        job.wanted = lambda: all(map(nodes.in_scene, needs))
        return job

    def _track(self, purpose: str, job: Job[Value]) -> Job[Value]:
        self._jobs[purpose] = job
        job.on_done(lambda job: self._jobs.pop(purpose, None))
        return job

    def _drop(self, *purposes: str) -> None:
        for purpose, job in list(self._jobs.items()):
            if purpose.startswith(purposes):
                job.cancel(force=False)

    def _start_run(
        self, inputs: Inputs, run: Run, sources: Sequence[Node], segmentation: Node, whole: bool, watch: bool
    ) -> Job[Outcome]:
        """The result lies on the grid of the first of `sources`. A `whole` one stands for all the module's segments."""
        volume, to_world, boxes = sources[0], nodes.to_world(sources[0]), rois.snapshot(segmentation)
        image, shape = volume.GetImageData(), nodes.volume_of(volume).shape
        if segmentation:
            segments.check_writable(segmentation)

        def finish(found: Found) -> Outcome:
            if volume.GetImageData() is not image or nodes.volume_of(volume).shape != shape:
                raise LevelSegError(_("'{name}' changed during the run. Apply again.").format(name=volume.GetName()))
            own = self.own(segmentation or self.new_segmentation(volume))
            names = [region.segment.name for region in found.regions]
            if self.history(own.node).present is None:
                self._record(own, (), boxes, None)
            own.follow(volume, names)
            own.node.SetNodeReferenceID(self._source_role, volume.GetID())
            affine = np.linalg.solve(nodes.to_world(own.node), nodes.volume_of(volume).affine)
            blank, removed = self._left_over(own, names) if whole else ([], [])
            regions = [*(replace(region, affine=affine) for region in found.regions), *blank]
            kept = own.write(regions, removed, automatic=not (run.boxes or run.seeds))
            ids = {name: own.ids()[name] for name in names}
            outcome = Outcome(own.node, volume, ids, found, (*kept, *found.doubts, *found.notes), inputs, run, to_world)
            self._record(own, regions, boxes, outcome)
            self._present(own.node, outcome)
            return outcome

        self._drop("about")
        request = Request("segment", {"run": run, "watch": watch}, inputs)
        job = self._submit("run", request, finish, [*sources, *filter(None, [segmentation])])
        preview = displays.Preview()
        job.on_update(lambda update: preview.show(update.preview))
        job.on_done(lambda job: preview.close())
        return job

    def _record(
        self, own: OwnSegments, known: Sequence[Region], boxes: tuple[rois.Saved, ...], outcome: Outcome | None
    ) -> None:
        by_name = {region.segment.name: region for region in known}
        regions = tuple(by_name.get(name) or own.region(name) for name in own.ids())
        self.history(own.node).record(State(regions, boxes, outcome))

    def _boxes_changed(self, segmentation: Node) -> bool:
        present = self.history(segmentation).present
        return present is not None and present.boxes != rois.snapshot(segmentation)

    def _restore(self, segmentation: Node, state: State) -> list[str]:
        self.cancel_runs()
        own = self.own(segmentation)
        blank, removed = self._left_over(own, [region.segment.name for region in state.regions])
        by_itself = state.outcome is not None and not (state.outcome.run.boxes or state.outcome.run.seeds)
        notes = own.write([*state.regions, *blank], removed, automatic=by_itself)
        rois.restore(segmentation, state.boxes)
        self._present(segmentation, state.outcome)
        return notes
