"""The JSON record of a run."""

import platform
import sys
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from typing import Any

import numpy as np

from levelseg.box import Box
from levelseg.result import Result, Segment, Segmentation, default_colour
from levelseg.version import __version__

FORMAT = 1
_LIBRARIES = ("numpy", "scipy", "numba", "SimpleITK", "nibabel", "nrrd", "pydicom", "highdicom")
_TUMOR_REGIONS = {"Tumour core": (1, 3, 4), "Enhancing tumour": (3, 4)}


def describe(
    job: str,
    result: Result,
    boxes: Sequence[Box],
    inputs: Sequence[str],
    reference: Segmentation | None,
    timings: Mapping[str, float],
) -> dict[str, Any]:
    """Plain JSON values. `inputs` are sentences on which scans were picked."""
    volumes, grid = result.volumes_ml(), result.labels.grid
    return {
        "format": FORMAT,
        "job": job,
        "seconds": timings["computing"],
        "timings": dict(timings),
        "segments": [
            {"label": s.label, "name": s.name, "colour": list(s.colour), "volume_ml": volumes[s.name]}
            for s in result.segments
        ],
        "scores": _score_run(job, result, reference) if reference else [],
        "notes": list(result.notes),
        "doubts": list(result.doubts),
        "details": dict(result.details),
        "energies": [asdict(energy) for energy in result.energies],
        "inputs": list(inputs),
        "boxes": [{"name": box.name, "role": box.role} for box in boxes],
        "grid": {"size": list(grid.shape[::-1]), "spacing_mm": grid.spacing[::-1].tolist()},
        "settings": dict(result.settings),
        "versions": {
            "levelseg": __version__,
            "python": platform.python_version(),
            **{name: sys.modules[name].__version__ for name in _LIBRARIES if sys.modules.get(name)},
        },
    }


def score(result: Segmentation, reference: Segmentation, tumor: bool = False) -> list[dict[str, Any]]:
    """Scores for each label or, with `tumor`, for each nested region that both sides tell apart."""
    from levelseg.metrics import compare

    if not tumor:
        return [asdict(row) for row in compare(result, reference)]
    regions: dict[str, Sequence[int] | None] = {"Whole tumour": None}
    if len(result.segments) > 1 and len(reference.segments) != 1:
        regions |= _TUMOR_REGIONS
    return [_score_region(name, values, result, reference) for name, values in regions.items()]


def _score_run(job: str, result: Result, reference: Segmentation) -> list[dict[str, Any]]:
    if job != "tumor" and len(result.segments) == len(reference.segments) == 1:
        # One mask is the reference of one segment, whatever its name and value.
        return [_score_region(result.segments[0].name, None, result, reference)]
    return score(result, reference, job == "tumor")


def _score_region(name: str, values: Sequence[int] | None, *sides: Segmentation) -> dict[str, Any]:
    """Score the union of some labels, or with None of all."""
    masks = (side.labels.array > 0 if values is None else _any_of(side.labels.array, values) for side in sides)
    only = (Segment(1, name, default_colour(1)),)
    ours, theirs = (Segmentation(side.labels.with_array(m), only) for side, m in zip(sides, masks, strict=True))
    return score(ours, theirs)[0] | {"label": None, "reference_label": None}


def _any_of(labels: np.ndarray, values: Sequence[int]) -> np.ndarray:
    return np.logical_or.reduce([labels == value for value in values])
