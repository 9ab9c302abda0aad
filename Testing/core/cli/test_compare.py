import json

import numpy as np
import pytest

from levelseg import Segment, Volume, write_segmentation, write_volume
from levelseg.result import Segmentation
from Testing.core.cli.commands import levelseg, succeed


def compare(tmp_path, result, reference, *options):
    for name, array in (("a.nii", result), ("b.nrrd", reference)):
        write_volume(tmp_path / name, Volume(array, np.diag([2.0, 1, 1, 1])))
    ran = succeed("compare", tmp_path / "a.nii", tmp_path / "b.nrrd", "--report", tmp_path / "r.json", *options)
    return ran.out, {
        row["name"]: row for row in json.loads((tmp_path / "r.json").read_text(encoding="utf-8"))["scores"]
    }


def slabs(*labels):
    """Each label fills 0.2 mL."""
    return np.broadcast_to(np.array(labels, np.uint8)[:, None, None], (len(labels), 10, 10))


def test_scores_are_per_label_and_in_millimetres(tmp_path):
    out, rows = compare(tmp_path, slabs(0, 1, 1, 1, 0, 2), slabs(0, 0, 1, 1, 0, 0))
    assert rows["Label 1"]["dice"] == pytest.approx(0.8)
    assert rows["Label 1"]["hausdorff_mm"] == pytest.approx(2)
    assert out.splitlines()[1].split()[2:5] == ["0.800", "0.667", "2.00"]
    assert out.splitlines()[2].split()[2:] == ["0.000", "0.000", "-", "-", "-", "0.20", "0.00"]


def test_tumour_regions_are_nested_and_4_is_enhancing(tmp_path):
    _, rows = compare(tmp_path, slabs(2, 2, 3, 1, 1), slabs(2, 4, 4, 1, 0), "--tumor")
    dice = {name: row["dice"] for name, row in rows.items()}
    assert dice == pytest.approx({"Whole tumour": 8 / 9, "Tumour core": 2 / 3, "Enhancing tumour": 2 / 3})


def test_a_plain_mask_scores_only_the_whole_tumour(tmp_path):
    _, rows = compare(tmp_path, slabs(2, 3, 1), slabs(1, 1, 1), "--tumor")
    assert {name: row["dice"] for name, row in rows.items()} == {"Whole tumour": 1}


def test_tumour_parts_count_by_name_before_value(tmp_path):
    names = ("Edema", "Enhancing", "Necrotic core")
    parts = tuple(Segment(label, name, (1, 0, 0)) for label, name in enumerate(names, 1))
    write_segmentation(tmp_path / "drawn.seg.nrrd", Segmentation(Volume(slabs(1, 1, 2, 3), np.eye(4)), parts))
    write_volume(tmp_path / "found.nii", Volume(slabs(2, 2, 3, 1), np.eye(4)))
    ran = succeed("compare", tmp_path / "found.nii", tmp_path / "drawn.seg.nrrd", "--tumor")
    assert [line.split()[2] for line in ran.out.splitlines()[1:]] == ["1.000"] * 3


def test_values_that_are_no_tumour_parts_score_only_the_whole(tmp_path):
    assert list(compare(tmp_path, slabs(2, 3, 1), slabs(10, 20, 20), "--tumor")[1]) == ["Whole tumour"]


def test_a_missing_file_is_named(tmp_path):
    ran = levelseg("compare", tmp_path / "a.nii", tmp_path / "b.nii")
    assert ran.status == 1
    assert "a.nii" in ran.err
