import subprocess
import sys

import numpy as np
import pytest
import slicer
import vtk
from vtk.util import numpy_support

from levelseg import BoxSettings, FiberSettings, LevelSegError, read_boxes, read_volume
from Testing.extension.scenes import (
    LEFT,
    OUTSIDE,
    RIGHT,
    SHAPE,
    add_balls,
    add_roi,
    add_segmentation,
    add_study,
    add_tensors,
    add_transform,
    ball,
    ball_rois,
    dice,
    mask_of,
    names_in,
    paint,
    parent_item,
    rigid,
    segment,
    world_of,
)

OBLIQUE = rigid((10, 25, -40), (-50, 20, 70)) @ np.diag([0.9, 1.1, 1.3, 1])
SHEARED = np.array([[1.1, 0.1, 0, 5], [0, 0.9, 0, 0], [0, 0, -1.2, 3], [0, 0, 0, 1]])


@pytest.mark.parametrize("parent", [None, rigid(), SHEARED], ids=["no parent", "rigid", "affine"])
def test_an_oblique_volume_under_a_transform_gets_its_segment_in_place(logic, parent):
    from levelseg import Box, Volume, segment_boxes

    volume = add_balls(OBLIQUE, None if parent is None else add_transform(parent))
    image = Volume.from_ijk_to_ras(slicer.util.arrayFromVolume(volume), OBLIQUE if parent is None else parent @ OBLIQUE)
    boxes = [Box(name, world_of(volume, ijk), (6, 6, 6)) for name, ijk in (("ball", LEFT), ("background", OUTSIDE))]
    study = add_study(volume)
    outcome = logic.run(volume, ball_rois(volume))

    node = outcome.segmentation
    assert dice(mask_of(node, "ball", volume), ball(LEFT)) > 0.85
    assert np.array_equal(mask_of(node, "ball", volume), segment_boxes(image, boxes).labels.array)
    assert node.GetTransformNodeID() == volume.GetTransformNodeID()
    assert node.GetNodeReference(node.GetReferenceImageGeometryReferenceRole()) is volume
    assert parent_item(node) == study
    tag = vtk.reference("")
    assert segment(node, "ball").GetTag("DICOM.SegmentAlgorithmType", tag) and tag == "SEMIAUTOMATIC"
    assert segment(node, "ball").GetTag("DICOM.SegmentAlgorithmName", tag) and tag.get().startswith("LevelSeg")
    assert "SCT^85756007^Tissue" in segment(node, "ball").GetTerminology()


def test_boxes_under_their_own_transform_are_read_in_the_world(logic):
    volume, matrix = add_balls(), rigid()
    rois, parent = ball_rois(volume), add_transform(matrix)
    for roi in rois:
        roi.SetCenter((np.linalg.inv(matrix) @ [*roi.GetCenter(), 1])[:3])
        roi.SetAndObserveTransformNodeID(parent.GetID())
    assert dice(mask_of(logic.run(volume, rois).segmentation, "ball", volume), ball(LEFT)) > 0.85


def test_other_segments_stay_even_with_the_same_name_layer_and_another_transform(logic):
    volume = add_balls(parent=add_transform(rigid((0, 0, 0), (7, 0, 0))))
    node = add_segmentation(volume, follow=False, ball=ball(LEFT, 4))
    theirs = names_in(node)["ball"]
    before = slicer.util.arrayFromSegmentBinaryLabelmap(node, theirs, volume)
    rois = ball_rois(volume)
    logic.run(volume, rois, node)
    node.GetSegmentation().CollapseBinaryLabelmaps(False)
    paint(node, "later", ball(RIGHT, 3), volume)
    later = mask_of(node, "later", volume)
    rois[0].SetCenter(world_of(volume, RIGHT))
    ours = logic.run(volume, rois, node).segment_ids["ball"]

    assert node.GetParentTransformNode() is None and node.GetSegmentation().GetNumberOfSegments() == 3
    assert before.any() and np.array_equal(slicer.util.arrayFromSegmentBinaryLabelmap(node, theirs, volume), before)
    assert later.any() and np.array_equal(mask_of(node, "later", volume), later)
    assert dice(slicer.util.arrayFromSegmentBinaryLabelmap(node, ours, volume) != 0, ball(RIGHT)) > 0.85


@pytest.mark.parametrize("overwrite", ["run", "undo"])
def test_a_manual_edit_is_kept_in_a_copy(logic, overwrite):
    volume = add_balls()
    rois = ball_rois(volume)
    rois[0].SetCenter(RIGHT)
    node = logic.run(volume, rois).segmentation
    logic.run(volume, ball_rois(volume), node)
    edited = mask_of(node, "ball", volume) & ~ball(LEFT, 2)
    paint(node, "ball", edited, volume)
    notes = logic.run(volume, rois, node).notes if overwrite == "run" else logic.undo(node)

    assert np.array_equal(mask_of(node, "ball (edited)", volume), edited)
    assert "ball (edited)" in notes[0]
    assert not (mask_of(node, "ball", volume) & edited).any()


def test_an_edit_stays_in_place_while_its_segments_result_is_the_same(logic):
    volume = add_balls()
    rois = ball_rois(volume)
    node = logic.run(volume, rois).segmentation
    paint(node, "ball", ball(LEFT, 5), volume)
    assert "keeps your edits" in logic.run(volume, rois, node).notes[0]
    assert list(names_in(node)) == ["ball"] and np.array_equal(mask_of(node, "ball", volume), ball(LEFT, 5))


def test_undo_spares_other_segments_and_leaves_an_empty_segment_that_can_be_edited(logic, scene):
    volume = add_balls(OBLIQUE)
    node = logic.run(volume, ball_rois(volume)).segmentation
    paint(node, "mine", ball(RIGHT, 3), volume)
    logic.undo(node)
    assert not mask_of(node, "ball", volume).any() and np.array_equal(mask_of(node, "mine", volume), ball(RIGHT, 3))

    brush = slicer.vtkOrientedImageData()
    slicer.vtkSegmentationConverter.DeserializeImageGeometry(
        node.GetSegmentation().DetermineCommonLabelmapGeometry(
            slicer.vtkSegmentation.EXTENT_REFERENCE_GEOMETRY, vtk.vtkStringArray()
        ),
        brush,
    )
    assert brush.GetDimensions() == SHAPE[::-1]
    brush.AllocateScalars(vtk.VTK_UNSIGNED_CHAR, 1)
    numpy_support.vtk_to_numpy(brush.GetPointData().GetScalars())[:] = ball(LEFT, 3).ravel()
    editor = slicer.vtkSlicerSegmentationsModuleLogic
    assert editor.SetBinaryLabelmapToSegment(brush, node, names_in(node)["ball"], editor.MODE_MERGE_MAX)
    assert np.array_equal(mask_of(node, "ball", volume), ball(LEFT, 3))


def test_visible_segments_serve_as_seeds_from_another_grid(logic):
    volume = add_balls()
    shifted = add_balls(rigid((0, 0, 0), (-23, 0, 0)))
    seeds = add_segmentation(shifted, bright=ball(RIGHT, 3), background=ball((47, 4, 15), 3), hidden=ball(LEFT, 2))
    seeds.GetDisplayNode().SetSegmentVisibility(names_in(seeds)["hidden"], False)
    node = logic.run(volume, seeds=seeds).segmentation
    assert list(names_in(node)) == ["bright"] and dice(mask_of(node, "bright", volume), ball(LEFT)) > 0.85


def test_a_colour_volume(logic):
    grey = 60 + np.random.default_rng(1).normal(0, 6, (*SHAPE, 3))
    colour = grey + np.where(ball(LEFT)[..., None], [90, -30, 0], 0)
    volume = slicer.util.addVolumeFromArray(colour.clip(0).astype("u1"), nodeClassName="vtkMRMLVectorVolumeNode")
    assert dice(mask_of(logic.run(volume, ball_rois(volume)).segmentation, "ball", volume), ball(LEFT)) > 0.85


@pytest.mark.parametrize("parent", [np.eye(4), rigid()], ids=["no parent", "turned parent"])
def test_tensors_are_read_in_their_measurement_frame(logic, parent):
    volume, bundle = add_tensors(rigid((15, 70, 80), (0, 0, 0)))
    rois, transform = (
        [add_roi("bundle", (15, 10, 10), (1, 5, 5)), add_roi("background", (15, 2, 2), (1, 4, 4))],
        add_transform(parent),
    )
    for node in (volume, *rois):
        node.SetAndObserveTransformNodeID(transform.GetID())
    outcome = logic.run(volume, rois, settings=FiberSettings())
    assert dice(mask_of(outcome.segmentation, "bundle", volume), bundle) > 0.85
    assert slicer.util.arrayFromVolume(logic.show_map(outcome, "anisotropy").wait()).max() == pytest.approx(
        0.8, abs=0.02
    )


def test_the_volume_is_sent_once_and_again_when_it_changes(logic, worker, monkeypatch):
    volume = add_balls()
    rois = ball_rois(volume)
    node = logic.run(volume, rois).segmentation
    sent, post = [], worker.process.post
    monkeypatch.setattr(worker.process, "post", lambda message: (sent.append(message), post(message)))
    logic.run(volume, rois, node)
    voxels = slicer.util.arrayFromVolume(volume)
    voxels[:] = np.roll(voxels, 3, axis=0)
    slicer.util.arrayFromVolumeModified(volume)
    logic.run(volume, rois, node)

    assert [request.inputs.values is not None for request in sent] == [False, True]
    assert dice(mask_of(node, "ball", volume), np.roll(ball(LEFT), 3, axis=0)) > 0.85


def warp(volume, rois):
    transform = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLTransformNode")
    transform.SetAndObserveTransformToParent(vtk.vtkThinPlateSplineTransform())
    volume.SetAndObserveTransformNodeID(transform.GetID())


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (warp, "warping transform"),
        (lambda volume, rois: rois[0].SetAndObserveTransformNodeID(add_transform(SHEARED).GetID()), "scaling"),
        (lambda volume, rois: rois[0].RemoveAllControlPoints(), "not a finished"),
        (lambda volume, rois: rois[0].SetInsideOut(True), "inside out"),
        (lambda volume, rois: rois[0].SetCenter(500, 0, 0), "outside the image"),
        (lambda volume, rois: rois.pop(0), "no object box"),
        (lambda volume, rois: volume.SetAndObserveImageData(None), "no voxels"),
    ],
)
def test_a_refusal_names_its_cause_and_adds_nothing_to_the_scene(logic, scene, spoil, message):
    volume = add_balls()
    rois = ball_rois(volume)
    spoil(volume, rois)
    with pytest.raises(LevelSegError, match=message):
        logic.run(volume, rois)
    assert scene.GetFirstNodeByClass("vtkMRMLSegmentationNode") is None


def test_settings_of_another_job_and_an_output_of_surfaces_are_refused(logic):
    tensors, volume = add_tensors(np.eye(4))[0], add_balls()
    with pytest.raises(LevelSegError, match="takes FiberSettings"):
        logic.run(tensors, [], settings=BoxSettings())
    surfaces = add_segmentation(volume)
    surfaces.GetSegmentation().SetSourceRepresentationName("Closed surface")
    with pytest.raises(LevelSegError, match="surfaces or contours"):
        logic.run(volume, ball_rois(volume), surfaces)


def test_scores_and_distances_against_a_smaller_ball(logic):
    volume = add_balls(parent=add_transform(rigid()))
    node = logic.run(volume, ball_rois(volume)).segmentation
    (score,) = logic.compare(node, add_segmentation(volume, ball=ball(LEFT, 5))).wait()
    assert score["dice"] == pytest.approx(dice(mask_of(node, "ball", volume), ball(LEFT, 5)), abs=0.02)

    model = node.GetNodeReference("LevelSeg.distance")
    assert np.median(slicer.util.arrayFromModelPointData(model, "Distance")) == pytest.approx(3, abs=0.6)
    bounds = [0.0] * 6
    model.GetRASBounds(bounds)
    assert np.reshape(bounds, (3, 2)).mean(axis=1) == pytest.approx(world_of(volume, LEFT), abs=1)


def test_the_liver_has_the_same_voxels_as_from_the_command_line(logic, scans, tmp_path):
    case, output = scans / "boxes" / "chaos_ct", tmp_path / "liver.nii.gz"
    image, boxes = case / "image.nii.gz", case / "liver.mrk.json"
    subprocess.run([sys.executable, "-m", "levelseg", "boxes", image, "--boxes", boxes, "-o", output], check=True)
    volume = slicer.modules.volumes.logic().AddArchetypeVolume(str(image), "CT", 0)
    slicer.modules.markups.logic().LoadMarkups(str(boxes))
    rois = slicer.util.getNodesByClass("vtkMRMLMarkupsROINode")
    assert len(rois) == len(read_boxes(boxes))

    found = mask_of(logic.run(volume, rois).segmentation, "liver", volume)
    assert found.any() and np.array_equal(found, read_volume(output).array != 0)
