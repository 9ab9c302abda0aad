import pytest

from benchmarks.box_tasks import dice
from benchmarks.fiber_phantoms import positions
from benchmarks.fibers import BRAINS, against_dipy, brain, in_turned_frame, neighbours, redrawn
from levelseg import FiberSession, read_tensors, segment_fibers
from levelseg.kernels.resample import resample


@pytest.mark.parametrize("name", BRAINS)
def test_the_callosum_reaches_both_hemispheres_without_its_neighbours(scans, name):
    tensors, boxes = brain(scans / "dti" / name)
    session = FiberSession(tensors)
    mask = session.segment(boxes).labels.array > 0
    across = positions(tensors.grid)[0][mask] - boxes[0].center[0]
    assert min((across < -15).mean(), (across > 15).mean()) > 0.1
    taken = {neighbour: mask[near].mean() for neighbour, near in neighbours(tensors, boxes).items()}
    assert taken["cingulum"] < 0.05
    assert taken["corticospinal"] < 0.005
    for how, drawn in redrawn(boxes).items():
        assert dice(mask, session.segment(drawn).labels.array > 0) > 0.95, how


def test_one_brain_agrees_across_slice_angles_frames_and_fits(scans):
    folder = scans / "dti" / "prisma_ortho"
    tensors, boxes = brain(folder)

    def callosum(volume):
        return resample(segment_fibers(volume, boxes).labels, tensors.grid, nearest=True).array > 0

    expected = callosum(tensors)
    assert dice(expected, callosum(brain(scans / "dti" / "prisma_2axis")[0])) >= 0.75
    assert dice(expected, callosum(in_turned_frame(folder / "tensor.nrrd"))) >= 0.99
    assert dice(expected, callosum(read_tensors(folder / "dwi.nii.gz"))) >= 0.85


def test_anisotropy_and_directions_agree_with_dipy(scans):
    for agreement in against_dipy(scans / "dti"):
        assert agreement.positive_share > 0.98
        assert agreement.anisotropy < 1e-5
        assert agreement.degrees < 0.01
