"""The sessions that the worker keeps between requests, so that one more box costs little."""

from collections.abc import Sequence
from functools import cached_property
from itertools import product
from typing import Any

import numpy as np

from levelseg.progress import Progress
from levelseg.result import Result, Segmentation
from levelseg.tensors import tensors_from_slicer
from levelseg.volume import Grid, Volume
from levelseg.worker.protocol import Inputs, Kind, Region, Run


class Held:
    """One set of inputs, its session and its last result. The jobs load late: installing needs none of them."""

    def __init__(self, inputs: Inputs) -> None:
        self._kind, self._values = inputs.kind, dict(inputs.values or {})
        self._last: tuple[str, Result] | None = None

    @cached_property
    def session(self) -> Any:
        from levelseg.io.voxels import finite

        values = self._values
        if self._kind == "boxes":
            from levelseg.boxes.session import BoxSession

            return BoxSession(finite(values["image"]))
        if self._kind == "fibers":
            from levelseg.fibers.session import FiberSession

            image = values["image"]
            matrices = image.array.reshape(*image.shape, 3, 3)
            return FiberSession(tensors_from_slicer(matrices, image.grid.ijk_to_ras, values["frame"]))
        from levelseg.tumor.session import TumorSession

        grid = values["grid"]
        scans = {name: finite(scan) for name, scan in values["scans"].items()}
        return TumorSession(scans, values["sequence"] or Volume(np.broadcast_to(np.uint8(0), grid.shape), grid.affine))

    def result(self, run: Run, progress: Progress) -> Result:
        if self._last is None or self._last[0] != run.token:
            self._last = None
            extras: dict[str, Any] = {"model": run.model} if run.model else {}
            if run.seeds:
                extras["seeds"] = paint(run.seeds, self._values["image"].grid)
            self._last = run.token, self.session.segment(run.boxes, settings=run.settings, progress=progress, **extras)
        return self._last[1]


class Sessions:
    def __init__(self) -> None:
        self._held: dict[Kind, Held] = {}

    def hold(self, inputs: Inputs) -> Held:
        if inputs.values is not None:
            self._held[inputs.kind] = Held(inputs)
        return self._held[inputs.kind]


def paint(regions: Sequence[Region], grid: Grid | None = None) -> Segmentation:
    """The regions as one label map on `grid`, or else on the first one's, extended. A later one wins an overlap."""
    from levelseg.kernels.resample import resample

    masks = [region.mask() for region in regions]
    if grid is None:
        low, high = _span(masks, masks[0].grid)
        affine = masks[0].affine.copy()
        affine[:3, 3] = masks[0].grid.to_world(low)
        grid = Grid(tuple((high - low).tolist()), affine)
    labels = np.zeros(grid.shape, np.min_scalar_type(max(region.segment.label for region in regions)))
    for region, mask in zip(regions, masks, strict=True):
        low, high = np.clip(_span([mask], grid), 0, grid.shape).tolist()
        window = tuple(map(slice, low, high))
        if labels[window].size:
            labels[window][resample(mask, grid.crop(window), nearest=True).array != 0] = region.segment.label
    return Segmentation(Volume(labels, grid.affine), tuple(region.segment for region in regions))


def _span(volumes: Sequence[Volume], grid: Grid) -> np.ndarray:
    """The first index of `grid` that the volumes cover, and the one after the last."""
    corners = [v.grid.to_world(list(product(*((-0.5, length - 0.5) for length in v.shape)))) for v in volumes]
    indices = grid.to_index(np.concatenate(corners))
    return np.ceil([indices.min(axis=0), indices.max(axis=0)]).astype(int)
