"""Logistic regression by Newton's method (Cobzas et al., equations 13 to 15)."""

from dataclasses import asdict, dataclass

import numpy as np

from levelseg.learn.classifier import sample_weights, sigmoid

_MAX_STEPS = 50
_TOLERANCE = 1e-6


@dataclass(frozen=True, eq=False)
class Logistic:
    slopes: np.ndarray
    intercept: np.ndarray

    def logit(self, features: np.ndarray) -> np.ndarray:
        return (np.einsum("f,fn->n", self.slopes, features) + self.intercept).astype(np.float32)

    def to_arrays(self) -> dict[str, np.ndarray]:
        return asdict(self)


def fit_logistic(
    features: np.ndarray, labels: np.ndarray, weights: np.ndarray | None = None, *, ridge: float = 1e-2
) -> Logistic:
    """Maximum likelihood for `features` (feature, sample).

    `ridge` penalises the squared slopes of the standardised features, which keeps separable classes finite.
    """
    importance, truth = sample_weights(labels, weights), np.asarray(labels, bool)
    centre, spread = features.mean(axis=1, dtype=float), features.std(axis=1, dtype=float)
    spread[spread < 1e-12] = 1
    design = np.vstack([(features - centre[:, None]) / spread[:, None], np.ones(len(truth))])
    penalty = np.append(np.full(len(features), ridge), 1e-6)

    def loss(slopes: np.ndarray) -> float:
        return importance @ np.logaddexp(0, np.where(truth, -1, 1) * (slopes @ design)) + penalty @ slopes**2 / 2

    slopes = np.zeros(len(design))
    current = loss(slopes)
    for _ in range(_MAX_STEPS):
        probability = sigmoid(slopes @ design)
        gradient = design @ (importance * (probability - truth)) + penalty * slopes
        scaled = design * np.sqrt(importance * probability * (1 - probability))
        step = np.linalg.solve(scaled @ scaled.T + np.diag(penalty), gradient)
        if gradient @ step < _TOLERANCE * max(current, 1):
            break
        while (lower := loss(slopes - step)) > current:
            step /= 2
        slopes, current = slopes - step, lower
    raw = slopes[:-1] / spread
    return Logistic(raw.astype(np.float32), np.array(slopes[-1] - raw @ centre, np.float32))
