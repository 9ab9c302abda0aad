"""A bundle's cross-section: the probability of each pixel of a slice, learned from the boxes on it."""

from collections.abc import Sequence

import numpy as np

from levelseg.box import Box
from levelseg.fibers.marks import BINDING, RIM, paint
from levelseg.fibers.slices import Slice, mean_direction
from levelseg.kernels.components import keep_touching
from levelseg.kernels.geodesic import geodesic_distance
from levelseg.learn.classifier import sigmoid
from levelseg.learn.logistic import fit_logistic
from levelseg.learn.logitboost import fit_logitboost
from levelseg.settings.fibers import FiberSettings

_UNLIKE_AGREEMENT = np.cos(np.radians(45)) ** 2
_UNLIKE_ANISOTROPY = 0.4
_TYPICAL_PERCENTILE = 75
_MOST_SAMPLES = 2000
_RIM_LOG_ODDS = 2.0
_RIDGE = 10.0
_STEP_COST = 0.01
_GUIDE_STEP = 100.0


def section_probability(plane: Slice, boxes: Sequence[Box], name: str, settings: FiberSettings) -> np.ndarray:
    """Float32 probabilities, with the slice's shape, that a pixel belongs to the bundle `name`."""
    marks = paint(boxes, name, plane.grid)
    tissue = plane.anisotropy > 0
    probability = np.zeros(plane.grid.shape, np.float32)
    if (marks[tissue] > 0).any():
        agreement, anisotropy = _likeness(plane, [box for box in boxes if box.name == name], marks > 0)
        diffusivity = plane.diffusivity / np.median(plane.diffusivity[tissue & (marks > 0)])
        features = np.stack([agreement, anisotropy, agreement * anisotropy, diffusivity])[:, tissue]
        unlike = (agreement < _UNLIKE_AGREEMENT) | (anisotropy < _UNLIKE_ANISOTROPY)
        log_odds = _classify(features, marks[tissue], unlike[tissue], settings.preset)
        probability[tissue] = sigmoid(log_odds + _RIM_LOG_ODDS * marks[tissue].clip(-RIM, RIM))
        if settings.preset != "paper":
            probability[_nearer_to_rivals(plane, probability > 0.5, marks)] = 0
    probability[marks == BINDING], probability[marks == -BINDING] = 1, 0
    if settings.reach == "attached":
        likely = probability > 0.5
        probability[likely & ~keep_touching(likely, marks > 0)] = 0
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


def _classify(features: np.ndarray, marks: np.ndarray, unlike: np.ndarray, preset: str) -> np.ndarray:
    positive, negative = marks > 0, marks < 0
    if preset != "paper" and (positive & ~unlike).any():
        positive, negative = positive & ~unlike, unlike
    elif not negative.any():
        negative = unlike & ~positive
    if not negative.any():
        return np.full(len(marks), _RIM_LOG_ODDS, np.float32)
    classes = [indices[:: -(-len(indices) // _MOST_SAMPLES)] for indices in map(np.flatnonzero, (negative, positive))]
    counts = [len(indices) for indices in classes]
    samples = features[:, np.concatenate(classes)]
    labels, weights = np.repeat([False, True], counts), np.repeat(np.divide(1, counts), counts)
    if preset == "paper":
        return fit_logitboost(samples, labels, weights, depth=2).logit(features)
    return fit_logistic(samples, labels, weights, ridge=_RIDGE).logit(features)


def _nearer_to_rivals(plane: Slice, likely: np.ndarray, marks: np.ndarray) -> np.ndarray:
    """The pixels that look like the bundle, but are nearer to a look-alike in the middle of another box."""
    own, rivals = likely & (marks > 0), likely & (marks == -BINDING)
    if not (own.any() and rivals.any()):
        return np.zeros_like(likely)
    contrast = plane.shapes[rivals].mean(axis=0) - plane.shapes[own].mean(axis=0)
    guide = np.where(likely, plane.shapes @ contrast / (np.linalg.norm(contrast) + 1e-3), _GUIDE_STEP)
    return geodesic_distance(guide, rivals, _STEP_COST) < geodesic_distance(guide, own, _STEP_COST)
