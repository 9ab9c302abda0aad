import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

from levelseg.kernels.components import keep_touching, label_components

cases = given(st.tuples(*[st.integers(1, 14)] * 3), st.sampled_from([0, 0.08, 0.15, 0.3, 0.6, 1]), st.booleans())


def neighbours(diagonal):
    return ndimage.generate_binary_structure(3, 3 if diagonal else 1)


@cases
def test_labels_and_sizes_match_scipy(shape, density, diagonal):
    mask = np.random.default_rng(0).random(shape) < density
    expected, count = ndimage.label(mask, neighbours(diagonal))
    labels, sizes = label_components(mask, diagonal=diagonal)
    np.testing.assert_array_equal(labels, expected)
    assert sizes.tolist() == [0] + [(expected == label).sum() for label in range(1, count + 1)]


@cases
def test_kept_pieces_are_those_that_a_flood_from_the_seeds_reaches(shape, density, diagonal):
    rng = np.random.default_rng(1)
    mask, seeds = rng.random(shape) < density, rng.random(shape) < 0.05
    expected = ndimage.binary_propagation(seeds & mask, neighbours(diagonal), mask)
    np.testing.assert_array_equal(keep_touching(mask, seeds, diagonal=diagonal), expected)
