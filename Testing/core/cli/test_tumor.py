"""The demo, and the tumour commands on its synthetic case."""

import json
import shutil

import numpy as np
import pytest
from PIL import Image

from levelseg import Box, compare, read_segmentation, read_volume, write_boxes, write_volume
from levelseg.cli.options import one_value_each
from Testing.core.cli.commands import contents, levelseg, succeed


def test_the_demo_finds_white_matter_and_the_synthetic_tumour(demo):
    for stem, truth, floor in (("white_matter", "brain/reference", 0.8), ("synthetic_tumor", "synthetic/seg", 0.85)):
        scores = compare(read_segmentation(demo / f"{stem}.seg.nrrd"), read_segmentation(demo / f"{truth}.nii.gz"))
        assert scores[-1].dice > floor
        assert np.asarray(Image.open(demo / f"{stem}.png")).std() > 20
    page = (demo / "synthetic_tumor.html").read_text(encoding="utf-8")
    for words in ("synthetic tumour", "Alignment check", "Longest diameter", "adult gliomas", "not a medical device"):
        assert words in page


def test_named_scans_a_box_and_a_grid_of_ones_own(demo, tmp_path):
    case = demo / "synthetic"
    planning = read_volume(case / "t1.nii.gz").crop(np.s_[::2, ::-1, 10:])
    write_volume(tmp_path / "ct.nrrd", planning)
    write_boxes(tmp_path / "b.mrk.json", [Box("limit", np.array([30, -14, 30]), np.full(3, 110))])
    ran = succeed(
        "tumor", "--t1c", case / "t1c.nii.gz", "--flair", case / "flair.nii.gz", "--reference", tmp_path / "ct.nrrd",
        "--boxes", tmp_path / "b.mrk.json", "--truth", case / "seg.nii.gz", "-o", tmp_path / "out.nii.gz",
        "--report", tmp_path / "r.json",
    )  # fmt: skip
    assert read_volume(tmp_path / "out.nii.gz").grid.matches(planning.grid)
    record = json.loads((tmp_path / "r.json").read_text(encoding="utf-8"))
    assert record["scores"][0]["name"] == "Whole tumour"
    assert record["scores"][0]["dice"] > 0.7
    assert all(words in ran.out for words in ("Sequences: t1c, flair", "Box 1 'limit': limit", "Lesion 1: "))


def test_prepare_writes_a_case_folder_that_trains_a_model(demo, tmp_path):
    cases = [tmp_path / "prepared" / name for name in "ab"]
    succeed("prepare", "--t2", demo / "synthetic/t2.nii.gz", "-o", cases[0])
    assert {path.name for path in cases[0].iterdir()} == {"t2.nii.gz", "brain_mask.nii.gz", "atlas"}
    mask = read_segmentation(cases[0] / "brain_mask.nii.gz")
    assert 1500 < sum(mask.volumes_ml().values()) < 2200
    assert read_volume(cases[0] / "atlas/wm.nii.gz").grid.matches(mask.labels.grid)

    shutil.copy(demo / "synthetic/seg.nii.gz", cases[0])
    model, report = tmp_path / "own.model", tmp_path / "scores.json"
    ran = succeed("train", "--sequences", "t2", cases[0], "-o", model, "--preset", "paper", "--report", report)
    assert "with t2" in ran.out
    assert json.loads(report.read_text(encoding="utf-8"))["cases"] == 1
    succeed("tumor", cases[0], "--model", model, "-o", tmp_path / "out.nii", "--report", report)
    assert json.loads(report.read_text(encoding="utf-8"))["details"]["whole_ml"] > 20


def test_sequences_take_several_words():
    words = ["--sequences", "t1", "T1c", "t2", "case", "t1", "-o", "model"]
    assert one_value_each(words) == ["--sequences", "t1", "--sequences", "T1c", "--sequences", "t2", *words[4:]]


REFUSALS = {
    "no scan": ("tumor -o out.nii", "There is no scan"),
    "unnamed scan": ("tumor case/t1.nii.gz -o out.nii", "Say which sequence"),
    "empty folder": ("tumor empty -o out.nii", "holds no t1"),
    "absent reference": ("tumor --t1 case/t1.nii.gz --reference FLAIR -o out.nii", "not among the scans"),
    "replaces a scan": ("tumor case -o case/t2.nii.gz", "replace an input"),
    "replaces the labels": ("tumor case -o case/seg.nii.gz", "replace an input"),
    "series of what": ("tumor case --series 3 -o out.nii", "--series t1c=2"),
    "frame": ("tumor --t1 case/t1.nii.gz --frame 2 -o out.nii", "no frame 2"),
    "frame of no scan": ("tumor --t1 case/t1.nii.gz --frame t1=0 t2=1 -o out.nii", "there is no t2"),
    "series of no scan": ("tumor --t1 case/t1.nii.gz --series t2=1 -o out.nii", "there is no t2"),
    "all left out": ("tumor case --series t1=0 t1c=0 t2=0 flair=0 -o out.nii", "There is no scan"),
    "unusable path": (f"tumor {'x' * 300} -o out.nii", "name too long"),
    "twice": ("tumor --t1 case/t1.nii.gz --t2 case/t1.nii.gz -o out.nii", "same"),
    "box outside": ("tumor case --boxes far.mrk.json -o out.nii", "outside the image"),
    "no model": ("tumor case --model none -o out.nii", "none"),
    "prepare in place": ("prepare case -o case", "replace an input"),
    "prepare among others' scans": ("prepare --t1 case/t2.nii.gz -o case", "would pass for a scan"),
    "prepare nothing": ("prepare --t1 none.nii -o new/folder", "none.nii"),
    "train over a scan": ("train case -o case/t1.nii.gz", "replace an input"),
    "train to nowhere": ("train case -o no/model", "folder does not exist"),
    "demo into a file": ("demo -o case/t1.nii.gz", "Cannot make the folder"),
}


@pytest.mark.parametrize(("words", "cause"), REFUSALS.values(), ids=REFUSALS)
def test_a_refusal_changes_nothing(demo, tmp_path, monkeypatch, words, cause):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(demo / "synthetic", "case")
    (tmp_path / "empty").mkdir()
    write_boxes("far.mrk.json", [Box("limit", np.full(3, 900), np.full(3, 9))])
    before = contents(tmp_path)
    ran = levelseg(*words.split())
    assert ran.status == 1
    assert cause in ran.err
    assert "Aligning the atlas" not in ran.err
    assert contents(tmp_path) == before
