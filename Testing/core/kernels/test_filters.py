import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

from levelseg.kernels.filters import gaussian, separable
from levelseg.kernels.runtime import threads

shapes = st.tuples(*[st.integers(1, 9)] * 3)


@given(shapes, st.tuples(*[st.sampled_from([1, 3, 5, 7, 21])] * 3))
def test_separable_matches_one_correlation_per_axis(shape, lengths):
    rng = np.random.default_rng(0)
    array, taps = rng.normal(size=shape), [rng.normal(size=length) for length in lengths]
    expected = array
    for axis, weights in enumerate(taps):
        expected = ndimage.correlate1d(expected, weights, axis, mode="nearest")
    np.testing.assert_allclose(separable(array, taps), expected, atol=1e-4)


@pytest.mark.parametrize("sigma", [0, 1.3, (2.0, 0.7, 0), (0, 0.1, 4.0)])
def test_gaussian_matches_scipy_on_a_strided_integer_array(sigma):
    array = np.random.default_rng(1).integers(-99, 99, (70, 50, 6), np.int16).T[::-1]
    blurred = gaussian(array, sigma)
    assert blurred.dtype == np.float32
    expected = ndimage.gaussian_filter(array.astype(float), sigma, mode="nearest", truncate=3)
    np.testing.assert_allclose(blurred, expected, atol=1e-4)


def test_threads_do_not_change_a_blur():
    array = np.random.default_rng(2).random((9, 30, 31))
    with threads(1):
        alone = gaussian(array, 2)
    with threads(3):
        np.testing.assert_array_equal(gaussian(array, 2), alone)


def test_a_filter_without_a_centre_is_refused():
    with pytest.raises(ValueError, match="odd length"):
        separable(np.ones((3, 3, 3)), [[1], [1, 1], [1]])
