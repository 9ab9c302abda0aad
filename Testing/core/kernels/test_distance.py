import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from levelseg.kernels.distance import distance_to


def every_pair(mask, spacing):
    points = np.indices(mask.shape).reshape(3, -1).T * spacing
    gaps = np.linalg.norm(points[:, None] - points[mask.ravel()], axis=-1)
    return gaps.min(axis=1, initial=np.inf).reshape(mask.shape)


@given(st.tuples(*[st.integers(1, 11)] * 3), st.tuples(*[st.floats(0.17, 5.5)] * 3), st.sampled_from([0.01, 0.1, 0.8]))
def test_distances_match_a_search_of_every_pair(shape, spacing, density):
    mask = np.random.default_rng(0).random(shape) < density
    np.testing.assert_allclose(distance_to(mask, spacing), every_pair(mask, spacing), rtol=1e-5)


def test_nothing_is_infinitely_far_and_everything_is_at_hand():
    assert np.isposinf(distance_to(np.zeros((3, 4, 5), bool), 1)).all()
    assert not distance_to(np.ones((3, 4, 5), np.uint8), 1).any()
