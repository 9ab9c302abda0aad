import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from levelseg.kernels.dense import dense


@given(st.integers(1, 20), st.integers(1, 20), st.sampled_from([16, 48]), st.sampled_from("CF"), st.booleans())
def test_products_match_numpy(rows, inner, columns, order, rectify):
    random = np.random.default_rng(0)
    left, right, bias = (random.normal(size=shape) for shape in ((rows, inner), (inner, columns), columns))
    expected = left @ right + bias
    found = dense(np.asarray(left, np.float32, order=order), right, bias, rectify=rectify)
    np.testing.assert_allclose(found, np.maximum(expected, 0) if rectify else expected, atol=1e-5)


@pytest.mark.parametrize("right", [(3, 16), (4, 15)])
def test_shapes_that_would_read_beyond_the_arrays_are_refused(right):
    with pytest.raises(ValueError, match="Cannot multiply"):
        dense(np.ones((2, 4)), np.ones(right))
