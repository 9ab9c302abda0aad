"""One core's arithmetic and memory limits, and how near the hottest kernels come to them.

An operation is one float32 lane of one instruction, so a fused multiply-add counts once.
"""

import time
import timeit
from collections.abc import Callable
from functools import partial

import numba
import numpy as np

from benchmarks.speed.child import Figures
from levelseg.boxes.windows import FINE_SIDE
from levelseg.kernels.filters import gaussian, gaussian_taps
from levelseg.kernels.geodesic import geodesic_distance
from levelseg.kernels.network import convolve, empty_map, pack_weights
from levelseg.kernels.resample import resample
from levelseg.kernels.vectors import LANES, add_product, load, store_at_least
from levelseg.tumor.preprocessing.linear import rotation
from levelseg.volume import Volume

_CHAINS, _STEPS = 12, 10**7
_BEYOND_CACHE = 2**26
_HEAD = (155, 240, 240)


@numba.njit
def _multiply_and_add(values: np.ndarray, steps: int) -> None:
    """Enough independent sums in registers to keep every arithmetic unit busy."""
    w = load(values, 0)
    a, b, c, d = load(values, 1), load(values, 2), load(values, 3), load(values, 4)
    e, f, g, h = load(values, 5), load(values, 6), load(values, 7), load(values, 8)
    i, j, k, m = load(values, 9), load(values, 10), load(values, 11), load(values, 12)
    for _ in range(steps):
        a, b, c = add_product(values, 0, w, a), add_product(values, 0, w, b), add_product(values, 0, w, c)
        d, e, f = add_product(values, 0, w, d), add_product(values, 0, w, e), add_product(values, 0, w, f)
        g, h, i = add_product(values, 0, w, g), add_product(values, 0, w, h), add_product(values, 0, w, i)
        j, k, m = add_product(values, 0, w, j), add_product(values, 0, w, k), add_product(values, 0, w, m)
    for chain, total in enumerate((a, b, c, d, e, f, g, h, i, j, k, m)):
        store_at_least(values, chain * LANES, total, np.float32(0))


def _fastest(work: Callable[[], object]) -> float:
    """In processor time, which other processes disturb less."""
    return min(timeit.repeat(work, timer=time.process_time, number=1, repeat=6))


def limits() -> Figures:
    """Operations and bytes per second: the machine's, and each kernel's through its Python function."""
    source, target = np.ones((2, _BEYOND_CACHE), np.float32)
    arithmetic = _fastest(lambda: _multiply_and_add(np.ones(_CHAINS * LANES, np.float32), _STEPS))
    copying = _fastest(partial(np.copyto, target, source))
    kernels = {}
    for name, (work, operations, moved) in _workloads().items():
        seconds = _fastest(work)
        kernels[name] = {"operations": operations / seconds, "bytes": moved / seconds}
    machine = {"operations": _CHAINS * LANES * _STEPS / arithmetic, "bytes": 2 * source.nbytes / copying}
    return {"machine": machine, "kernels": kernels}


def _workloads() -> dict[str, tuple[Callable[[], object], int, int]]:
    """Each kernel at the size that its job gives it, with the operations and bytes that the method cannot avoid."""
    random = np.random.default_rng(0)
    side, channels = FINE_SIDE // 2, LANES
    features = empty_map((side,) * 3, channels) + random.random(channels, np.float32)
    weights = pack_weights(random.normal(size=(channels, channels, 3, 3, 3)))
    guide, head = random.random((FINE_SIDE,) * 3, np.float32), Volume(random.random(_HEAD, np.float32), np.eye(4))
    layer = partial(convolve, features, weights, np.zeros(channels, np.float32))
    sweeps = partial(geodesic_distance, guide, guide > 0.999, 0.01, rounds=2)
    turning = partial(resample, head, head.grid, transform=rotation(3, 3, 3), fill=None)
    voxels = head.array.size
    return {
        "network._convolve": (layer, side**3 * 27 * channels**2, 2 * features.nbytes),
        # Four sweeps try nine neighbours each, with a difference, its size, two sums and a minimum.
        "geodesic._sweep": (sweeps, guide.size * 4 * 9 * 5, 3 * guide.nbytes),
        # Three coordinates with their whole and broken parts, and seven blends of two operations.
        "resample._linear": (turning, voxels * (3 * 3 + 7 * 2), 8 * voxels),
        "filters._filter_planes": (partial(gaussian, head.array, 2), voxels * 3 * len(gaussian_taps(2)), 8 * voxels),
    }
