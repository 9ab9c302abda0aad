"""One explicit step of the level set, on the narrow band alone.

Fields have a rim of one voxel, and their rows are cut into chunks as long as a few vector registers. A step visits
only the chunks in or beside which something moved in the step before.
"""

import numpy as np

from levelseg.kernels.runtime import inline, kernel, split, thread_count, threads

_CHUNK = 16
_CHUNKS_WORTH_THREADS = 20_000
_PINNED = np.float32(np.inf)  # As a voxel's drive.
_MOVED, _FIRST_MOVED, _LAST_MOVED = 1, 2, 4

# Forces act fully on voxels with a level within 0.5 of zero or beside one, and fade out towards 0.75.
_BAND_EDGE, _BAND_FADE = np.float32(0.75), np.float32(4)
# Plain numbers would turn the kernels' float32 into float64.
_ZERO, _TINY, _QUARTER, _HALF, _ONE, _TWO = (np.float32(value) for value in (0, 1e-12, 0.25, 0.5, 1, 2))


def _padded(array: np.ndarray, scale: float, offset: float) -> np.ndarray:
    """`scale * array + offset` in the solver's layout, with -1 around it."""
    depth, height, width = array.shape
    field = np.empty((depth + 2, height + 2, -(-(width + 2) // _CHUNK) * _CHUNK), np.float32)
    _pad(np.require(array, np.float32, ["C", "W"]), np.float32(scale), np.float32(offset), field)
    return field


class Front:
    """A level function in motion. It begins at the mask or probabilities `start`.

    `to_speed` holds the factor and the offset that turn `evidence` into the drive: the speed at level zero.
    Beyond the array lies background if `closed`; otherwise the surface meets the border at a right angle.
    """

    def __init__(
        self,
        start: np.ndarray,
        evidence: np.ndarray,
        to_speed: tuple[float, float],
        edge_field: np.ndarray | None,
        pinned: np.ndarray | None,
        closed: bool,
    ) -> None:
        shape = evidence.shape
        if any(array is not None and array.shape != shape for array in (start, edge_field, pinned)):
            raise ValueError(f"Every array of a level set must have the shape {shape}.")
        self._width, self._closed = shape[2], closed
        self._level = level = _padded(start, 2, -1)
        self._drive = drive = _padded(evidence, *to_speed)
        self.level = level[1:-1, 1:-1, 1 : self._width + 1]
        drive[:, :, 0] = drive[:, :, self._width + 1 :] = _PINNED
        if pinned is not None:
            _pin(np.require(pinned, np.int8, ["C", "W"]), level, drive)
        self._field = None
        if edge_field is not None:
            self._field = _padded(edge_field, 1, 0)
            _mirror(self._field, self._width)
        self._close(level)
        self._advanced = level.copy()
        self._inner = np.zeros((*level.shape[:2], level.shape[2] // _CHUNK), np.uint8)
        self._inner[1:-1, 1:-1] = _MOVED
        self._moved = np.zeros(self._inner.size, np.uint8)
        self.awake = _chunks_in_band(level, self._inner)

    def step(self, inverse_spacing: np.ndarray, weights: np.ndarray, smoothing: np.ndarray, tolerance: float) -> None:
        """Move, then smooth. `weights` are those of classifier, edge and curvature, then mu."""
        moving = self.awake, _CHUNK, self._level, self._drive, self._advanced
        with threads(1 if self.awake.size < _CHUNKS_WORTH_THREADS else thread_count()):
            split(_advance, self.awake.size, *moving, self._field, inverse_spacing, weights)
            self._close(self._advanced)
            split(_smooth, self.awake.size, *moving, smoothing, np.float32(tolerance), self._moved)
            self._close(self._level)
        self.awake = _wake(self._moved, self._inner)

    def _close(self, field: np.ndarray) -> None:
        if not self._closed:
            _mirror(field, self._width)


@kernel
def _pad(array: np.ndarray, scale: np.float32, offset: np.float32, field: np.ndarray) -> None:
    depth, height, width = array.shape
    for z in range(depth + 2):
        for y in range(height + 2):
            for x in range(field.shape[2]):
                field[z, y, x] = -_ONE
            if 0 < z <= depth and 0 < y <= height:
                for x in range(width):
                    field[z, y, x + 1] = scale * array[z - 1, y - 1, x] + offset


@kernel
def _pin(pinned: np.ndarray, level: np.ndarray, drive: np.ndarray) -> None:
    for z in range(pinned.shape[0]):
        for y in range(pinned.shape[1]):
            for x in range(pinned.shape[2]):
                if pinned[z, y, x]:
                    level[z + 1, y + 1, x + 1] = _ONE if pinned[z, y, x] > 0 else -_ONE
                    drive[z + 1, y + 1, x + 1] = _PINNED


@kernel
def _mirror(field: np.ndarray, width: int) -> None:
    """Copy the outermost voxels onto the rim."""
    depth, height, _ = field.shape
    for z in range(1, depth - 1):
        for y in range(1, height - 1):
            field[z, y, 0], field[z, y, width + 1] = field[z, y, 1], field[z, y, width]
        for x in range(width + 2):
            field[z, 0, x] = field[z, 1, x]
        for x in range(width + 2):
            field[z, height - 1, x] = field[z, height - 2, x]
    for rim, inner in ((0, 1), (depth - 1, depth - 2)):
        for y in range(height):
            for x in range(width + 2):
                field[rim, y, x] = field[inner, y, x]


@inline
def _strides(field: np.ndarray) -> tuple[np.uint64, np.uint64, np.uint64]:
    """Unsigned, because the check for negative indices would keep a loop from being vectorised."""
    return np.uint64(field.shape[1] * field.shape[2]), np.uint64(field.shape[2]), np.uint64(1)


@inline
def _band_share(values: np.ndarray, i: np.uint64, z: np.uint64, y: np.uint64, x: np.uint64) -> np.float32:
    low = min(values[i], values[i - z], values[i + z], values[i - y], values[i + y], values[i - x], values[i + x])
    high = max(values[i], values[i - z], values[i + z], values[i - y], values[i + y], values[i - x], values[i + x])
    return min(max((_BAND_EDGE - max(low, -high)) * _BAND_FADE, _ZERO), _ONE)


@kernel
def _chunks_in_band(level: np.ndarray, inner: np.ndarray) -> np.ndarray:
    z, y, x = _strides(level)
    values, flags = level.reshape(-1), np.zeros(level.shape[2], np.uint8)
    found, count = np.empty(inner.size, np.int64), 0
    for row in range(inner.shape[0] * inner.shape[1]):
        if inner.flat[row * inner.shape[2]]:
            first = np.uint64(row) * y
            for i in range(y):
                flags[i] = _band_share(values, first + i, z, y, x) > _ZERO
            words = flags.view(np.uint64)
            for chunk in range(inner.shape[2]):
                found[count] = row * inner.shape[2] + chunk
                count += (words[2 * chunk] | words[2 * chunk + 1]) != 0
    return found[:count]


@inline
def _differences(values: np.ndarray, i: np.uint64, stride: np.uint64, inverse: np.float32) -> tuple[float, float]:
    """The slopes from a voxel towards its neighbours before and after it."""
    return (values[i - stride] - values[i]) * inverse, (values[i + stride] - values[i]) * inverse


@inline
def _twist(values: np.ndarray, i: np.uint64, a: np.uint64, b: np.uint64) -> float:
    return (values[i + a + b] + values[i - a - b] - values[i + a - b] - values[i - a + b]) * _QUARTER


@kernel
def _advance(
    chunks: np.ndarray,
    length: int,
    level: np.ndarray,
    drive: np.ndarray,
    advanced: np.ndarray,
    edge_field: np.ndarray | None,
    inverse_spacing: np.ndarray,
    weights: np.ndarray,
    start: int,
    stop: int,
) -> None:
    """Upwind differences for the classifier and the edges, central ones for curvature.

    Each voxel takes the longest time step that is stable there. That leaves the resting surface where it is, and
    keeps a few extreme log-odds from slowing all others.
    """
    z, y, x = _strides(level)
    values, drives, out = level.reshape(-1), drive.reshape(-1), advanced.reshape(-1)
    field = values if edge_field is None else edge_field.reshape(-1)
    hz, hy, hx = inverse_spacing[0], inverse_spacing[1], inverse_spacing[2]
    classifier, edge, curvature, mu = weights[0], weights[1], weights[2], weights[3]
    squares, finest = hz * hz + hy * hy + hx * hx, max(hz, hy, hx)
    diagonal = np.sqrt(squares)
    for chunk in chunks[start:stop]:
        first = np.uint64(chunk * length)
        for lane in range(np.uint64(length)):
            i = first + lane
            value = values[i]
            z0, z1 = _differences(values, i, z, hz)
            y0, y1 = _differences(values, i, y, hy)
            x0, x1 = _differences(values, i, x, hx)

            speed = drives[i] - classifier * value
            sign = _ONE if speed > _ZERO else -_ONE
            uz, uy = max(sign * z0, sign * z1, _ZERO), max(sign * y0, sign * y1, _ZERO)
            ux = max(sign * x0, sign * x1, _ZERO)
            # The floor stands in for reinitialising: it restores the contrast behind a front, and flips no sign.
            slope = max(np.sqrt(uz * uz + uy * uy + ux * ux), sign * value * finest)
            change, stiffness = speed * slope, (abs(speed) + classifier) * diagonal

            bending = curvature
            if edge_field is not None:
                bending *= mu + (_ONE - mu) * field[i]
                vz = (field[i + z] - field[i - z]) * (_HALF * edge * hz)
                vy = (field[i + y] - field[i - y]) * (_HALF * edge * hy)
                vx = (field[i + x] - field[i - x]) * (_HALF * edge * hx)
                change += abs(vz) * (z1 if vz > _ZERO else z0) + abs(vy) * (y1 if vy > _ZERO else y0)
                change += abs(vx) * (x1 if vx > _ZERO else x0)
                stiffness += abs(vz) * hz + abs(vy) * hy + abs(vx) * hx

            # One-sided slopes give a normal even on a ridge, so that a thin sheet counts as flat.
            zz, yy, xx = z0 * z0 + z1 * z1, y0 * y0 + y1 * y1, x0 * x0 + x1 * x1
            gz, gy, gx = (z1 - z0) * hz, (y1 - y0) * hy, (x1 - x0) * hx
            bend = (z0 + z1) * hz * (yy + xx) + (y0 + y1) * hy * (zz + xx) + (x0 + x1) * hx * (zz + yy)
            bend -= gz * gy * _twist(values, i, z, y) + gz * gx * _twist(values, i, z, x)
            bend -= gy * gx * _twist(values, i, y, x)
            change += bending * bend / (zz + yy + xx + _TINY)
            stiffness += _TWO * bending * squares

            moved = value + _band_share(values, i, z, y, x) * change / (stiffness + _TINY)
            out[i] = value if drives[i] == _PINNED else min(max(moved, -_ONE), _ONE)


@kernel
def _smooth(
    chunks: np.ndarray,
    length: int,
    level: np.ndarray,
    drive: np.ndarray,
    advanced: np.ndarray,
    smoothing: np.ndarray,
    tolerance: np.float32,
    moved: np.ndarray,
    start: int,
    stop: int,
) -> None:
    """Low-pass `advanced` back into `level`, and note which chunks have moved."""
    z, y, x = _strides(level)
    values, drives, out = advanced.reshape(-1), drive.reshape(-1), level.reshape(-1)
    wz, wy, wx = smoothing[0], smoothing[1], smoothing[2]
    for chunk in chunks[start:stop]:
        first, lanes = np.uint64(chunk * length), np.int32(0)
        for lane in range(np.uint64(length)):
            i = first + lane
            z0, z1 = _differences(values, i, z, wz)
            y0, y1 = _differences(values, i, y, wy)
            x0, x1 = _differences(values, i, x, wx)
            value = values[i] + _band_share(values, i, z, y, x) * (z0 + z1 + y0 + y1 + x0 + x1)
            value = out[i] if drives[i] == _PINNED else value
            # Changes far from level zero matter less, and so a flicker at the band's edge does not count as motion.
            moving = abs(value - out[i]) * (_ONE - min(abs(value), abs(out[i]))) > tolerance
            lanes = np.int32(lanes | np.int32(moving) << np.int32(lane))
            out[i] = value
        moved[chunk] = (lanes != 0) * _MOVED + (lanes & 1) * _FIRST_MOVED + (lanes >> (length - 1)) * _LAST_MOVED


@kernel
def _wake(moved: np.ndarray, inner: np.ndarray) -> np.ndarray:
    """The chunks that have moved or touch a voxel that has. It clears `moved`."""
    z, y, x = _strides(inner)
    allowed, flags = inner.reshape(-1), np.zeros(-(-moved.size // 8) * 8, np.uint8)
    total = 0
    for offset in range(np.uint64(moved.size) - z - z):
        i = offset + z
        near = moved[i] | moved[i - z] | moved[i + z] | moved[i - y] | moved[i + y]
        ends = ((moved[i - x] & _LAST_MOVED) | (moved[i + x] & _FIRST_MOVED)) != 0
        flags[i] = (near | ends) & allowed[i]
        total += flags[i]
    for chunk in range(moved.size):
        moved[chunk] = 0
    awake, count = np.empty(total + 1, np.int64), 0
    for word, eight in enumerate(flags.view(np.uint64)):
        if eight:
            for chunk in range(8 * word, 8 * word + 8):
                awake[count] = chunk
                count += flags[chunk]
    return awake[:total]
