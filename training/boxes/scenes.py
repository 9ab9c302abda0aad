"""A training scene, and what scanners do to one."""

from dataclasses import dataclass

import numpy as np

from levelseg.kernels.filters import gaussian
from levelseg.kernels.window import resize
from levelseg.volume import Volume
from training.boxes.fields import Random, log_uniform, smooth_noise


@dataclass(frozen=True, eq=False)
class Scene:
    """An image, and the share of each voxel that belongs to the structure."""

    image: Volume
    truth: np.ndarray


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
        channel = channel + shading * (channel + 1) + noise * smooth_noise(rng, shape, rng.choice([0.5, 1.3]))
        acquired.append(channel)
    array = np.stack(acquired, -1) if len(acquired) > 1 else acquired[0]
    return Scene(Volume(array, np.diag([*(spacing * truth.shape / shape), 1])), resize(truth, shape))
