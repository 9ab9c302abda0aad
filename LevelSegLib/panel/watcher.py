"""Notices the changes to the scene that a panel has to show."""

from collections.abc import Callable
from typing import Any

import qt
import slicer
import vtk

from LevelSegLib import rois
from LevelSegLib.nodes import Node

_SETTLE_MILLISECONDS = 30


class SceneWatcher:
    """Any number of events in a short while lead to one `refresh`, which is never called from inside MRML.

    `moving` holds from the removal of a selected node, or the start of a batch, until the next `watch`.
    """

    def __init__(
        self, refresh: Callable[[], None], closing: Callable[[], None], is_selected: Callable[[Node], bool]
    ) -> None:
        self.moving = False
        self._closing, self._is_selected = closing, is_selected
        self._observers: dict[tuple[Node, int], int] = {}
        self._timer = qt.QTimer()
        self._timer.setSingleShot(True)
        self._timer.setInterval(_SETTLE_MILLISECONDS)
        self._timer.connect("timeout()", refresh)

    @property
    def pending(self) -> bool:
        return bool(self._timer.active)

    def schedule(self, *arguments: Any) -> None:
        if not self.pending:
            self._timer.start()

    def watch(self, parameters: Node, output: Node) -> None:
        scene, modified, kinds = slicer.mrmlScene, vtk.vtkCommand.ModifiedEvent, slicer.vtkSegmentation
        interaction = slicer.app.applicationLogic().GetInteractionNode()
        of_segments = [kinds.SegmentAdded, kinds.SegmentRemoved, kinds.SegmentModified]
        events = {
            scene: [scene.NodeAddedEvent, scene.EndBatchProcessEvent],
            parameters: [modified],
            interaction: [interaction.InteractionModeChangedEvent],
            output: [modified, kinds.ContainedRepresentationNamesModified, *of_segments],
            **{roi: [modified, roi.PointModifiedEvent] for roi in rois.owned(output)},
        }
        wanted: dict[tuple[Node, int], Callable[..., None]] = {
            (scene, scene.NodeAboutToBeRemovedEvent): self._on_removal,
            (scene, scene.StartBatchProcessEvent): self._on_batch,
            (scene, scene.StartCloseEvent): lambda scene, event: self._closing(),
            **{(source, event): self.schedule for source, its in events.items() if source for event in its},
        }
        self._observe(wanted)
        self.moving = False

    def stop(self) -> None:
        self._observe({})
        self._timer.stop()

    def _observe(self, wanted: dict[tuple[Node, int], Callable[..., None]]) -> None:
        for source, event in self._observers.keys() - wanted.keys():
            source.RemoveObserver(self._observers.pop((source, event)))
        for source, event in wanted.keys() - self._observers.keys():
            # The priority puts these before the selectors' own observers.
            self._observers[source, event] = source.AddObserver(event, wanted[source, event], 1.0)

    @vtk.calldata_type(vtk.VTK_OBJECT)
    def _on_removal(self, scene: Node, event: str, node: Node) -> None:
        self.moving |= self._is_selected(node)
        self.schedule()

    def _on_batch(self, scene: Node, event: str) -> None:
        self.moving = True
