"""One model applied to one study: probabilities once, then surfaces for any boxes."""

from collections.abc import Sequence

import numpy as np

from levelseg.box import BINDING_SHARE, Box
from levelseg.progress import Progress, portion, silent
from levelseg.tumor.belief import Belief
from levelseg.tumor.cascade.model import Cascade
from levelseg.tumor.corrections import correct, pins
from levelseg.tumor.model import TumorModel
from levelseg.tumor.paper import ALPHAS
from levelseg.tumor.parts import LABEL_OF_RANK
from levelseg.tumor.study import REGIONS, WHOLE, Study
from levelseg.tumor.surfaces import drop_small_pieces, fit_surfaces
from levelseg.volume import Grid, Volume, Window, bounds, hull

_ALPHAS = (0.3, 0.15, 0.15)
_SPECK_ML = 0.1
_INSIDE = 0.5001  # Rounding must not decide a voxel that a surface cuts exactly in half.


class Outliner:
    """`regions` is three if the parts can be told apart, which takes T1c and a model that learned them, else one."""

    def __init__(self, study: Study, model: TumorModel, statistics: str, progress: Progress = silent) -> None:
        self.study = study = study if isinstance(model.method, Cascade) else study.at(2)
        self._method, self._statistics = model.method, statistics
        self.regions = len(REGIONS) if model.divides and "t1c" in study.sequences else 1
        if isinstance(model.method, Cascade):
            belief = model.method.believe(study, progress)
        else:
            belief = model.method.believe(study, statistics, progress)
        self._belief = Belief(belief.grid, belief.maps[: self.regions]).on(self.study.grid)

    def outline(
        self, boxes: Sequence[Box] = (), smoothing: float = 1.0, progress: Progress = silent
    ) -> tuple[Belief, Belief]:
        """The probabilities after the boxes, and the surfaces."""
        belief = self._corrected(boxes, portion(progress, 0, 0.6)) if boxes else self._belief
        progress = portion(progress, 0.6 if boxes else 0, 1)
        if isinstance(self._method, Cascade):
            alphas = [smoothing * alpha for alpha in _ALPHAS[: self.regions]]
            surfaces = drop_small_pieces(fit_surfaces(belief.cropped(), alphas, boxes, progress), boxes, ml=_SPECK_ML)
            # Coarser grids average blocks of voxels, which must not shift with the crop.
            return belief, surfaces.on(belief.grid)
        surfaces = fit_surfaces(belief, [smoothing * ALPHAS[self._statistics]], boxes, progress, self.study.brain)
        return belief, drop_small_pieces(surfaces, boxes, share=0.5)

    def _corrected(self, boxes: Sequence[Box], progress: Progress) -> Belief:
        study, before = self.study, self._belief
        belief = correct(before, study, boxes, range(1), portion(progress, 0, 0.2))
        if self.regions > 1 and isinstance(self._method, Cascade):
            added = (belief.maps[WHOLE] > 0.5) & (before.maps[WHOLE] <= 0.5)
            if np.count_nonzero(added) * study.grid.voxel_ml > _SPECK_ML:
                divided = self._method.believe(study, portion(progress, 0.2, 0.8), belief.region(WHOLE))
                np.copyto(belief.maps[1:], divided.on(study.grid).maps[1:], where=added)
            belief = correct(belief, study, boxes, range(1, self.regions), portion(progress, 0.8, 1))
        pinned = pins(boxes, study.grid, self.regions)
        np.copyto(belief.maps, pinned > 0, where=pinned != 0)
        return belief


def draw_labels(surfaces: Belief, grid: Grid, boxes: Sequence[Box] = ()) -> Volume:
    """The uint8 label map on any grid of the same world. The boxes hold there too, however coarse it is."""
    labels = np.zeros(grid.shape, np.uint8)
    windows = [box.cover(grid, BINDING_SHARE)[0] for box in boxes if box.role == "object"]
    if found := bounds(surfaces.maps[WHOLE] > 0.5, 2):
        windows.append(window_over(surfaces.grid.crop(found), grid))
    if windows := [window for window in windows if labels[window].size]:
        window = hull(windows)
        part = grid.crop(window)
        inside, ranks = np.ones(part.shape, bool), np.zeros(part.shape, np.uint8)
        levels = surfaces.on(part).without_shell().maps
        for level, pinned in zip(levels, pins(boxes, part, len(levels)), strict=True):
            inside &= (level > _INSIDE) & (pinned >= 0) | (pinned > 0)
            ranks += inside
        labels[window] = LABEL_OF_RANK[ranks]
    return Volume(labels, grid.affine)


def window_over(inner: Grid, grid: Grid) -> Window:
    """The window of `grid` that holds the block of `inner`."""
    corners = grid.to_index(inner.to_world(np.array(list(np.ndindex(2, 2, 2))) * inner.shape - 0.5))
    low = np.floor(corners.min(axis=0)).clip(0, grid.shape)
    high = (np.ceil(corners.max(axis=0)) + 1).clip(low, grid.shape)
    return tuple(slice(int(start), int(stop)) for start, stop in zip(low, high, strict=True))
