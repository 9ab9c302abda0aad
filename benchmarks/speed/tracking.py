"""The tracker alone, beside DIPY's two."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from dipy.data import default_sphere
from dipy.direction.peaks import PeaksAndMetrics
from dipy.tracking.stopping_criterion import BinaryStoppingCriterion
from dipy.tracking.tracker import deterministic_tracking, eudx_tracking

from benchmarks.fiber_phantoms import arc, matrices_of
from benchmarks.speed.child import Figures, timed
from levelseg.fibers.tracker import Tracker
from levelseg.io.tensors import read_tensors
from levelseg.kernels.runtime import thread_count
from levelseg.kernels.tensors import tensor_shapes
from levelseg.kernels.tracking import Stepping
from levelseg.progress import silent
from levelseg.volume import Volume

_SEEDS = 10_000


def tracking(path: Path) -> Figures:
    """Each tracker's seconds and metres in a brain, and its drift on an arc, where a fibre should keep its circle."""
    brain, phantom = read_tensors(path), arc().tensors
    seeds, figures = _seeds(brain), {}
    on_arc = _trackers(phantom, _seeds(phantom))
    for name, track in _trackers(brain, seeds).items():
        circles = map(phantom.grid.to_world, on_arc[name]())
        drifts = [np.hypot(np.ptp(np.hypot(line[:, 0], line[:, 2])), np.ptp(line[:, 1])) for line in circles]
        steps = (np.diff(brain.grid.to_world(line), axis=0) for line in track())
        metres = sum(np.linalg.norm(step, axis=1).sum() for step in steps) / 1000
        figures[name] = {"seconds": timed(track), "metres": float(metres), "drift": float(np.mean(drifts))}
    return {"seeds": len(seeds), "trackers": figures}


def _seeds(tensors: Volume) -> np.ndarray:
    seeds = np.argwhere(tensor_shapes(tensors.array)[1] > 0.1)
    return seeds[:: max(len(seeds) // _SEEDS, 1)]


def _trackers(tensors: Volume, seeds: np.ndarray) -> dict[str, Callable[[], list[np.ndarray]]]:
    """Trackers that give lines in array indices. Their inputs are made beforehand, which only DIPY finds slow."""
    shapes, anisotropy = tensor_shapes(tensors.array)
    passable, flat = anisotropy > 0.1, np.ravel_multi_index(tuple(seeds.T), tensors.shape)
    ours = Tracker(tensors.with_array(shapes), passable, Stepping())

    def levelseg() -> list[np.ndarray]:
        batches = ours.each_batch(flat, lambda voxels, fibers: [fibers[n] for n in range(len(voxels))], silent)
        return [line for batch in batches for line in batch]

    axes = tensors.affine[:3, :3] / tensors.spacing
    matrices, vertices = axes.T @ matrices_of(tensors.array[passable]) @ axes, default_sphere.vertices
    odf = np.zeros((*tensors.shape, len(vertices)))
    odf[passable] = np.einsum("vi,nij,vj->nv", vertices, np.linalg.inv(matrices), vertices, optimize=True) ** -1.5
    peaks = PeaksAndMetrics()
    peaks.sphere, peaks.peak_values = default_sphere, np.zeros((*tensors.shape, 5))
    peaks.peak_indices = np.full((*tensors.shape, 5), -1, np.int32)
    peaks.peak_values[..., 0], peaks.peak_indices[..., 0] = anisotropy, np.where(passable, odf.argmax(axis=3), -1)
    peaks.peak_dirs = vertices[peaks.peak_indices] * (peaks.peak_indices >= 0)[..., None]
    stop, headings = BinaryStoppingCriterion(passable), vertices[peaks.peak_indices[(*seeds.T, 0)]]

    origins = np.ascontiguousarray(seeds, float)

    def dipy(track: Callable[..., Any], step: float, **model: Any) -> list[np.ndarray]:
        rules = {"step_size": step, "max_angle": 40, "min_len": 0, "nbr_threads": thread_count(), "random_seed": 1}
        return list(track(origins, stop, np.eye(4), seed_directions=headings, sphere=default_sphere, **rules, **model))

    return {
        "LevelSeg": levelseg,
        **{f"DIPY deterministic, step {s}": partial(dipy, deterministic_tracking, s, sf=odf) for s in (0.2, 1)},
        **{f"DIPY EuDX, step {s}": partial(dipy, eudx_tracking, s, pam=peaks) for s in (0.2, 0.5)},
    }
