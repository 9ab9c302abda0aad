"""Rigid alignment of one sequence to another, by mutual information."""

import numpy as np

from levelseg.kernels.registration import sample
from levelseg.tumor.preprocessing.landmarks import Landmarks, Level, landmarks, move
from levelseg.tumor.preprocessing.linear import RIGID, centre_of, fit, nearest_rotation, placed, score
from levelseg.tumor.preprocessing.scan import Scan
from levelseg.tumor.preprocessing.search import Pose

_KINDS = 32
# Motion below which scans on one grid count as aligned. Stripped ones have been through a pipeline that aligned them.
_STILL_MM = 0.4
_STILL_STRIPPED_MM = 2.0


def marks_of(scan: Scan, level: Level, points: np.ndarray, matrix: np.ndarray) -> Landmarks:
    """Landmarks whose kinds are the scan's own intensities at `matrix @ points`."""
    values = sample(scan.pyramid[level], matrix, points)[0]
    seen = np.isfinite(values)
    return Landmarks(points[seen], np.round(values[seen] * (_KINDS - 1)).astype(np.uint8))


def align(fixed: Scan, fixed_pose: Pose, moving: Scan, moving_pose: Pose, same_grid: bool) -> np.ndarray:
    """The rigid matrix from the fixed scan's world to the moving one's; exactly the identity if they are aligned."""
    # Points are measured from the middle of the brain, wherever the scanner put its origin.
    frame = placed(np.eye(3), np.zeros(3), centre_of(fixed_pose.matrix))
    to_frame = np.linalg.inv(frame) @ fixed_pose.matrix
    turn = nearest_rotation(moving_pose.matrix @ np.linalg.inv(fixed_pose.matrix))
    starts = [frame, placed(turn, np.zeros(3), centre_of(moving_pose.matrix))]

    points = move(to_frame, landmarks("medium", True).points)
    marks, image = marks_of(fixed, "medium", points, frame), moving.pyramid["medium"]
    start = max(starts, key=lambda matrix: score(image, marks, matrix).merit)
    start = fit(image, marks, start, RIGID, 25, 0.15).matrix
    marks = marks_of(fixed, "fine", move(to_frame, landmarks("fine", True).points[::3]), frame)
    found = fit(moving.pyramid["fine"], marks, start, RIGID, 20, 0.03).matrix

    motion = np.sqrt((move(found - frame, points) ** 2).sum(axis=1).mean())
    if same_grid and motion < (_STILL_STRIPPED_MM if fixed_pose.stripped and moving_pose.stripped else _STILL_MM):
        return np.eye(4)
    return found @ np.linalg.inv(frame)
