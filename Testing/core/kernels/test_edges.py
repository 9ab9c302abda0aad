import numpy as np
import pytest
from scipy import ndimage

from levelseg.kernels.edges import canny, edge_field, sobel, to_grey

SPACING = np.array([2.0, 1.0, 0.8])


def slow_sobel(grey):
    return np.array([ndimage.sobel(grey, axis, mode="nearest") / (32 * SPACING[axis]) for axis in range(3)])


def slow_canny(grey, low, high):
    gradient = slow_sobel(ndimage.gaussian_filter(grey, SPACING.min() / SPACING, mode="nearest", truncate=3))
    magnitude, direction = np.linalg.norm(gradient, axis=0), gradient / SPACING[:, None, None, None]
    peaks = magnitude > low * magnitude.mean()
    for step in (direction, -direction):
        points = np.indices(grey.shape) + step / np.abs(step).max(axis=0)
        peaks &= magnitude >= ndimage.map_coordinates(magnitude, points, order=1, mode="nearest")
    return ndimage.binary_propagation(peaks & (magnitude > high * magnitude.mean()), np.ones((3, 3, 3)), peaks)


def test_sobel_matches_scipy():
    grey = np.random.default_rng(0).normal(size=(6, 7, 8))
    np.testing.assert_allclose(sobel(grey, SPACING), slow_sobel(grey), atol=1e-6)


@pytest.mark.parametrize(("low", "high"), [(1, 2), (1.6, 2.3)])
def test_canny_matches_its_slow_twin(low, high):
    grey = np.random.default_rng(1).normal(size=(12, 20, 21))
    expected = slow_canny(grey, low, high)
    assert 0 < expected.sum() < slow_canny(grey, low, low).sum()
    np.testing.assert_array_equal(canny(grey, SPACING, low=low, high=high), expected)


def test_a_noisy_ball_has_a_thin_closed_edge_and_a_constant_has_none():
    radii = np.linalg.norm(np.indices((32, 32, 32)) - 15.3, axis=0)
    edges = canny((radii < 10) + np.random.default_rng(2).normal(0, 0.05, radii.shape), 1)
    assert np.abs(radii[edges] - 10).max() < 1.2
    assert ndimage.label(~edges)[1] == 2
    assert not canny(np.full((5, 9, 21), 1234.567), SPACING).any()


def test_pca_sees_a_boundary_between_colours_of_equal_brightness():
    colours = np.zeros((4, 4, 10, 3))
    colours[:, :, :5, 0], colours[:, :, 5:, 1] = 58.7, 29.9
    np.testing.assert_allclose(to_grey(colours, "plain"), 17.5513, rtol=1e-5)
    assert np.ptp(to_grey(colours, "pca")) == pytest.approx(np.hypot(58.7, 29.9))
    assert not canny(to_grey(colours, "plain"), 1).any()
    assert canny(to_grey(colours, "pca"), 1)[:, :, 4:6].any(axis=2).all()


def test_the_edge_field_is_the_clamped_distance():
    edges = np.zeros((6, 2, 2), bool)
    assert (edge_field(edges, SPACING, 8) == 1).all()
    edges[0] = True
    assert edge_field(edges, SPACING, 8)[:, 0, 0].tolist() == [0, 0.25, 0.5, 0.75, 1, 1]
