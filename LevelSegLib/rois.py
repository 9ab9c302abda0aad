"""ROI markups as boxes. A segmentation node refers to its boxes in order, so they are saved with the scene."""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import slicer
from slicer.i18n import tr as _

from levelseg.box import Box, Colour, role_of
from levelseg.errors import LevelSegError
from levelseg.volume import transform_points
from LevelSegLib import nodes
from LevelSegLib.nodes import Node

ROLE_COLOURS: dict[str, Colour] = {"background": (0.25, 0.50, 1.0), "limit": (0.85, 0.85, 0.85)}
_BOXES = "LevelSeg.Box"
_NAME, _NODE_NAME = "LevelSeg.Name", "LevelSeg.NodeName"
_SLICER_DEFAULT_COLOUR = (1.0, 0.5, 0.5)


def is_placed(roi: Node) -> bool:
    defined = roi.GetNumberOfDefinedControlPoints()
    return any(roi.GetSize()) and defined == roi.GetNumberOfControlPoints() >= roi.GetRequiredNumberOfControlPoints()


def name_of(roi: Node) -> str:
    """As in a saved file: the control point's description, else the node's name. Renaming our own box overrules it."""
    if roi.GetAttribute(_NAME):
        renamed = roi.GetName() != roi.GetAttribute(_NODE_NAME) and re.sub(r"_\d+$", "", roi.GetName()).strip()
        return renamed or roi.GetAttribute(_NAME)
    description = roi.GetNthControlPointDescription(0) if roi.GetNumberOfControlPoints() else ""
    return description.strip() or roi.GetName().strip()


def box_of(roi: Node) -> Box:
    """The box in the world."""
    name = roi.GetName()
    if not roi.IsA("vtkMRMLMarkupsROINode") or not is_placed(roi):
        raise LevelSegError(_("'{name}' is not a finished ROI box. Draw it, or leave it out.").format(name=name))
    if roi.GetInsideOut():
        raise LevelSegError(_("Box '{name}' is inside out. Switch that off in the Markups module.").format(name=name))
    parents = nodes.to_world(roi)
    if not nodes.is_rigid(parents):
        # Slicer's own measures of such a box disagree with each other.
        message = _("Box '{name}' lies under a scaling transform. Harden the transform in the Data module.")
        raise LevelSegError(message.format(name=name))
    return moved(_local_box(roi), parents)


def _local_box(roi: Node) -> Box:
    """The box below its parent transform. A colour that nobody chose would make all segments alike."""
    matrix, display = _local_matrix(roi), roi.GetDisplayNode()
    chosen = display and not np.allclose(display.GetSelectedColor(), _SLICER_DEFAULT_COLOUR, atol=0.01)
    colour = tuple(display.GetSelectedColor()) if chosen else None
    return Box(name_of(roi), matrix[:3, 3], np.array(roi.GetSize()), matrix[:3, :3], colour)


def moved(box: Box, matrix: np.ndarray) -> Box:
    return replace(box, center=transform_points(matrix, box.center), axes=matrix[:3, :3] @ box.axes)


def owned(segmentation: Node) -> list[Node]:
    """A segmentation's boxes, with the one that is being drawn."""
    return nodes.references(segmentation, _BOXES) if segmentation else []


def placed(segmentation: Node) -> list[Node]:
    return [roi for roi in owned(segmentation) if is_placed(roi)]


def unowned() -> list[Node]:
    """The scene's visible boxes that belong to no segmentation, such as those loaded from a file."""
    taken = {roi for node in slicer.util.getNodesByClass("vtkMRMLSegmentationNode") for roi in owned(node)}
    rois = slicer.util.getNodesByClass("vtkMRMLMarkupsROINode")
    return [roi for roi in rois if roi not in taken and is_placed(roi) and roi.GetDisplayVisibility()]


def adopt(segmentation: Node, roi: Node) -> None:
    segmentation.AddNodeReferenceID(_BOXES, roi.GetID())


def new_roi(segmentation: Node, name: str, colour: Colour | None) -> Node:
    """An empty box of the segmentation, which follows its transform where that is rigid."""
    roi = nodes.add_node("vtkMRMLMarkupsROINode", name)
    roi.CreateDefaultDisplayNodes()
    if nodes.is_rigid(nodes.to_world(segmentation)):
        roi.SetAndObserveTransformNodeID(segmentation.GetTransformNodeID())
    display = roi.GetDisplayNode()
    display.SetPropertiesLabelVisibility(False)
    display.SetFillOpacity(0.15)
    display.SetInteractionHandleScale(1.2)
    display.SetGlyphScale(1.2)
    roi.SetAttribute(_NAME, name)
    roi.SetAttribute(_NODE_NAME, roi.GetName())
    label(roi, name, colour)
    adopt(segmentation, roi)
    return roi


def add_box(segmentation: Node, box: Box) -> Node:
    """Add a box, given in the world, to a segmentation's."""
    roi = new_roi(segmentation, box.name, box.colour)
    place(roi, moved(box, np.linalg.inv(nodes.to_world(roi))))
    return roi


def place(roi: Node, box: Box) -> None:
    """Put an ROI where a box lies below its parent transform."""
    matrix = np.eye(4)
    matrix[:3, :3], matrix[:3, 3] = box.axes, box.center
    with slicer.util.NodeModify(roi):
        roi.GetObjectToNodeMatrix().DeepCopy(matrix.ravel())
        roi.SetSize(*box.size)
        label(roi, box.name, box.colour)


def label(roi: Node, name: str, colour: Colour | None) -> None:
    """Name and colour a box. Of all its names, only the control point's description survives in a .mrk.json file."""
    if name != name_of(roi):
        roi.SetName(slicer.mrmlScene.GenerateUniqueName(name))
    roi.SetAttribute(_NAME, name)
    roi.SetAttribute(_NODE_NAME, roi.GetName())
    if is_placed(roi) and roi.GetNthControlPointDescription(0) != name:
        roi.SetNthControlPointDescription(0, name)
    if (colour := ROLE_COLOURS.get(role_of(name), colour)) and roi.GetDisplayNode():
        roi.GetDisplayNode().SetSelectedColor(colour)
        roi.GetDisplayNode().SetColor(colour)


class Saved(NamedTuple):
    """All that a run depends on in a box, as plain values."""

    name: str
    size: tuple[float, ...]
    matrix: tuple[float, ...]
    parent: str | None


def snapshot(segmentation: Node) -> tuple[Saved, ...]:
    return tuple(
        Saved(name_of(roi), roi.GetSize(), tuple(_local_matrix(roi).ravel().round(9)), roi.GetTransformNodeID())
        for roi in placed(segmentation)
    )


def restore(segmentation: Node, boxes: Sequence[Saved]) -> None:
    """Make a segmentation's boxes those of a snapshot."""
    current = placed(segmentation)
    for roi in current[len(boxes) :]:
        nodes.remove(roi)
    for index, saved in enumerate(boxes):
        roi = current[index] if index < len(current) else new_roi(segmentation, saved.name, None)
        matrix = np.reshape(saved.matrix, (4, 4))
        roi.SetAndObserveTransformNodeID(
            saved.parent if saved.parent and slicer.mrmlScene.GetNodeByID(saved.parent) else None
        )
        place(roi, Box(saved.name, matrix[:3, 3], np.array(saved.size), matrix[:3, :3]))


def _local_matrix(roi: Node) -> np.ndarray:
    return slicer.util.arrayFromVTKMatrix(roi.GetObjectToNodeMatrix())
