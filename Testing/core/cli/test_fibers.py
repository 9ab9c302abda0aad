import json

import numpy as np
import pytest

from benchmarks.box_tasks import dice
from benchmarks.fiber_phantoms import touching
from levelseg import read_segmentation, read_volume, write_boxes, write_volume
from Testing.core.cli.commands import contents, levelseg, succeed

LAYOUT = ["--tensor-order", "upper", "--tensor-frame", "ras"]


@pytest.fixture
def phantom(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    phantom = touching()
    write_volume("tensors.nii.gz", phantom.tensors)
    write_volume("scalar.nii.gz", phantom.tensors.with_array(phantom.tensors.array[..., 0]))
    write_boxes("boxes.mrk.json", phantom.boxes)
    return phantom


def test_every_output(phantom, tmp_path):
    outputs = ["-o", "out.seg.nrrd", "--anisotropy", "fa.nii.gz", "--streamlines", "lines.vtk", "--report", "r.json"]
    ran = succeed("fibers", "tensors.nii.gz", "--boxes", "boxes.mrk.json", *LAYOUT, *outputs, "--report", "r.html")
    result = read_segmentation("out.seg.nrrd")
    assert [segment.name for segment in result.segments] == ["upper", "lower"]
    assert dice(result.labels.array == 2, phantom.bundles[1]) > 0.97
    assert "lower" in ran.out
    np.testing.assert_allclose(read_volume("fa.nii.gz").array, 0.799 * np.any(phantom.bundles, axis=0), atol=1e-3)
    record = json.loads((tmp_path / "r.json").read_text(encoding="utf-8"))
    assert record["settings"]["min_anisotropy"] == 0.1
    assert f"LINES {sum(record['details']['fibers'].values())} ".encode() in (tmp_path / "lines.vtk").read_bytes()


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["scalar.nii.gz"], "scalar image"),
        (["tensors.nii.gz"], "--tensor-order"),
        (["tensors.nii.gz", *LAYOUT, "--min-anisotropy", "0.9"], "anisotropic enough"),
        (["tensors.nii.gz", *LAYOUT, "--streamlines", "lines.trk"], ".vtk"),
        (["tensors.nii.gz", *LAYOUT, "--anisotropy", "tensors.nii.gz"], "replace an input"),
        (["tensors.nii.gz", "--bval", "missing.bval", "--bvec", "missing.bvec"], "missing.bval"),
    ],
)
def test_a_refusal_leaves_no_file(phantom, tmp_path, words, message):
    before = contents(tmp_path)
    ran = levelseg("fibers", *words, "--boxes", "boxes.mrk.json", "-o", "out.nii.gz")
    assert ran.status == 1
    assert message in ran.err
    assert contents(tmp_path) == before
