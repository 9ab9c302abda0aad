"""A classifier over whole lesions, against false alarms."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from levelseg.kernels.components import label_components
from levelseg.kernels.distance import distance_to
from levelseg.kernels.resample import resample
from levelseg.learn.logistic import Logistic, fit_logistic
from levelseg.tumor.belief import Belief
from levelseg.tumor.study import CORE, WHOLE, Study
from levelseg.volume import Volume

LESION_FEATURES = 9
_LEVEL = 0.4
_HALO_MM = 8.0
_TRUE_SHARE = 0.25
_MIN_OF_EACH_KIND = 10
# Missing a lesion is worse than showing a false one, so a lesion stays down to this probability.
_KEEP = 0.2


@dataclass(frozen=True, eq=False)
class Lesions:
    """The connected pieces of a belief, numbered from 1, and their features: (feature, lesion)."""

    belief: Belief
    pieces: np.ndarray
    features: np.ndarray

    def are_true(self, truth: Volume) -> np.ndarray:
        real = resample(truth, self.belief.grid, nearest=True).array > 0
        return (np.bincount(self.pieces.ravel(), real.ravel()) > _TRUE_SHARE * np.bincount(self.pieces.ravel()))[1:]

    def sift(self, judge: Logistic) -> Belief:
        """The belief around the lesions that the judge keeps."""
        return self.near(judge.logit(self.features) > np.log(_KEEP / (1 - _KEEP)))

    def near(self, chosen: np.ndarray) -> Belief:
        kept = np.append(False, chosen)[self.pieces]
        near = distance_to(kept, self.belief.grid.spacing) <= _HALO_MM
        return Belief(self.belief.grid, self.belief.maps * (kept | near & (self.pieces == 0)))


def find_lesions(belief: Belief, study: Study) -> Lesions:
    pieces, sizes = label_components(belief.maps[WHOLE] > _LEVEL, diagonal=True)
    if len(sizes) == 1:
        return Lesions(belief, pieces, np.zeros((LESION_FEATURES, 0)))
    inside = pieces > 0
    owners, whole = pieces[inside] - 1, belief.maps[WHOLE][inside].clip(None, 0.999)

    def mean(values: np.ndarray) -> np.ndarray:
        return np.bincount(owners, values) / sizes[1:]

    largest = sizes.argmax()
    features = [
        np.log(sizes[1:] * belief.grid.voxel_ml),
        np.log1p(sizes[1:] * belief.grid.voxel_ml),
        mean(np.log(whole / (1 - whole))),
        mean(belief.maps[CORE][inside]),
        np.arange(1, len(sizes)) == largest,
        np.log1p(mean(distance_to(pieces == largest, belief.grid.spacing)[inside]) / 10),
        mean(resample(study.atlas["depth"], belief.grid).array[inside].clip(0, 15)),
        *(np.full(len(sizes) - 1, name in study.sequences) for name in ("t2", "flair")),
    ]
    return Lesions(belief, pieces, np.array(features, float))


def fit_judge(examples: Sequence[tuple[np.ndarray, np.ndarray]]) -> Logistic:
    """From features and truths. With too few true or false lesions to learn from, the judge keeps them all."""
    features, labels = (np.concatenate(part, axis=-1) for part in zip(*examples, strict=True))
    if np.bincount(labels, minlength=2).min() < _MIN_OF_EACH_KIND:
        return Logistic(np.zeros(LESION_FEATURES, np.float32), np.array(1, np.float32))
    return fit_logistic(features, labels, ridge=1)
