"""Put each segment's last estimate on the image's own voxels."""

from collections.abc import Callable, Mapping

import numpy as np

from levelseg.boxes.evidence import Estimate
from levelseg.boxes.windows import holding_window
from levelseg.kernels.runtime import each
from levelseg.kernels.window import resize
from levelseg.marks import BINDING, Marks
from levelseg.volume import Grid, Volume, Window, lengths, overlap, within

_SLAB_VOXELS = 2**20
"""Full-size probabilities exist only a slab at a time."""


def label_map(grid: Grid, found: Mapping[int, tuple[Marks, Estimate]]) -> Volume:
    """Each voxel goes to the segment that is most sure of it."""
    labels = Volume(np.zeros(grid.shape, np.min_scalar_type(max(found))), grid.affine)
    view = labels.standard().array
    surest = np.zeros(view.shape, np.float32)
    for label, (marks, estimate) in found.items():

        def claim(slab: Window, probability: np.ndarray, label: int = label) -> None:
            won = probability > 0.5
            if len(found) == 1:
                view[slab] = won * view.dtype.type(label)
                return
            won &= probability > surest[slab]
            np.copyto(view[slab], label, where=won)
            np.copyto(surest[slab], probability, where=won)

        _visit(marks, estimate, 0.5, claim)
    return labels


def probability_map(grid: Grid, found: Mapping[int, tuple[Marks, Estimate]]) -> Volume:
    """The probability of each voxel's likeliest segment."""
    highest = Volume(np.zeros(grid.shape, np.float32), grid.affine)
    view = highest.standard().array
    for marks, estimate in found.values():
        _visit(marks, estimate, 0, lambda slab, probability: np.maximum(view[slab], probability, out=view[slab]))
    return highest


def _visit(marks: Marks, estimate: Estimate, least: float, use: Callable[[Window, np.ndarray], object]) -> None:
    """Give `use` the slabs in which the probability can exceed `least`, with binding marks obeyed."""
    held = holding_window(marks, estimate.window, estimate.probability > least, margin=1)
    window = overlap(held, estimate.window) or estimate.window
    painted = marks.paint(window)
    planes = max(1, _SLAB_VOXELS // painted[0].size)

    def visit(first: int) -> None:
        slab = (slice(first, min(first + planes, window[0].stop)), *window[1:])
        probability = resize(estimate.probability, lengths(estimate.window), within(slab, estimate.window)).copy()
        marked = painted[within(slab, window)]
        if marked.any():
            np.copyto(probability, marked > 0, where=np.abs(marked) == BINDING)
        use(slab, probability)

    each(visit, range(window[0].start, window[0].stop, planes))
