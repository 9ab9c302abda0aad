"""A training scene, and what scanners do to one."""

from dataclasses import dataclass

import numpy as np

from levelseg.kernels.filters import gaussian
from levelseg.kernels.window import resize
from levelseg.volume import Volume, bounds
from training.boxes.fields import Random, log_uniform, smooth_noise


@dataclass(frozen=True, eq=False)
class Scene:
    """An image, and the share of each voxel that belongs to the structure."""

    image: Volume
    truth: np.ndarray

    def framed(self, rng: Random) -> "Scene":
        """Now and then the scan is cropped closely, ends inside the structure, or has only a slice or a few."""
        tight, kind, axis = bounds(self.truth > 0.5, rng.integers(1, 6)), rng.random(), rng.integers(3)
        if tight is None or kind > 0.2:
            return self
        window = list(tight) if kind < 0.06 else [slice(None)] * 3
        middle = int(tight[axis].start + rng.uniform(0.25, 0.6) * (tight[axis].stop - tight[axis].start))
        if kind > 0.06:
            window[axis] = slice(middle, None if kind > 0.11 else middle + rng.choice([1, 1, 3, 8]))
        return Scene(self.image.crop(tuple(window)), self.truth[tuple(window)])


def acquire(rng: Random, channels: np.ndarray, truth: np.ndarray, spacing: np.ndarray, harshness: float) -> Scene:
    """Add shading, blur, thick slices and noise to channels in which tissues differ by about 1."""
    shape = np.array(truth.shape)
    if rng.random() < 0.3 * harshness + 0.1 and spacing.max() < 1.5 * spacing.min():
        axis = rng.integers(3)
        shape[axis] = max(6, shape[axis] / log_uniform(rng, 1.5, 6))
    blur, noise = log_uniform(rng, 0.3, 1.1) * harshness, log_uniform(rng, 0.01, 0.2) * harshness**2
    shading = smooth_noise(rng, shape, 50) * np.float32(rng.uniform(0, 0.15) * rng.integers(2))
    acquired = []
    for channel in channels:
        channel = resize(gaussian(channel, (blur,) * 3) if blur > 0.35 else channel, shape)
        channel = channel + shading * (channel + 1) + noise * smooth_noise(rng, shape, float(rng.choice([0.5, 1.3])))
        acquired.append(channel)
    array = np.stack(acquired, -1) if len(acquired) > 1 else acquired[0]
    return Scene(Volume(array, np.diag([*(spacing * truth.shape / shape), 1])), resize(truth, shape))
