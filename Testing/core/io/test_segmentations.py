"""Segmentation files, and what Slicer's own storage nodes make of our files."""

import numpy as np
import pytest
import slicer
import vtk
from hypothesis import given
from vtk.util.numpy_support import vtk_to_numpy

from levelseg.box import Box
from levelseg.errors import LevelSegError
from levelseg.io.images import read_stored, write_volume
from levelseg.io.markups import read_boxes, write_boxes
from levelseg.io.segmentations import read_segmentation, write_segmentation
from levelseg.io.terminology import terminology_entry
from levelseg.result import Code, Segment, Segmentation
from levelseg.volume import Volume
from Testing.core.io.samples import SUFFIXES, assert_same, itk_read, oblique_volume, seeds

SEGMENTS = (
    Segment(2, "Œdème 脳", (0.25, 0.5, 1.0), Code("49755003", "Altered Structure"), Code("79654002", "Edema")),
    Segment(3, "a\nencoding: raw\n\nb:=c \\n|", (1.0, 0.0, 0.0)),
    Segment(7, "empty", (0.0, 1.0, 0.0)),
)


def example(seed=0):
    array = np.zeros((6, 7, 8), np.uint8)
    array[1:3, 2:5, 1:4], array[3:5, 1:3, 4:7] = 2, 3
    return Segmentation(oblique_volume(seed).with_array(array), SEGMENTS)


def through_slicer(node_class, path):
    """The scene, a node of it read from `path`, and the storage node."""
    scene = slicer.vtkMRMLScene()
    node = scene.AddNode(node_class())
    storage = scene.AddNode(
        slicer.vtkMRMLMarkupsROIJsonStorageNode() if "ROI" in node_class.__name__ else node.CreateDefaultStorageNode()
    )
    storage.SetFileName(str(path))
    assert storage.ReadData(node)
    return scene, node, storage


def slicer_points(segment):
    """Where the segment's voxels lie in the world."""
    image, matrix = segment.GetRepresentation("Binary labelmap"), vtk.vtkMatrix4x4()
    image.GetImageToWorldMatrix(matrix)
    array = vtk_to_numpy(image.GetPointData().GetScalars()).reshape(image.GetDimensions()[::-1])
    indices = np.argwhere(array == segment.GetLabelValue())[:, ::-1] + image.GetExtent()[::2]
    return [matrix.MultiplyPoint([*index, 1])[:3] for index in indices]


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_a_plain_label_map(tmp_path, suffix):
    write_segmentation(tmp_path / f"a{suffix}", example())
    found = read_segmentation(tmp_path / f"a{suffix}")
    assert_same(found.labels, example().labels)
    assert [(segment.label, segment.name) for segment in found.segments] == [(2, "Label 2"), (3, "Label 3")]


def test_names_colours_and_terminology_survive(tmp_path):
    write_segmentation(tmp_path / "a.seg.nrrd", example())
    assert read_segmentation(tmp_path / "a.seg.nrrd").segments == SEGMENTS
    assert_same(itk_read(tmp_path / "a.seg.nrrd"), example().labels)


def test_slicer_reads_our_segmentation(tmp_path):
    labels = example().labels
    write_segmentation(tmp_path / "a.seg.nrrd", example())
    _scene, node, _ = through_slicer(slicer.vtkMRMLSegmentationNode, tmp_path / "a.seg.nrrd")
    assert node.GetSegmentation().GetNumberOfSegments() == 3
    for number, ours in enumerate(SEGMENTS):
        theirs = node.GetSegmentation().GetNthSegment(number)
        assert (theirs.GetName(), theirs.GetColor()) == (ours.name, ours.colour)
        assert theirs.GetTerminology() == terminology_entry(ours)
        expected = labels.grid.to_world(np.argwhere(labels.array == ours.label))
        np.testing.assert_allclose(np.reshape(slicer_points(theirs), (-1, 3)), expected, atol=1e-6)


@pytest.mark.parametrize("segments", [SEGMENTS, ()])
def test_an_empty_result(tmp_path, segments):
    empty = Segmentation(example().labels.with_array(np.zeros((3, 4, 5), np.uint8)), segments)
    write_segmentation(tmp_path / "a.seg.nrrd", empty)
    _scene, node, _ = through_slicer(slicer.vtkMRMLSegmentationNode, tmp_path / "a.seg.nrrd")
    assert node.GetSegmentation().GetNumberOfSegments() == len(segments)
    found = read_segmentation(tmp_path / "a.seg.nrrd", empty.labels.grid)
    assert found.segments == segments and not found.labels.array.any()


@pytest.mark.parametrize("layered", [False, True])
def test_we_read_what_slicer_cropped_and_layered(tmp_path, layered):
    path, labels = tmp_path / "a.seg.nrrd", example().labels
    write_segmentation(path, example())
    _scene, node, storage = through_slicer(slicer.vtkMRMLSegmentationNode, path)
    if layered:
        node.GetSegmentation().SeparateSegmentLabelmap("Segment_3")
        segment = node.GetSegmentation().GetSegment("Segment_3")
        image = segment.GetRepresentation("Binary labelmap")
        image.SetScalarComponentFromDouble(2, 3, 1, 0, segment.GetLabelValue())
        image.Modified()
        labels.array[1, 3, 2] = 3  # Now in both segments: the later one wins.
    storage.SetCropToMinimumExtent(True)
    assert storage.WriteData(node)
    stored = read_stored(path).volume
    assert stored.shape == (4, 4, 6) and stored.channels == 1 + layered
    found = read_segmentation(path, labels.grid)
    for ours, theirs in zip(SEGMENTS, found.segments, strict=True):
        assert (theirs.name, theirs.colour, theirs.kind) == (ours.name, ours.colour, ours.kind)
        np.testing.assert_array_equal(found.labels.array == theirs.label, labels.array == ours.label)


def test_slicer_reads_our_box_and_we_read_it_back(tmp_path):
    grid, path = oblique_volume(3).grid, tmp_path / "a.mrk.json"
    box = Box.from_window("Lébér", grid, np.s_[1:3, 1:4, 2:4])
    write_boxes(path, [box])
    _scene, node, storage = through_slicer(slicer.vtkMRMLMarkupsROINode, path)
    inside = [node.IsPointInROIWorld(grid.to_world(index)) for index in np.ndindex(grid.shape)]
    inside = np.reshape(inside, grid.shape)
    assert inside[1:3, 1:4, 2:4].all() and inside.sum() == 12
    assert storage.WriteData(node)
    (again,) = read_boxes(path)
    assert again.name == box.name and again.cover(grid)[0] == np.s_[1:3, 1:4, 2:4]


@given(seeds)
def test_a_cropped_and_reordered_map_lands_on_the_grid(tmp_path_factory, seed):
    labels, path = example(seed).labels, tmp_path_factory.mktemp("map") / "a.nii.gz"
    write_volume(path, labels.crop(np.s_[1:5, 1:, :7]).standard())
    assert_same(read_segmentation(path, labels.grid).labels, labels, 0)


def test_labels_stored_as_floats(tmp_path):
    labels = example().labels
    write_volume(tmp_path / "a.nii", labels.with_array(np.where(labels.array, labels.array - 1e-4, np.nan)))
    assert read_segmentation(tmp_path / "a.nii").labels.array.dtype == np.uint8
    assert_same(read_segmentation(tmp_path / "a.nii").labels, labels)


@pytest.mark.parametrize(
    ("array", "message"),
    [
        (np.full((2, 2, 2), 0.5), "fractions"),
        (np.full((2, 2, 2), -1000), "negative"),
        (np.arange(3375).reshape(15, 15, 15), "over 2,500 values"),
        (np.ones((2, 2, 2, 3), np.uint8), "3 volumes"),
        (np.ones((2, 2, 2), np.uint8), "outside the image"),
    ],
)
def test_what_is_no_label_map_of_this_image(tmp_path, array, message):
    write_volume(tmp_path / "a.nrrd", Volume(array, np.eye(4)))
    with pytest.raises(LevelSegError, match=message):
        read_segmentation(tmp_path / "a.nrrd", example().labels.grid)
