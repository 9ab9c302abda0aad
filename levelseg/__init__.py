"""Segment organs from boxes, brain tumours from MRI, and fibre bundles from tensors.

Names load on first use, so that `--help` is quick and Slicer's process never imports numba.
"""

from importlib import import_module
from typing import Any

from levelseg.version import __version__ as __version__

_EXPORTS = {
    "errors": ["LevelSegError", "Cancelled"],
    "volume": ["Volume", "Grid"],
    "box": ["Box"],
    "result": ["Result", "Segment"],
    "progress": ["Step"],
    "settings.boxes": ["BoxSettings"],
    "settings.tumor": ["TumorSettings", "TrainSettings"],
    "settings.fibers": ["FiberSettings"],
    "io.images": ["read_volume", "write_volume"],
    "io.markups": ["read_boxes", "write_boxes"],
    "io.segmentations": ["read_segmentation", "write_segmentation"],
    "io.tensors": ["read_tensors"],
    "boxes.session": ["BoxSession", "segment_boxes"],
    "tumor.prepare": ["prepare"],
    "tumor.session": ["TumorSession", "segment_tumor"],
    "tumor.train": ["train"],
    "fibers.session": ["FiberSession", "segment_fibers"],
    "metrics": ["compare"],
}
_HOMES = {name: module for module, names in _EXPORTS.items() for name in names}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'levelseg' has no attribute {name!r}")
    return getattr(import_module(f"levelseg.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
