import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from levelseg.kernels.enclosure import AXES, enclosure


def walk(values, point, step, fade):
    seen, position = 0, point + step
    while (position >= 0).all() and (position < values.shape).all():
        seen = max(seen, values[tuple(position)] * fade ** np.linalg.norm(position - point))
        position = position + step
    return seen


@given(st.tuples(*[st.integers(1, 4)] * 3), st.floats(0.5, 1))
def test_rays_match_a_walk_from_each_voxel(shape, fade):
    values = np.random.default_rng(0).normal(size=shape)
    points = np.indices(shape).reshape(3, -1).T
    expected = [[[walk(values, p, sign * np.array(axis), fade) for p in points] for sign in (1, -1)] for axis in AXES]
    np.testing.assert_allclose(enclosure(values, np.arange(values.size), fade), expected, atol=1e-5)
