"""The commands on DICOM: choosing a series, DICOM SEG, and keeping the patient's identity out of everything else."""

import re

import numpy as np
import pydicom
import pytest

from levelseg import Box, read_segmentation, read_volume, write_boxes
from levelseg.runs.tumor import Scans
from Testing.core.batch.cohorts import summary
from Testing.core.cli.commands import ball_boxes, levelseg, succeed
from Testing.core.io.scanner import make_slices, pixel_positions, save

IDENTITY = "Jane|Doe|ID4711|1970-?02-?03|2024-?05-?06"
CENTRE_LPS = np.array([8.0, -4.0, 15.0])


@pytest.fixture
def study(tmp_path):
    """Two series, of which the second shows a ball."""
    slices = make_slices(range(0, 32, 2), SeriesNumber=2)
    for dataset in slices:
        inside = np.linalg.norm(pixel_positions(dataset) - CENTRE_LPS, axis=-1) < 9
        dataset.PixelData = (
            (np.random.default_rng(0).normal(100, 5, inside.shape) + 100 * inside).astype("<u2").tobytes()
        )
    save(tmp_path / "study", make_slices(SeriesNumber=1) + slices)
    boxes = [Box(box.name, 0.85 * box.center + CENTRE_LPS * [-1, -1, 1], box.size) for box in ball_boxes()]
    write_boxes(tmp_path / "boxes.mrk.json", boxes)
    return tmp_path / "study"


def test_a_chosen_series_gives_dicom_seg_and_nameless_reports(study, tmp_path):
    out, reports = tmp_path / "out.dcm", [tmp_path / "r.json", tmp_path / "r.html"]
    words = ["boxes", study, "--boxes", tmp_path / "boxes.mrk.json", "-o", out]
    asked = levelseg(*words)
    assert asked.status == 1
    assert re.search(r"--series N:\n  1: .*\n  2: ", asked.err)

    ran = succeed(*words, "--series", 2, "--report", reports[0], "--report", reports[1])
    written = pydicom.dcmread(out)
    assert (written.Modality, written.PatientID) == ("SEG", "ID4711")
    grid = read_volume(study, series=2).grid
    assert read_segmentation(out, grid).volumes_ml() == {"ball": pytest.approx(4 / 3 * np.pi * 0.9**3, rel=0.15)}
    texts = [
        asked.err,
        ran.out,
        ran.err,
        *(re.sub('"data:[^"]*"', "", path.read_text(encoding="utf-8")) for path in reports),
    ]
    assert not re.findall(IDENTITY, "".join(texts))


def test_a_result_kept_among_the_slices_can_be_replaced_but_no_slice(study, tmp_path):
    words = ["boxes", study, "--boxes", tmp_path / "boxes.mrk.json", "--series", 2, "-o", study / "out.nii"]
    first = next(study.iterdir()).rename(study / "slice.json")
    (study / "out.nii").write_text("earlier", encoding="utf-8")
    assert "replace an input" in levelseg(*words, "--report", first).err
    succeed(*words)
    assert read_volume(study / "out.nii").array.any()


def test_a_batch_takes_the_series_from_a_file_in_the_case(study, tmp_path):
    (tmp_path / "boxes.mrk.json").rename(study / "boxes.mrk.json")
    words = ["batch", "boxes", study, "-o", tmp_path / "out"]
    assert "levelseg-series.txt: image=N" in levelseg(*words).err
    (study / "levelseg-series.txt").write_text("\ufeffImage=2\r\n", encoding="utf-8")
    succeed(*words)
    assert float(summary(tmp_path / "out")["study"]["total_ml"]) == pytest.approx(4 / 3 * np.pi * 0.9**3, rel=0.15)


def test_a_scan_given_by_name_settles_a_study_that_has_two_of_it(tmp_path):
    t1, t2 = ({"SeriesDescription": name} for name in ("T1", "T2"))
    save(tmp_path / "study", make_slices(**t1) + make_slices(**t1) + make_slices(**t2))
    scans = Scans(tmp_path / "study", {"t1": save(tmp_path / "own", make_slices())})
    assert {name: scan.folder.name for name, scan in scans.case.scans.items()} == {"t1": "own", "t2": "study"}


def test_an_unclear_study_is_listed_and_a_choice_is_shown(study, tmp_path):
    asked = levelseg("tumor", study, "-o", tmp_path / "out.nii")
    assert asked.status == 1
    assert "--series t1=N" in asked.err
    chosen = levelseg("tumor", study, "--series", "t2=1", "flair=2", "-o", tmp_path / "out.nii")
    assert re.match("t2 is series 1: .*\nflair is series 2: ", chosen.out)
    assert chosen.status == 1, "A ball is no head."
    assert not re.findall(IDENTITY, asked.err + chosen.out + chosen.err)
