"""Boxes that correct a tumour or pick a lesion."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from levelseg.box import BINDING_SHARE, Box, covered
from levelseg.kernels.components import keep_touching, label_components
from levelseg.kernels.distance import distance_to
from levelseg.kernels.filters import gaussian
from levelseg.kernels.resample import resample
from levelseg.learn.classifier import pick_evenly, sigmoid
from levelseg.learn.logitboost import fit_logitboost
from levelseg.progress import Progress, Step
from levelseg.tumor.belief import Belief
from levelseg.tumor.parts import rank_of_name
from levelseg.tumor.study import WHOLE, Study
from levelseg.volume import Grid, Volume

_MIN_REACH_MM = 10.0
_SAMPLES = 1500
_RIM_ODDS = 20.0
_MIN_DOUBT = 0.005
# The log-odds that a voxel is wrong too: beside the box, and how they fall over each length of reach.
_START_ADDING, _START_REMOVING, _FALL = 3.0, 1.5, 3.0
_MAX_REACHES = 4
_GRAZING = 0.1


def demands(box: Box, regions: int) -> Iterator[tuple[int, bool]]:
    """The nested regions about which a box says something, and whether it lies inside each."""
    if box.role != "limit":
        rank = 0 if box.role == "background" else rank_of_name(box.name)
        for region in range(1 if rank is None else regions):
            yield region, rank is None or region < rank


def thickened(box: Box, grid: Grid) -> Box:
    """The box with no side shorter than a voxel of the grid on which it was drawn."""
    return replace(box, size=np.maximum(box.size, np.abs(np.linalg.solve(box.axes, grid.affine[:3, :3])).max(axis=1)))


def pins(boxes: Sequence[Box], grid: Grid, regions: int) -> np.ndarray:
    """Int8 (region, ...): positive where a voxel must lie inside, and negative where it must lie outside."""
    pinned = np.zeros((regions, *grid.shape), np.int8)
    if limits := [box for box in boxes if box.role == "limit"]:
        pinned[:, ~covered(limits, grid)] = -1
    for box in (box for box in boxes if box.role != "limit"):
        (window, whole), (centre, binding) = box.cover(grid), box.cover(grid, BINDING_SHARE)
        pinned[(slice(None), *window)][:, whole] = 0
        for region, inside in demands(box, regions):
            pinned[region][centre][binding] = 1 if inside else -1
    return pinned


def correct(belief: Belief, study: Study, boxes: Sequence[Box], regions: range, progress: Progress) -> Belief:
    """Carry each box over the error that it touches, in the given regions. `belief` lies on the study's grid."""
    coarse = study.at(2)
    looks = np.stack([look for scan in coarse.sequences.values() for look in (scan, gaussian(scan, 1))])
    maps = belief.maps.copy()
    for number, box in enumerate(boxes):
        progress(Step(number / len(boxes), "Applying the boxes"))
        for region, inside in demands(box, len(maps)):
            if region not in regions:
                continue
            current = resample(Volume(maps[region], belief.grid.affine), coarse.grid).array
            domain = coarse.brain
            if region != WHOLE:
                domain = resample(Volume(maps[region - 1], belief.grid.affine), coarse.grid).array > 0.5
            error = _find_error(box, coarse.grid, looks, current, domain, inside)
            share = resample(Volume(error, coarse.grid.affine), belief.grid).array
            maps[region] = np.maximum(maps[region], share * study.brain) if inside else maps[region] * (1 - share)
            window, marked = box.cover(belief.grid)
            odds, part = _RIM_ODDS if inside else 1 / _RIM_ODDS, maps[region][window]
            sure = part[marked].clip(0.02, 0.98)
            part[marked] = odds * sure / (odds * sure + 1 - sure)
    return Belief(belief.grid, np.minimum.accumulate(maps))


def _find_error(
    box: Box, grid: Grid, looks: np.ndarray, current: np.ndarray, domain: np.ndarray, inside: bool
) -> np.ndarray:
    """The probability that each voxel must change sides as those in the box must."""
    wrong, marked = domain & ((current > 0.5) != inside), covered([box], grid)
    seeds = wrong & marked
    # A box that only grazes the other side shows no error there.
    grazes = np.count_nonzero(seeds) <= _GRAZING * np.count_nonzero(marked)
    if grazes and not (seeds & covered([box], grid, BINDING_SHARE)).any():
        return np.zeros_like(current)
    away = distance_to(seeds, grid.spacing) / np.float32(max(_MIN_REACH_MM, box.size.max()))
    near = wrong & (away < _MAX_REACHES)
    doubt = (current[near] if inside else 1 - current[near]).clip(_MIN_DOUBT, None)
    score = _likeness(looks, seeds, near, wrong & (away > 1)) + np.log(doubt / _MIN_DOUBT) - _FALL * away[near]
    error = np.zeros_like(current)
    error[near] = sigmoid(2 * (score + (_START_ADDING if inside else _START_REMOVING)))
    error[seeds] = np.maximum(error[seeds], 0.7)
    # The change runs on into voxels that are already right, so that no seam is left between them and the error.
    right = domain & ~wrong if inside else ~wrong
    error = gaussian(np.where(right, gaussian(error, 0.8) * 2, error).clip(0, 1), 0.5)
    found = keep_touching(wrong & (error > 0.5), seeds)
    if not inside:
        pieces, sizes = label_components(wrong)
        mostly_found = (np.bincount(pieces[found], minlength=len(sizes)) > sizes / 2)[pieces]
        found[mostly_found] = error[mostly_found] = 1
    halo = gaussian(found, 0.7)
    return np.maximum(error * (halo > 0.02), (1.5 * halo).clip(0, 1) * ~wrong)


def _likeness(looks: np.ndarray, seeds: np.ndarray, near: np.ndarray, distant: np.ndarray) -> np.ndarray:
    """The log-odds that each `near` voxel looks like the seeds, and not like the `distant` voxels."""
    if not (near & distant).any():
        return np.zeros(np.count_nonzero(near), np.float32)
    picks = np.concatenate([pick_evenly(side, _SAMPLES) for side in (seeds, seeds, near & distant, distant)])
    trees = fit_logitboost(looks.reshape(len(looks), -1)[:, picks], np.arange(len(picks)) < 2 * _SAMPLES, rounds=12)
    return trees.logit(looks[:, near])
