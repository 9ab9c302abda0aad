import numpy as np
import pytest

from levelseg.kernels.gabor import COLOUR_BANK, GREY_BANK, Bank, block_shape, gabor_features
from levelseg.kernels.runtime import threads


def direct(volume, spacing, bank, span):
    """Whole 2D complex filters, applied at one block after another."""
    block = [2 if step < 1.5 * min(spacing) else 1 for step in spacing]
    blocks = [-(-length // size) for length, size in zip(volume.shape, block, strict=True)]
    features = np.empty((3, len(bank.wavelengths), bank.orientations, *blocks))
    for across, scale, turn, *place in np.ndindex(features.shape):
        angle, voxels, cycles = np.pi * turn / bank.orientations, [], []
        for axis in range(3):
            wavelength = max(bank.wavelengths[scale] * min(spacing) / spacing[axis], bank.wavelengths[0])
            reach = 0 if axis == across else int(1.4 * wavelength + 1e-9)
            offsets = np.arange(-reach, reach + block[axis])
            voxels.append(np.clip(place[axis] * block[axis] + offsets, 0, volume.shape[axis] - 1))
            if axis != across:
                cycles.append((offsets - offsets.mean()) / wavelength)
        down, along = np.ix_(*cycles)
        envelope = np.exp(-(down**2 + along**2) / (2 * 0.56**2))
        envelope /= envelope.sum()
        wave = envelope * np.exp(2j * np.pi * (down * np.sin(angle) + along * np.cos(angle)))
        planes = np.moveaxis(volume[np.ix_(*voxels)], across, 0)
        features[across, scale, turn, *place] = np.abs((planes * (wave - wave.sum() * envelope)).sum((1, 2))).mean()
    return 255 * (2 * features.reshape(-1, *blocks) / span) ** 0.25


@pytest.mark.parametrize(
    ("shape", "spacing", "bank"),
    [((5, 8, 7), (1, 1, 1), COLOUR_BANK), ((3, 5, 6), (3, 1, 1.2), GREY_BANK), ((1, 4, 9), (1, 2, 1), Bank(4, (3,)))],
)
def test_features_match_whole_complex_filters(shape, spacing, bank):
    volume = np.random.default_rng(0).uniform(0, 100, shape)
    found, expected = gabor_features(volume[None], spacing, bank, 100), direct(volume, spacing, bank, 100)
    # Compared as magnitudes, because the fourth root magnifies rounding near zero.
    np.testing.assert_allclose((found / 255) ** 4, (expected / 255) ** 4, rtol=0.1, atol=1e-5)
    assert np.abs(found - expected)[expected > 30].max() < 0.6


def test_the_banks_give_the_papers_72_and_54_responses():
    channels = np.zeros((3, 4, 4, 4), np.uint8)
    assert len(gabor_features(channels[:1], (1, 1, 1), GREY_BANK, 1)) == 72
    assert len(gabor_features(channels, (1, 1, 1), COLOUR_BANK, 1)) == 54


@pytest.mark.parametrize("turn", range(6))
def test_stripes_excite_the_filter_of_their_direction_and_wavelength_in_millimetres(turn):
    spacing, angle = (1, 2, 1), np.pi * turn / 6
    y, x = np.ix_(np.arange(40) * 2, np.arange(80))
    stripes = np.cos(2 * np.pi * (y * np.sin(angle) + x * np.cos(angle)) / 10)
    centre = np.array([0, 20, 40]) // block_shape(spacing)
    assert gabor_features(stripes[None, None], spacing, GREY_BANK, 2)[:24, *centre].argmax() == 2 * 6 + turn


def test_slabs_and_threads_leave_no_seams():
    volume = np.random.default_rng(1).random((1, 81, 60, 60))
    with threads(3):
        whole = gabor_features(volume, (1, 1, 1), COLOUR_BANK, 1)
    with threads(1):
        np.testing.assert_array_equal(gabor_features(volume, (1, 1, 1), COLOUR_BANK, 1), whole)
    np.testing.assert_allclose(gabor_features(volume[:, 20:], (1, 1, 1), COLOUR_BANK, 1)[:, 6:], whole[:, 16:], atol=1)
