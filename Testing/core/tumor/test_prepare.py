import json
from dataclasses import replace

import numpy as np
import pytest
from scipy import ndimage

from levelseg.errors import Cancelled
from levelseg.io.images import read_volume
from levelseg.kernels.resample import resample, shrink
from levelseg.kernels.runtime import threads
from levelseg.tumor.prepare import prepare
from levelseg.tumor.preprocessing.linear import rotation
from levelseg.tumor.simulate import Degradation, degrade
from levelseg.volume import Volume, transform_points
from Testing.core.tumor.heads import dice, head, some

THICK = Degradation(pixel_mm=2)


def brain_dice(prepared, case):
    return dice(prepared.brain, prepared.from_input(case.brain).array > 0.5)


def alignment_error(prepared, case, name):
    points = case.brain.grid.to_world(np.argwhere(case.brain.array)[::500])
    return np.linalg.norm(transform_points(prepared.transforms[name] - case.motions[name], points), axis=1).mean()


@pytest.fixture(scope="module")
def raw():
    return degrade(head(), replace(THICK, slice_mm=7, turn_degrees=30, shift_mm=300), np.random.default_rng(0))


@pytest.fixture(scope="module")
def prepared(raw):
    return prepare(raw.scans, originals=True)


@pytest.fixture(scope="module")
def plain_t1():
    return prepare({"t1": head().scans["t1"]})


def test_a_turned_and_distant_head_with_thick_slices_is_aligned_and_stripped(raw, prepared):
    assert prepared.reference == "t1c"
    assert brain_dice(prepared, raw) > 0.96
    assert max(alignment_error(prepared, raw, name) for name in raw.scans) < 1.5
    np.testing.assert_allclose(prepared.grid.spacing, 1)
    assert prepared.doubts == ()
    assert not json.loads(json.dumps(prepared.details))["sequences"]["t2"]["already_stripped"]


def test_white_matter_lies_at_one_and_the_rest_of_the_head_at_zero(prepared):
    white = resample(prepared.atlas.wm, prepared.grid).array > 0.9
    for name, array in prepared.sequences.items():
        assert np.median(array[white]) == pytest.approx(1, abs=0.05)
        assert not array[~prepared.coverage[name]].any()


def test_the_bias_field_goes_and_the_lesion_keeps_its_contrast(raw, prepared):
    lesion = prepared.from_input(raw.labels).array > 0.99
    white = (resample(prepared.atlas.wm, prepared.grid).array > 0.95) & ~lesion
    spread = [
        np.ptp(np.percentile(arrays["t1"][white], [25, 75])) for arrays in (prepared.sequences, prepared.originals)
    ]
    assert spread[0] < 0.65 * spread[1]
    assert np.median(prepared.sequences["flair"][lesion]) == pytest.approx(1.1 / 0.56, rel=0.1)


def test_templates_take_the_patients_intensities(prepared):
    brain = prepared.atlas.depth.array > 4
    for name, template in prepared.templates.items():
        original = shrink(Volume(prepared.originals[name], prepared.grid.affine), 2)
        assert original.grid.matches(template.grid)
        assert abs(np.median((original.array - template.array)[brain])) < 0.03
        assert np.corrcoef(original.array[brain], template.array[brain])[0, 1] > 0.2


def test_the_mirror_swaps_the_hemispheres(raw, prepared):
    truth = raw.brain.affine @ np.linalg.inv(head().brain.affine)
    right, left = transform_points(truth, [[40, 30, 10], [-40, 30, 10]])
    assert np.linalg.norm(transform_points(prepared.mirror, right) - left) < 4


def test_results_go_back_to_each_input(raw, prepared):
    lesion, grid = prepared.from_input(raw.labels), raw.scans["t2"].grid
    expected = resample(raw.labels, grid, transform=np.linalg.inv(raw.motions["t2"])).array > 0.5
    assert dice(prepared.to_input(lesion, grid, "t2").array > 0.5, expected) > 0.9


def test_its_own_output_is_recognised_and_not_interpolated(prepared):
    volumes = prepared.volumes()
    assert set(volumes) > {"t1", "flair", "brain_mask", "atlas_t1", "atlas_wm"}
    again = prepare({name: volumes[name] for name in ("t1", "t2")}, originals=True)
    assert all(found["already_stripped"] and not found["moved"] for found in again.details["sequences"].values())
    assert dice(again.brain, again.from_input(volumes["brain_mask"], nearest=True).array > 0) > 0.995
    before = again.from_input(volumes["t2"], nearest=True).array
    assert np.std((again.originals["t2"] / np.maximum(before, 0.1))[before > 0.5]) < 1e-4


def test_axis_order_and_threads_change_nothing(raw):
    scans = {name: raw.scans[name] for name in ("t1c", "flair")}
    turned = {
        name: Volume(scan.array.transpose(2, 0, 1), scan.affine[:, [2, 0, 1, 3]]).crop(np.s_[::-1, :, ::-1])
        for name, scan in scans.items()
    }
    with threads(1):
        first = prepare(scans)
    with threads(3):
        second = prepare(turned)
    assert first.grid.matches(second.grid)
    np.testing.assert_array_equal(first.brain, second.brain)
    np.testing.assert_allclose(first.sequences["flair"], second.sequences["flair"], atol=1e-5)


@pytest.mark.parametrize("name", ["t2", "flair"])
def test_one_sequence_is_enough(name):
    case = degrade(some(head(), name), THICK, np.random.default_rng(1))
    assert brain_dice(prepare(case.scans), case) > 0.95


@pytest.mark.parametrize("stripped", [False, True])
@pytest.mark.parametrize("angles", [(0, 0, 90), (0, 0, 180), (-90, 0, 0)])
def test_a_head_may_lie_any_way_round(stripped, angles):
    scan, turn = head(stripped=stripped).scans["t1"], rotation(*angles)
    found = prepare({"t1": Volume(scan.array, turn @ scan.affine)}).from_atlas
    np.testing.assert_allclose(found[:3, :3], turn[:3, :3], atol=0.08)


def test_a_neck_and_shoulders_do_not_mislead(plain_t1):
    scan = head().scans["t1"]
    body = np.concatenate([np.repeat(scan.array[1:2], 40, axis=0), np.full((30, *scan.shape[1:]), 500.0)][::-1])
    affine = scan.affine.copy()
    affine[:, 3] -= len(body) * affine[:, 0]
    found = prepare({"t1": Volume(np.concatenate([body, scan.array]), affine)})
    assert dice(found.brain, found.from_input(Volume(plain_t1.brain, plain_t1.grid.affine)).array > 0.5) > 0.98


def test_a_large_tumour_stays_within_the_brain():
    case = degrade(some(head(lesion_mm=35), "t1c", "flair"), THICK, np.random.default_rng(2))
    found = prepare(case.scans)
    assert brain_dice(found, case) > 0.95
    assert found.brain[found.from_input(case.labels).array > 0.5].mean() > 0.98


@pytest.mark.parametrize("padded", [False, True])
def test_a_sequence_may_miss_a_third_of_the_brain(padded):
    case = head(stripped=padded)
    flair = case.scans["flair"]
    flair = (
        flair.with_array(flair.array * (np.arange(94) < 52)[:, None, None]) if padded else flair.crop(np.s_[:52, :, :])
    )
    found = prepare({"t1": case.scans["t1"], "flair": flair})
    assert brain_dice(found, case) > 0.96
    assert 0.6 < found.coverage["flair"].sum() / found.brain.sum() < 0.8
    assert "FLAIR scan shows only" in found.doubts[0]
    np.testing.assert_allclose(prepare({"flair": flair}).from_atlas[:3, :3], np.eye(3), atol=0.1)


def test_sequences_may_differ_in_origin_and_in_having_a_skull():
    t2, away = head(stripped=True).scans["t2"], rotation(10, 0, 15)
    away[:3, 3] = (200, -150, 90)
    found = prepare({"t1": head().scans["t1"], "t2": Volume(t2.array, away @ t2.affine)})
    np.testing.assert_allclose(found.transforms["t2"], away, atol=0.7)
    assert brain_dice(found, head()) > 0.97


def with_gaps(array):
    array = array.copy()
    array.flat[::997], array.flat[5::1009] = np.nan, np.inf
    return array


@pytest.mark.parametrize("change", [lambda a: a * 1e-60, lambda a: a * 1e50, lambda a: a - 2000, with_gaps])
def test_scale_offset_and_missing_voxels_change_little(plain_t1, change):
    scan = head().scans["t1"]
    found = prepare({"t1": scan.with_array(change(scan.array.astype(float)))})
    expected = found.from_input(Volume(plain_t1.sequences["t1"], plain_t1.grid.affine)).array
    assert np.abs(found.sequences["t1"] - expected).mean() < 0.005


@pytest.mark.parametrize("background", ["nan", "standardised", "noise"])
def test_other_ways_of_stripping_are_understood(background):
    case = head(stripped=True)
    array, brain = case.scans["t1"].array, case.brain.array
    if background == "standardised":
        array = (array - array[brain].mean()) / array[brain].std()
    outside = {"nan": np.nan, "standardised": 0, "noise": np.random.default_rng(0).uniform(0, 20, array.shape)}
    found = prepare({"t1": case.brain.with_array(np.where(brain, array, outside[background]))})
    assert brain_dice(found, case) > 0.95


def test_a_slab_of_a_head_with_masked_air_still_loses_its_skull():
    scan, small = head().scans["t1"], np.diag([0.88, 0.88, 0.88, 1.0])
    within = ndimage.binary_dilation(head().brain.array, iterations=9)
    found = prepare({"t1": Volume(scan.array * within, small @ scan.affine).crop(np.s_[25:, :, :])})
    assert not found.details["sequences"]["t1"]["already_stripped"]
    np.testing.assert_allclose(found.from_atlas[:3, :3], small[:3, :3], atol=0.05)


def test_steps_between_slices_are_removed():
    how = replace(THICK, bias=0, slice_gain=0, noise=0)
    scan = degrade(some(head(), "t1"), how, np.random.default_rng(0)).scans["t1"]
    striped = scan.with_array(scan.array * np.resize([0.9, 1.1], len(scan.array))[:, None, None])
    even, found = prepare({"t1": scan}), prepare({"t1": striped}, originals=True)
    expected = found.from_input(Volume(even.sequences["t1"], even.grid.affine)).array
    errors = [np.median(np.abs(a["t1"] - expected)[found.brain]) for a in (found.sequences, found.originals)]
    assert errors[0] < 0.3 * errors[1]


def test_progress_rises_and_can_cancel():
    fractions = []
    prepare(some(head(), "t1", "t2").scans, lambda step: fractions.append(step.fraction))
    assert fractions == sorted(fractions)
    assert len(fractions) > 30
    assert fractions[-1] == 1

    def cancel(step):
        if step.fraction > 0.2:
            raise Cancelled

    with pytest.raises(Cancelled):
        prepare(head().scans, cancel)


@pytest.mark.parametrize(
    ("folder", "mask"), [("TCGA-FG-6692", "t1c_brainmask"), ("colin27", "t1_brain"), ("mrtrix_sub01", "brainmask")]
)
def test_real_brain_masks_agree(scans, folder, mask):
    paths = {name: scans / "heads" / folder / f"{name}.nii.gz" for name in ("t1", "t1c", "t2", "flair", mask)}
    expected = read_volume(paths.pop(mask))
    found = prepare({name: read_volume(path) for name, path in paths.items() if path.exists()})
    brain = found.to_input(Volume(found.brain, found.grid.affine), expected.grid).array > 0.5
    assert dice(brain, expected.array > 0) >= 0.95
