"""The count, volume and size of the lesions in a label map."""

from typing import Any

import numpy as np

from levelseg.kernels.components import label_components
from levelseg.volume import Volume, bounds


def measure_lesions(labels: Volume) -> list[dict[str, Any]]:
    """Each connected lesion, largest first. Its diameter is the longest line between its voxels' centres, in 3D."""
    window = bounds(labels.array)
    if window is None:
        return []
    grid = labels.grid.crop(window)
    pieces, sizes = label_components(labels.array[window] != 0, diagonal=True)
    # A corner of a lesion's convex hull never has the lesion on both sides.
    inside = np.pad(pieces > 0, 1)
    corners = inside.copy()
    for step in list(np.ndindex(3, 3, 3))[:13]:
        ahead, behind = (
            tuple(slice(s, s + n) for s, n in zip(side, pieces.shape, strict=True))
            for side in (step, 2 - np.array(step))
        )
        corners[1:-1, 1:-1, 1:-1] &= ~(inside[ahead] & inside[behind])
    indices = np.argwhere(corners) - 1
    owners, points = pieces[tuple(indices.T)], grid.to_world(indices)
    voxels = np.nonzero(pieces)
    centres = np.transpose([np.bincount(pieces[voxels], along) for along in voxels]) / np.maximum(sizes, 1)[:, None]
    return [
        {
            "volume_ml": float(sizes[piece] * grid.voxel_ml),
            "diameter_mm": _diameter(points[owners == piece]),
            "centre_ras": grid.to_world(centres[piece]).tolist(),
        }
        for piece in np.argsort(-sizes[1:], kind="stable") + 1
    ]


def _diameter(points: np.ndarray) -> float:
    """Two points lie no further apart than the sum of their distances from the middle, which rules most out."""
    radii = np.linalg.norm(points - (points.min(axis=0) + points.max(axis=0)) / 2, axis=1)
    longest, widest = 0.0, radii.max()
    for index in np.argsort(-radii):
        if radii[index] + widest <= longest:
            break
        partners = points[radii + radii[index] >= longest]
        longest = max(longest, float(np.linalg.norm(partners - points[index], axis=1).max()))
    return longest
