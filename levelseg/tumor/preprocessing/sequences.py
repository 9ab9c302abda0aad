"""Rigid alignment of one sequence to another, by mutual information."""

import numpy as np

from levelseg.kernels.registration import sample
from levelseg.tumor.preprocessing.landmarks import Landmarks, Level, landmarks, move
from levelseg.tumor.preprocessing.linear import RIGID, centre_of, fit, nearest_rotation, placed
from levelseg.tumor.preprocessing.search import View

_KINDS = 32
# Motion below which scans on one grid count as aligned. Stripped ones have been through a pipeline that aligned them.
_STILL_MM = 0.4
_STILL_STRIPPED_MM = 2.0
_SAME_OUTLINE = 0.02


def align_roughly(fixed: View, moving: View) -> np.ndarray:
    """The rigid matrix from the fixed scan's world to the moving one's, from the headers or from the poses."""
    turn = nearest_rotation(moving.pose.matrix @ np.linalg.inv(fixed.pose.matrix))
    by_poses = placed(turn, centre_of(fixed.pose.matrix), centre_of(moving.pose.matrix))
    coarse = _fit_rigid(fixed, moving, [np.eye(4), by_poses], "coarse", 0.3)
    return _fit_rigid(fixed, moving, [coarse], "medium", 0.15)


def align_finely(fixed: View, moving: View, start: np.ndarray, same_grid: bool) -> np.ndarray:
    """The same to a fraction of a millimetre; exactly the identity for scans that are already aligned."""
    found = _fit_rigid(fixed, moving, [start], "fine", 0.03)
    shifts = move((found - np.eye(4)) @ fixed.pose.matrix, landmarks("coarse", True).points)
    still_mm = _STILL_STRIPPED_MM if fixed.pose.stripped and moving.pose.stripped else _STILL_MM
    return np.eye(4) if same_grid and np.sqrt((shifts**2).sum(axis=1).mean()) < still_mm else found


def _fit_rigid(fixed: View, moving: View, starts: list[np.ndarray], level: Level, precision_mm: float) -> np.ndarray:
    """Landmarks take their kinds from the fixed scan's intensities, and their origin from the middle of its brain."""
    frame = placed(np.eye(3), np.zeros(3), centre_of(fixed.pose.matrix))
    points = landmarks(level, fixed.pose.stripped or moving.pose.stripped).points[:: 3 if level == "fine" else 1]
    points = move(np.linalg.inv(frame) @ fixed.pose.matrix, points)
    values = sample(fixed.scan.pyramid[level], frame, points)[0]
    marks = Landmarks(points, np.round(np.nan_to_num(values) * (_KINDS - 1)).astype(np.uint8))[np.isfinite(values)]
    fits = [fit(moving.scan.pyramid[level], marks, start @ frame, RIGID, 25, precision_mm) for start in starts]
    return max(fits, key=lambda candidate: candidate.merit).matrix @ np.linalg.inv(frame)


def share_outline(first: View, second: View) -> bool:
    """Whether aligned scans were stripped with one mask, which shows that they are of one head."""
    if not (first.pose.stripped and second.pose.stripped):
        return False
    points = landmarks("fine", True).points
    one, other = (sample(view.scan.volume, view.pose.matrix, points)[0] > 0 for view in (first, second))
    return bool((one != other).sum() < _SAME_OUTLINE * one.sum())
