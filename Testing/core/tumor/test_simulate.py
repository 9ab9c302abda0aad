import numpy as np
import pytest

from levelseg.kernels.resample import resample
from levelseg.tumor.prepare import prepare
from levelseg.tumor.simulate import Case, Degradation, Skull, degrade, transplant
from Testing.core.tumor.heads import dice, head, some


def test_labels_follow_the_lesion_through_turns_and_motion():
    how = Degradation(pixel_mm=2, motion_degrees=10, motion_mm=10, turn_degrees=25, shift_mm=100, bias=0, noise=0)
    case = degrade(some(head(stripped=True), "t1c", "flair"), how, np.random.default_rng(0))
    flair = case.scans["flair"]
    assert flair.spacing == pytest.approx([6, 2, 2], rel=0.02)
    assert np.array_equal(case.motions["t1c"].round(9), np.eye(4))
    lesion = resample(case.labels, flair.grid, transform=np.linalg.inv(case.motions["flair"])).array > 0.5
    assert dice(flair.array > 780, lesion) > 0.85
    assert (flair.array == 0).mean() > 0.7


def test_a_transplant_keeps_the_brain_and_adds_a_head():
    patient = some(head(1, stripped=True), "t1", "t2")
    case = transplant(Case.from_stripped(patient.scans, patient.labels), Skull.of(some(head(), "t1").scans))
    assert case.labels.array.sum() == patient.labels.array.sum()
    lesion, t2 = case.labels.array > 0, case.scans["t2"]
    np.testing.assert_allclose(t2.array[lesion], resample(patient.scans["t2"], t2.grid).array[lesion], rtol=1e-4)
    prepared = prepare(case.scans)
    assert not prepared.details["sequences"]["t2"]["already_stripped"]
    assert dice(prepared.brain, prepared.from_input(case.brain).array > 0.5) > 0.95
