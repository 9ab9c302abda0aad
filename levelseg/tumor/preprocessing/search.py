"""Find the brain in one scan: the affine alignment of the atlas, from as many starts as it takes."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import product

import numpy as np

from levelseg.tumor.preprocessing.landmarks import interior, landmarks, move
from levelseg.tumor.preprocessing.linear import AFFINE, SIMILARITY, USUAL_SCALE, fit, placed, rotation, score
from levelseg.tumor.preprocessing.scan import Scan

# Information, in a head and in a stripped brain, above which no further start has been seen to do better.
_SURE_NATS = (0.35, 0.6)
_WIDEST_BRAIN = 1.01
# The centre of the top 120 mm of the atlas's head or brain. Unlike the centre of the whole, it ignores a neck.
_CROWN_MM = 120
_CROWN_CENTRE = (0.0, -18.0, 18.0)
_FINALISTS = 3


@dataclass(frozen=True, eq=False)
class Pose:
    """`matrix` takes the atlas to the scan's world. `nats` scores all landmarks, `inner` those within the brain."""

    matrix: np.ndarray
    stripped: bool
    nats: float
    inner: float
    overlap: float

    @property
    def merit(self) -> float:
        return self.nats * np.sqrt(self.overlap)


def locate(scan: Scan, tick: Callable[[], None]) -> Pose:
    """The best pose, and whether the skull is gone."""
    pose = _search(scan, scan.masked, tick)
    # Part of a head whose air was masked has a brain's volume too, but is wider, and unlike a brain inside.
    if pose.stripped and np.linalg.svd(pose.matrix[:3, :3], compute_uv=False)[:2].mean() > _WIDEST_BRAIN:
        head = _search(scan, False, tick)
        return head if head.inner > 1.3 * pose.inner else pose
    return pose


def _search(scan: Scan, stripped: bool, tick: Callable[[], None]) -> Pose:
    """Widen the search, up to every way in which a head can lie, until a pose is convincing."""
    coarse, marks = scan.pyramid["coarse"], landmarks("coarse", stripped)
    tissue = move(coarse.affine, np.argwhere(coarse.array > 0.35).astype(np.float32)[::5])
    poses: list[Pose] = []
    for turns, lifts in _rounds():
        fits = []
        for start in (start for turn in turns for start in _starts(tissue, turn, lifts)):
            tick()
            fits.append(fit(coarse, marks, start, SIMILARITY, 20, 0.5))
        fits.sort(key=lambda candidate: -candidate.merit)
        for finalist in fits[:_FINALISTS]:
            tick()
            poses.append(refine(scan, fit(coarse, marks, finalist.matrix, AFFINE, 20, 0.3).matrix, stripped))
            if poses[-1].merit > _SURE_NATS[stripped]:
                return poses[-1]
    return max(poses, key=lambda pose: pose.merit)


def refine(scan: Scan, matrix: np.ndarray, stripped: bool) -> Pose:
    whole = fit(scan.pyramid["medium"], landmarks("medium", stripped), matrix, AFFINE, 20, 0.2)
    inside = score(scan.pyramid["medium"], interior(), whole.matrix)
    return Pose(whole.matrix, stripped, whole.nats, inside.nats, inside.overlap)


def _rounds() -> Iterator[tuple[list[np.ndarray], tuple[float, ...]]]:
    """Turns of the head, and shifts along its axis for a crown that is out of view."""
    yield [rotation(pitch, 0, 0) for pitch in (-20, 10)], (0,)
    yield [rotation(*angles) for angles in product((-35, -5, 25), (-28, 0, 28), (-28, 0, 28))], (0, 25)
    sides = [rotation(*angles, 0) for angles in ((0, 0), (90, 0), (180, 0), (270, 0), (0, 90), (0, 270))]
    yield [side @ rotation(-5, 0, yaw) for side in sides for yaw in range(0, 360, 45)], (0,)


def _starts(tissue: np.ndarray, turn: np.ndarray, lifts: tuple[float, ...]) -> list[np.ndarray]:
    heights = (tissue * turn[:3, 2]).sum(axis=1)
    centre = tissue[heights > np.quantile(heights, 0.998) - _CROWN_MM].mean(axis=0, dtype=float)
    return [placed(USUAL_SCALE * turn, _CROWN_CENTRE, centre + lift * turn[:3, 2]) for lift in lifts]
