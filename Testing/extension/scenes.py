"""Small scenes with known answers, and what a user does in them."""

import numpy as np
import slicer
import vtk
from scipy.spatial.transform import Rotation
from vtk.util import numpy_support

from Testing.standins.application import settle

SHAPE = (30, 36, 48)
LEFT, RIGHT, OUTSIDE = (12, 18, 15), (35, 18, 15), (24, 4, 15)
"""Two balls' centres and a point between them, as i, j, k."""


def ball(centre, radius=8):
    offsets = np.indices(SHAPE).T - np.array(centre[::-1])
    return (np.linalg.norm(offsets, axis=-1) <= radius).T


def rigid(degrees=(20, -35, 50), shift=(30, -80, 12)):
    matrix = np.eye(4)
    matrix[:3, :3], matrix[:3, 3] = Rotation.from_euler("xyz", degrees, degrees=True).as_matrix(), shift
    return matrix


def add_transform(matrix):
    node = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLLinearTransformNode")
    node.SetMatrixTransformToParent(slicer.util.vtkMatrixFromArray(matrix))
    return node


def add_balls(ijk_to_ras=None, parent=None, name="Balls"):
    voxels = 100 + 200 * ball(LEFT) + 400 * ball(RIGHT) + np.random.default_rng(0).normal(0, 12, SHAPE)
    node = slicer.util.addVolumeFromArray(voxels.astype(np.int16), ijk_to_ras, name)
    node.SetAndObserveTransformNodeID(parent and parent.GetID())
    return node


def add_tensors(frame):
    """A bundle along the i axis, stored in a measurement frame; and its mask."""
    k, j, i = np.indices((20, 20, 30))
    bundle = np.hypot(j - 10, k - 10) <= 4.2
    tensors = np.where(bundle[..., None, None], np.diag([1.7, 0.3, 0.3]), 0.8 * np.eye(3)) * 1e-3
    image = vtk.vtkImageData(dimensions=i.shape[::-1])
    stored = frame[:3, :3].T @ tensors @ frame[:3, :3]
    image.GetPointData().SetTensors(numpy_support.numpy_to_vtk(stored.reshape(-1, 9).astype("f4"), deep=True))
    node = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLDiffusionTensorVolumeNode", "Tensors")
    node.SetAndObserveImageData(image)
    node.SetMeasurementFrameMatrix(slicer.util.vtkMatrixFromArray(frame))
    return node, bundle


def world_of(volume, ijk):
    matrix, world = vtk.vtkMatrix4x4(), [0.0] * 3
    volume.GetIJKToRASMatrix(matrix)
    volume.TransformPointToWorld(matrix.MultiplyPoint([*ijk, 1])[:3], world)
    return world


def add_roi(name, centre, size=(6, 6, 6)):
    roi = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLMarkupsROINode", name)
    roi.CreateDefaultDisplayNodes()
    roi.SetCenter(centre)
    roi.SetSize(size)
    return roi


def ball_rois(volume):
    return [add_roi("ball", world_of(volume, LEFT)), add_roi("background", world_of(volume, OUTSIDE))]


def names_in(segmentation):
    stored = segmentation.GetSegmentation()
    return {stored.GetSegment(i).GetName(): i for i in stored.GetSegmentIDs()}


def segment(segmentation, name):
    return segmentation.GetSegmentation().GetSegment(names_in(segmentation)[name])


def mask_of(segmentation, name, volume):
    """A segment on the volume's grid, as Slicer itself resamples it."""
    return slicer.util.arrayFromSegmentBinaryLabelmap(segmentation, names_in(segmentation)[name], volume) != 0


def paint(segmentation, name, mask, volume):
    segment_id = names_in(segmentation).get(name) or segmentation.GetSegmentation().AddEmptySegment("", name)
    slicer.util.updateSegmentBinaryLabelmapFromArray(mask.astype(np.uint8), segmentation, segment_id, volume)


def add_segmentation(volume, follow=True, **masks):
    node = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLSegmentationNode")
    node.CreateDefaultDisplayNodes()
    node.SetAndObserveTransformNodeID(volume.GetTransformNodeID() if follow else None)
    node.SetReferenceImageGeometryParameterFromVolumeNode(volume)
    for name, mask in masks.items():
        paint(node, name, mask, volume)
    return node


def add_study(*volumes):
    hierarchy = slicer.mrmlScene.GetSubjectHierarchyNode()
    study = hierarchy.CreateStudyItem(hierarchy.CreateSubjectItem(hierarchy.GetSceneItemID(), "Patient"), "Study")
    for volume in volumes:
        hierarchy.CreateItem(study, volume)
    return study


def parent_item(node):
    hierarchy = slicer.mrmlScene.GetSubjectHierarchyNode()
    return hierarchy.GetItemParent(hierarchy.GetItemByDataNode(node))


def dice(first, second):
    return 2 * np.count_nonzero(first & second) / (np.count_nonzero(first) + np.count_nonzero(second))


def table_rows(table):
    return [
        [table.GetCellText(r, c) for c in range(table.GetNumberOfColumns())] for r in range(table.GetNumberOfRows())
    ]


def press(panel, name):
    button = getattr(panel.ui, name)
    assert button.enabled, button.toolTip
    button.click()
    settle(panel)


def draw(panel, name, centre, half=(3, 3, 0), view="Red"):
    """Press a box button, and place two corners on a slice as Slicer's widget does. Returns the ROI node."""
    slicer.app.views[view].GetSliceNode().JumpSliceByOffsetting(*centre)
    getattr(panel.ui, name).click()
    application = slicer.app.applicationLogic()
    assert application.GetInteractionNode().GetCurrentInteractionMode() == slicer.vtkMRMLInteractionNode.Place
    roi = slicer.mrmlScene.GetNodeByID(application.GetSelectionNode().GetActivePlaceNodeID())
    for corner in (np.subtract(centre, half), np.add(centre, half)):
        roi.AddControlPointWorld(*map(float, corner))
    application.GetInteractionNode().SwitchToViewTransformMode()
    settle(panel)
    return roi


def reopen_scene(folder):
    path = str(folder / "scene.mrb")
    assert slicer.mrmlScene.WriteToMRB(path)
    slicer.mrmlScene.Clear(False)
    assert slicer.mrmlScene.ReadFromMRB(path)
