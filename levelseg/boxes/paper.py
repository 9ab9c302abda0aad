"""The paper preset's evidence: LogitBoost on intensities and Gabor responses, at every voxel of the image."""

import numpy as np

from levelseg.boxes.evidence import Estimate
from levelseg.boxes.paper_features import PaperFeatures
from levelseg.boxes.windows import allowed_window
from levelseg.errors import LevelSegError
from levelseg.learn.logitboost import fit_logitboost
from levelseg.marks import Marks
from levelseg.progress import Progress, Step, portion
from levelseg.volume import Volume, Window, lengths

MAX_VALUES = 2**28
"""Voxels times channels. The preset needs about 50 bytes for each voxel of a grey image."""

_SAMPLES = 15_000
_UNLIKE_SIGMAS = 3
_LEAST_BACKGROUND_SHARE = 0.2
_ANCHORS = 64
_MARKS_WEIGHT = 0.1
_ROUNDS, _DEPTH, _SHRINKAGE = 30, 4, 0.5

_Group = tuple[np.ndarray, bool, float]
"""Training voxels, whether they are the object, and their weight in all."""


class PaperEvidence:
    """`grey` says how colour becomes grey for edges."""

    def __init__(self, image: Volume, grey: str) -> None:
        self._image, self._grey = image, grey
        self._known: tuple[Window, PaperFeatures] | None = None

    def estimate(self, marks: Marks, previous: Estimate | None, progress: Progress) -> Estimate:
        window = allowed_window(marks)
        features = self._features(window, portion(progress, 0, 0.6))
        progress(Step(0.6, f"Training on {marks.name}"))
        painted = marks.paint(window) if previous is None else previous.painted
        # A limit says where to look, not what the background is like.
        taught = marks.without_limits().paint(window) if marks.limit else painted
        if previous is None:
            groups = _first_groups(features, taught, marks.grid.spacing)
        else:
            groups = _later_groups(taught, previous.probability > 0.5, painted == taught)
        voxels = np.concatenate([group for group, _, _ in groups])
        labels = np.concatenate([np.full(group.size, label) for group, label, _ in groups])
        weights = np.concatenate([np.full(group.size, weight / max(group.size, 1)) for group, _, weight in groups])
        codes = features.intensity_codes(voxels)
        classifier = fit_logitboost(
            features.at(voxels, codes), labels, weights, rounds=_ROUNDS, depth=_DEPTH, shrinkage=_SHRINKAGE
        )
        probability = features.classify(classifier, codes, portion(progress, 0.7, 1))
        return Estimate(window, probability, painted, lambda: features.edge_field)

    def _features(self, window: Window, progress: Progress) -> PaperFeatures:
        if self._known is None or self._known[0] != window:
            values = int(lengths(window).prod()) * self._image.channels
            if values > MAX_VALUES:
                raise LevelSegError(
                    f"The paper preset would look at {values:,} values; its limit is {MAX_VALUES:,}. "
                    "Draw a limit box around the structure, or use the default preset."
                )
            self._known = None
            d_max = float(self._image.spacing @ self._image.shape) / 8
            self._known = window, PaperFeatures(self._image.crop(window), self._grey, d_max, progress)
        return self._known[1]


def _draw(mask: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """The flat indices of all voxels of a small mask, or of a random sample of a large one, in order."""
    count = np.count_nonzero(mask)
    if count <= _SAMPLES:
        return np.flatnonzero(mask)
    if count < mask.size // 16:
        return np.sort(rng.choice(np.flatnonzero(mask), _SAMPLES))
    tried = rng.integers(mask.size, size=_SAMPLES * mask.size // count)
    return np.sort(tried[mask.reshape(-1)[tried]])


def _first_groups(features: PaperFeatures, taught: np.ndarray, spacing: np.ndarray) -> list[_Group]:
    """The marks and, because boxes show little of a scan, unmarked voxels whose intensity is unlike the object's.

    Without background marks, the other unmarked voxels count as object; if that is nearly all of them, intensity
    tells nothing, and the voxels farthest from the marks stand in for the background instead.
    """
    rng = np.random.default_rng(0)
    inside, outside, unmarked = (_draw(mask, rng) for mask in (taught > 0, taught < 0, taught == 0))
    low, middle, high = np.quantile(features.intensities(inside), [0.16, 0.5, 0.84], axis=1, keepdims=True)
    unlike = (np.abs(features.intensities(unmarked) - middle) > _UNLIKE_SIGMAS * (high - low) / 2).any(axis=0)
    groups: list[_Group] = [(inside, True, 1), (unmarked[unlike], False, 1)]
    if outside.size:
        groups.append((outside, False, 1))
    elif unlike.sum() >= _LEAST_BACKGROUND_SHARE * unlike.size:
        groups.append((unmarked[~unlike], True, 1))
    else:
        points, anchors = (
            np.column_stack(np.unravel_index(voxels, taught.shape)) * spacing
            for voxels in (unmarked, inside[:: -(-inside.size // _ANCHORS)])
        )
        distances = np.linalg.norm(points[:, None] - anchors, axis=2).min(axis=1)
        groups.append((unmarked[distances >= np.quantile(distances, 1 - _LEAST_BACKGROUND_SHARE)], False, 1))
    return groups


def _later_groups(taught: np.ndarray, found: np.ndarray, allowed: np.ndarray) -> list[_Group]:
    """The last result and the rest, weighted by their volumes so that the object does not swell, and the marks."""
    rng, share = np.random.default_rng(0), np.count_nonzero(found) / found.size
    return [
        (_draw(found, rng), True, share),
        (_draw(allowed & ~found, rng), False, 1 - share),
        (_draw(taught > 0, rng), True, _MARKS_WEIGHT),
        (_draw(taught < 0, rng), False, _MARKS_WEIGHT),
    ]
