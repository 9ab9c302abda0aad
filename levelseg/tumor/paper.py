"""The region statistics of Cobzas et al., section 4."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from levelseg.errors import LevelSegError
from levelseg.learn.classifier import Classifier, sigmoid
from levelseg.learn.gaussian import Gaussian, fit_gaussian
from levelseg.learn.logistic import Logistic, fit_logistic
from levelseg.progress import Progress, Step
from levelseg.tumor.belief import Belief
from levelseg.tumor.cases import Case
from levelseg.tumor.features import feature_names, paper_features
from levelseg.tumor.study import Study, subsets

ALPHAS = {"logistic": 1 / 8, "gaussian": 1 / 300, "diagonal": 1 / 300}
"""The weight of the surface's area against the data, from section 5."""

Sample = tuple[np.ndarray, np.ndarray]
"""Features (feature, voxel) and whether each voxel is tumour."""


@dataclass(frozen=True, eq=False)
class Statistics:
    """One regression for each subset of `sequences`, and one Gaussian pair whose marginals serve them all."""

    sequences: tuple[str, ...]
    raw: bool
    logistics: Mapping[tuple[str, ...], Logistic]
    gaussian: Gaussian

    def believe(self, study: Study, statistics: str, progress: Progress) -> Belief:
        """For a study of 2 mm."""
        progress(Step(0, "Computing features"))
        classifier = self._classifier(tuple(study.sequences), statistics)
        maps = np.zeros((1, *study.grid.shape), np.float32)
        points = np.flatnonzero(study.brain)
        maps.put(points, sigmoid(classifier.logit(paper_features(study, points, self.raw))))
        return Belief(study.grid, maps)

    def _classifier(self, given: tuple[str, ...], statistics: str) -> Classifier:
        if statistics == "logistic":
            return self.logistics[given]
        gaussian = self.gaussian.marginal(_rows(self.sequences, given, self.raw))
        return gaussian.diagonal() if statistics == "diagonal" else gaussian

    def to_groups(self) -> dict[str, dict[str, np.ndarray]]:
        groups = {"+".join(given): logistic.to_arrays() for given, logistic in self.logistics.items()}
        return groups | {"gaussian": self.gaussian.to_arrays()}

    @classmethod
    def from_groups(cls, groups: Mapping[str, Mapping[str, np.ndarray]], sequences: tuple[str, ...]) -> Self:
        """Raises ValueError, KeyError or TypeError if the arrays are not such a model."""
        gaussian = Gaussian(**groups["gaussian"])
        raw = gaussian.means.shape[1:] == (len(sequences),)
        count = len(feature_names(sequences, raw))
        logistics = {given: Logistic(**groups["+".join(given)]) for given in subsets(sequences)}
        found = [gaussian.means.shape, gaussian.covariances.shape]
        found += [(logistic.slopes.shape, logistic.intercept.shape) for logistic in logistics.values()]
        if found != [(2, count), (2, count, count), *(((len(feature_names(given, raw)),), ()) for given in logistics)]:
            raise ValueError("The arrays do not fit the features.")
        np.linalg.cholesky(gaussian.covariances)
        return cls(sequences, raw, logistics, gaussian)


def sample_case(case: Case, count: int, raw: bool) -> Sample:
    """Voxels drawn evenly from the brain, so that tumour keeps its natural share."""
    study, ranks = case.study(2), case.truth()[0].array[::2, ::2, ::2]
    points = np.sort(np.random.default_rng(0).permutation(np.flatnonzero(study.brain))[:count])
    return paper_features(study, points, raw), ranks.take(points) > 0


def fit_statistics(samples: Sequence[Sample], sequences: tuple[str, ...], raw: bool, progress: Progress) -> Statistics:
    features, labels = (np.concatenate(part, axis=-1) for part in zip(*samples, strict=True))
    if np.count_nonzero(labels) < 2:
        raise LevelSegError("The cases hold almost no labelled tumour. Add cases with larger tumours.")
    logistics, choices = {}, subsets(sequences)
    for number, given in enumerate(choices):
        progress(Step(number / len(choices), "Fitting the regressions"))
        logistics[given] = fit_logistic(features[_rows(sequences, given, raw)], labels)
    return Statistics(sequences, raw, logistics, fit_gaussian(features, labels))


def _rows(sequences: Sequence[str], given: Sequence[str], raw: bool) -> np.ndarray:
    return np.flatnonzero([name in given for name, _ in feature_names(sequences, raw)])
