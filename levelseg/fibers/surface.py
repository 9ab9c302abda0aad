"""A bundle's surface, from the probabilities that its fibres carry."""

from collections.abc import Sequence

import numpy as np

from levelseg.box import Box
from levelseg.fibers.marks import BINDING, paint
from levelseg.kernels.filters import gaussian
from levelseg.kernels.levelset import Forces, evolve
from levelseg.progress import Progress, Step
from levelseg.settings.fibers import FiberSettings
from levelseg.volume import Volume, Window, bounds

_MARGIN = 3
SIGMA = 0.0


def bundle_posterior(
    anisotropy: Volume,
    voxels: np.ndarray,
    values: np.ndarray,
    boxes: Sequence[Box],
    name: str,
    allowed: np.ndarray,
    settings: FiberSettings,
    progress: Progress,
) -> tuple[Window, np.ndarray]:
    """A window around the bundle and the level set's probabilities in it, from `values` at the flat indices `voxels`."""
    marks = paint(boxes, name, anisotropy.grid)
    marks[~allowed] = -BINDING
    carried = np.zeros(anisotropy.shape, np.float32)
    carried.reshape(-1)[voxels] = values
    window = bounds((carried > 0.5) | (marks > 0), _MARGIN)
    assert window is not None
    probability = carried[window]
    if SIGMA:
        probability = gaussian(probability, SIGMA)
    evolution = evolve(
        probability,
        anisotropy.spacing,
        Forces(settings.classifier_weight, settings.edge_weight, settings.curvature_weight),
        pinned=np.where(abs(marks[window]) == BINDING, marks[window], 0),
        on_step=lambda done, _: progress(Step(done, "Finding the surface")),
    )
    return window, evolution.probability
