"""Rigid and affine alignment of landmarks to an image, by mutual information."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from levelseg.kernels.registration import affine_derivatives, information, sample, weighted_products
from levelseg.tumor.preprocessing.landmarks import BRAIN_CENTRE, Landmarks, vault
from levelseg.volume import Volume

USUAL_SCALE = 0.92
"""An adult's brain, against the atlas's."""
# Nats that a squared strain costs: enough to hold the size of a brain that is partly out of view.
_STIFFNESS = 0.6
_AIR_NATS = 0.5
_LEAST_OVERLAP = 0.15
_RADIUS_MM = 60.0

AFFINE = np.eye(12)
RIGID = np.stack([*AFFINE[[3, 7, 11]], *(AFFINE[[1, 2, 6]] - AFFINE[[4, 8, 9]])])
SIMILARITY = np.stack([*RIGID, AFFINE[[0, 5, 10]].sum(axis=0)])
"""Families of small motions: each row is a flattened 3 x 4 matrix."""


@dataclass(frozen=True, eq=False)
class Fit:
    """A matrix from the landmarks' space to the image's world, its score, and the share of the landmarks in view."""

    matrix: np.ndarray
    nats: float
    overlap: float

    @property
    def merit(self) -> float:
        """Ranks fits that see different amounts of the landmarks."""
        return self.nats * np.sqrt(self.overlap)


def rotation(pitch: float, roll: float, yaw: float) -> np.ndarray:
    """A 4 x 4 turn about the x, y and z axes in that order, in degrees."""
    matrix = np.eye(4)
    for (first, second), angle in zip(((1, 2), (2, 0), (0, 1)), np.radians([pitch, roll, yaw]), strict=True):
        turn = np.eye(4)
        turn[first, first] = turn[second, second] = np.cos(angle)
        turn[second, first], turn[first, second] = np.sin(angle), -np.sin(angle)
        matrix = turn @ matrix
    return matrix


def placed(linear: np.ndarray, source: Sequence[float] | np.ndarray, target: np.ndarray) -> np.ndarray:
    """The 4 x 4 matrix with the linear part of `linear` that takes the point `source` to `target`."""
    matrix = np.eye(4)
    matrix[:3, :3] = linear[:3, :3]
    matrix[:3, 3] = target - matrix[:3, :3] @ source
    return matrix


def nearest_rotation(matrix: np.ndarray) -> np.ndarray:
    left, _, right = np.linalg.svd(matrix[:3, :3])
    return left @ right


def degrees_of(turn: np.ndarray) -> float:
    return float(np.degrees(np.arccos(np.clip((np.trace(turn[:3, :3]) - 1) / 2, -1, 1))))


def centre_of(matrix: np.ndarray) -> np.ndarray:
    """Where a matrix from the atlas's space puts the middle of the brain."""
    return matrix[:3, :3] @ BRAIN_CENTRE + matrix[:3, 3]


def bins_for(marks: Landmarks) -> int:
    return 24 if len(marks.kinds) < 10_000 else 48


def score(image: Volume, marks: Landmarks, matrix: np.ndarray) -> Fit:
    nats, counted, _ = information(sample(image, matrix, marks.points)[0], marks.kinds, bins_for(marks))
    return Fit(matrix, nats, counted / max(len(marks.kinds), 1))


def fit(
    image: Volume,
    marks: Landmarks,
    start: np.ndarray,
    motions: np.ndarray,
    steps: int,
    precision_mm: float,
    air: Volume | None = None,
) -> Fit:
    """Climb from `start` by BFGS, whose first curvature is the outer product of the points' own derivatives.

    Information is blind to which kind is dark, and would take the air around a thin-walled head for its skull. So
    the atlas's skull pays for lying in `air`.
    """
    stiffness = 0.0 if motions is RIGID else _STIFFNESS

    def evaluate(matrix: np.ndarray) -> tuple[Fit, np.ndarray, np.ndarray]:
        values, gradients = sample(image, matrix, marks.points)
        nats, counted, slopes = information(values, marks.kinds, bins_for(marks))
        derivatives = affine_derivatives(marks.points, gradients, slopes)
        gradient = derivatives.sum(axis=1).reshape(3, 4) / np.float64(max(counted, 1))
        stretch = matrix[:3, :3].T @ matrix[:3, :3] / USUAL_SCALE**2
        strain = (stretch - np.eye(3)) / 2
        nats -= stiffness * float((strain**2).sum())
        gradient[:, :3] -= 2 * stiffness * stretch @ strain
        if air:
            exposed, gradients = sample(air, matrix, vault())
            price = np.full(len(exposed), _AIR_NATS / max(np.isfinite(exposed).sum(), 1), np.float32)
            nats -= float(np.nansum(exposed * price))
            gradient -= affine_derivatives(vault(), gradients, price).sum(axis=1).reshape(3, 4)
        overlap = counted / max(len(values), 1)
        return Fit(matrix, nats if overlap > _LEAST_OVERLAP else -1.0, overlap), motions @ gradient.ravel(), derivatives

    best, gradient, derivatives = evaluate(start)
    if best.overlap <= _LEAST_OVERLAP:
        return best
    count = derivatives.shape[1]
    reach = np.tile([_RADIUS_MM, _RADIUS_MM, _RADIUS_MM, 1.0], 3)
    curvature = weighted_products(derivatives, np.full(count, 1 / (count * best.overlap), np.float32))
    inverse = 2 * np.linalg.inv(motions @ (curvature + np.diag(1e-5 * reach**2)) @ motions.T)
    longest = 3 * float(image.spacing.min())
    for _ in range(steps):
        step = inverse @ gradient
        length = float(np.linalg.norm(step @ motions * reach))
        if min(length, longest) < precision_mm:
            break
        step *= min(1.0, longest / length)
        motion = np.vstack([(step @ motions).reshape(3, 4), np.zeros(4)]) / 2
        # Cayley's form keeps a rigid matrix exactly rigid.
        trial, new_gradient, _ = evaluate(best.matrix @ np.linalg.solve(np.eye(4) - motion, np.eye(4) + motion))
        change = gradient - new_gradient
        if (bend := step @ change) > 1e-12:
            shear = np.eye(len(step)) - np.outer(step, change) / bend
            inverse = shear @ inverse @ shear.T + np.outer(step, step) / bend
        else:
            inverse *= 2
        if trial.nats > best.nats:
            best, gradient = trial, new_gradient
        else:
            longest = min(length, longest) / 2
    return best
