"""Gabor filter banks on the three planes of a volume, as texture features.

A feature is the magnitude of a zero-mean complex Gabor response. Magnitudes vary slowly, so they are kept for blocks
of two voxels along each finely sampled axis, as one byte: a thirty-second of the memory of float32 at every voxel.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
from numpy.typing import ArrayLike

from levelseg.kernels.filters import weighted_sum
from levelseg.kernels.runtime import each, kernel, thread_count

_SIGMA_PER_WAVELENGTH = 0.56  # A bandwidth of one octave.
_REACH_IN_SIGMAS = 2.5
_SLAB_VOXELS = 2**17


@dataclass(frozen=True)
class Bank:
    """Evenly spread orientations at each wavelength, which counts in the finest spacing."""

    orientations: int
    wavelengths: tuple[float, ...]

    def __len__(self) -> int:
        return 3 * self.orientations * len(self.wavelengths)


GREY_BANK = Bank(6, (2.5, 5, 10, 20))
COLOUR_BANK = Bank(3, (4, 8))


def block_shape(spacing: ArrayLike) -> np.ndarray:
    """The voxels along each axis that share one value of a feature."""
    return np.where(np.asarray(spacing) < 1.5 * np.asarray(spacing).min(), 2, 1)


def gabor_features(
    channels: np.ndarray, spacing: ArrayLike, bank: Bank, span: float, report: Callable[[float], None] | None = None
) -> np.ndarray:
    """Uint8 features (feature, block, block, block) of `channels` (channel, voxel, voxel, voxel).

    Features are ordered by channel, the axis across the plane, wavelength and orientation. Each holds
    `255 * (2 * magnitude / span) ** 0.25`, where `span` is the range of the intensities. No wavelength is shorter
    than the bank's shortest in voxels, even across thick slices. `report` receives the share done.
    """
    block, relative = block_shape(spacing), np.divide(spacing, np.asarray(spacing).min())
    blocks = -(-np.array(channels.shape[1:]) // block)
    features = np.empty((len(channels), 3, len(bank.wavelengths), bank.orientations, *blocks), np.uint8)
    tasks = []
    for across in range(3):
        order = [across, *(axis for axis in range(3) if axis != across)]
        filters = [
            [_Taps(max(length / relative[axis], min(bank.wavelengths)), block[axis]) for axis in order[1:]]
            for length in bank.wavelengths
        ]
        for channel, target in zip(channels, features[:, across], strict=True):
            source, target = channel.transpose(order), target.transpose(0, 1, *np.add(order, 2))
            count = max(1, _SLAB_VOXELS // (source[0].size * block[across]))
            for first in range(0, blocks[across], count):
                planes = source[first * block[across] : (first + count) * block[across]]
                out = target[:, :, first : first + count]
                tasks.append(partial(_filter_slab, planes, block[order], filters, span, out))
    batch = 16 * thread_count()
    for first in range(0, len(tasks), batch):
        if report:
            report(first / len(tasks))
        each(lambda task: task(), tasks[first : first + batch])
    return features.reshape(-1, *blocks)


class _Taps:
    """One axis of a filter, centred on a block. `voxels` count from the block's first."""

    def __init__(self, wavelength: float, block: int) -> None:
        sigma = _SIGMA_PER_WAVELENGTH * wavelength
        self.reach = int(_REACH_IN_SIGMAS * sigma)
        self.voxels = np.arange(-self.reach, self.reach + block)
        positions = self.voxels - (block - 1) / 2
        envelope = np.exp(-0.5 * (positions / sigma) ** 2)
        self._envelope, self._phases = envelope / envelope.sum(), 2 * np.pi * positions / wavelength

    def wave(self, share: float) -> np.ndarray:
        """The cosine and the sine filter for a wave with this share of its frequency along the axis."""
        return (self._envelope * [np.cos(share * self._phases), np.sin(share * self._phases)]).astype(np.float32)


class _Slab:
    """Padded planes, sorted by each voxel's place in its block, so that filtering at every block is a flat sum."""

    def __init__(self, planes: np.ndarray, block: np.ndarray, down: _Taps, along: _Taps) -> None:
        margin = np.array([0, -(-down.reach // block[1]), -(-along.reach // block[2])])
        after = margin * block + -np.array(planes.shape) % block
        padded = np.pad(planes, np.column_stack([margin * block, after]), "edge")
        depth, height, width = self.shape = tuple(padded.shape // block)
        split = padded.reshape(depth, block[0], height, block[1], width, block[2]).transpose(3, 5, 1, 0, 2, 4)
        size = block[0] * depth * height * width
        self._values = np.empty(padded.size + (2 * margin[1] + 1) * width, np.float32)
        self._values[: padded.size].reshape(split.shape)[:] = split
        self._values[padded.size :] = 0
        rows, row_places = np.divmod(down.voxels, block[1])
        columns, column_places = np.divmod(along.voxels, block[2])
        self._down = row_places * block[2] * size + (rows + margin[1]) * width
        self._along = column_places * size + columns + margin[2]
        self._filtered = np.zeros(block[2] * size + width, np.float32)
        self._size, self._places = size, block[2]

    def filter(self, down: np.ndarray, alongs: np.ndarray) -> np.ndarray:
        """The responses, flat, to the product of `down` with each of `alongs`."""
        weighted_sum(self._values, self._down, down, self._filtered[: self._places * self._size])
        responses = np.zeros((len(alongs), self._size), np.float32)
        for along, response in zip(alongs, responses, strict=True):
            if np.abs(along).max() > 1e-9:
                weighted_sum(self._filtered, self._along, along, response)
        return responses


def _filter_slab(
    planes: np.ndarray, block: np.ndarray, filters: list[list[_Taps]], span: float, out: np.ndarray
) -> None:
    planes = np.ascontiguousarray(planes, np.float32)
    orientations = out.shape[1]
    for (down, along), scale in zip(filters, out, strict=True):
        slab = _Slab(planes, block, down, along)
        (mean,) = slab.filter(down.wave(0)[0], along.wave(0)[:1])
        codes = np.empty(slab.shape, np.uint8)
        # An orientation and its mirror image share their four real responses.
        for turn in range(orientations // 2 + 1):
            angle = np.pi * turn / orientations
            downs, alongs = down.wave(np.sin(angle)), along.wave(np.cos(angle))
            cosines = slab.filter(downs[0], alongs)
            sines = slab.filter(downs[1], alongs) if turn else np.zeros_like(cosines)
            constant = downs[0].sum() * alongs[0].sum()
            for index, sign in {-turn % orientations: -1, turn: 1}.items():
                _encode(cosines, sines, mean, constant, np.float32(sign), np.float32(2 / span), codes.reshape(-1))
                scale[index] = codes[:, : out.shape[3], : out.shape[4]]


@kernel
def _encode(
    cosines: np.ndarray,
    sines: np.ndarray,
    mean: np.ndarray,
    constant: float,
    sign: np.float32,
    gain: np.float32,
    codes: np.ndarray,
) -> None:
    """Average the magnitudes over the planes of each block, and store their fourth root."""
    total = np.zeros(codes.size, np.float32)
    for first in range(0, mean.size, codes.size):
        cc, cs, sc, ss, level = cosines[0, first:], cosines[1, first:], sines[0, first:], sines[1, first:], mean[first:]
        for i in range(codes.size):
            real, imaginary = cc[i] - sign * ss[i] - constant * level[i], sc[i] + sign * cs[i]
            total[i] += np.sqrt(real * real + imaginary * imaginary)
    share, top = gain / np.float32(mean.size // codes.size), np.float32(255)
    for i in range(codes.size):
        codes[i] = np.int32(min(top * np.sqrt(np.sqrt(total[i] * share)) + np.float32(0.5), top))
