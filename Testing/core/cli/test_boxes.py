import json

import numpy as np
import pytest
import SimpleITK as sitk

from levelseg import Box, BoxSettings, Volume, read_segmentation, read_volume, segment_boxes, write_boxes, write_volume
from Testing.core.cli.commands import BALL_ML, ball, ball_boxes, boxes_words, contents, levelseg, succeed


def test_result_report_and_map_are_those_of_the_python_call(case, tmp_path):
    out, report, chances = tmp_path / "out.nii.gz", tmp_path / "r.json", tmp_path / "p.nrrd"
    ran = succeed(
        *boxes_words(case), "-o", out, "--report", report, "--probability", chances, "--passes", 1,
        "--truth", case / "reference.nii.gz",
    )  # fmt: skip
    expected = segment_boxes(ball()[0], ball_boxes(), settings=BoxSettings(passes=1))
    assert np.array_equal(sitk.GetArrayFromImage(sitk.ReadImage(out)), expected.labels.array)
    assert np.allclose(read_volume(chances).array, expected.maps["probability"]().array)
    record = json.loads(report.read_text(encoding="utf-8"))
    assert record["settings"] == BoxSettings(passes=1).resolved().to_dict()
    assert record["seconds"] == record["timings"]["computing"] > 0
    assert record["scores"][0]["dice"] > 0.9
    assert [energy["number"] for energy in record["energies"]] == [1]
    volume = record["segments"][0]["volume_ml"]
    assert volume == pytest.approx(BALL_ML, rel=0.15)
    assert f"ball (label 1): {volume:.2f} mL" in ran.out
    assert "Box 1 'ball': object\nBox 2 'Background_1': background" in ran.out
    assert "%" in ran.err


def test_boxes_may_come_in_several_files_before_the_image(case, tmp_path):
    first, second = tmp_path / "a.mrk.json", tmp_path / "b.MRK.JSON"
    write_boxes(first, ball_boxes()[:1])
    write_boxes(second, ball_boxes()[1:])
    ran = succeed("boxes", "--boxes", first, second, case / "image.nii.gz", "-o", tmp_path / "out.seg.nrrd")
    assert "Box 7 " in ran.out
    assert [segment.name for segment in read_segmentation(tmp_path / "out.seg.nrrd").segments] == ["ball"]


def test_seeds_need_no_boxes(case, tmp_path):
    write_volume(tmp_path / "seeds.nrrd", ball(5)[1])
    succeed("boxes", case / "image.nii.gz", "--seeds", tmp_path / "seeds.nrrd", "-o", tmp_path / "out.mha")
    assert sum(read_segmentation(tmp_path / "out.mha").volumes_ml().values()) == pytest.approx(BALL_ML, rel=0.15)


def test_a_plain_label_map_shows_its_roles_and_takes_names(case, tmp_path):
    seeds = ball(5)[1]
    seeds.array[:2] = 2
    write_volume(tmp_path / "seeds.nii", seeds)
    words = ["boxes", case / "image.nii.gz", "--seeds", tmp_path / "seeds.nii", "-o", tmp_path / "out.seg.nrrd"]
    assert "Seeds of value 2 'Label 2': object" in succeed(*words).out
    ran = succeed(*words, "--seed-names", "1=ball", "2=Background", "--boxes", case / "boxes.mrk.json")
    assert "Seeds of value 2 'Background': background" in ran.out
    assert read_segmentation(tmp_path / "out.seg.nrrd").volumes_ml() == {"ball": pytest.approx(BALL_ML, rel=0.15)}


def test_scores_against_several_unnamed_labels_are_doubted(case, tmp_path):
    words = [*boxes_words(case), "-o", tmp_path / "out.nii", "--truth", case / "reference.nii.gz"]
    assert "pair segments by value" not in succeed(*words).out
    truth = ball()[1]
    truth.array[:2] = 2
    write_volume(case / "reference.nii.gz", truth)
    assert "pair segments by value" in succeed(*words).out


def test_images_in_any_axis_order_are_the_channels_of_one_4d_file(case, tmp_path):
    image, noise = ball()[0], ball(0)[0]
    write_volume(tmp_path / "noise.nrrd", noise.crop(np.s_[::-1, :, ::-1]))
    write_volume(tmp_path / "both.nii", image.with_array(np.stack([image.array, noise.array], -1)))
    boxes = ["--boxes", case / "boxes.mrk.json", "-o"]
    succeed("boxes", case / "image.nii.gz", tmp_path / "noise.nrrd", *boxes, tmp_path / "a.nii")
    succeed("boxes", tmp_path / "both.nii", "--channels", *boxes, tmp_path / "b.nii")
    assert (tmp_path / "a.nii").read_bytes() == (tmp_path / "b.nii").read_bytes()


def test_a_4d_file_needs_a_choice(case, tmp_path):
    frames = np.stack([ball(10)[0].array, ball(7)[0].array])
    sitk.WriteImage(sitk.JoinSeries([_itk(frame, case) for frame in frames]), tmp_path / "cine.nii")
    words = ["boxes", tmp_path / "cine.nii", "--boxes", case / "boxes.mrk.json", "-o", tmp_path / "out.nii"]
    assert "--frame" in levelseg(*words).err
    succeed(*words, "--frame", 1)
    assert read_volume(tmp_path / "out.nii").array.sum() == pytest.approx(ball(7)[1].array.sum(), rel=0.2)


def _itk(array, case):
    image = sitk.GetImageFromArray(array)
    image.CopyInformation(sitk.ReadImage(case / "image.nii.gz"))
    return image


def test_names_stay_text(case, tmp_path):
    write_boxes(case / "boxes.mrk.json", ball_boxes("[red]x[/blue]\x1b[2J\nBox 9"))
    ran = succeed(*boxes_words(case), "-o", tmp_path / "out.nii", "--truth", case / "reference.nii.gz")
    assert "[red]x[/blue]\\x1b[2J\\nBox 9" in ran.out
    assert "\x1b" not in ran.out + ran.err
    assert "\nBox 9" not in ran.out + ran.err


REFUSALS = {
    "no object box": ("image.nii.gz --boxes background.mrk.json -o out.nii", "object"),
    "box outside": ("image.nii.gz --boxes far.mrk.json -o out.nii", "outside the image"),
    "no boxes": ("image.nii.gz -o out.nii", "Give --boxes"),
    "missing": ("nothing.nii --boxes boxes.mrk.json -o out.nii", "nothing.nii"),
    "truncated": ("cut.nii.gz --boxes boxes.mrk.json -o out.nii", "cut short"),
    "constant": ("flat.nii --boxes boxes.mrk.json -o out.nii", "constant"),
    "unaligned channel": ("image.nii.gz crop.nii --boxes boxes.mrk.json -o out.nii", "does not lie on the grid"),
    "no folder": ("image.nii.gz --boxes boxes.mrk.json -o no/out.nii", "folder does not exist"),
    "no folder for the report": ("image.nii.gz --boxes boxes.mrk.json -o out.nii --report no/r.json", "no/r.json"),
    "format": ("image.nii.gz --boxes boxes.mrk.json -o out.txt", "format"),
    "replaces the image": ("image.nii.gz --boxes boxes.mrk.json -o image.nii.gz", "replace an input"),
    "replaces the boxes": ("image.nii.gz --boxes boxes.mrk.json -o out.nii --report boxes.mrk.json", "replace an"),
    "replaces the truth": ("image.nii.gz --boxes boxes.mrk.json -o crop.nii --truth crop.nii", "replace an input"),
    "SEG without DICOM": ("image.nii.gz --boxes boxes.mrk.json -o out.dcm", "DICOM"),
    "damaged model": ("image.nii.gz --boxes boxes.mrk.json -o out.nii --model flat.nii", "flat.nii"),
    "range": ("image.nii.gz --boxes boxes.mrk.json -o out.nii --passes 0", "from 1 to 20"),
    "not a number": ("image.nii.gz --boxes boxes.mrk.json -o out.nii --edge-weight nan", "edge_weight"),
    "choice": ("image.nii.gz --boxes boxes.mrk.json -o out.nii --preset best", "default, paper"),
    "empty seeds": ("image.nii.gz --seeds flat.nii -o out.nii", "Nothing is painted"),
    "name of no seed": ("image.nii.gz --seeds reference.nii.gz --seed-names 2=a -o out.nii", "has the value 2"),
    "names without seeds": ("image.nii.gz --boxes boxes.mrk.json --seed-names 1=a -o out.nii", "has the value 1"),
    "name without value": ("image.nii.gz --seeds reference.nii.gz --seed-names a -o out.nii", "2=background"),
    "sheared result": ("sheared.nrrd --boxes boxes.mrk.json -o out.nii", "sheared"),
    "sheared map": ("sheared.nrrd --boxes boxes.mrk.json -o out.nrrd --probability p.NII.GZ", "sheared"),
    "unusable path": (f"{'x' * 300}.nii --boxes boxes.mrk.json -o out.nii", "name too long"),
    "no output": ("image.nii.gz --boxes boxes.mrk.json", "--output"),
}


@pytest.mark.parametrize(("words", "cause"), REFUSALS.values(), ids=REFUSALS)
def test_a_refusal_comes_before_the_work_and_changes_nothing(case, monkeypatch, words, cause):
    monkeypatch.chdir(case)
    image = ball()[0]
    write_boxes("background.mrk.json", ball_boxes()[1:])
    write_boxes("far.mrk.json", [Box("ball", np.full(3, 500), np.full(3, 8))])
    write_volume("flat.nii", image.with_array(image.array * 0))
    write_volume("crop.nii", image.crop(np.s_[1:, :, :]))
    write_volume("sheared.nrrd", Volume(image.array, image.affine + np.diag([0.3, 0, 0], 1)))
    (case / "cut.nii.gz").write_bytes((case / "image.nii.gz").read_bytes()[:5000])
    (case / "out.nii").write_text("earlier", encoding="utf-8")
    before = contents(case)
    ran = levelseg("boxes", *words.split())
    assert ran.status in (1, 2)
    assert cause in ran.err
    assert "%" not in ran.err
    assert contents(case) == before
