import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

from levelseg.kernels.registration import affine_derivatives, information, pool_forces, sample, weighted_products
from levelseg.volume import Volume

seeds = st.integers(0, 10_000)


@given(seeds)
def test_sample_matches_its_twin(seed):
    random = np.random.default_rng(seed)
    image = Volume(random.random(random.integers(1, 7, 3)), np.diag([2.0, 1.0, 1.5, 1.0]))
    transform = np.eye(4) + np.vstack([random.normal(0, 0.1, (3, 4)), np.zeros(4)])
    points = random.uniform(-2, 8, (200, 3)).astype(np.float32)

    def twin(points):
        indices = image.grid.to_index(points @ transform[:3, :3].T + transform[:3, 3])
        inside = ((indices >= -0.5) & (indices <= np.array(image.shape) - 0.5)).all(axis=1)
        return np.where(inside, ndimage.map_coordinates(image.array, indices.T, order=1, mode="nearest"), np.nan)

    values, gradients = sample(image, transform, points)
    np.testing.assert_allclose(values, twin(points), atol=1e-5)
    differences = np.stack([twin(points + step) - twin(points - step) for step in 1e-7 * np.eye(3)], axis=1)
    np.testing.assert_allclose(gradients, np.nan_to_num(differences / 2e-7), atol=1e-4)


def test_missing_voxels_exert_no_force():
    values, gradients = sample(Volume(np.full((3, 3, 3), np.nan), np.eye(4)), np.eye(4), np.ones((1, 3)))
    assert np.isnan(values[0])
    assert not gradients.any()


def twin_information(values, kinds, bins):
    known = np.isfinite(values)
    shares = np.maximum(1 - np.abs(values[known, None] * (bins - 1) - np.arange(bins)), 0)
    joint = np.array([shares[kinds[known] == kind].sum(axis=0) for kind in range(kinds.max() + 1)])
    joint = ndimage.correlate1d(joint, [0.25, 0.5, 0.25], mode="nearest") + 0.1
    joint /= joint.sum()
    return (joint * np.log(joint / np.outer(joint.sum(axis=1), joint.sum(axis=0)))).sum()


@given(seeds)
def test_information_and_its_slopes_match_the_twin(seed):
    random = np.random.default_rng(seed)
    kinds = random.integers(0, 3, 2000).astype(np.uint8)
    values = (0.2 * kinds + 0.6 * random.random(2000)).astype(np.float32)
    values[-100:] = np.nan
    nats, counted, slopes = information(values, kinds, 10)
    assert counted == 1900
    np.testing.assert_allclose(nats, twin_information(values, kinds, 10), rtol=1e-5)
    for index in (0, 1, 2, -1):
        step = 1e-7 * (np.arange(2000) == index % 2000)
        change = twin_information(values + step, kinds, 10) - twin_information(values - step, kinds, 10)
        np.testing.assert_allclose(slopes[index], counted * change / 2e-7, rtol=0.01, atol=1e-3)


@given(seeds)
def test_sums_match_their_twins(seed):
    random = np.random.default_rng(seed)
    points, gradients = random.normal(size=(2, 50, 3)).astype(np.float32)
    slopes, cells = random.normal(size=50).astype(np.float32), random.integers(0, 4, 50).astype(np.int32)
    forces = slopes[:, None] * gradients
    rows = affine_derivatives(points, gradients, slopes)
    expected = np.einsum("ni,nj->ijn", forces, np.c_[points, np.ones(50)]).reshape(12, 50)
    np.testing.assert_allclose(rows, expected, atol=1e-5)
    np.testing.assert_allclose(weighted_products(rows, slopes), (expected * slopes) @ expected.T, atol=1e-3)
    pooled = [np.bincount(cells, weights, 5) for weights in (*forces.T, (forces**2).sum(axis=1))]
    np.testing.assert_allclose(pool_forces(cells, gradients, slopes, 5), pooled, atol=1e-3)
