import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from levelseg.kernels.trees import grow_tree, sum_trees


def explained(leaves, weights, targets, ridge):
    return sum((weights * targets)[leaves == k].sum() ** 2 / (weights[leaves == k].sum() + ridge) for k in set(leaves))


@given(st.integers(1, 60), st.integers(1, 3), st.integers(1, 6), st.integers(0, 99))
def test_each_level_is_the_best_of_all_cuts(samples, depth, bins, seed):
    random = np.random.default_rng(seed)
    codes = random.integers(bins, size=(3, samples), dtype=np.uint8)
    weights, targets = random.uniform(0.1, 2, samples), random.normal(size=samples)
    features, cuts, values, leaves = grow_tree(codes, bins, weights, targets, depth, 0.5)
    expected = np.zeros(samples, int)
    for level in range(depth):
        tried = [expected + 2**level * (row > cut) for row in codes for cut in range(bins)]
        expected = expected + 2**level * (codes[features[level]] > cuts[level])
        best = max(explained(choice, weights, targets, 0.5) for choice in tried)
        np.testing.assert_allclose(explained(expected, weights, targets, 0.5), best, rtol=1e-4, atol=1e-6)
    np.testing.assert_array_equal(leaves, expected)
    means = [(weights * targets)[expected == k].sum() / (weights[expected == k].sum() + 0.5) for k in range(2**depth)]
    np.testing.assert_allclose(values, means, atol=1e-5)


@given(st.sampled_from([0, 1, 1023, 2500]), st.integers(1, 8), st.sampled_from([np.uint8, np.float32]))
def test_sums_match_a_walk_down_each_tree(count, depth, dtype):
    random = np.random.default_rng(depth)
    samples, thresholds = (random.integers(9, size=shape).astype(dtype) for shape in ((4, count), (3, depth)))
    features, values = random.integers(4, size=(3, depth), dtype=np.int32), random.random((3, 2**depth), np.float32)
    expected = [
        sum(values[t, sum(2**d for d in range(depth) if sample[features[t, d]] > thresholds[t, d])] for t in range(3))
        for sample in samples.T[::50]
    ]
    np.testing.assert_allclose(sum_trees(samples, features, thresholds, values)[::50], expected, rtol=1e-5)
