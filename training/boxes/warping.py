"""Turn and bend arrays."""

from collections.abc import Sequence

import numpy as np
import torch
from torch.nn import functional

from training.boxes.fields import Random, smooth_noise


def warp(arrays: np.ndarray, positions: np.ndarray, nearest: bool = False) -> np.ndarray:
    """Sample (channel, z, y, x) arrays at voxel `positions` of shape (3, ...), repeating the border."""
    scaled = [(2 * positions[axis] + 1) / arrays.shape[axis + 1] - 1 for axis in (2, 1, 0)]
    grid = torch.from_numpy(np.stack(scaled, -1, dtype=np.float32))[None]
    source = torch.from_numpy(np.ascontiguousarray(arrays, np.float32))[None]
    mode = "nearest" if nearest else "bilinear"
    return np.asarray(functional.grid_sample(source, grid, mode, "border", align_corners=False)[0].numpy())


def bent_positions(
    rng: Random, shape: Sequence[int], matrix: np.ndarray, centre: np.ndarray, bend: float
) -> np.ndarray:
    """Where each voxel of `shape` reads from: `matrix` about `centre`, and a smooth bend of `bend` voxels."""
    offsets = np.ix_(*(np.arange(n, dtype=np.float32) - (n - 1) / 2 for n in shape))
    grain = float(np.mean(shape)) / 3
    return np.stack(
        [
            np.float32(middle)
            + sum(np.float32(weight) * offset for weight, offset in zip(row, offsets, strict=True))
            + np.float32(bend * np.linalg.norm(row)) * smooth_noise(rng, shape, grain)
            for row, middle in zip(matrix, centre, strict=True)
        ]
    )
