from itertools import permutations, product

import numpy as np
import pytest
from hypothesis import given

from levelseg.errors import LevelSegError
from levelseg.result import Segment, Segmentation
from levelseg.volume import Grid, Volume, bounds
from Testing.core.io.samples import assert_same, oblique_volume, seeds


def places(volume):
    """Where each numbered voxel lies."""
    return {int(volume.array[index]): (volume.affine @ [*index, 1])[:3] for index in np.ndindex(volume.shape)}


def assert_in_place(part, whole):
    expected = places(whole)
    for number, place in places(part).items():
        np.testing.assert_allclose(place, expected[number], atol=1e-9)


@given(seeds)
def test_world_and_index_are_inverses(seed):
    volume = oblique_volume(seed)
    indices = np.array(list(np.ndindex(volume.shape)))
    np.testing.assert_allclose(volume.grid.to_world(indices), list(places(volume).values()), atol=1e-9)
    np.testing.assert_allclose(volume.grid.to_index(volume.grid.to_world(indices)), indices, atol=1e-9)
    np.testing.assert_allclose(volume.grid.ijk_to_ras @ [3, 2, 1, 1], volume.affine @ [1, 2, 3, 1])
    assert_same(Volume.from_ijk_to_ras(volume.array, volume.grid.ijk_to_ras), volume, 0)


@pytest.mark.parametrize("window", [np.s_[1:3, :, 2:], np.s_[::-1, 3:0:-2, ::4], np.s_[-2:, :99, 5:6]])
def test_cropping_moves_no_voxel(window):
    volume = oblique_volume()
    assert volume.grid.crop(window).shape == volume.array[window].shape
    assert_in_place(volume.crop(window), volume)


def test_resizing_keeps_the_outer_corners():
    grid = oblique_volume().grid
    resized = grid.resized((7, 2, 6))
    for corner in product((0, 1), repeat=3):
        ours, theirs = (g.to_world(np.multiply(corner, g.shape) - 0.5) for g in (resized, grid))
        np.testing.assert_allclose(ours, theirs)


@pytest.mark.parametrize("seed", range(3))
def test_all_48_storage_orders_have_one_standard_view(seed):
    volume = oblique_volume(seed)
    assert_in_place(volume.standard(), volume)
    for order, steps in product(permutations(range(3)), product((1, -1), repeat=3)):
        turned = Volume(volume.array.transpose(order), volume.affine[:, [*order, 3]])
        standard = turned.crop(tuple(slice(None, None, step) for step in steps)).standard()
        assert_same(standard, volume.standard(), 1e-9)
        assert np.shares_memory(standard.array, volume.array)


def test_the_standard_view_runs_superior_posterior_left():
    standard = Volume(np.zeros((2, 3, 4, 5)), np.eye(4)).standard()
    assert standard.array.shape == (4, 3, 2, 5)
    assert standard.affine[:3, :3].T.tolist() == [[0, 0, 1], [0, -1, 0], [-1, 0, 0]]


def test_grids_match_to_a_hundredth_of_a_voxel():
    grid = Grid((10, 10, 10), np.eye(4))
    assert grid.matches(Grid(grid.shape, np.diag([1.0005, 1, 1, 1])))
    assert not grid.matches(Grid(grid.shape, np.diag([1.002, 1, 1, 1])))
    assert not grid.matches(Grid((10, 10, 9), np.eye(4)))


def test_bounds():
    mask = np.zeros((5, 6, 7), bool)
    assert bounds(mask) is None
    mask[1, 4, 2] = mask[2, 2, 6] = True
    assert bounds(mask) == np.s_[1:3, 2:5, 2:7]
    assert bounds(mask, (2, 0, 1)) == np.s_[0:5, 2:5, 1:7]


def test_volumes_in_millilitres():
    labels = Volume(np.arange(8).reshape(2, 2, 2) // 5, np.diag([-10, 5, 4, 1]))
    segments = Segment(1, "a", (0, 0, 0)), Segment(2, "b", (0, 0, 0))
    assert Segmentation(labels, segments).volumes_ml() == pytest.approx({"a": 0.6, "b": 0})


@pytest.mark.parametrize(
    ("array", "affine", "message"),
    [
        (np.zeros((2, 2)), np.eye(4), "three axes"),
        (np.zeros((2, 0, 2)), np.eye(4), "three axes"),
        (np.broadcast_to(np.uint8(0), (2048, 2048, 513)), np.eye(4), "limit"),
        (np.zeros((2, 2, 2), complex), np.eye(4), "real numbers"),
        (np.zeros((2, 2, 2)), np.diag([1, 0, 1, 1]), "invertible"),
        (np.zeros((2, 2, 2)), np.diag([1, np.nan, 1, 1]), "invertible"),
    ],
)
def test_refusals(array, affine, message):
    with pytest.raises(LevelSegError, match=message):
        Volume(array, affine)
