import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from levelseg.kernels.denoise import denoise


@given(st.integers(0, 10_000))
def test_matches_its_twin(seed):
    random = np.random.default_rng(seed)
    array = random.random(random.integers(1, 5, 3))
    expected = np.empty_like(array)
    for index in np.ndindex(array.shape):
        steps = [(0, 0, 0), *np.eye(3, dtype=int), *-np.eye(3, dtype=int)]
        values = np.array([array[tuple(np.clip(np.add(index, s), 0, np.array(array.shape) - 1))] for s in steps])
        expected[index] = np.average(values, weights=(1 + ((values - array[index]) / 0.3) ** 2) ** -2.0)
    np.testing.assert_allclose(denoise(array, 0.3), expected, atol=1e-5)


def test_noise_falls_and_an_edge_stays():
    edge = (np.indices((12, 12, 12))[2] >= 6).astype(float)
    error = denoise(edge + np.random.default_rng(0).normal(0, 0.03, edge.shape), 0.1) - edge
    assert error.std() < 0.02
    assert abs(error[..., 5].mean()) < 0.01
