"""The cues that the default method weighs: how a voxel looks, and how it is connected to the marks.

Each is relative to the marked voxels, so none depends on the scanner or its units.
"""

import operator
from functools import cached_property, lru_cache

import numpy as np

from levelseg.kernels.filters import gaussian
from levelseg.kernels.geodesic import geodesic_distance
from levelseg.kernels.runtime import each
from levelseg.learn.logitboost import fit_logitboost
from levelseg.marks import BINDING

CUE_COUNT, PAINTED_CUE = 8, 6
_SAMPLES = 1000
_CONFIDENT = 0.85


@lru_cache(maxsize=4)
def _fractions(count: int) -> np.ndarray:
    return np.sort((np.arange(count) * (5**0.5 - 1) / 2 + 0.5) % 1)


def pick(mask: np.ndarray, count: int = _SAMPLES) -> np.ndarray:
    """Flat indices of `count` voxels spread evenly through a mask, with repeats if it is small."""
    indices = np.flatnonzero(mask)
    return indices[(_fractions(count) * len(indices)).astype(int)] if len(indices) else indices


def squash(values: np.ndarray, half: float) -> np.ndarray:
    """From -1 to 1, and a half at `half`."""
    return values / (np.abs(values) + np.float32(half))


class Appearance:
    """A window's channels, measured against the voxels that are marked as the object."""

    def __init__(self, channels: np.ndarray, painted: np.ndarray) -> None:
        self.painted = painted
        self.marked = pick(painted > 0)
        self.others = pick(painted <= 0)
        self.channels = np.stack([self._centred(channel) for channel in channels])

    def _centred(self, channel: np.ndarray) -> np.ndarray:
        centred = channel - np.median(channel.ravel()[self.marked])
        deviations = np.abs(centred.ravel()[np.r_[self.others, self.marked[:1]]])
        return centred / np.float32(max(np.quantile(deviations, 0.7), 0.2 * deviations.mean(dtype=float)) or 1)

    @cached_property
    def grey(self) -> np.ndarray:
        """One channel: of several, the mixture in which the surroundings differ most from the marked voxels."""
        if len(self.channels) == 1 or not len(self.others):
            return self.channels[0]
        flat = self.channels.reshape(len(self.channels), -1)
        own, others = (np.clip(flat[:, rows], -4, 4).astype(float) for rows in (self.marked, self.others))
        ridge = 0.05 * np.eye(len(flat))
        values, vectors = np.linalg.eig(np.linalg.solve(own @ own.T / _SAMPLES + ridge, others @ others.T / _SAMPLES))
        mixture = vectors[:, values.real.argmax()].real
        mixture *= np.copysign(1, mixture.sum())
        return self._centred(np.einsum("c,czyx->zyx", mixture.astype(np.float32), self.channels))

    @cached_property
    def features(self) -> np.ndarray:
        """Shape (feature, voxel): each channel at three scales, and the roughness of the grey one."""
        squashed = [squash(channel, 2) for channel in self.channels]
        grey = squashed[0] if len(squashed) == 1 else squash(self.grey, 2)

        def feature(task: tuple[np.ndarray, float]) -> np.ndarray:
            source, sigma = task
            if sigma:
                return gaussian(source, (sigma,) * 3)
            return gaussian(np.abs(source - gaussian(source, (1.0,) * 3)), (1.5,) * 3)

        smoothed = each(feature, [(grey, 0), *((channel, sigma) for channel in squashed for sigma in (2.2, 0.9))])
        return np.stack([*squashed, *smoothed]).reshape(-1, grey.size)

    def alike_share(self) -> float:
        """The share of the unmarked voxels that lie within three standard deviations of the marked ones."""
        deviations = np.abs(self.grey.ravel())
        usual = np.quantile(deviations[self.marked], 0.68)
        return np.count_nonzero(deviations[self.others] <= 3 * usual) / max(len(self.others), 1)

    def classify(self, positive: np.ndarray, negative: np.ndarray) -> np.ndarray:
        """Log-odds of looking like the `positive` voxels, against the `negative` ones."""
        if not len(positive) or not len(negative):
            return np.zeros(self.painted.shape, np.float32)
        rows = np.r_[positive, negative]
        labels = np.arange(len(rows)) < len(positive)
        model = fit_logitboost(np.ascontiguousarray(self.features[:, rows]), labels, rounds=12, depth=3, shrinkage=0.5)
        return model.logit(self.features).reshape(self.painted.shape)

    def from_marks(self) -> np.ndarray:
        """Unmarked voxels count as weak background, so this works without a background box too."""
        against = pick(self.painted < 0, _SAMPLES // 2)
        return self.classify(self.marked, np.r_[against, self.others[:: 2 if len(against) else 1]])

    def from_result(self, probability: np.ndarray) -> np.ndarray:
        """Retrained on the voxels that an earlier pass was sure of."""
        inside = (probability > _CONFIDENT) & (self.painted >= 0) | (self.painted == BINDING)
        outside = (probability < 1 - _CONFIDENT) & (self.painted <= 0) | (self.painted == -BINDING)
        return self.classify(pick(inside), pick(outside))


def weigh_by_rule(cues: np.ndarray) -> np.ndarray:
    """Log-odds from a fixed mixture of the cues, for scans too thin for the network, which knows solid shapes."""
    _, likeness, classified, grey_ratio, class_ratio, _, painted, retrained = cues
    has_background = bool(painted.min() < 0)
    return (
        1.5 * classified + retrained + 3 * (0.45 - np.abs(likeness)) + 2 * has_background * (grey_ratio + class_ratio)
    )


def compute_cues(appearance: Appearance, earlier: np.ndarray | None = None) -> np.ndarray:
    """Float32 of shape (cue, z, y, x), from -1 to 1; `earlier` is the last pass's probability on the same voxels."""
    painted, grey = appearance.painted, appearance.grey
    spread = 1.5 * np.median(np.abs(grey.ravel()[appearance.marked])) + 0.04
    likeness = squash(grey, 2.5 * spread)
    appearance.features  # noqa: B018 - computed here once, and not by both threads

    def retrain() -> np.ndarray:
        return np.zeros_like(grey) if earlier is None else appearance.from_result(earlier)

    classified, retrained = each(operator.call, [appearance.from_marks, retrain])
    classified = squash(classified, 1.5)
    guides = each(lambda guide: gaussian(guide, (0.7,) * 3), [likeness, classified])
    step_cost = 0.8 / painted.size ** (1 / 3)
    near_grey, far_grey, near_class, far_class = each(
        lambda task: geodesic_distance(*task, step_cost),
        [(g, side) for g in guides for side in (painted > 0, painted < 0)],
    )
    return np.stack(
        [
            squash(grey, 1),
            likeness,
            classified,
            (far_grey - near_grey) / (far_grey + near_grey),
            (far_class - near_class) / (far_class + near_class),
            1 - 2 * squash(near_grey + near_class, 1),
            painted * np.float32(1 / BINDING),
            squash(retrained, 1.5),
        ]
    )
