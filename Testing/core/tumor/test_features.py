import numpy as np
from scipy import ndimage

from levelseg.tumor.features import mr8


def test_mr8_matches_filters_drawn_in_space():
    image = np.zeros((1, 72, 80), np.float32)
    image[0, 24:48, 28:52] = ndimage.gaussian_filter(np.random.default_rng(0).normal(size=(24, 24)), 1)
    y, x = np.mgrid[-40:41, -40:41].astype(float)

    def filtered(weights):
        return ndimage.convolve(image[0, 20:52, 24:56], weights[8:-8, 8:-8], mode="constant")

    radial = (x**2 + y**2) / 100
    round_ = np.exp(-radial / 2) / (200 * np.pi)
    expected = [filtered(round_), filtered((radial - 2) * round_)]
    for sigma in (1, 2, 4):
        edges, bars = [], []
        for angle in np.radians(range(0, 180, 30)):
            across = (y * np.cos(angle) + x * np.sin(angle)) / sigma
            along = (x * np.cos(angle) - y * np.sin(angle)) / (3 * sigma)
            blob = np.exp(-(across**2 + along**2) / 2) / (6 * np.pi * sigma**2)
            edges.append(np.abs(filtered(across * blob)))
            bars.append(np.abs(filtered((across**2 - 1) * blob)))
        expected += [np.max(edges, axis=0), np.max(bars, axis=0)]
    for found, wanted in zip(mr8(image, 1), expected, strict=True):
        np.testing.assert_allclose(found[0, 20:52, 24:56], wanted, atol=0.04 * np.abs(wanted).max())
