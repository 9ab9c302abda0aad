"""The JSON record of a run."""

import platform
import sys
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from typing import Any

import numpy as np

from levelseg.box import Box
from levelseg.result import Result, Segment, Segmentation, default_colour
from levelseg.tumor.parts import RANK_OF_LABEL, rank_of_name
from levelseg.version import __version__
from levelseg.volume import Volume

FORMAT = 1
_LIBRARIES = ("numpy", "scipy", "numba", "SimpleITK", "nibabel", "nrrd", "pydicom", "highdicom")
_LOWEST_RANKS = {"Tumour core": 2, "Enhancing tumour": 3}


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
        "doubts": [*result.doubts, *_doubts_of_pairing(job, result, reference)],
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
    sides = result, reference
    rows = [_score_masks("Whole tumour", *map(_labelled, sides))]
    if result.segments and all(map(_tells_parts_apart, sides)):
        rows += [_score_masks(name, *(_region(side, rank) for side in sides)) for name, rank in _LOWEST_RANKS.items()]
    return rows


def _score_run(job: str, result: Result, reference: Segmentation) -> list[dict[str, Any]]:
    if job != "tumor" and len(result.segments) == len(reference.segments) == 1:
        # One mask is the reference of one segment, whatever its name and value.
        return [_score_masks(result.segments[0].name, _labelled(result), _labelled(reference))]
    return score(result, reference, job == "tumor")


def _doubts_of_pairing(job: str, result: Result, reference: Segmentation | None) -> list[str]:
    """Boxes number their segments in the order of drawing, which need not be that of a plain reference."""
    if job == "tumor" or not reference or len(result.segments) == len(reference.segments) == 1:
        return []
    ours, theirs = (any(s.name != f"Label {s.label}" for s in side.segments) for side in (result, reference))
    if theirs or not ours or not reference.segments:
        return []
    return ["The reference has no names, so the scores pair segments by value, perhaps wrongly. Give a .seg.nrrd."]


def _score_masks(name: str, ours: Volume, theirs: Volume) -> dict[str, Any]:
    only = (Segment(1, name, default_colour(1)),)
    return score(Segmentation(ours, only), Segmentation(theirs, only))[0] | {"label": None, "reference_label": None}


def _labelled(side: Segmentation) -> Volume:
    return side.labels.with_array(side.labels.array > 0)


def _rank(segment: Segment) -> int:
    """A part's name counts before its value, because Slicer numbers segments in the order of their making."""
    return rank_of_name(segment.name) or RANK_OF_LABEL.get(segment.label, 0)


def _tells_parts_apart(side: Segmentation) -> bool:
    return len(side.segments) != 1 and all(map(_rank, side.segments))


def _region(side: Segmentation, lowest_rank: int) -> Volume:
    inside = np.zeros_like(side.labels.array, bool)
    for segment in side.segments:
        if _rank(segment) >= lowest_rank:
            inside |= side.labels.array == segment.label
    return side.labels.with_array(inside)
