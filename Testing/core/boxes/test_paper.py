import numpy as np
import pytest

from benchmarks.liu_yu_claims import (
    PaperTask,
    geodesic_contour,
    hemisphere_shares,
    one_box_task,
    read_task,
    texture_task,
)
from levelseg.box import Box
from levelseg.boxes.paper import MAX_VALUES
from levelseg.boxes.session import segment_boxes
from levelseg.errors import LevelSegError
from levelseg.settings.boxes import BoxSettings
from levelseg.volume import Volume


def two_balls(change=lambda voxels: voxels, more_boxes=()):
    """Two alike and apart, with one box in the first and none in the background."""
    z, y, x = np.indices((25, 27, 51))
    truth = (z - 12) ** 2 + (y - 13) ** 2 + (abs(x - 25) - 13) ** 2 < 9**2
    voxels = 100.0 * truth + np.random.default_rng(0).normal(0, 8, truth.shape)
    image = Volume(change(voxels), np.eye(4))
    windows = [("ball", np.s_[7:17, 8:18, 7:17]), *more_boxes]
    return PaperTask(image, [Box.from_window(name, image.grid, window) for name, window in windows], truth)


def found(task, passes=1):
    return task.run(passes).labels.array > 0


def total_energies(task):
    return [energy.classifier + energy.edge for energy in task.run().energies]


def test_one_box_finds_tissue_that_a_classical_level_set_cannot_reach():
    task = two_balls()
    assert task.dice(found(task, passes=3)) > 0.95
    classical = geodesic_contour(task, 2, 100)
    assert classical[..., :25][task.truth[..., :25]].mean() > 0.6
    assert not classical[..., 25:].any()


def test_texture_separates_regions_of_equal_mean_and_the_energy_falls():
    task = texture_task()
    assert task.image.array[task.truth].mean() == pytest.approx(task.image.array[~task.truth].mean())
    assert task.dice(found(task)) > 0.93
    first, second, third = total_energies(task)
    assert max(second, third) < 0.95 * first


def test_without_a_background_box_far_voxels_stand_in_where_intensity_cannot():
    task = texture_task()
    alone = PaperTask(task.image, task.boxes[:1], task.truth)
    assert alone.dice(found(alone)) > 0.8


def spoiled(voxels):
    voxels[0, 0, :3] = np.nan, -np.inf, np.inf
    voxels[-1, -1, -1] = 1e30
    return voxels


@pytest.mark.parametrize(
    "change",
    [
        spoiled,
        lambda voxels: voxels * 1e-9 + 1e-6,
        lambda voxels: (voxels * 400 - 15000).astype(np.int16),
        lambda voxels: voxels > 50,
        lambda voxels: np.stack([0 * voxels, voxels, -voxels], axis=3),
        lambda voxels: np.stack([voxels, np.nan * voxels], axis=3),
    ],
    ids=["wild voxels", "tiny units", "full int16", "binary", "colour", "a missing channel"],
)
def test_any_kind_of_voxel_gives_the_same_balls(change):
    task = two_balls(change)
    assert task.dice(found(task)) > 0.95


def test_one_slice_works():
    task = two_balls()
    image = task.image.crop(np.s_[12:13, :, :])
    flat = PaperTask(image, [Box.from_window("ball", image.grid, np.s_[:, 7:19, 6:18])], task.truth[12:13])
    assert flat.dice(found(flat, passes=2)) > 0.9


def test_a_limit_cuts_the_result_without_teaching_that_what_it_cuts_is_background():
    task = two_balls(more_boxes=[("limit", np.s_[:, :, :38])])
    mask = found(task, passes=2)
    assert not mask[..., 38:].any()
    assert mask[..., 25:38][task.truth[..., 25:38]].mean() > 0.9


def test_an_image_past_the_limit_is_refused():
    image = Volume(np.broadcast_to(np.arange(1024, dtype=np.int16), (MAX_VALUES // 2**19 + 1, 512, 1024)), np.eye(4))
    with pytest.raises(LevelSegError, match="Draw a limit box"):
        segment_boxes(image, [Box.from_window("a", image.grid, np.s_[:4, :4, :4])], None, BoxSettings(preset="paper"))


def test_one_box_finds_white_matter_in_both_hemispheres(scans):
    task = one_box_task(scans)
    mask = found(task, passes=3)
    assert min(hemisphere_shares(task, mask)) > 0.5
    assert task.dice(mask) > 0.65


def test_the_energy_falls_with_each_pass_on_a_real_scan(scans):
    first, second, third = total_energies(read_task(scans / "boxes" / "brain_t1", "white_matter"))
    assert first > second > third
