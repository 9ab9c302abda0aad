import numpy as np
import pytest
import slicer
import vtk
from TumorVariationalLib.logic import TumorVariationalLogic

from levelseg import LevelSegError, TrainSettings, write_volume
from LevelSegLib import nodes
from Testing.extension.scenes import (
    add_balls,
    add_study,
    add_transform,
    dice,
    draw,
    mask_of,
    names_in,
    paint,
    parent_item,
    press,
    reopen_scene,
    rigid,
    segment,
    table_rows,
    world_of,
)
from Testing.standins.application import settle

MODULE = "TumorVariational"
PARTS = ["Necrosis", "Oedema", "Enhancing tumour"]


def chosen(panel):
    selectors = {name: getattr(panel.ui, f"{name}Selector") for name in ("t1", "t1c", "t2", "flair")}
    return {name: selector.currentNode().GetName() for name, selector in selectors.items() if selector.currentNode()}


def tumour(segmentation, volume, names=PARTS):
    return np.any([mask_of(segmentation, name, volume) for name in names], axis=0)


def test_selectors_are_prefilled_from_names_but_never_against_the_user(open_panel):
    for name in ("BraTS_001_t1ce", "AX T2 FLAIR", "T2 first", "T2 again", "BraTS_001_seg"):
        add_balls(name=name)
    panel = open_panel(MODULE)
    assert chosen(panel) == {"t1c": "BraTS_001_t1ce", "flair": "AX T2 FLAIR"}
    panel.ui.flairSelector.setCurrentNode(None)
    add_balls(name="MPRAGE")
    settle(panel)
    assert chosen(panel) == {"t1c": "BraTS_001_t1ce", "t1": "MPRAGE"}


def test_prefilling_does_not_mix_studies(open_panel):
    add_study(add_balls(name="T1"))
    add_study(add_balls(name="FLAIR"))
    panel = open_panel(MODULE)
    assert chosen(panel) == {} and "at least one sequence" in panel.ui.applyButton.toolTip


@pytest.mark.parametrize(
    ("scans", "message"),
    [
        (lambda v: {"t1": None}, "at least one"),
        (lambda v: {"ct": v}, "under the names"),
        (lambda v: {"t1": v, "t2": v}, "two sequences"),
    ],
)
def test_wrong_scans_are_refused_before_any_work(worker, scans, message):
    with pytest.raises(LevelSegError, match=message):
        TumorVariationalLogic(worker).start(scans(add_balls()))


def test_from_the_demo_to_a_checked_corrected_and_saved_result(open_panel, tmp_path):
    panel = open_panel(MODULE)
    ui = panel.ui
    assert "not a medical device" in ui.noteLabel.text
    press(panel, "demoButton")
    truth, turn = ui.referenceSelector.currentNode(), add_transform(rigid((0, 0, 12), (40, -25, 10)))
    for node in (*panel.scans.values(), truth):
        node.SetAndObserveTransformNodeID(turn.GetID())
    study, volume, frames = add_study(*panel.scans.values()), panel.volume, []
    ui.watchCheckBox.click()
    ui.applyButton.click()
    panel.logic.jobs[0].on_update(lambda update: update.preview and frames.append(update.preview))
    settle(panel)
    ui.watchCheckBox.click()

    node, expected = panel.output, tumour(truth, volume)
    first = tumour(node, volume)
    assert list(names_in(node)) == PARTS and dice(first, expected) > 0.75 and len(frames) > 1
    assert parent_item(node) == study and node.GetTransformNodeID() == turn.GetID()
    assert "SCT^79654002^Edema" in segment(node, "Oedema").GetTerminology()
    tag = vtk.reference("")
    assert segment(node, "Oedema").GetTag("DICOM.SegmentAlgorithmType", tag) and tag == "AUTOMATIC"
    table = {row[0]: row[1:] for row in table_rows(ui.measuresTable.mrmlTableNode())}
    assert float(table["Whole tumour"][0]) == pytest.approx(first.sum() * np.prod(volume.GetSpacing()) / 1000, abs=0.01)
    assert 40 < float(table["Lesion 1"][1]) < 100

    for button in ("maskButton", "atlasButton", "compareButton"):
        press(panel, button)
    centre = world_of(volume, np.argwhere(expected).mean(axis=0)[::-1])
    mask = nodes.volume_of(slicer.app.views["Red"].GetLabelLayer().GetVolumeNode())
    assert mask.array[tuple(np.rint(mask.grid.to_index(centre)).astype(int))]
    assert 1000 < mask.array.sum() * mask.grid.voxel_ml < 2500
    assert slicer.app.views["Red"].GetForegroundLayer().GetVolumeNode().GetName().endswith("atlas")
    scores = table_rows(ui.scoresTable.mrmlTableNode())
    assert [row[0] for row in scores] == [*PARTS, "All labels"] and scores[-1][1] == f"{dice(first, expected):.3f}"

    opposite = np.argwhere(expected[..., ::-1]).mean(axis=0).astype(int)
    ui.partComboBox.currentIndex = 3
    draw(panel, "objectButton", world_of(volume, opposite[::-1]), (10, 10, 0)).SetSize(20, 20, 20)
    press(panel, "applyButton")
    assert mask_of(node, "Enhancing tumour", volume)[tuple(opposite)] and not first[tuple(opposite)]
    assert table_rows(ui.scoresTable.mrmlTableNode())[-1][1] < scores[-1][1]
    press(panel, "undoButton")
    assert np.array_equal(tumour(node, volume), first)

    reopen_scene(tmp_path)
    settle(panel)
    assert len(chosen(panel)) == 4 and np.array_equal(tumour(panel.output, panel.volume), first)
    assert {row[0]: row[1:] for row in table_rows(ui.measuresTable.mrmlTableNode())}.keys() == table.keys()


def test_a_model_trained_in_the_panel_is_used_on_another_grid(open_panel, tmp_path):
    panel = open_panel(MODULE)
    ui, case = panel.ui, tmp_path / "cases" / "first"
    assert "folder of cases" in ui.trainButton.toolTip
    press(panel, "demoButton")
    flair, truth = panel.scans["flair"], ui.referenceSelector.currentNode()
    case.mkdir(parents=True)
    write_volume(case / "flair.nrrd", nodes.volume_of(flair))
    write_volume(case / "seg.nrrd", nodes.volume_of(flair).with_array(tumour(truth, flair).astype("u1")))
    ui.casesPath.currentPath, ui.newModelPath.currentPath = str(case), str(tmp_path / "own.model")
    press(panel, "trainButton")
    assert "no case folders" in ui.statusLabel.text

    ui.casesPath.currentPath = str(case.parent)
    for name, value in {"preset": 1, "features": 1}.items():
        panel.forms[TrainSettings].controls[name].currentIndex = value
    press(panel, "trainButton")
    assert "Trained on 1" in ui.statusLabel.text and ui.modelPath.currentPath == str(tmp_path / "own.model")
    assert not list(panel.logic.worker.process.scratch.iterdir())

    for name in ("t1", "t1c", "t2"):
        getattr(ui, f"{name}Selector").setCurrentNode(None)
    coarse = nodes.add_volume("Planning", nodes.volume_of(flair).crop(np.s_[::2, ::-2, ::2]))
    ui.gridSelector.setCurrentNode(coarse)
    press(panel, "applyButton")
    assert not panel.outcome.found.details["model"]["shipped"] and panel.outcome.volume is coarse
    assert dice(tumour(panel.output, coarse, ["Whole tumour"]), tumour(truth, coarse)) > 0.5


def test_a_healthy_head_gives_an_empty_segment_that_can_be_edited(logic, worker):
    tumor, head = TumorVariationalLogic(worker), logic.load_demo().wait()[0]
    outcome = tumor.run({"t1": head})
    (name,), node = outcome.segment_ids, outcome.segmentation
    assert not mask_of(node, name, head).any() and any("rule" in note for note in outcome.notes)
    assert table_rows(tumor.table(node)) == [[name, "0.00", ""]]
    spot = np.zeros(slicer.util.arrayFromVolume(head).shape, bool)
    spot[50:54, 60:66, 40:43] = True
    paint(node, name, spot, head)
    tumor.undo(node)
    assert np.array_equal(mask_of(node, f"{name} (edited)", head), spot)
