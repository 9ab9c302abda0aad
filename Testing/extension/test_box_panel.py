import numpy as np
import psutil
import pytest
import slicer

from levelseg import read_boxes
from Testing.extension.scenes import (
    LEFT,
    OUTSIDE,
    RIGHT,
    SHAPE,
    add_balls,
    add_roi,
    add_segmentation,
    add_tensors,
    ball,
    dice,
    draw,
    mask_of,
    names_in,
    press,
    reopen_scene,
    rigid,
    segment,
    table_rows,
    world_of,
)
from Testing.standins.application import settle, spin

MODULE = "LevelSetsOfProbabilities"


@pytest.fixture
def volume():
    return add_balls()


@pytest.fixture
def panel(open_panel, volume):
    """The panel with a segment 'ball', one box in it and one outside."""
    panel = open_panel(MODULE)
    panel.ui.volumeSelector.setCurrentNode(volume)
    add_segment(panel, "ball")
    draw(panel, "objectButton", LEFT)
    draw(panel, "backgroundButton", OUTSIDE)
    return panel


def add_segment(panel, name):
    panel.ui.segmentNameEdit.text = name
    press(panel, "addSegmentButton")


def rows(widget):
    return [widget.item(row).text() for row in range(widget.count)]


def rois():
    return slicer.util.getNodesByClass("vtkMRMLMarkupsROINode")


def found(panel, name="ball"):
    return mask_of(panel.output, name, panel.volume)


def start_watched_run(panel):
    """Apply, and return once the surface is on its way."""
    panel.ui.watchCheckBox.click()
    panel.forms[type(panel.settings())].controls["passes"].value = 20
    panel.ui.applyButton.click()
    spin(lambda: slicer.mrmlScene.GetFirstNodeByName("Evolving surface") or not panel.logic.jobs)
    assert panel.logic.jobs and panel.ui.progressBar.visible and panel.ui.progressLabel.text


def test_a_first_time_user_is_led_to_a_result(open_panel, volume):
    panel = open_panel(MODULE)
    ui = panel.ui
    assert not ui.applyButton.enabled and "Choose a volume" in ui.applyButton.toolTip and ui.hintLabel.visible
    slicer.util.setSliceViewerLayers(background=volume)
    panel.refresh()
    assert ui.volumeSelector.currentNode() is volume and "Draw an object box" in ui.applyButton.toolTip
    roi = draw(panel, "objectButton", LEFT)
    press(panel, "applyButton")

    assert dice(found(panel, "Segment 1"), ball(LEFT)) > 0.85
    assert roi.GetSize() == (6, 6, 1)
    assert roi.GetDisplayNode().GetSelectedColor() == segment(panel.output, "Segment 1").GetColor()
    assert "Segment 1: 2." in ui.statusLabel.text and not ui.progressBar.visible and not ui.hintLabel.visible


def test_two_segments_and_a_limit_drawn_on_one_slice(panel):
    add_segment(panel, "bright")
    draw(panel, "objectButton", RIGHT, (0, 3, 3), "Yellow")
    draw(panel, "limitButton", (20, 18, 15), (19.5, 17.5, 0))
    press(panel, "applyButton")
    assert dice(found(panel), ball(LEFT)) > 0.85
    assert dice(found(panel, "bright"), ball(RIGHT) & (np.indices(SHAPE)[2] < 40)) > 0.85
    assert [row.split(":")[0] for row in rows(panel.ui.boxList)] == ["ball", "background", "bright", "limit"]


def test_shortcuts_work_only_in_the_module_and_an_unfinished_box_goes(panel):
    from PyQt5 import QtCore, QtTest, QtWidgets

    from Testing.standins.pythonqt import unwrap

    def type_key(key, modifier=QtCore.Qt.NoModifier):
        QtWidgets.QApplication.setActiveWindow(unwrap(panel.parent))
        QtTest.QTest.keyClick(unwrap(panel.ui.applyButton), key, modifier)
        settle(panel)

    type_key("2")
    assert panel.ui.backgroundButton.checked and len(rois()) == 3 and "corners" in panel.ui.hintLabel.text
    slicer.app.applicationLogic().GetInteractionNode().SwitchToViewTransformMode()
    settle(panel)
    assert not panel.ui.backgroundButton.checked and len(rois()) == 2
    type_key(QtCore.Qt.Key_Return, QtCore.Qt.ControlModifier)
    assert found(panel).any()
    panel.exit()
    type_key("1")
    assert len(rois()) == 2


def test_live_mode_follows_boxes_that_are_added_moved_and_deleted(panel):
    press(panel, "liveCheckBox")
    assert dice(found(panel), ball(LEFT)) > 0.85
    added = draw(panel, "objectButton", RIGHT)
    assert dice(found(panel), ball(LEFT) | ball(RIGHT)) > 0.85
    added.SetCenter(LEFT)
    settle(panel)
    assert not found(panel)[ball(RIGHT)].any()
    rois()[0].SetCenter(RIGHT)
    panel.ui.boxList.currentRow = 2
    press(panel, "deleteBoxButton")
    assert dice(found(panel), ball(RIGHT)) > 0.85 and len(rois()) == 2


def test_a_newer_edit_cancels_the_older_run_and_keeps_the_worker(panel, worker):
    start_watched_run(panel)
    (older,), process = panel.logic.jobs, worker.process
    panel.ui.watchCheckBox.click()
    panel.forms[type(panel.settings())].controls["passes"].value = 1
    rois()[0].SetCenter(RIGHT)
    press(panel, "liveCheckBox")
    assert type(older.error).__name__ == "Cancelled" and worker.process is process
    assert dice(found(panel), ball(RIGHT)) > 0.85


def test_undo_and_redo_take_the_boxes_along_without_a_new_run(panel):
    press(panel, "liveCheckBox")
    first, first_outcome = found(panel), panel.outcome
    draw(panel, "objectButton", RIGHT)
    second = found(panel)
    press(panel, "undoButton")
    assert np.array_equal(found(panel), first) and len(rois()) == 2 and panel.outcome is first_outcome
    press(panel, "redoButton")
    assert np.array_equal(found(panel), second) and rois()[2].GetCenter() == pytest.approx(RIGHT)
    assert not panel.ui.redoButton.enabled and list(names_in(panel.output)) == ["ball"]


def test_one_more_pass_renews_the_plot_the_overlay_and_the_surface(panel):
    press(panel, "applyButton")
    passes = len(panel.outcome.found.energies)
    for button in ("energyButton", "probabilityButton", "surfaceButton"):
        press(panel, button)
    rois()[0].SetCenter(RIGHT)
    press(panel, "passButton")

    chart = slicer.mrmlScene.GetNodeByID(slicer.app.applicationLogic().GetSelectionNode().GetActivePlotChartID())
    series = chart.GetNthPlotSeriesNode(0)
    plotted = slicer.util.arrayFromTableColumn(series.GetTableNode(), series.GetYColumnName())
    assert chart.GetNumberOfPlotSeriesNodes() == 2 and len(plotted) == passes + 1
    assert plotted.tolist() == [energy.classifier for energy in panel.outcome.found.energies]
    overlay = slicer.app.views["Red"].GetForegroundLayer().GetVolumeNode()
    likely = np.argwhere(slicer.util.arrayFromVolume(overlay) > 0.5).mean(axis=0)
    assert world_of(overlay, likely[::-1]) == pytest.approx(RIGHT, abs=0.5)
    assert segment(panel.output, "ball").GetRepresentation("Closed surface").GetCenter() == pytest.approx(RIGHT, abs=1)

    press(panel, "probabilityButton")
    press(panel, "surfaceButton")
    assert slicer.app.views["Red"].GetForegroundLayer().GetVolumeNode() is None
    assert not panel.output.GetSegmentation().ContainsRepresentation("Closed surface")


def test_the_preset_sets_the_weights_and_both_reach_the_core(panel):
    from levelseg import BoxSettings

    controls = panel.forms[BoxSettings].controls
    controls["curvature_weight"].value = 1.5
    controls["preset"].currentIndex = 1
    assert controls["curvature_weight"].value == BoxSettings(preset="paper").resolved().curvature_weight
    controls["edge_weight"].value, controls["passes"].value = 0.3, 1
    press(panel, "applyButton")
    assert panel.outcome.run.settings == BoxSettings(preset="paper", edge_weight=0.3, passes=1)
    assert len(panel.outcome.found.energies) == 1 and found(panel)[LEFT[::-1]]


def test_seeds_alone_and_a_comparison(open_panel, volume):
    panel = open_panel(MODULE)
    panel.ui.volumeSelector.setCurrentNode(volume)
    panel.ui.seedsSelector.setCurrentNode(add_segmentation(volume, ball=ball(LEFT, 3), background=ball(OUTSIDE, 3)))
    press(panel, "applyButton")
    assert "reference" in panel.ui.compareButton.toolTip and not panel.ui.compareButton.enabled
    panel.ui.referenceSelector.setCurrentNode(add_segmentation(volume, ball=ball(LEFT)))
    press(panel, "compareButton")
    assert table_rows(panel.ui.scoresTable.mrmlTableNode())[0][:2] == ["ball", f"{dice(found(panel), ball(LEFT)):.3f}"]
    press(panel, "compareButton")
    assert (
        panel.output.GetNodeReference("LevelSeg.distance") is None and panel.output.GetDisplayNode().GetVisibility3D()
    )


def test_a_tensor_volume_gives_a_bundle_from_two_rectangles(open_panel):
    panel, (volume, bundle) = open_panel(MODULE), add_tensors(rigid((15, 70, 80), (0, 0, 0)))
    panel.ui.volumeSelector.setCurrentNode(volume)
    draw(panel, "objectButton", (15, 10, 10), (0, 2.5, 2.5), "Yellow")
    draw(panel, "backgroundButton", (15, 2, 2), (0, 2, 2), "Yellow")
    press(panel, "applyButton")
    assert dice(found(panel, "Segment 1"), bundle) > 0.85
    assert panel.ui.fiberSettingsArea.visible and not panel.ui.boxSettingsArea.visible
    assert "one pass" in panel.ui.passButton.toolTip and not panel.ui.seedsSelector.enabled


def test_names_and_colours_follow_the_segment_into_a_saved_file(panel, tmp_path):
    panel.ui.segmentList.item(0).setText("left")
    assert list(names_in(panel.output)) == ["left"]
    segment(panel.output, "left").SetName("Leber | größer")
    segment(panel.output, "Leber | größer").SetColor(0.1, 0.2, 0.3)
    settle(panel)
    rois()[0].CreateDefaultStorageNode()
    storage = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLMarkupsROIJsonStorageNode")
    storage.SetFileName(str(tmp_path / "any.mrk.json"))
    assert storage.WriteData(rois()[0])
    (box,) = read_boxes(tmp_path / "any.mrk.json")
    assert (box.name, box.colour) == ("Leber | größer", pytest.approx((0.1, 0.2, 0.3)))

    panel.ui.segmentList.item(0).setText("Background")
    assert "cannot be called" in panel.ui.statusLabel.text and rows(panel.ui.segmentList) == ["Leber | größer"]


def test_the_scenes_boxes_are_adopted_and_a_removed_segment_comes_back(panel):
    add_roi("bright", RIGHT)
    settle(panel)
    press(panel, "adoptButton")
    assert rows(panel.ui.segmentList) == ["ball", "bright"] and not panel.ui.adoptButton.enabled
    press(panel, "applyButton")
    press(panel, "removeSegmentButton")
    assert list(names_in(panel.output)) == ["ball"] and len(rois()) == 2
    press(panel, "undoButton")
    assert dice(found(panel, "bright"), ball(RIGHT)) > 0.85 and len(rois()) == 3


def test_each_volume_keeps_its_own_segmentation_and_boxes(panel, volume):
    press(panel, "applyButton")
    first = panel.output
    panel.ui.volumeSelector.setCurrentNode(add_balls(name="Another patient"))
    assert panel.output is None and not any(roi.GetDisplayVisibility() for roi in rois())
    panel.ui.volumeSelector.setCurrentNode(volume)
    assert panel.output is first and all(roi.GetDisplayVisibility() for roi in rois())


def test_boxes_settings_and_results_survive_reopening(panel, tmp_path):
    add_segment(panel, "a|b: ü")
    draw(panel, "objectButton", RIGHT)
    panel.forms[type(panel.settings())].controls["curvature_weight"].value = 0.15
    press(panel, "liveCheckBox")
    press(panel, "probabilityButton")
    before, settings, boxes = found(panel), panel.settings(), rows(panel.ui.boxList)
    reopen_scene(tmp_path)
    settle(panel)

    assert panel.ui.volumeSelector.currentNode().GetName() == "Balls" and panel.ui.liveCheckBox.checked
    assert (panel.settings(), rows(panel.ui.boxList), panel.outcome) == (settings, boxes, None)
    assert np.array_equal(found(panel), before) and rows(panel.ui.segmentList) == ["ball", "a|b: ü"]
    draw(panel, "backgroundButton", (12, 23, 15), (2, 2, 0))
    assert not found(panel)[15, 23, 12] and len(names_in(panel.output)) == 2


def test_a_scene_from_a_newer_release_is_refused(panel):
    panel.logic.getParameterNode().SetParameter("format", "2")
    settle(panel)
    assert "newer LevelSeg" in panel.ui.statusLabel.text and not panel.ui.applyButton.enabled


def test_cancel_ends_the_run_at_once_and_changes_nothing(panel, scene):
    start_watched_run(panel)
    assert scene.GetFirstNodeByName("Evolving surface").GetPolyData().GetCenter() == pytest.approx(LEFT, abs=2)
    panel.ui.cancelButton.click()
    assert not panel.logic.jobs and not panel.ui.cancelButton.enabled and "Cancelled" in panel.ui.statusLabel.text
    spin(lambda: not panel.logic.worker.busy)
    assert not found(panel).any() and scene.GetFirstNodeByName("Evolving surface") is None


def test_a_killed_worker_gives_a_message_and_the_next_run_a_new_one(panel, worker):
    press(panel, "applyButton")
    before = found(panel)
    rois()[0].SetCenter(RIGHT)
    start_watched_run(panel)
    killed = worker.process
    psutil.Process(killed.id).kill()
    settle(panel)
    assert "worker process stopped" in panel.ui.statusLabel.text and not killed.scratch.exists()
    assert np.array_equal(found(panel), before)

    panel.ui.watchCheckBox.click()
    press(panel, "probabilityButton")
    assert panel.ui.probabilityButton.checked and worker.process.id != killed.id


@pytest.mark.parametrize("deleted", ["volume", "output", "scene"])
def test_deleting_in_mid_run_is_safe(panel, scene, deleted):
    neighbours = add_balls(name="Neighbour"), add_segmentation(panel.volume, mine=ball(RIGHT))
    start_watched_run(panel)
    scene.Clear(False) if deleted == "scene" else scene.RemoveNode(getattr(panel, deleted))
    settle(panel)
    spin(lambda: not panel.logic.worker.busy)
    assert panel.volume not in neighbours and panel.output not in neighbours and panel.outcome is None
    assert not panel.ui.applyButton.enabled and scene.GetFirstNodeByName("Evolving surface") is None


def test_the_demo_button_leaves_only_apply_to_press(open_panel):
    panel = open_panel(MODULE)
    press(panel, "demoButton")
    assert rows(panel.ui.segmentList) == ["White matter"] and panel.ui.applyButton.enabled
    assert slicer.app.views["Red"].GetBackgroundLayer().GetVolumeNode() is panel.volume
