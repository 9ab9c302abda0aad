"""Anisotropy and principal directions of diffusion tensors, in closed form.

Kernels work on a tensor's *shape*: its traceless part over its norm, as xx, xy, xz, yy, yz. That has the tensor's
eigenvectors and no unit, and its norm gives the fractional anisotropy.
"""

import numpy as np

from levelseg.kernels.runtime import inline, kernel, split

Vector = tuple[np.float32, np.float32, np.float32]
Symmetric = tuple[np.float32, np.float32, np.float32, np.float32, np.float32, np.float32]

SHAPE_CHANNELS = 5
_TINY = np.float32(1e-30)
_ZERO, _HALF, _ONE, _TWO, _THIRD = map(np.float32, (0, 0.5, 1, 2, 1 / 3))
# The largest root of x³ - 3x = 2r is smooth in √(1 + r), so a short polynomial gives it to single precision.
_ROOT = tuple(
    np.polynomial.Chebyshev.interpolate(lambda s: 2 * np.cos(np.arccos(s * s - 1) / 3), 7, (0, np.sqrt(2)))
    .convert(kind=np.polynomial.Polynomial)
    .coef.astype(np.float32)
)


def tensor_shapes(tensors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The shapes and the fractional anisotropy of a volume of six-channel tensors.

    Both are zero where a tensor is not finite and positive definite; elsewhere the anisotropy is above zero.
    """
    shapes = np.zeros((*tensors.shape[:3], SHAPE_CHANNELS), np.float32)
    anisotropy = np.zeros(tensors.shape[:3], np.float32)
    flat = np.require(tensors, np.float32, ["C", "W"]).reshape(-1, 6)
    split(_shapes, len(flat), flat, shapes.reshape(-1, SHAPE_CHANNELS), anisotropy.reshape(-1))
    return shapes, anisotropy


def principal_directions(shapes: np.ndarray) -> np.ndarray:
    """The unit eigenvector of each shape's largest eigenvalue, with either sign; zero if there is none."""
    flat = np.require(shapes, np.float32, ["C", "W"]).reshape(-1, SHAPE_CHANNELS)
    directions = np.empty((len(flat), 3), np.float32)
    _directions(flat, directions)
    return directions.reshape(*shapes.shape[:-1], 3)


@kernel
def _shapes(tensors: np.ndarray, shapes: np.ndarray, anisotropy: np.ndarray, start: int, stop: int) -> None:
    for i in range(start, stop):
        xx, xy, xz = np.float64(tensors[i, 0]), np.float64(tensors[i, 1]), np.float64(tensors[i, 2])
        yy, yz, zz = np.float64(tensors[i, 3]), np.float64(tensors[i, 4]), np.float64(tensors[i, 5])
        minor = xx * yy - xy * xy
        determinant = zz * minor - xx * yz * yz - yy * xz * xz + 2 * xy * xz * yz
        square = xx * xx + yy * yy + zz * zz + 2 * (xy * xy + xz * xz + yz * yz)
        if xx > 0 and minor > 0 and determinant > 0 and square < np.inf:
            mean, scale = (xx + yy + zz) / 3, 1 / np.sqrt(square)
            shapes[i, 0], shapes[i, 1], shapes[i, 2] = (xx - mean) * scale, xy * scale, xz * scale
            shapes[i, 3], shapes[i, 4] = (yy - mean) * scale, yz * scale
            anisotropy[i] = np.sqrt(max(1.5 * (1 - 3 * mean * mean / square), 1e-30))


@inline
def projector(xx: np.float32, xy: np.float32, xz: np.float32, yy: np.float32, yz: np.float32) -> Symmetric:
    """A positive multiple of e eᵀ for the principal eigenvector e: the adjugate of the shape less its eigenvalue."""
    scale = _ONE / np.sqrt((xx * xx + yy * yy + xx * yy + xy * xy + xz * xz + yz * yz) * _THIRD + _TINY)
    xx, xy, xz, yy, yz = xx * scale, xy * scale, xz * scale, yy * scale, yz * scale
    zz = -xx - yy
    determinant = zz * (xx * yy - xy * xy) - xx * yz * yz - yy * xz * xz + _TWO * xy * xz * yz
    s = np.sqrt(abs(_ONE + _HALF * determinant))
    c0, c1, c2, c3, c4, c5, c6, c7 = _ROOT
    largest = c0 + s * (c1 + s * (c2 + s * (c3 + s * (c4 + s * (c5 + s * (c6 + s * c7))))))
    a, b, c = xx - largest, yy - largest, zz - largest
    return b * c - yz * yz, xz * yz - xy * c, xy * yz - xz * b, a * c - xz * xz, xy * xz - a * yz, a * b - xy * xy


@inline
def along(matrix: Symmetric, x: np.float32, y: np.float32, z: np.float32) -> Vector:
    """The projector's direction, with the sign that continues the heading x, y, z."""
    xx, xy, xz, yy, yz, zz = matrix
    x, y, z = xx * x + xy * y + xz * z, xy * x + yy * y + yz * z, xz * x + yz * y + zz * z
    scale = _ONE / np.sqrt(x * x + y * y + z * z + _TINY)
    return x * scale, y * scale, z * scale


@inline
def unsigned(matrix: Symmetric) -> Vector:
    """The projector's direction, without a heading."""
    xx, _, _, yy, _, zz = matrix
    if xx >= yy and xx >= zz:
        return along(matrix, _ONE, _ZERO, _ZERO)
    return along(matrix, _ZERO, np.float32(yy >= zz), np.float32(yy < zz))


@kernel
def _directions(shapes: np.ndarray, directions: np.ndarray) -> None:
    for i in range(len(shapes)):
        xx, xy, xz, yy, yz = shapes[i, 0], shapes[i, 1], shapes[i, 2], shapes[i, 3], shapes[i, 4]
        some = np.float32(abs(xx) + abs(xy) + abs(xz) + abs(yy) + abs(yz) > 0)
        x, y, z = unsigned(projector(xx, xy, xz, yy, yz))
        directions[i, 0], directions[i, 1], directions[i, 2] = some * x, some * y, some * z
