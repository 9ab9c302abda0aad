"""Volume nodes and their geometry as the core's values, and back. The core works in Slicer's world."""

from collections.abc import Hashable
from typing import Any

import numpy as np
import slicer
import vtk
from slicer.i18n import tr as _
from vtk.util import numpy_support

from levelseg.errors import LevelSegError
from levelseg.volume import Grid, Volume

Node = Any
"""An MRML node. VTK's wrappers carry no types."""


def in_scene(node: Node) -> bool:
    return node is not None and bool(slicer.mrmlScene.IsNodePresent(node))


def references(node: Node, role: str) -> list[Node]:
    found = (node.GetNthNodeReference(role, index) for index in range(node.GetNumberOfNodeReferences(role)))
    return [other for other in found if other is not None]


def matrix_from(getter: Any) -> np.ndarray:
    """The matrix that a VTK method writes into its argument."""
    matrix = vtk.vtkMatrix4x4()
    getter(matrix)
    return slicer.util.arrayFromVTKMatrix(matrix)


def to_world(node: Node) -> np.ndarray:
    """The matrix of all the node's parent transforms."""
    parent = node.GetParentTransformNode()
    if parent is None:
        return np.eye(4)
    if not parent.IsTransformToWorldLinear():
        message = _("'{name}' lies under a warping transform. Harden the transform in the Data module.")
        raise LevelSegError(message.format(name=node.GetName()))
    return matrix_from(parent.GetMatrixTransformToWorld)


def is_rigid(matrix: np.ndarray) -> bool:
    return bool(np.allclose(matrix[:3, :3].T @ matrix[:3, :3], np.eye(3), atol=1e-4))


def affine_of(ijk_to_ras: np.ndarray) -> np.ndarray:
    """Slicer's matrix in the order of the array's axes. Reversing them is its own inverse."""
    return Grid((), ijk_to_ras).ijk_to_ras


def is_tensor(node: Node) -> bool:
    return node is not None and bool(node.IsA("vtkMRMLDiffusionTensorVolumeNode"))


def volume_of(node: Node) -> Volume:
    """A view of the node's voxels, placed in the world. Tensors have nine channels, in the measurement frame."""
    image = node.GetImageData()
    data = image and (image.GetPointData().GetTensors() if is_tensor(node) else image.GetPointData().GetScalars())
    if not data or not data.GetNumberOfTuples():
        raise LevelSegError(_("'{name}' holds no voxels. Choose another volume.").format(name=node.GetName()))
    voxels = numpy_support.vtk_to_numpy(data)
    first = np.eye(4)
    first[:3, 3] = image.GetExtent()[::2]
    ijk_to_ras = to_world(node) @ matrix_from(node.GetIJKToRASMatrix) @ first
    return Volume.from_ijk_to_ras(voxels.reshape(*image.GetDimensions()[::-1], *voxels.shape[1:]), ijk_to_ras)


def state_of(node: Node) -> Hashable:
    """Changes when the voxels or their place do. VTK's modification times are unique in a process."""
    return volume_of(node).affine.tobytes(), node.GetImageData().GetMTime()


def fill_image(image: Any, array: np.ndarray, start: Any = (0, 0, 0)) -> Any:
    """Copy a k, j, i array into a vtkImageData, from the index `start`."""
    image.SetExtent(
        [end for first, n in zip(start[::-1], array.shape[::-1], strict=True) for end in (first, first + n - 1)]
    )
    image.GetPointData().SetScalars(numpy_support.numpy_to_vtk(array.ravel(), deep=True))
    return image


def fill_volume(node: Node, volume: Volume) -> Node:
    """Give a volume node a grey volume's voxels, placed below its parent transform."""
    node.SetIJKToRASMatrix(slicer.util.vtkMatrixFromArray(volume.grid.ijk_to_ras))
    node.SetAndObserveImageData(fill_image(vtk.vtkImageData(), volume.array))
    node.CreateDefaultDisplayNodes()
    return node


def add_node(class_name: str, name: str) -> Node:
    return slicer.mrmlScene.AddNewNodeByClass(class_name, slicer.mrmlScene.GenerateUniqueName(name))


def add_volume(name: str, volume: Volume) -> Node:
    return fill_volume(add_node("vtkMRMLScalarVolumeNode", name), volume)


def remove(node: Node) -> None:
    """Remove a node with its display and storage nodes, which only the desktop application would tidy away."""
    if in_scene(node):
        for other in [node, *references(node, "display"), *references(node, "storage")]:
            if in_scene(other):
                slicer.mrmlScene.RemoveNode(other)


def _item(node: Node) -> tuple[Any, int]:
    hierarchy = slicer.mrmlScene.GetSubjectHierarchyNode()
    return hierarchy, hierarchy.GetItemByDataNode(node) or hierarchy.CreateItem(hierarchy.GetSceneItemID(), node)


def study_of(node: Node) -> int:
    """The node's study in the subject hierarchy; 0 if it has none."""
    hierarchy, item = _item(node)
    return hierarchy.GetItemAncestorAtLevel(item, "Study")


def file_with(node: Node, source: Node) -> None:
    """File a node under the source's study, as DICOM export needs it, or else beside the source."""
    hierarchy, item = _item(node)
    hierarchy.SetItemParent(item, study_of(source) or hierarchy.GetItemParent(_item(source)[1]))
