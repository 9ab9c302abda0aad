"""Tensors fitted to diffusion-weighted signals as they are read."""

import numpy as np

from levelseg.errors import LevelSegError
from levelseg.kernels.runtime import kernel, split
from levelseg.progress import Progress, Step
from levelseg.tensors import CHANNEL_OF, COLUMNS, ROWS

_UNWEIGHTED = 50.0
"""The highest b-value, in s/mm², that may come without a direction."""

_FAINTEST = 1e-4  # Of a voxel's strongest signal: keeps the logarithm of a zero finite.
_LEAST_EIGENVALUE = 1e-4  # Of the largest.
_LEAST_SINGULAR_VALUE = 1e-3
_UNKNOWNS = 7


def fit_tensors(signals: np.ndarray, strengths: np.ndarray, directions: np.ndarray, progress: Progress) -> np.ndarray:
    """Six channels in the directions' frame, by least squares on the logarithm, weighted by a first fit's signal.

    Eigenvalues that noise makes negative become small and positive. Voxels without a signal get a zero tensor.
    """
    design = _design(strengths, directions)
    _check_fading(signals, strengths * np.square(np.nan_to_num(directions)).sum(axis=1))
    inverse = np.ascontiguousarray(np.linalg.pinv(design))
    tensors = np.zeros((*signals.shape[:3], 6), np.float32)
    for number, (plane, fitted) in enumerate(zip(signals, tensors.reshape(len(signals), -1, 6), strict=True)):
        progress(Step(number / len(signals), "Fitting tensors"))
        values = plane.astype(np.float64, order="C").reshape(-1, len(design))
        split(_fit, len(values), values, design, inverse, fitted)
        _make_positive(fitted)
    return tensors / np.float32(strengths.max())


def _design(strengths: np.ndarray, directions: np.ndarray) -> np.ndarray:
    """Rows that take six components, in units of one over the highest b-value, and log S0 to a log signal."""
    directions = np.nan_to_num(directions, posinf=0, neginf=0)
    lengths = np.linalg.norm(directions, axis=1)
    if not (np.isfinite(strengths) & (strengths >= 0)).all() or (lengths > 1.1).any():
        raise LevelSegError("The gradients need b-values from zero and unit directions. Check the bval and bvec files.")
    if (lost := np.flatnonzero((strengths > _UNWEIGHTED) & (lengths == 0))).size:
        raise LevelSegError(
            f"Volume {lost[0]} has a b-value but no direction, as a scanner's trace or ADC image has. "
            "Remove it from the image and from both gradient files."
        )
    # A short direction scales its b-value, which is how some scanners give several shells.
    products = directions[:, ROWS] * directions[:, COLUMNS] * np.where(ROWS == COLUMNS, 1, 2)
    design = np.column_stack([-strengths[:, None] / (strengths.max() or 1) * products, np.ones(len(strengths))])
    if np.linalg.matrix_rank(design, rtol=_LEAST_SINGULAR_VALUE) < _UNKNOWNS:
        raise LevelSegError(
            "The gradients do not determine a tensor. It takes six different directions and a second b-value, "
            "usually zero."
        )
    return design


def _check_fading(signals: np.ndarray, strengths: np.ndarray) -> None:
    """Diffusion weighting darkens a volume, so b-values in another order than the volumes show."""
    sample = np.nan_to_num(signals[::2, ::2, ::2], posinf=0, neginf=0)
    means = sample.mean(axis=(0, 1, 2), dtype=float)
    weakest, strongest = strengths <= strengths.min() + _UNWEIGHTED, strengths >= 0.9 * strengths.max()
    if not (weakest & strongest).any() and means[weakest].mean() <= means[strongest].max():
        raise LevelSegError(
            "The gradients do not match the volumes: those with the lowest b-value are not the brightest. "
            "Give the bval and bvec files of this scan, in the volumes' order."
        )


def _make_positive(tensors: np.ndarray) -> None:
    xx, xy, xz, yy, yz, zz = tensors.T
    minor = xx * yy - xy * xy
    determinant = zz * minor - xx * yz * yz - yy * xz * xz + 2 * xy * xz * yz
    indefinite = (xx + yy + zz > 0) & ((xx <= 0) | (minor <= 0) | (determinant <= 0))
    values, vectors = np.linalg.eigh(tensors[indefinite][:, CHANNEL_OF])
    values = np.maximum(values, _LEAST_EIGENVALUE * values[:, 2:])
    tensors[indefinite] = (vectors[:, ROWS] * values[:, None] * vectors[:, COLUMNS]).sum(axis=2)


@kernel
def _fit(signals: np.ndarray, design: np.ndarray, inverse: np.ndarray, out: np.ndarray, start: int, stop: int) -> None:
    count = len(design)
    logs, first, system = np.empty(count), np.empty(_UNKNOWNS), np.empty((_UNKNOWNS, _UNKNOWNS + 1))
    for voxel in range(start, stop):
        strongest = total = 0.0
        for n in range(count):
            strongest, total = max(strongest, signals[voxel, n]), total + signals[voxel, n]
        if not (strongest > 0 and abs(total) < np.inf):
            continue
        for n in range(count):
            logs[n] = np.log(max(signals[voxel, n] / strongest, _FAINTEST))
        system[:], first[:] = 0, 0
        for i in range(_UNKNOWNS):
            for n in range(count):
                first[i] += inverse[i, n] * logs[n]
        for n in range(count):
            predicted = 0.0
            for i in range(_UNKNOWNS):
                predicted += design[n, i] * first[i]
            weight = np.exp(2 * predicted)
            for i in range(_UNKNOWNS):
                weighted = weight * design[n, i]
                for j in range(_UNKNOWNS):
                    system[i, j] += weighted * design[n, j]
                system[i, _UNKNOWNS] += weighted * logs[n]
        # The normal equations are positive definite, so elimination needs no pivoting.
        for pivot in range(_UNKNOWNS):
            for i in range(_UNKNOWNS):
                factor = system[i, pivot] / system[pivot, pivot] if i != pivot else 0.0
                for j in range(_UNKNOWNS + 1):
                    system[i, j] -= factor * system[pivot, j]
        for i in range(6):
            out[voxel, i] = system[i, _UNKNOWNS] / system[i, i]
