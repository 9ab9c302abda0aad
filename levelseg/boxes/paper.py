"""The paper preset's evidence: LogitBoost on intensities and Gabor responses, at every voxel of the image."""

from dataclasses import replace

import numpy as np

from levelseg.boxes.evidence import Estimate
from levelseg.boxes.marks import Marks, lengths
from levelseg.boxes.paper_features import PaperFeatures
from levelseg.boxes.windows import allowed_window
from levelseg.errors import LevelSegError
from levelseg.kernels.gabor import Bank
from levelseg.learn.logitboost import fit_logitboost
from levelseg.progress import Progress, Step, portion
from levelseg.volume import Volume, Window

MAX_VALUES = 2**28
"""Voxels times channels. The preset needs about 50 bytes for each voxel of a grey image."""

_SAMPLES = 15_000
_UNLIKE_SIGMAS = 3
_LEAST_UNLIKE_SHARE = 0.2
_MARKS_WEIGHT = 0.1
_ROUNDS, _DEPTH, _SHRINKAGE = 30, 4, 0.5


class PaperEvidence:
    """`grey` says how colour becomes grey for edges. `bank` replaces the paper's Gabor filters."""

    def __init__(self, image: Volume, grey: str, bank: Bank | None = None) -> None:
        self._image, self._grey, self._bank = image, grey, bank
        self._known: tuple[Window, PaperFeatures] | None = None

    def estimate(self, marks: Marks, previous: Estimate | None, progress: Progress) -> Estimate:
        window = allowed_window(marks)
        features = self._features(window, portion(progress, 0, 0.6))
        progress(Step(0.6, f"Training on {marks.name}"))
        painted = marks.paint(window) if previous is None else previous.painted
        # A limit says where to look, not what the background is like.
        taught = _without_limits(marks).paint(window) if marks.limit else painted
        rng = np.random.default_rng(0)
        inside, outside = _draw(taught > 0, rng), _draw(taught < 0, rng)
        if previous is not None:
            groups = [(inside, True, _MARKS_WEIGHT), (outside, False, _MARKS_WEIGHT)]
            found = previous.probability > 0.5
            rest = ~found & (painted == taught)
            share = np.count_nonzero(found) / found.size
            groups += [(_draw(found, rng), True, share), (_draw(rest, rng), False, 1 - share)]
        else:
            if not outside.size:
                outside = _guess_background(features, inside, _draw(taught == 0, rng), taught.shape, marks)
            groups = [(inside, True, 1), (outside, False, 1)]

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
            self._known = window, PaperFeatures(self._image.crop(window), self._grey, d_max, progress, self._bank)
        return self._known[1]


def _without_limits(marks: Marks) -> Marks:
    return replace(
        marks,
        boxes=[box for box in marks.boxes if box.role != "limit"],
        strokes=[stroke for stroke in marks.strokes if stroke.role != "limit"],
    )


def _draw(mask: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """The flat indices of all voxels of a small mask, or of a random sample of a large one, in order."""
    count = np.count_nonzero(mask)
    if count <= _SAMPLES:
        return np.flatnonzero(mask)
    if count < mask.size // 16:
        return np.sort(rng.choice(np.flatnonzero(mask), _SAMPLES))
    tried = rng.integers(mask.size, size=_SAMPLES * mask.size // count)
    return np.sort(tried[mask.reshape(-1)[tried]])


def _guess_background(
    features: PaperFeatures, inside: np.ndarray, unmarked: np.ndarray, shape: tuple[int, ...], marks: Marks
) -> np.ndarray:
    """Unmarked voxels whose intensity is unlike the object's and, if those are few, the farthest as well."""
    if not unmarked.size:
        return unmarked
    own = features.intensities(inside)
    low, middle, high = np.quantile(own, [0.16, 0.5, 0.84], axis=1, keepdims=True)
    chosen = (np.abs(features.intensities(unmarked) - middle) > _UNLIKE_SIGMAS * (high - low) / 2).any(axis=0)
    if chosen.mean() < _LEAST_UNLIKE_SHARE:
        points, anchors = (
            np.column_stack(np.unravel_index(voxels, shape)) * marks.grid.spacing
            for voxels in (unmarked, inside[:: -(-inside.size // 64)])
        )
        distances = np.linalg.norm(points[:, None] - anchors, axis=2).min(axis=1)
        chosen |= distances >= np.quantile(distances, 1 - _LEAST_UNLIKE_SHARE)
    return unmarked[chosen]
