import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from levelseg.kernels.window import resize

shapes = st.tuples(*[st.integers(1, 9)] * 3)


def resize_line(line, new):
    old = len(line)
    if new < old:
        return np.repeat(line, new).reshape(new, old).mean(axis=1)
    return np.interp((np.arange(new) + 0.5) * old / new - 0.5, np.arange(old), line)


@given(shapes, shapes)
def test_matches_area_means_and_linear_interpolation(old, new):
    expected = array = np.random.default_rng(0).normal(size=old)
    for axis, length in enumerate(new):
        expected = np.apply_along_axis(resize_line, axis, expected, length)
    np.testing.assert_allclose(resize(array, new), expected, atol=1e-5)


def test_a_part_is_that_part_of_the_whole():
    array, part = np.random.default_rng(0).normal(size=(5, 9, 6)), np.s_[3:8, 1:2, 4:]
    np.testing.assert_allclose(resize(array, (11, 4, 13), part), resize(array, (11, 4, 13))[part], atol=1e-6)
