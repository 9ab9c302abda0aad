import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from benchmarks.fiber_phantoms import channels_of
from levelseg.kernels.aligned import aligned_mean
from levelseg.kernels.tensors import principal_directions, tensor_shapes


@pytest.mark.parametrize("unit", [1e-9, 1e-3, 1e3])
def test_anisotropy_and_direction_match_an_eigensolver(unit):
    values = np.random.default_rng(0).uniform(0.1, 1, (500, 3))
    values[:, 0] = 1.05
    values[:50, 1] = values[:50, 2]
    axes = Rotation.random(500, rng=1).as_matrix()
    axes[:3] = [np.roll(np.eye(3), shift, axis=0) for shift in range(3)]
    tensors = channels_of(axes * values[:, None] @ axes.swapaxes(1, 2)) * unit
    shapes, anisotropy = tensor_shapes(tensors[None, None])
    expected = np.sqrt(1.5 * values.var(axis=1) / np.square(values).mean(axis=1))
    np.testing.assert_allclose(anisotropy[0, 0], expected, atol=1e-6)
    np.testing.assert_allclose(np.abs((principal_directions(shapes)[0, 0] * axes[..., 0]).sum(axis=1)), 1, atol=1e-6)


@pytest.mark.parametrize(
    "tensor",
    [
        [0, 0, 0, 0, 0, 0],
        [1, 0, 0, np.nan, 0, 1],
        [np.inf, 0, 0, 1, 0, 1],
        [2, 0, 0, 1, 0, -0.1],
        [2, 0, 0, -1, 0, -1],
        [1, 2, 0, 1, 0, 1],
    ],
)
def test_a_tensor_that_is_not_positive_has_no_anisotropy_or_direction(tensor):
    shapes, anisotropy = tensor_shapes(np.array([[[tensor]]], float))
    assert not anisotropy.any()
    assert not principal_directions(shapes).any()


def test_aligned_mean_matches_a_sum_over_all_pairs():
    rng = np.random.default_rng(0)
    shape, sigma = (4, 6, 11), np.array([0.6, 1.0, 1.3])
    values, anisotropy = rng.uniform(-1, 1, shape), rng.random(shape) * (rng.random(shape) > 0.2)
    directions = Rotation.random(values.size, rng=2).apply([1, 0, 0])
    places = np.argwhere(np.ones(shape)) / sigma
    distances = np.linalg.norm(places[:, None] - places, axis=2)
    weights = np.exp(-(distances**2) / 2) * (distances <= 2.3) * (directions @ directions.T) ** 4
    strength = anisotropy.ravel()
    expected = (weights * np.minimum.outer(strength, strength)) @ values.ravel() / (weights @ strength)
    found = aligned_mean(values, directions.reshape(*shape, 3), anisotropy, sigma)
    np.testing.assert_allclose(found.ravel(), expected, atol=1e-5)
