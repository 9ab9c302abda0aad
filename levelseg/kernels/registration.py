"""Mutual information between an image and a set of points of known kinds, with its derivatives.

Points are float32 rows of three. Sums run in one fixed order, so that no result depends on a library's threads.
"""

import numpy as np

from levelseg.kernels.runtime import inline, kernel
from levelseg.volume import Volume

# Added to every cell of a joint histogram, so that an empty cell exerts no unbounded pull.
_PSEUDOCOUNT = 0.1


def sample(image: Volume, transform: np.ndarray, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Trilinear values at `transform @ points`, NaN beyond the image, and their gradients in the points' space."""
    matrix = (np.linalg.inv(image.affine) @ transform)[:3].astype(np.float32)
    values, gradients = np.empty(len(points), np.float32), np.empty((len(points), 3), np.float32)
    _sample(
        np.require(image.array, np.float32, ["C", "W"]),
        matrix,
        np.require(points, np.float32, ["C", "W"]),
        values,
        gradients,
    )
    return values, gradients


@inline
def _cell(position: np.float32, length: int) -> tuple[np.uint64, np.uint64, np.float32]:
    clamped = min(max(position, np.float32(0)), np.float32(length - 1))
    low = int(clamped)
    return np.uint64(low), np.uint64(min(low + 1, length - 1)), clamped - np.float32(low)


@kernel
def _sample(
    image: np.ndarray, matrix: np.ndarray, points: np.ndarray, values: np.ndarray, gradients: np.ndarray
) -> None:
    depth, rows, columns = image.shape
    half = np.float32(0.5)
    for n in range(len(points)):
        a, b, c = points[n, 0], points[n, 1], points[n, 2]
        z = matrix[0, 0] * a + matrix[0, 1] * b + matrix[0, 2] * c + matrix[0, 3]
        y = matrix[1, 0] * a + matrix[1, 1] * b + matrix[1, 2] * c + matrix[1, 3]
        x = matrix[2, 0] * a + matrix[2, 1] * b + matrix[2, 2] * c + matrix[2, 3]
        if not (-half <= z <= depth - half and -half <= y <= rows - half and -half <= x <= columns - half):
            values[n] = np.nan
            gradients[n, 0] = gradients[n, 1] = gradients[n, 2] = 0
            continue
        z0, z1, dz = _cell(z, depth)
        y0, y1, dy = _cell(y, rows)
        x0, x1, dx = _cell(x, columns)
        v00, v01, v10, v11 = image[z0, y0, x0], image[z0, y1, x0], image[z1, y0, x0], image[z1, y1, x0]
        s00, s01 = image[z0, y0, x1] - v00, image[z0, y1, x1] - v01
        s10, s11 = image[z1, y0, x1] - v10, image[z1, y1, x1] - v11
        v00, v01, v10, v11 = v00 + dx * s00, v01 + dx * s01, v10 + dx * s10, v11 + dx * s11
        near, far = v00 + dy * (v01 - v00), v10 + dy * (v11 - v10)
        near_x, far_x = s00 + dy * (s01 - s00), s10 + dy * (s11 - s10)
        along_z = far - near if z >= 0 else np.float32(0)
        along_y = v01 - v00 + dz * (v11 - v10 - v01 + v00) if y >= 0 else np.float32(0)
        along_x = near_x + dz * (far_x - near_x) if x >= 0 else np.float32(0)
        values[n] = near + dz * (far - near)
        if values[n] != values[n]:
            along_z = along_y = along_x = np.float32(0)
        for axis in range(3):
            gradients[n, axis] = along_z * matrix[0, axis] + along_y * matrix[1, axis] + along_x * matrix[2, axis]


@kernel
def information(values: np.ndarray, kinds: np.ndarray, bins: int) -> tuple[float, int, np.ndarray]:
    """Mutual information in nats between float32 values from 0 to 1 and uint8 kinds, leaving out NaN.

    Also returns how many values counted, and each value's slope: that count times the information's derivative.
    """
    count_of_kinds = 1
    for kind in kinds:
        count_of_kinds = max(count_of_kinds, kind + 1)
    joint = np.zeros((count_of_kinds, bins))
    scale, counted = np.float32(bins - 1), 0
    for n in range(len(values)):
        if values[n] == values[n]:
            low, high, weight = _cell(values[n] * scale, bins)
            joint[kinds[n], low] += 1 - weight
            joint[kinds[n], high] += weight
            counted += 1

    _blur_rows(joint)
    of_kind, of_value, total = np.zeros(count_of_kinds), np.zeros(bins), counted + _PSEUDOCOUNT * joint.size
    for kind in range(count_of_kinds):
        for level in range(bins):
            joint[kind, level] += _PSEUDOCOUNT
            of_kind[kind] += joint[kind, level]
            of_value[level] += joint[kind, level]
    nats = 0.0
    for kind in range(count_of_kinds):
        for level in range(bins):
            log_ratio = np.log(joint[kind, level] * total / (of_kind[kind] * of_value[level]))
            nats += joint[kind, level] * log_ratio / total
            joint[kind, level] = log_ratio
    _blur_rows(joint)

    slopes = np.zeros(len(values), np.float32)
    for n in range(len(values)):
        if values[n] == values[n]:
            low, high, _ = _cell(values[n] * scale, bins)
            slopes[n] = (joint[kinds[n], high] - joint[kinds[n], low]) * scale
    return nats, counted, slopes


@inline
def _blur_rows(table: np.ndarray) -> None:
    rows, columns = table.shape
    for row in range(rows):
        before = table[row, 0]
        for column in range(columns):
            here = table[row, column]
            table[row, column] = 0.25 * (before + 2 * here + table[row, min(column + 1, columns - 1)])
            before = here


@kernel
def affine_derivatives(points: np.ndarray, gradients: np.ndarray, slopes: np.ndarray) -> np.ndarray:
    """Each point's derivative, (12, N), with respect to the entries of a 3 x 4 matrix that displaces the points."""
    derivatives = np.empty((12, len(points)), np.float32)
    for row in range(3):
        force = derivatives[4 * row + 3]
        for n in range(len(points)):
            force[n] = slopes[n] * gradients[n, row]
        for column in range(3):
            for n in range(len(points)):
                derivatives[4 * row + column, n] = force[n] * points[n, column]
    return derivatives


@kernel
def weighted_products(rows: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """`(rows * weights) @ rows.T` of float32 arrays."""
    products = np.empty((len(rows), len(rows)))
    for first in range(len(rows)):
        for second in range(first + 1):
            total = np.float32(0)
            for n in range(len(weights)):
                total += weights[n] * rows[first, n] * rows[second, n]
            products[first, second] = products[second, first] = total
    return products


@kernel
def pool_forces(cells: np.ndarray, gradients: np.ndarray, slopes: np.ndarray, count: int) -> np.ndarray:
    """For each of `count` cells, its points' summed force (three rows) and summed squared force (the fourth)."""
    sums = np.zeros((4, count), np.float32)
    for n in range(len(cells)):
        if slopes[n] != 0:
            for axis in range(3):
                force = slopes[n] * gradients[n, axis]
                sums[axis, cells[n]] += force
                sums[3, cells[n]] += force * force
    return sums
