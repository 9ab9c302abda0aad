import itertools

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse.csgraph import dijkstra

from levelseg.kernels.geodesic import UNREACHED, geodesic_distance


def slow_geodesic(guide, sources, step_cost):
    voxels = list(np.ndindex(guide.shape))
    costs = np.zeros((guide.size, guide.size))
    for (i, a), (j, b) in itertools.product(enumerate(voxels), repeat=2):
        if (squared := np.square(np.subtract(a, b)).sum()) in (1, 2):
            costs[i, j] = abs(guide[a] - guide[b]) + step_cost * np.sqrt(squared)
    return dijkstra(costs, indices=np.flatnonzero(sources), min_only=True).reshape(guide.shape)


@given(st.tuples(*[st.integers(1, 5)] * 3), st.integers(0, 99))
def test_enough_rounds_find_the_cheapest_paths(shape, seed):
    rng = np.random.default_rng(seed)
    guide, sources = rng.random(shape), rng.random(shape) < 0.05
    sources.flat[rng.integers(sources.size)] = True
    found = geodesic_distance(guide, sources, 0.1, rounds=10)
    np.testing.assert_allclose(found, slow_geodesic(guide, sources, 0.1), atol=1e-5)


def test_nothing_is_reached_without_sources():
    assert (geodesic_distance(np.zeros((3, 4, 5)), np.zeros((3, 4, 5), bool), 1) == UNREACHED).all()
