"""A bundle's cross-section: the probability of each pixel of a slice, learned from the boxes on it."""

from collections.abc import Sequence

import numpy as np

from levelseg.box import Box
from levelseg.fibers.slices import Slice, mean_direction
from levelseg.kernels.components import keep_touching
from levelseg.kernels.filters import separable
from levelseg.kernels.geodesic import geodesic_distance
from levelseg.learn.classifier import sigmoid
from levelseg.learn.logistic import fit_logistic
from levelseg.learn.logitboost import fit_logitboost
from levelseg.marks import BINDING, RIM, Marks
from levelseg.settings.fibers import FiberSettings

# Squared cosines between directions.
_ALIKE, _UNLIKE, _SEAM = np.cos(np.radians([20, 45, 25])) ** 2
_FAINT = 0.3  # Of the boxes' anisotropy.
_TYPICAL_PERCENTILE = 75
_MOST_SAMPLES = 2000
_RIM_LOG_ODDS = 2.0
_PRIOR_LOG_ODDS = 1.5  # Boxes are drawn where a bundle is plainest, so the rest of it looks less like them.
_RIDGE = 10.0
_STEP_COST = 0.01
_WALL = 100.0
_NEGLIGIBLE = 0.02


def section_probability(plane: Slice, boxes: Sequence[Box], name: str, settings: FiberSettings) -> np.ndarray:
    """Float32 probabilities, with the slice's shape, that a pixel belongs to the bundle `name`.

    A look-alike that other boxes claim, or that is not attached, has -1.
    """
    marks = Marks(name, plane.grid, boxes).without_limits().paint()
    tissue = plane.anisotropy > 0
    probability = np.zeros(plane.grid.shape, np.float32)
    if (marks[tissue] > 0).any():
        agreement, anisotropy = _likeness(plane, [box for box in boxes if box.name == name], marks > 0)
        log_odds = _classify(agreement[tissue], anisotropy[tissue], marks[tissue], settings.preset)
        probability[tissue] = sigmoid(log_odds + _RIM_LOG_ODDS * marks[tissue].clip(-RIM, RIM))
    probability[marks == BINDING] = 1
    likely = probability > 0.5
    own = likely & (marks != -BINDING)
    if settings.preset != "paper":
        own &= ~_nearer_to_rivals(plane, likely, marks)
    if settings.reach == "attached":
        seams = _seams(plane, own) & (marks != BINDING)
        own &= _widened(keep_touching(own & ~seams, marks > 0), 1)
        probability[~_widened(own, 2)] = 0
    probability[(probability < _NEGLIGIBLE) | (marks == -BINDING)] = 0
    probability[likely & ~own] = -1
    return probability


def _likeness(plane: Slice, boxes: Sequence[Box], marked: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The squared cosine to the nearest of the boxes' directions, and the anisotropy as a share of theirs."""
    agreement = np.zeros(plane.grid.shape, np.float32)
    for box in boxes:
        window, inside = box.cover(plane.grid)
        direction = mean_direction(plane.shapes[window][inside & marked[window]])
        np.maximum(agreement, np.square(plane.directions @ direction), out=agreement)
    typical = np.percentile(plane.anisotropy[marked & (plane.anisotropy > 0)], _TYPICAL_PERCENTILE)
    return agreement, np.minimum(plane.anisotropy / typical, 1)


def _classify(agreement: np.ndarray, anisotropy: np.ndarray, marks: np.ndarray, preset: str) -> np.ndarray:
    """Log-odds from a classifier that is trained on the marks, and on what is plainly unlike the object boxes."""
    unlike = (agreement < _UNLIKE) | (anisotropy < _FAINT)
    if preset == "paper":
        positive, negatives = marks > 0, [marks < 0 if (marks < 0).any() else unlike & (marks == 0)]
    else:
        # Where a background box looks the same as the bundle, only its position can help.
        positive, negatives = (marks > 0) & ~unlike, [unlike, (marks < 0) & (agreement < _ALIKE)]
    negatives = [group for group in negatives if group.any()]
    if not (positive.any() and negatives):
        return np.full(len(marks), _RIM_LOG_ODDS * (1 if positive.any() else -1), np.float32)
    groups = [group[:: -(-len(group) // _MOST_SAMPLES)] for group in map(np.flatnonzero, (positive, *negatives))]
    counts = np.array([len(group) for group in groups])
    labels = np.arange(counts.sum()) < counts[0]
    weights = np.repeat(1 / counts, counts) * np.where(labels, len(negatives), 1)
    features = np.stack([agreement, anisotropy, agreement * anisotropy])
    samples = features[:, np.concatenate(groups)]
    if preset == "paper":
        return fit_logitboost(samples, labels, weights, depth=2).logit(features)
    return fit_logistic(samples, labels, weights, ridge=_RIDGE).logit(features) + _PRIOR_LOG_ODDS


def _nearer_to_rivals(plane: Slice, likely: np.ndarray, marks: np.ndarray) -> np.ndarray:
    """The pixels that are nearer to a look-alike in the middle of another box, along paths that avoid any contrast."""
    own, rivals = likely & (marks > 0), likely & (marks == -BINDING)
    if not (own.any() and rivals.any()):
        return np.zeros_like(likely)
    contrast = plane.shapes[rivals].mean(axis=0) - plane.shapes[own].mean(axis=0)
    guide = np.where(likely, plane.shapes @ contrast / (np.linalg.norm(contrast) + 1e-3), _WALL)
    return geodesic_distance(guide, rivals, _STEP_COST) < geodesic_distance(guide, own, _STEP_COST)


def _seams(plane: Slice, region: np.ndarray) -> np.ndarray:
    """The pixels of a region across which the direction jumps, as it does where two bundles touch."""
    seams = np.zeros_like(region)
    for axis in (1, 2):
        directions, inside = plane.directions.swapaxes(0, axis), region.swapaxes(0, axis)
        agreement = np.square(np.einsum("...i,...i", directions[:-2], directions[2:]))
        seams.swapaxes(0, axis)[1:-1] |= inside[:-2] & inside[2:] & (agreement < _SEAM)
    return seams


def _widened(mask: np.ndarray, pixels: int) -> np.ndarray:
    return separable(mask, [[1], np.ones(2 * pixels + 1), np.ones(2 * pixels + 1)]) > 0
