"""Tensors and streamlines through Slicer's own readers and writers."""

import numpy as np
import pytest
import slicer
import vtk
from vtk.util.numpy_support import vtk_to_numpy

from levelseg import read_tensors
from levelseg.io.streamlines import Streamlines, write_streamlines
from levelseg.tensors import tensors_from_slicer
from Testing.core.io.test_tensors import FRAME, SPACES, along, assert_right, save_nrrd


def load(scene, kind, path):
    node = scene.AddNewNodeByClass(kind)
    node.AddDefaultStorageNode(str(path))
    assert node.GetStorageNode().ReadData(node)
    return node


def matrix(getter):
    values = vtk.vtkMatrix4x4()
    getter(values)
    return slicer.util.arrayFromVTKMatrix(values)


@pytest.mark.parametrize("space", SPACES)
def test_slicer_sees_the_same_tensors_and_its_copy_reads_back(tmp_path, space):
    scene = slicer.vtkMRMLScene()
    path = save_nrrd(tmp_path / "t.nrrd", along(SPACES[space] @ FRAME).astype(np.float32), "3D-matrix", space)
    node = load(scene, "vtkMRMLDiffusionTensorVolumeNode", path)
    placed = matrix(node.GetIJKToRASMatrix), matrix(node.GetMeasurementFrameMatrix)
    assert_right(tensors_from_slicer(slicer.util.arrayFromVolume(node), *placed))
    node.GetStorageNode().SetFileName(str(tmp_path / "saved.nrrd"))
    assert node.GetStorageNode().WriteData(node)
    assert_right(read_tensors(tmp_path / "saved.nrrd"))


@pytest.mark.parametrize("lengths", [(2, 5, 3), ()])
def test_slicer_opens_streamlines_in_place(tmp_path, lengths):
    lines = [np.random.default_rng(length).uniform(-50, 50, (length, 3)).astype(np.float32) for length in lengths]
    write_streamlines(tmp_path / "lines.vtk", Streamlines(lines, lengths))
    scene = slicer.vtkMRMLScene()
    mesh = load(scene, "vtkMRMLModelNode", tmp_path / "lines.vtk").GetPolyData()
    assert mesh.GetNumberOfLines() == len(lines)
    for number, line in enumerate(lines):
        np.testing.assert_array_equal(vtk_to_numpy(mesh.GetCell(number).GetPoints().GetData()), line)
        assert mesh.GetCellData().GetArray("segment").GetValue(number) == len(line)
