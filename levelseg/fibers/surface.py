"""A bundle's surface, from the probabilities that its fibres carry."""

import numpy as np

from levelseg.kernels.aligned import REACH_IN_SIGMAS, aligned_mean
from levelseg.kernels.edges import canny, edge_field
from levelseg.kernels.filters import gaussian
from levelseg.kernels.levelset import Forces, evolve
from levelseg.kernels.tensors import principal_directions
from levelseg.marks import BINDING
from levelseg.progress import Progress, Step
from levelseg.settings.fibers import FiberSettings
from levelseg.volume import Volume, Window, bounds

_SIGMA_VOXELS = 1.2
_GAIN = 2.5
"""Noise ends or diverts more than half of a bundle's fibres before they reach the slice."""
_ENCLOSED = 0.55
_PAPER_VOXEL_MM = 1.0
"""About the pixel of the paper's scan. Taken per voxel of a coarser one, its weights would smooth a bundle away."""


def bundle_posterior(
    shapes: Volume,
    anisotropy: np.ndarray,
    voxels: np.ndarray,
    values: np.ndarray,
    marks: np.ndarray,
    settings: FiberSettings,
    progress: Progress,
) -> tuple[Window, np.ndarray]:
    """A window around the bundle, and the level set's probabilities in it.

    `voxels` and `values` are as `Tracker.carry` gives them, and `anisotropy` is zero where no fibre may run.
    """
    progress(Step(0, "Finding the surface"))
    carried = np.zeros(shapes.shape, np.float32)
    carried.reshape(-1)[voxels] = values
    voxel = np.cbrt(1000 * shapes.grid.voxel_ml)
    sigma = _SIGMA_VOXELS * voxel / shapes.spacing
    window = bounds((carried > 0) | (marks > 0), np.ceil(REACH_IN_SIGMAS * sigma))
    assert window is not None
    probability, anisotropy, marks = carried[window], anisotropy[window], marks[window]
    if settings.preset != "paper":
        probability = _GAIN * aligned_mean(probability, principal_directions(shapes.array[window]), anisotropy, sigma)
        # Noise makes tensors negative where anisotropy is highest, which would leave holes in a bundle's core.
        around = gaussian(probability > 0.5, sigma / 2)
        probability[(anisotropy == 0) & (around > _ENCLOSED)] = 1
    unit_mm = min(voxel, _PAPER_VOXEL_MM) if settings.preset == "paper" else voxel
    d_max = float(shapes.spacing @ shapes.shape) / 8
    posterior = evolve(
        probability.clip(0, 1),
        shapes.spacing,
        Forces(settings.classifier_weight, settings.edge_weight, settings.curvature_weight, unit_mm=unit_mm),
        edge_field=edge_field(canny(anisotropy, shapes.spacing), shapes.spacing, d_max)
        if settings.edge_weight
        else None,
        pinned=np.where(abs(marks) == BINDING, marks, 0),
        on_step=lambda done, _: progress(Step(done, "Finding the surface")),
    ).probability
    return window, posterior
