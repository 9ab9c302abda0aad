"""Placing one box with the mouse."""

import numpy as np
import slicer

from levelseg.box import role_of
from LevelSegLib import nodes, rois
from LevelSegLib.nodes import Node

_IN_PLANE_MM = 1e-3


class Drawing:
    """Puts the views into place mode for an empty ROI node.

    Slicer would make a rectangle on a slice as deep as its shorter side, and so mark tissue that the user never saw.
    Here it is one voxel deep, and a limit box reaches through the whole volume. Either turns with an oblique view.
    """

    def __init__(self, roi: Node, volume: Node) -> None:
        self.roi = roi
        self._grid = nodes.volume_of(volume).grid
        self._corner: np.ndarray | None = None
        self._observer = roi.AddObserver(roi.PointPositionDefinedEvent, self._on_corner)
        application = slicer.app.applicationLogic()
        selection, self._interaction = application.GetSelectionNode(), application.GetInteractionNode()
        selection.SetReferenceActivePlaceNodeClassName(roi.GetClassName())
        selection.SetActivePlaceNodeID(roi.GetID())
        self._interaction.SetPlaceModePersistence(0)
        self._interaction.SetCurrentInteractionMode(self._interaction.Place)

    @property
    def over(self) -> bool:
        return not nodes.in_scene(self.roi) or rois.is_placed(self.roi) or not self._placing

    def end(self) -> None:
        """Give a finished box its depth, or remove an unfinished one."""
        self.roi.RemoveObserver(self._observer)
        if self._placing:
            self._interaction.SwitchToViewTransformMode()
        if not (nodes.in_scene(self.roi) and rois.is_placed(self.roi)):
            nodes.remove(self.roi)
        elif self._corner is not None:
            self._set_depth(self._corner)

    @property
    def _placing(self) -> bool:
        active = slicer.app.applicationLogic().GetSelectionNode().GetActivePlaceNodeID()
        return self._interaction.GetCurrentInteractionMode() == self._interaction.Place and active in (
            self.roi.GetID(),
            None,
            "",
        )

    def _on_corner(self, roi: Node, event: str) -> None:
        if self._corner is not None:
            return
        self._corner = np.array(roi.GetNthControlPointPositionWorld(0))
        # Only now: once the second corner follows the mouse, turning the box would finish it.
        if (axes := _view_axes([self._corner])) is not None and not any(roi.GetSize()):
            matrix = slicer.util.arrayFromVTKMatrix(roi.GetObjectToNodeMatrix())
            matrix[:3, :3] = np.linalg.solve(nodes.to_world(roi)[:3, :3], axes)
            roi.GetObjectToNodeMatrix().DeepCopy(matrix.ravel())

    def _set_depth(self, corner: np.ndarray) -> None:
        box = rois.box_of(self.roi)
        if (axes := _view_axes([corner, box.center])) is None:
            return
        size, normal, grid = box.size.copy(), axes[:, 2], self._grid
        across = np.abs(normal @ box.axes).argmax()
        if role_of(box.name) == "limit":
            corners = grid.to_world(np.array(list(np.ndindex(2, 2, 2))) * grid.shape - 0.5)
            size[across] = 2 * np.abs((corners - box.center) @ normal).max()
        else:
            size[across] = np.abs(normal @ grid.affine[:3, :3]).max()
        self.roi.SetSize(*size)


def _view_axes(points: list[np.ndarray]) -> np.ndarray | None:
    """The right-handed axes of a slice view whose plane holds the points; None if they were placed in 3D."""
    for view in slicer.util.getNodesByClass("vtkMRMLSliceNode"):
        matrix = slicer.util.arrayFromVTKMatrix(view.GetSliceToRAS())
        normal = np.cross(matrix[:3, 0], matrix[:3, 1])
        if np.abs((np.array(points) - matrix[:3, 3]) @ normal).max() < _IN_PLANE_MM:
            return np.column_stack([matrix[:3, 0], matrix[:3, 1], normal])
    return None
