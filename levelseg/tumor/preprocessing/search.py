"""Find the brain in one scan: the affine alignment of the atlas, from as many starts as it takes."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import product
from typing import NamedTuple

import numpy as np

from levelseg.kernels.filters import gaussian
from levelseg.kernels.registration import sample
from levelseg.tumor.preprocessing.landmarks import (
    BRAIN_CENTRE,
    Level,
    depth_on,
    interior,
    landmarks,
    move,
    within_skull,
)
from levelseg.tumor.preprocessing.likeness import anatomy
from levelseg.tumor.preprocessing.linear import (
    AFFINE,
    SIMILARITY,
    USUAL_SCALE,
    Fit,
    degrees_of,
    fit,
    nearest_rotation,
    placed,
    rotation,
    score,
)
from levelseg.tumor.preprocessing.scan import Scan, support

# Information, in a head and in a stripped brain, above which no further start has been seen to do better.
_SURE_NATS = (0.3, 0.6)
_NARROWEST_HEAD = 0.97
# The centre of the top 120 mm of the atlas's head or brain. Unlike the centre of the whole, it ignores a neck.
_CROWN_MM = 120
_CROWN_CENTRE = (0.0, -18.0, 18.0)
_NOTABLE_GAP = 0.02
_SHRINKAGES = (0.98, 0.9)

_SIDES = [rotation(*angles, 0) for angles in ((0, 0), (90, 0), (180, 0), (270, 0), (0, 90), (0, 270))]
_EVERY_WAY = [side @ rotation(-5, 0, yaw) for side in _SIDES for yaw in range(0, 360, 45)]
_TURNED = [rotation(*angles) for angles in product((-25, 5, 35), (-28, 0, 28), (-28, 0, 28))]
# A brain's outline fits fairly well the wrong way round, so the first round holds those ways as rivals.
_USUAL = [rotation(*angles) for angles in ((-10, 0, 0), (20, 0, 0), (0, 0, 180), (0, 180, 0), (180, 0, 0))]
# Turns of the head, shifts along its axis for a crown that is out of view, how many fits are polished, and the
# widest turn that the round may settle on.
_ROUNDS = ((_USUAL, (0,), 1, 35), (_TURNED + _EVERY_WAY, (0,), 3, 181), (_TURNED, (-25, 25, 50), 3, 181))


@dataclass(frozen=True, eq=False)
class Pose:
    """`matrix` takes the atlas to the scan's world. `nats` scores all landmarks, `inner` those within the brain."""

    matrix: np.ndarray
    stripped: bool
    nats: float
    inner: float
    overlap: float


class View(NamedTuple):
    scan: Scan
    pose: Pose


def locate(scan: Scan, tick: Callable[[], None]) -> View:
    """The best pose, and whether the skull is gone."""
    pose = _search(scan, scan.masked, tick)
    if pose.stripped and np.linalg.svd(pose.matrix[:3, :3], compute_uv=False)[:2].mean() > _NARROWEST_HEAD:
        # Part of a head whose air was masked has a brain's volume too, but fits a smaller brain in a skull better.
        head = measure(scan, _polish(scan, _shrunk(pose.matrix, 0.86), False).matrix, False)
        pose = max(pose, head, key=lambda candidate: candidate.nats + anatomy(scan, candidate.matrix).correlation)
    return _allow_for_gaps(scan, pose)


def measure(scan: Scan, matrix: np.ndarray, stripped: bool) -> Pose:
    whole = score(scan.pyramid["medium"], landmarks("medium", stripped), matrix)
    inside = score(scan.pyramid["medium"], interior(), matrix)
    return Pose(matrix, stripped, whole.nats, inside.nats, inside.overlap)


def settle(scan: Scan, pose: Pose) -> Pose:
    """The final affine pose, of a corrected scan. In a head it heeds the brain and skull alone, growing from within."""
    if pose.stripped:
        return measure(scan, _fit_level(scan, "medium", pose.matrix, True).matrix, True)
    marks = landmarks("fine", False)[within_skull("fine", False)][::5]
    starts = [_shrunk(pose.matrix, scale) for scale in _SHRINKAGES]
    fits = [fit(scan.pyramid["fine"], marks, start, AFFINE, 30, 0.1, scan.air) for start in starts]
    best = max(fits, key=lambda candidate: candidate.nats + 0.5 * anatomy(scan, candidate.matrix).correlation)
    return measure(scan, best.matrix, False)


def _shrunk(matrix: np.ndarray, scale: float) -> np.ndarray:
    return matrix @ placed(scale * np.eye(3), BRAIN_CENTRE, BRAIN_CENTRE)


def _fit_level(scan: Scan, level: Level, start: np.ndarray, stripped: bool, motions: np.ndarray = AFFINE) -> Fit:
    precision_mm = 0.5 if motions is SIMILARITY else 0.3 if level == "coarse" else 0.2
    air = None if stripped else scan.air
    return fit(scan.pyramid[level], landmarks(level, stripped), start, motions, 20, precision_mm, air)


def _polish(scan: Scan, start: np.ndarray, stripped: bool) -> Fit:
    return _fit_level(scan, "medium", _fit_level(scan, "coarse", start, stripped).matrix, stripped)


def _search(scan: Scan, stripped: bool, tick: Callable[[], None]) -> Pose:
    """Widen the search, up to every way in which a head can lie, until a pose is convincing."""
    coarse = scan.pyramid["coarse"]
    tissue = move(coarse.affine, np.argwhere(coarse.array > 0.35).astype(np.float32)[::5])
    if not len(tissue):
        return Pose(np.eye(4), stripped, 0.0, 0.0, 0.0)
    polished = []
    for turns, lifts, finalists, widest_degrees in _ROUNDS:
        fits = []
        for start in (start for turn in turns for start in _starts(tissue, turn, lifts)):
            tick()
            fits.append(_fit_level(scan, "coarse", start, stripped, SIMILARITY))
        for finalist in sorted(fits, key=lambda candidate: -candidate.merit)[:finalists]:
            tick()
            polished.append(_polish(scan, finalist.matrix, stripped))
        best = max(polished, key=lambda candidate: candidate.merit)
        if best.merit > _SURE_NATS[stripped] and degrees_of(nearest_rotation(best.matrix)) < widest_degrees:
            break
    return measure(scan, best.matrix, stripped)


def _allow_for_gaps(scan: Scan, pose: Pose) -> View:
    """Keep a brain that ends in padding, as a resampled slab does, from squeezing the atlas into what is left."""
    if (sample(scan.small, pose.matrix, interior().points)[0] <= 0).mean() > _NOTABLE_GAP:
        empty = ~support(scan.small).array
        for _ in range(3):
            gap = empty & (depth_on(scan.small.grid, pose.matrix) > 4)
            scan = replace(scan, unseen=gaussian(gap, 3 / scan.small.spacing) > 0.1)
            pose = measure(scan, _polish(scan, pose.matrix, pose.stripped).matrix, pose.stripped)
    return View(scan, pose)


def _starts(tissue: np.ndarray, turn: np.ndarray, lifts: tuple[float, ...]) -> list[np.ndarray]:
    heights = (tissue * turn[:3, 2]).sum(axis=1)
    centre = tissue[heights > np.quantile(heights, 0.998) - _CROWN_MM].mean(axis=0, dtype=float)
    return [placed(USUAL_SCALE * turn, _CROWN_CENTRE, centre + lift * turn[:3, 2]) for lift in lifts]
