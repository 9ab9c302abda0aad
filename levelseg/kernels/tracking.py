"""Fibre tracking by adaptive fourth-order Runge-Kutta through trilinearly interpolated tensors.

The steps are Kutta's 3/8 rule. The direction at a step's end starts the next step and also gives a third-order
solution, whose difference sets the step length, so a step costs four evaluations. One fibre's evaluations wait for
each other, so `_LANES` fibres advance side by side, in loops that compile to vector instructions.
"""

from dataclasses import dataclass

import numpy as np

from levelseg.kernels.runtime import inline, kernel
from levelseg.kernels.tensors import SHAPE_CHANNELS, Symmetric, along, projector, unsigned
from levelseg.volume import Grid

_LANES = 64
# Where each quantity starts in the lanes' state, which holds one row of `_LANES` values for each component.
_POSITION, _PROBE, _SLOPES, _WEIGHTS, _SHAPE, _STEP, _NEXT_STEP, _VERDICT, _STATE_SIZE = (
    _LANES * int(row) for row in np.cumsum([0, 3, 3, 15, 8, SHAPE_CHANNELS, 1, 1, 1])
)
_SLOPE = 3 * _LANES
_TABLEAU = np.array([[1 / 3, 0, 0, 0], [-1 / 3, 1, 0, 0], [1, -1, 1, 0], [1 / 8, 3 / 8, 3 / 8, 1 / 8]], np.float32)
_ACCEPT, _RETRY, _STOP = map(np.float32, (0, 1, 2))
_ZERO, _HALF, _ONE, _THREE, _FOUR = map(np.float32, (0, 0.5, 1, 3, 4))
_SAFETY, _MOST_GROWTH, _MOST_SHRINKING = map(np.float32, (0.8, 2, 0.3))


@dataclass(frozen=True)
class Stepping:
    """Lengths are in voxels, meaning the side of a cube of one voxel's volume; `max_turn` is in degrees per voxel."""

    max_turn: float = 40.0
    tolerance: float = 0.02
    shortest: float = 0.5
    longest: float = 3.0


@dataclass(frozen=True, eq=False)
class Fibers:
    """Polylines in array indices: that of seed n is `points[starts[n] : stops[n]]`."""

    points: np.ndarray
    starts: np.ndarray
    stops: np.ndarray

    def __getitem__(self, seed: int) -> np.ndarray:
        return self.points[self.starts[seed] : self.stops[seed]]


class Field:
    """Tensor shapes (see `tensors`) to track through. Fibres stop before a voxel that is not `passable`."""

    def __init__(self, shapes: np.ndarray, grid: Grid, passable: np.ndarray) -> None:
        self._shapes = np.require(shapes, np.float32, ["C", "W"]).reshape(-1)
        self._passable = np.require(passable, bool, ["C", "W"])
        voxel = abs(np.linalg.det(grid.affine[:3, :3])) ** (1 / 3)
        self._to_index = np.ascontiguousarray(voxel * np.linalg.inv(grid.affine[:3, :3]), np.float32)

    def track(self, seeds: np.ndarray, stepping: Stepping) -> Fibers:
        """Follow the fibres both ways from `seeds`, in array indices, on the calling thread."""
        # Enough for any real fibre, and an end for one that runs in circles.
        most_steps = sum(self._passable.shape)
        points = np.empty((len(seeds) * (2 * most_steps + 1), 3), np.float32)
        starts, stops = np.empty((2, len(seeds)), np.int64)
        rules = np.array(
            [np.radians(stepping.max_turn), stepping.tolerance, stepping.shortest, stepping.longest], np.float32
        )
        origins = np.require(seeds, np.float32, ["C", "W"])
        _track(self._shapes, self._passable, self._to_index, rules, most_steps, origins, points, starts, stops)
        return Fibers(points[: stops.max(initial=0)], starts, stops)


@inline
def _cell(position: np.float32, length: int) -> tuple[np.float32, np.float32]:
    """The lower voxel of the pair around a position, and the upper one's weight."""
    clamped = position if position > _ZERO else _ZERO
    clamped = clamped if clamped < np.float32(length - 1) else np.float32(length - 1)
    last = np.float32(max(length - 2, 0))
    low = np.floor(clamped if clamped < last else last)
    return low, clamped - low


@inline
def _locate(size: tuple[int, int, int], state: np.ndarray, corners: np.ndarray, lane: int) -> None:
    """Find the first of the eight voxels around a lane's probe, and the weights of all."""
    depth, height, width = size
    z, dz = _cell(state[_PROBE + lane], depth)
    y, dy = _cell(state[_PROBE + _LANES + lane], height)
    x, dx = _cell(state[_PROBE + 2 * _LANES + lane], width)
    corners[lane] = (np.int32(z) * height + np.int32(y)) * width + np.int32(x)
    for corner in range(8):
        weight = (dz if corner & 4 else _ONE - dz) * (dy if corner & 2 else _ONE - dy)
        state[_WEIGHTS + corner * _LANES + lane] = weight * (dx if corner & 1 else _ONE - dx)


@inline
def _interpolate(
    shapes: np.ndarray, size: tuple[int, int, int], state: np.ndarray, corners: np.ndarray, lane: int
) -> None:
    depth, height, width = size
    column = np.uint64(SHAPE_CHANNELS * (width > 1))
    row = np.uint64(SHAPE_CHANNELS * width * (height > 1))
    plane = np.uint64(SHAPE_CHANNELS * width * height * (depth > 1))
    xx = xy = xz = yy = yz = _ZERO
    for corner in range(8):
        at = np.uint64(SHAPE_CHANNELS * corners[lane]) + plane * np.uint64(corner >> 2)
        at += row * np.uint64(corner >> 1 & 1) + column * np.uint64(corner & 1)
        weight = state[_WEIGHTS + corner * _LANES + lane]
        xx += weight * shapes[at]
        xy += weight * shapes[at + np.uint64(1)]
        xz += weight * shapes[at + np.uint64(2)]
        yy += weight * shapes[at + np.uint64(3)]
        yz += weight * shapes[at + np.uint64(4)]
    state[_SHAPE + lane], state[_SHAPE + _LANES + lane], state[_SHAPE + 2 * _LANES + lane] = xx, xy, xz
    state[_SHAPE + 3 * _LANES + lane], state[_SHAPE + 4 * _LANES + lane] = yy, yz


@inline
def _projector_of(state: np.ndarray, lane: int) -> Symmetric:
    at = _SHAPE + lane
    return projector(
        state[at], state[at + _LANES], state[at + 2 * _LANES], state[at + 3 * _LANES], state[at + 4 * _LANES]
    )


@inline
def _blend(state: np.ndarray, at: int, a: np.float32, b: np.float32, c: np.float32, d: np.float32) -> np.float32:
    """One component of a weighted sum of the first four slopes."""
    return a * state[at] + b * state[at + _SLOPE] + c * state[at + 2 * _SLOPE] + d * state[at + 3 * _SLOPE]


@kernel
def _try_steps(
    shapes: np.ndarray, size: tuple[int, int, int], to_index: np.ndarray, state: np.ndarray, corners: np.ndarray
) -> None:
    """Take each lane's step, which leaves its end in the probe and the direction there in the last slope."""
    m00, m01, m02 = to_index[0, 0], to_index[0, 1], to_index[0, 2]
    m10, m11, m12 = to_index[1, 0], to_index[1, 1], to_index[1, 2]
    m20, m21, m22 = to_index[2, 0], to_index[2, 1], to_index[2, 2]
    for stage in range(4):
        a, b, c, d = _TABLEAU[stage, 0], _TABLEAU[stage, 1], _TABLEAU[stage, 2], _TABLEAU[stage, 3]
        for lane in range(_LANES):
            step = state[_STEP + lane]
            x = step * _blend(state, _SLOPES + lane, a, b, c, d)
            y = step * _blend(state, _SLOPES + _LANES + lane, a, b, c, d)
            z = step * _blend(state, _SLOPES + 2 * _LANES + lane, a, b, c, d)
            here, probe = _POSITION + lane, _PROBE + lane
            state[probe] = state[here] + (m00 * x + m01 * y + m02 * z)
            state[probe + _LANES] = state[here + _LANES] + (m10 * x + m11 * y + m12 * z)
            state[probe + 2 * _LANES] = state[here + 2 * _LANES] + (m20 * x + m21 * y + m22 * z)
        for lane in range(_LANES):
            _locate(size, state, corners, lane)
        for lane in range(_LANES):
            _interpolate(shapes, size, state, corners, lane)
        for lane in range(_LANES):
            at = _SLOPES + lane
            x, y, z = along(_projector_of(state, lane), state[at], state[at + _LANES], state[at + 2 * _LANES])
            at += 4 * _SLOPE
            state[at], state[at + _LANES], state[at + 2 * _LANES] = x, y, z
        if stage < 3:
            slope, newest = state[_SLOPES + (stage + 1) * _SLOPE :], state[_SLOPES + 4 * _SLOPE :]
            for i in range(_SLOPE):
                slope[i] = newest[i]


@kernel
def _judge_steps(rules: np.ndarray, state: np.ndarray) -> None:
    """Give each lane's step its verdict, and choose the next length."""
    max_turn, tolerance, shortest, longest = rules[0], rules[1], rules[2], rules[3]
    for lane in range(_LANES):
        step = state[_STEP + lane]
        gap = turn = np.float32(1e-20)
        for axis in range(3):
            at = _SLOPES + axis * _LANES + lane
            end = state[at + 4 * _SLOPE]
            difference = _blend(state, at, _ONE, -_THREE, _THREE, _THREE) - _FOUR * end
            gap += difference * difference
            turn += (end - state[at]) * (end - state[at])
        error = step * np.sqrt(gap) * np.float32(1 / 24)
        sharp = np.sqrt(turn) > max_turn * (step if step < _ONE else _ONE)
        factor = _SAFETY * np.sqrt(np.sqrt(tolerance / error))
        factor = _MOST_SHRINKING if sharp | (factor < _MOST_SHRINKING) else factor
        following = step * (factor if factor < _MOST_GROWTH else _MOST_GROWTH)
        following = following if following > shortest else shortest
        state[_NEXT_STEP + lane] = following if following < longest else longest
        verdict = _STOP if sharp else _ACCEPT
        state[_VERDICT + lane] = _RETRY if (sharp | (error > tolerance)) & (step > shortest) else verdict


@inline
def nearest_is_set(mask: np.ndarray, z: np.float32, y: np.float32, x: np.float32) -> bool:
    depth, height, width = mask.shape
    z, y, x = z + _HALF, y + _HALF, x + _HALF
    if not ((z >= 0) & (y >= 0) & (x >= 0) & (z < depth) & (y < height) & (x < width)):
        return False
    return mask[np.uint32(z), np.uint32(y), np.uint32(x)]


@inline
def samples_along(dz: np.float32, dy: np.float32, dx: np.float32) -> int:
    """How many samples of a step miss no slice of the array."""
    return int(max(abs(dz), abs(dy), abs(dx))) + 1


@inline
def _passable_share(
    passable: np.ndarray, z: np.float32, y: np.float32, x: np.float32, dz: np.float32, dy: np.float32, dx: np.float32
) -> np.float32:
    count = samples_along(dz, dy, dx)
    part = _ONE / np.float32(count)
    for sample in range(count):
        share = np.float32(sample + 1) * part
        if not nearest_is_set(passable, z + share * dz, y + share * dy, x + share * dx):
            return np.float32(sample) * part
    return _ONE


@kernel
def _track(
    shapes: np.ndarray,
    passable: np.ndarray,
    to_index: np.ndarray,
    rules: np.ndarray,
    most_steps: int,
    seeds: np.ndarray,
    points: np.ndarray,
    starts: np.ndarray,
    stops: np.ndarray,
) -> None:
    """A lane grows its fibre from the middle of its trail, backward and then forward, and then takes a new seed."""
    state, corners = np.zeros(_STATE_SIZE, np.float32), np.zeros(_LANES, np.int32)
    trails = np.empty((_LANES, 2 * most_steps + 1, 3), np.float32)
    headings = np.empty((_LANES, 3), np.float32)
    seed_of, ways = np.zeros(_LANES, np.int64), np.zeros(_LANES, np.int64)
    tails, tips = np.zeros(_LANES, np.int64), np.zeros(_LANES, np.int64)
    first_step = min(max(_ONE, rules[2]), rules[3])
    # A lane's way is -1 or 1, or 0 without a seed.
    taken = finished = written = 0
    while finished < len(seeds):
        for lane in range(_LANES):
            way, verdict = ways[lane], state[_VERDICT + lane]
            state[_STEP + lane] = state[_NEXT_STEP + lane]
            if way and verdict == _RETRY:
                continue
            if way and verdict == _ACCEPT:
                here, probe = _POSITION + lane, _PROBE + lane
                z, y, x = state[here], state[here + _LANES], state[here + 2 * _LANES]
                dz, dy, dx = state[probe] - z, state[probe + _LANES] - y, state[probe + 2 * _LANES] - x
                share = _passable_share(passable, z, y, x, dz, dy, dx)
                if share > 0:
                    tips[lane] += way
                    tip = np.uint64(tips[lane])
                    state[here] = trails[lane, tip, 0] = z + share * dz
                    state[here + _LANES] = trails[lane, tip, 1] = y + share * dy
                    state[here + 2 * _LANES] = trails[lane, tip, 2] = x + share * dx
                if share == 1 and 0 < tips[lane] < 2 * most_steps:
                    for axis in range(3):
                        at = _SLOPES + axis * _LANES + lane
                        state[at] = state[at + 4 * _SLOPE]
                    continue
            if way > 0:
                starts[seed_of[lane]] = written
                for point in range(tails[lane], tips[lane] + 1):
                    for axis in range(3):
                        points[np.uint64(written), axis] = trails[lane, np.uint64(point), axis]
                    written += 1
                stops[seed_of[lane]] = written
                finished += 1
            if way < 0:
                tails[lane], way = tips[lane], 1
            elif taken < len(seeds):
                for axis in range(3):
                    state[_PROBE + axis * _LANES + lane] = trails[lane, most_steps, axis] = seeds[taken, axis]
                _locate(passable.shape, state, corners, lane)
                _interpolate(shapes, passable.shape, state, corners, lane)
                headings[lane, 0], headings[lane, 1], headings[lane, 2] = unsigned(_projector_of(state, lane))
                seed_of[lane], way = taken, -1
                taken += 1
            else:
                ways[lane] = 0
                continue
            ways[lane], tips[lane], state[_STEP + lane] = way, most_steps, first_step
            for axis in range(3):
                state[_POSITION + axis * _LANES + lane] = trails[lane, most_steps, axis]
                state[_SLOPES + axis * _LANES + lane] = way * headings[lane, axis]
        _try_steps(shapes, passable.shape, to_index, state, corners)
        _judge_steps(rules, state)
