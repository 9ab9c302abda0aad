import numpy as np
import pytest

from levelseg.errors import LevelSegError
from levelseg.io.images import read_volume
from levelseg.kernels.filters import gaussian
from levelseg.tumor.prepare import prepare
from levelseg.volume import Volume
from Testing.core.tumor.heads import head


def noise(sigma=0):
    return np.abs(gaussian(np.random.default_rng(0).normal(size=head().brain.shape), sigma))


def ball():
    return (np.linalg.norm(np.moveaxis(np.indices(head().brain.shape), 0, -1) - 47, axis=3) < 40) * (5 + noise())


@pytest.mark.parametrize("make", [noise, lambda: noise(3), ball, lambda: head().brain.array * (1 + noise())])
def test_what_is_not_a_head(make):
    with pytest.raises(LevelSegError, match="No brain was found in the T1 scan"):
        prepare({"t1": head().brain.with_array(make())})


def test_noise_beside_a_real_sequence_is_named():
    with pytest.raises(LevelSegError, match="No brain was found in the FLAIR scan"):
        prepare({"t1": head().scans["t1"], "flair": head().brain.with_array(noise())})


@pytest.mark.parametrize("value", [0.0, 7.0, np.nan])
def test_a_blank_scan(value):
    with pytest.raises(LevelSegError, match="T2 scan is blank"):
        prepare({"t2": Volume(np.full((20, 20, 20), value), np.diag([8.0, 8.0, 8.0, 1.0]))})


@pytest.mark.parametrize("where", [np.s_[10, 9, 9], np.s_[10], np.s_[4:9, 4:9, 4:9], np.s_[:10]])
def test_a_few_flat_voxels(where):
    array = np.zeros((20, 20, 20))
    array[where] = 1
    with pytest.raises(LevelSegError, match=r"blank|No brain"):
        prepare({"t2": Volume(array, np.diag([8.0, 8.0, 8.0, 1.0]))})


@pytest.mark.parametrize(
    ("shape", "spacing", "message"),
    [
        ((90, 90, 90), (0.002, 0.002, 0.002), "Check its voxel size"),
        ((90, 90, 90), (20, 20, 20), "Check its voxel size"),
        ((1, 90, 90), (5, 2, 2), "no slices are missing"),
        ((5, 90, 90), (30, 2, 2), "not the localiser"),
        ((90, 90, 90, 3), (2, 2, 2), "3 channels"),
    ],
)
def test_impossible_geometry(shape, spacing, message):
    with pytest.raises(LevelSegError, match=message):
        prepare({"t1": Volume(np.zeros(shape, np.uint8), np.diag([*spacing, 1.0]))})


@pytest.mark.parametrize("names", [(), ("dwi",)])
def test_unknown_sequences(names):
    with pytest.raises(LevelSegError, match="t1, t1c, t2, flair"):
        prepare(dict.fromkeys(names, head().scans["t1"]))


@pytest.mark.parametrize("second", ["t1c", "t2"])
def test_one_scan_given_twice_even_if_rescaled(second):
    scan = head().scans["t1"]
    with pytest.raises(LevelSegError, match="are the same image"):
        prepare({"t1": scan, second: scan.with_array((3 * scan.array).astype(np.int16))})


@pytest.mark.parametrize("names", [("t1", "t2"), ("t2", "flair"), ("t1", "flair"), ("t1", "t1c")])
def test_swapped_sequences(names):
    scans = head(lesion_mm=25).scans
    with pytest.raises(LevelSegError, match="seem to be swapped"):
        prepare({names[0]: scans[names[1]], names[1]: scans[names[0]]})


def test_a_lone_sequence_under_the_wrong_name():
    with pytest.raises(LevelSegError, match="given as T1 looks like a T2"):
        prepare({"t1": head().scans["t2"]})


@pytest.mark.parametrize("stripped", [False, True])
def test_different_heads(stripped):
    with pytest.raises(LevelSegError, match="different heads"):
        prepare({"t1": head(0, stripped).scans["t1"], "flair": head(1, stripped).scans["flair"]})


def test_a_mirrored_sequence():
    scans = head().scans
    with pytest.raises(LevelSegError, match="one is mirrored"):
        prepare({"t1": scans["t1"], "t2": scans["t2"].with_array(scans["t2"].array[..., ::-1])})


@pytest.mark.parametrize(
    "path",
    ["dicom/ct_gantry_tilt_uneven", *(f"boxes/{c}/image.nii.gz" for c in ("totalseg_mr", "sarcomamr_002", "acdc_001"))],
)
def test_real_scans_that_are_no_mri_of_a_head(scans, path):
    with pytest.raises(LevelSegError, match="No brain"):
        prepare({"t1": read_volume(scans / path)})
