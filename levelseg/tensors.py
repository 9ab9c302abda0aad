"""How a volume holds diffusion tensors: six channels xx, xy, xz, yy, yz, zz, in RAS. Slicer's process imports this."""

import numpy as np
from numpy.typing import ArrayLike

from levelseg.errors import LevelSegError
from levelseg.volume import Volume

ROWS, COLUMNS = np.triu_indices(3)
"""Each channel's place in the matrix."""

CHANNEL_OF = np.array([[0, 1, 2], [1, 3, 4], [2, 4, 5]])
"""`channels[..., CHANNEL_OF]` gives the matrices."""


def to_ras(components: np.ndarray, layout: ArrayLike, frame: ArrayLike) -> np.ndarray:
    """Six float32 channels in RAS, from components along the last axis.

    `layout` names the component at each place of the matrix, and the columns of `frame` are its axes in RAS.
    """
    axes = np.asarray(frame, float)
    if not np.isfinite(axes).all() or np.linalg.matrix_rank(axes) < 3:
        raise LevelSegError("The tensors' measurement frame is not invertible. Export the tensors again.")
    axes = axes / np.linalg.norm(axes, axis=0)
    picks = np.eye(components.shape[-1])[np.asarray(layout)]
    turned = np.einsum("ia,abc,jb->cij", axes, (picks + picks.swapaxes(0, 1)) / 2, axes)
    with np.errstate(invalid="ignore", over="ignore"):
        return components.astype(np.float32, copy=False) @ turned[:, ROWS, COLUMNS].astype(np.float32)


def tensors_from_slicer(matrices: np.ndarray, ijk_to_ras: ArrayLike, measurement_frame: ArrayLike) -> Volume:
    """A tensor volume from Slicer's (K, J, I, 3, 3) array. The frame, 3 x 3 or 4 x 4, leads to the same RAS."""
    components = matrices.reshape(*matrices.shape[:3], 9)
    frame = np.asarray(measurement_frame)[:3, :3]
    return Volume.from_ijk_to_ras(to_ras(components, np.arange(9).reshape(3, 3), frame), ijk_to_ras)
