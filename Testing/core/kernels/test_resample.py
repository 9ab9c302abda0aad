import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage
from scipy.spatial.transform import Rotation

from levelseg.kernels.resample import resample, shrink
from levelseg.kernels.runtime import threads
from levelseg.volume import Grid, Volume

seeds = st.integers(0, 10_000)


def oblique(random, degrees=20):
    affine = np.eye(4)
    turn = Rotation.from_rotvec(random.uniform(-degrees, degrees, 3), degrees=True).as_matrix()
    affine[:3, :3] = turn * random.uniform(0.7, 1.5, 3)
    affine[:3, 3] = random.uniform(-2, 2, 3)
    return affine


def twin(volume, grid, order, transform, shifts, fill):
    world = grid.to_world(np.moveaxis(np.indices(grid.shape), 0, -1)) + shifts
    indices = volume.grid.to_index(world @ transform[:3, :3].T + transform[:3, 3])
    values = ndimage.map_coordinates(volume.array, np.moveaxis(indices, -1, 0), order=order, mode="nearest")
    inside = ((indices >= -0.5) & (indices <= np.array(volume.shape) - 0.5)).all(axis=-1)
    return values if fill is None else np.where(inside, values, fill)


@given(seeds, st.booleans(), st.sampled_from([0, 20]), st.booleans(), st.sampled_from([None, 0.0, -3.0]))
def test_matches_its_twin(seed, nearest, degrees, displaced, fill):
    random = np.random.default_rng(seed)
    volume = Volume(random.random(random.integers(1, 8, 3)), oblique(random, degrees))
    grid, transform = Grid((5, 6, 7), oblique(random, degrees)), oblique(random, degrees)
    shifts = random.normal(size=(*grid.shape, 3)) * displaced
    displacement = Volume(shifts, grid.affine) if displaced else None
    moved = resample(
        volume, grid, nearest=nearest, transform=transform, displacement=displacement, fill=fill, antialias=False
    )
    assert moved.grid.matches(grid)
    np.testing.assert_allclose(moved.array, twin(volume, grid, int(not nearest), transform, shifts, fill), atol=1e-4)


@pytest.mark.parametrize("dtype", [bool, np.uint8, np.int16, np.int32, np.float64])
def test_nearest_keeps_values_and_their_type(dtype):
    volume = Volume(np.arange(-30, 30).reshape(3, 4, 5).astype(dtype), np.diag([1.0, 2.0, -3.0, 1.0]))
    standard = volume.standard()
    moved = resample(volume, standard.grid, nearest=True).array
    assert moved.dtype == dtype
    np.testing.assert_array_equal(moved, standard.array)


def test_a_crop_is_copied_exactly_despite_rounded_headers():
    random = np.random.default_rng(0)
    volume = Volume(random.random((6, 7, 8), np.float32), oblique(random))
    part = volume.crop((slice(1, 5), slice(None, None, -1), slice(2, 8)))
    rounded = Grid(part.shape, part.affine.astype(np.float32).astype(float))
    np.testing.assert_array_equal(resample(volume, rounded).array, part.array)


def test_shrinking_averages_stripes_instead_of_picking_them():
    stripes = Volume(np.indices((12, 12, 12))[2] % 3 == 1, np.eye(4))
    grid = stripes.grid.resized((4, 4, 4))
    np.testing.assert_allclose(resample(stripes, grid).array, 1 / 3, atol=1e-6)
    np.testing.assert_allclose(resample(stripes, grid, antialias=False).array, 1)


@given(seeds)
def test_shrink_matches_its_twin(seed):
    random = np.random.default_rng(seed)
    volume, factors = Volume(random.random((5, 7, 8, 2)), oblique(random)), random.integers(2, 5, 3)
    small = shrink(volume, factors)
    for index in np.ndindex(small.shape):
        block = tuple(slice(i * f, (i + 1) * f) for i, f in zip(index, factors, strict=True))
        np.testing.assert_allclose(small.array[index], volume.array[block].mean(axis=(0, 1, 2)), rtol=1e-5)
    np.testing.assert_allclose(small.grid.to_world([0, 0, 0]), volume.grid.to_world((factors - 1) / 2))


def test_channels_and_threads_change_nothing():
    random = np.random.default_rng(1)
    volume, grid = Volume(random.random((9, 8, 7, 3)), oblique(random)), Grid((9, 9, 9), oblique(random))
    with threads(3):
        together = resample(volume, grid).array
    with threads(1):
        np.testing.assert_array_equal(together[..., 1], resample(volume.with_array(volume.array[..., 1]), grid).array)
