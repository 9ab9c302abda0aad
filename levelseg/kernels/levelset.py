"""The narrow-band level set solver, for Liu and Yu's forces and for Cobzas's region term.

The level function is `2 * probability - 1`: positive inside, as in Cobzas and opposite to Liu and Yu. With the
outward normal n and the curvature k = div n, descending the energies moves the surface outward at the speed

    classifier * (level0 - level) + log_odds - edge * grad(field) . n - curvature * (mu + (1 - mu) * field) * k
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from levelseg.kernels import band
from levelseg.kernels.runtime import inline, kernel, split

OnStep = Callable[[float, Callable[[], np.ndarray]], None]
"""Called after each step with the share done and a function that gives the mask so far. It may raise to cancel."""

_MAX_LOG_ODDS = 1e6


@dataclass(frozen=True)
class Forces:
    """The weights of Liu and Yu's equations 2 and 7, with their values as defaults.

    `smoothing`, at most 1/6, is each neighbour's weight in the low-pass filter after a step. The weights take
    `unit_mm` as the unit of length; None stands for the finest spacing, since the paper counts in voxels.
    """

    classifier: float = 0.6
    edge: float = 0.6
    curvature: float = 0.25
    mu: float = 0.5
    smoothing: float = 0.01
    unit_mm: float | None = None


@dataclass(frozen=True, eq=False)
class Evolution:
    """Where the solver stopped. `probability` is float32, and above one half inside the surface."""

    probability: np.ndarray
    steps: int
    converged: bool

    @property
    def mask(self) -> np.ndarray:
        return self.probability > 0.5


def evolve(
    probability: np.ndarray,
    spacing: ArrayLike,
    forces: Forces,
    *,
    edge_field: np.ndarray | None = None,
    start: np.ndarray | None = None,
    pinned: np.ndarray | None = None,
    max_steps: int = 200,
    tolerance: float = 0.005,
    on_step: OnStep | None = None,
) -> Evolution:
    """Turn a classifier's probabilities into the posterior of Liu and Yu's level set.

    It begins at `start`, a mask or probabilities, or else at `probability`. Without an `edge_field` every voxel
    counts as far from edges. Voxels stay inside where `pinned` is positive, and outside where it is negative.
    It has converged when no level near zero changes by more than `tolerance` in a step.
    """
    to_speed = 2 * forces.classifier, -forces.classifier
    front = band.Front(probability if start is None else start, probability, to_speed, edge_field, pinned, closed=False)
    return _converge(front, spacing, forces, max_steps, tolerance, on_step)


def evolve_region(
    log_odds: np.ndarray,
    start: np.ndarray,
    spacing: ArrayLike,
    alpha: float,
    *,
    pinned: np.ndarray | None = None,
    max_steps: int | None = None,
    tolerance: float = 0.005,
    on_step: OnStep | None = None,
) -> Evolution:
    """Move the surface of the mask `start` to a minimum of Cobzas's `alpha * area - sum of log_odds inside`, in mm.

    No new surface appears, so what the object encloses stays part of it. By default there are steps enough to
    cross the array several times.
    """
    forces = Forces(classifier=0, edge=0, curvature=alpha, smoothing=0, unit_mm=1)
    front = band.Front(start, np.clip(log_odds, -_MAX_LOG_ODDS, _MAX_LOG_ODDS), (1, 0), None, pinned, closed=True)
    if max_steps is None:
        lengths = np.broadcast_to(spacing, 3)
        max_steps = int(8 * (lengths * log_odds.shape).max() / lengths.min())
    return _converge(front, spacing, forces, max_steps, tolerance, on_step)


def _converge(
    front: band.Front, spacing: ArrayLike, forces: Forces, max_steps: int, tolerance: float, on_step: OnStep | None
) -> Evolution:
    lengths = np.broadcast_to(np.asarray(spacing, float), 3)
    inverse = ((forces.unit_mm or lengths.min()) / lengths).astype(np.float32)
    weights = np.array([forces.classifier, forces.edge, forces.curvature, forces.mu], np.float32)
    smoothing = (forces.smoothing * (lengths.min() / lengths) ** 2).astype(np.float32)
    steps, widest, done = 0, 1, 0.0
    while front.awake.size and steps < max_steps:
        front.step(inverse, weights, smoothing, tolerance)
        steps += 1
        if on_step:
            widest = max(widest, front.awake.size)
            done = max(done, steps / max_steps, 1 - front.awake.size / widest)
            on_step(done, lambda: front.level > 0)
    probability = front.level + np.float32(1)
    probability *= np.float32(0.5)
    return Evolution(probability, steps, not front.awake.size)


def classifier_energy(posterior: np.ndarray, probability: np.ndarray, spacing: ArrayLike) -> float:
    """Liu and Yu's equation 3, in cubic millimetres: how far the level function is from the classifier's."""
    squares = sum(float(np.square(a - b).sum(dtype=float)) for a, b in zip(posterior, probability, strict=True))
    return 4 * squares * float(np.prod(np.broadcast_to(spacing, 3)))


def edge_energy(posterior: np.ndarray, edge_field: np.ndarray | None, spacing: ArrayLike) -> float:
    """Liu and Yu's equation 5, in square millimetres: the edge field summed over the surface, or else its area."""
    values = np.require(posterior, np.float32, ["C", "W"])
    field = np.ones_like(values) if edge_field is None else np.require(edge_field, np.float32, ["C", "W"])
    if field.shape != values.shape:
        raise ValueError(f"An edge field of shape {field.shape} does not fit probabilities of shape {values.shape}.")
    sums = np.zeros(len(values))
    split(_sum_over_surface, len(values), values, field, np.array(np.broadcast_to(spacing, 3), float), sums)
    return float(sums.sum())


@inline
def _slopes(values: np.ndarray, z: int, y: int, x: int) -> tuple[float, float, float]:
    depth, height, width = values.shape
    return (
        values[min(z + 1, depth - 1), y, x] - values[max(z - 1, 0), y, x],
        values[z, min(y + 1, height - 1), x] - values[z, max(y - 1, 0), x],
        values[z, y, min(x + 1, width - 1)] - values[z, y, max(x - 1, 0)],
    )


@kernel
def _sum_over_surface(
    values: np.ndarray, field: np.ndarray, spacing: np.ndarray, sums: np.ndarray, start: int, stop: int
) -> None:
    """Each voxel face that the surface crosses counts by its area times the normal's part along its axis."""
    depth, height, width = values.shape
    for z in range(start, stop):
        for axis in range(3):
            dz, dy, dx = int(axis == 0), int(axis == 1), int(axis == 2)
            face = spacing[0] * spacing[1] * spacing[2] / spacing[axis]
            for y in range(height - dy if z + dz < depth else 0):
                row, beside = values[z, y], values[z + dz, y + dy, dx:]
                for x in range(width - dx):
                    if (row[x] > 0.5) == (beside[x] > 0.5):
                        continue
                    here, there = _slopes(values, z, y, x), _slopes(values, z + dz, y + dy, x + dx)
                    length = 1e-30
                    for other in range(3):
                        length += ((here[other] + there[other]) / spacing[other]) ** 2
                    facing = abs(here[axis] + there[axis]) / spacing[axis] / np.sqrt(length)
                    share = (0.5 - row[x]) / (beside[x] - row[x])
                    crossing = (1 - share) * field[z, y, x] + share * field[z + dz, y + dy, x + dx]
                    sums[z] += face * crossing * facing
