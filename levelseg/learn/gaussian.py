"""One Gaussian for each class (Cobzas et al., equations 9 to 12)."""

from dataclasses import asdict, dataclass

import numpy as np

from levelseg.learn.classifier import sample_weights

_BLOCK = 1 << 15
# The share of each feature's variance that is added to the diagonal: some features are sums of others.
_FLOOR = 1e-4


@dataclass(frozen=True, eq=False)
class Gaussian:
    """`means` is (class, feature) and `covariances` (class, feature, feature); the negative class comes first."""

    means: np.ndarray
    covariances: np.ndarray

    def logit(self, features: np.ndarray) -> np.ndarray:
        """The log of the ratio of the two densities: both classes count as equally likely."""
        ratio = np.zeros(features.shape[1], np.float32)
        for sign, mean, covariance in zip((-1, 1), self.means, self.covariances, strict=True):
            root = np.linalg.cholesky(covariance)
            whiten, log_volume = np.linalg.inv(root), np.log(root.diagonal()).sum()
            for start in range(0, ratio.size, _BLOCK):
                white = whiten @ (features[:, start : start + _BLOCK] - mean[:, None])
                ratio[start : start + _BLOCK] -= sign * (np.einsum("fn,fn->n", white, white) / 2 + log_volume)
        return ratio

    def marginal(self, kept: np.ndarray) -> "Gaussian":
        """The model of the features with the indices `kept`."""
        return Gaussian(self.means[:, kept], self.covariances[:, kept][:, :, kept])

    def diagonal(self) -> "Gaussian":
        """The model that takes the features to be uncorrelated."""
        return Gaussian(self.means, self.covariances * np.eye(self.means.shape[1]))

    def to_arrays(self) -> dict[str, np.ndarray]:
        return asdict(self)


def fit_gaussian(features: np.ndarray, labels: np.ndarray, weights: np.ndarray | None = None) -> Gaussian:
    """Maximum likelihood for `features` (feature, sample), with full covariance."""
    importance, truth = sample_weights(labels, weights).astype(float), np.asarray(labels, bool)
    floor = np.diag(_FLOOR * features.var(axis=1, dtype=float) + 1e-12)
    means = [np.average(features[:, part], axis=1, weights=importance[part]) for part in (~truth, truth)]
    covariances = [np.cov(features[:, part], aweights=importance[part], ddof=0) + floor for part in (~truth, truth)]
    return Gaussian(np.array(means), np.array(covariances))
