import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from levelseg.box import MAX_BOXES, Box, check_boxes, role_of, segment_names
from levelseg.errors import LevelSegError
from levelseg.volume import Grid
from Testing.core.io.samples import oblique_volume, seeds

GRID = Grid((9, 9, 9), np.eye(4))


def covered(box, grid, share=1.0):
    mask = np.zeros(grid.shape, bool)
    window, inside = box.cover(grid, share)
    mask[window] = inside
    return mask


@pytest.mark.parametrize(
    ("role", "names"),
    [
        ("background", ["background", " Background_1", "BACKGROUND 2_1", "background3", "background_1 Copy"]),
        ("limit", ["limit", "Limit-4"]),
        ("object", ["limited", "background noise", "liver_1"]),
    ],
)
def test_roles(role, names):
    assert {role_of(name) for name in names} == {role}


def test_segments_come_in_order_of_first_use():
    assert segment_names([Box(name, [0] * 3, [1] * 3) for name in ("b", "limit", "a", "b")]) == ["b", "a"]


@given(seeds, st.sampled_from([0.5, 1.0]))
def test_a_turned_box_covers_the_voxels_whose_centres_it_holds(seed, share):
    random, grid = np.random.default_rng(seed), oblique_volume(seed, (12, 12, 12)).grid
    axes = Rotation.random(None, random).as_matrix()
    box = Box("a", grid.to_world(random.uniform(0, 11, 3)), random.uniform(8, 20, 3), axes)
    local = (grid.to_world(np.moveaxis(np.indices(grid.shape), 0, -1)) - box.center) @ axes
    beyond = (np.abs(local) - share * box.size / 2).max(axis=-1)
    assert (covered(box, grid, share) == (beyond < 0))[np.abs(beyond) > 0.02].all()


@given(seeds)
def test_a_box_made_from_a_window_covers_exactly_that(seed):
    grid, window = oblique_volume(seed).grid, np.s_[1:2, 0:4, 2:6]
    mask = covered(Box.from_window("a", grid, window), grid)
    assert mask[window].all() and mask.sum() == 16


@pytest.mark.parametrize("height", [4, 4.3, 4.5])
def test_a_flat_box_takes_one_slice_in_any_storage_order(height):
    box, flip = Box("a", [height, 4, 4], [0, 4, 4]), np.s_[::-1, ::-1, ::-1]
    assert covered(box, GRID).sum(axis=(1, 2)).max() == covered(box, GRID).sum() == 16
    np.testing.assert_array_equal(covered(box, GRID.crop(flip))[flip], covered(box, GRID))


def test_boxes_are_checked_against_the_image():
    inside = Box("a", [4] * 3, [2] * 3)
    check_boxes([inside, Box("limit", [4] * 3, [1e30] * 3)], GRID)
    for far in (-30, 30, 1e30):
        with pytest.raises(LevelSegError, match=r"Box 2 \('b'\) lies outside"):
            check_boxes([inside, Box("b", [far, 4, 4], [2] * 3)], GRID)
    with pytest.raises(LevelSegError, match="the limit is"):
        check_boxes([inside] * (MAX_BOXES + 1), GRID)
