"""Random numbers, fields and turns."""

import numpy as np
from scipy.spatial.transform import Rotation

from levelseg.kernels.filters import gaussian
from levelseg.kernels.window import resize
from levelseg.volume import Shape

Random = np.random.Generator


def log_uniform(rng: Random, low: float, high: float) -> float:
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def smooth_noise(rng: Random, shape: Shape, grain: float) -> np.ndarray:
    """Noise of unit spread whose features are about `grain` voxels wide."""
    coarse = rng.standard_normal([max(3, int(2 * n / grain)) if grain > 2 else n for n in shape], np.float32)
    coarse = gaussian(coarse, (min(1.0, grain / 2),) * 3)
    return resize((coarse - coarse.mean()) / coarse.std(), shape)


def random_turn(rng: Random, degrees: float) -> np.ndarray:
    return np.asarray(Rotation.from_rotvec(rng.normal(0, degrees / 3**0.5, 3), degrees=True).as_matrix())
