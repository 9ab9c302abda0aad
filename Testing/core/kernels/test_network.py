import numpy as np
import pytest

from levelseg.kernels import network

rng = np.random.default_rng(0)


def framed(values):
    features = network.empty_map(values.shape[:3], values.shape[3])
    features[network.INSIDE] = values
    return features


@pytest.mark.parametrize("size", [1, 2, 3])
@pytest.mark.parametrize("rectify", [False, True])
@pytest.mark.parametrize("shape", [(2, 2, 2), (4, 6, 10)])
def test_convolution_matches_a_sum_over_each_window(size, rectify, shape):
    values, weights = rng.normal(size=(*shape, 5)), rng.normal(size=(32, 5, size, size, size))
    bias = rng.normal(size=32).astype(np.float32)
    padded = np.pad(values, [(size // 3, size // 3)] * 3 + [(0, 0)])
    stride = 2 if size == 2 else 1
    windows = np.lib.stride_tricks.sliding_window_view(padded, (size,) * 3, axis=(0, 1, 2))
    expected = np.einsum("zyxcijk,ocijk->zyxo", windows[::stride, ::stride, ::stride], weights) + bias
    found = network.convolve(framed(values), network.pack_weights(weights), bias, rectify)
    np.testing.assert_allclose(found, framed(np.maximum(expected, 0) if rectify else expected), atol=1e-4)


def doubled(values):
    return values.repeat(2, 0).repeat(2, 1).repeat(2, 2)


def test_a_coarse_voxel_is_added_to_the_eight_that_it_covers():
    fine, coarse = rng.normal(size=(4, 2, 6, 3)), rng.normal(size=(2, 1, 3, 3))
    found = framed(fine)
    network.add_doubled(found, framed(coarse))
    np.testing.assert_allclose(found, framed(fine + doubled(coarse)), atol=1e-5)


def test_each_cell_weighs_its_voxels_cues():
    cues, head = rng.normal(size=(4, 2, 6, 8)), rng.normal(size=(2, 1, 3, 16))
    offsets = head[..., :8].reshape(2, 1, 3, 2, 2, 2).transpose(0, 3, 1, 4, 2, 5).reshape(4, 2, 6)
    logit = np.empty((4, 2, 6), np.float32)
    network.weigh(framed(cues), framed(head), logit)
    np.testing.assert_allclose(logit, offsets + (cues * doubled(head[..., 8:])).sum(axis=3), atol=1e-4)
