"""How far each voxel is surrounded by high values, as necrosis is by an enhancing rim."""

import numpy as np

from levelseg.kernels.runtime import kernel

AXES = ((1, 0, 0), (0, 1, 0), (0, 0, 1), (1, 1, 1), (1, 1, -1), (1, -1, 1), (1, -1, -1))


def enclosure(values: np.ndarray, points: np.ndarray, fade: float) -> np.ndarray:
    """What the voxels at the flat indices `points` see along both directions of each of `AXES`: (axis, 2, point).

    A ray sees the highest value on it, or zero, after each has been multiplied by `fade` once per voxel of distance.
    """
    source = np.ascontiguousarray(values, np.float32)
    seen = np.empty((len(AXES), 2, len(points)), np.float32)
    swept = np.empty_like(source)
    for rays, axis in zip(seen, AXES, strict=True):
        for ray, sign in zip(rays, (1, -1), strict=True):
            _sweep(source, sign * axis[0], sign * axis[1], sign * axis[2], fade ** np.linalg.norm(axis), swept)
            swept.take(points, out=ray, mode="clip")
    return seen


@kernel
def _sweep(values: np.ndarray, dz: int, dy: int, dx: int, fade: float, seen: np.ndarray) -> None:
    """Each voxel looks at its neighbour at (dz, dy, dx), which is therefore visited first."""
    depth, height, width = values.shape
    factor, first = np.float32(fade), max(-dx, 0)
    for plane in range(depth):
        z = depth - 1 - plane if dz > 0 else plane
        for line in range(height):
            y = height - 1 - line if dy > 0 else line
            row = seen[z, y]
            if not (0 <= z + dz < depth and 0 <= y + dy < height):
                row.fill(0)
            elif dz or dy:
                row[0] = row[width - 1] = 0
                near, far = values[z + dz, y + dy, first + dx :], seen[z + dz, y + dy, first + dx :]
                target = row[first:]
                for x in range(width - abs(dx)):
                    target[x] = factor * max(near[x], far[x])
            else:
                highest = np.float32(0)
                for step in range(width):
                    x = width - 1 - step if dx > 0 else step
                    row[x] = highest
                    highest = factor * max(highest, values[z, y, x])
