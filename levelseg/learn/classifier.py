"""The interface that every two-class model offers."""

from typing import Protocol

import numpy as np


class Classifier(Protocol):
    def logit(self, features: np.ndarray) -> np.ndarray:
        """Float32 log-odds of the positive class, for features of shape (feature, sample)."""

    def to_arrays(self) -> dict[str, np.ndarray]:
        """The keyword arguments that rebuild the model through its constructor."""


def sigmoid(logit: np.ndarray) -> np.ndarray:
    """Probabilities from log-odds, in the same type and without overflow."""
    return 0.5 + 0.5 * np.tanh(0.5 * logit)


def sample_weights(labels: np.ndarray, weights: np.ndarray | None) -> np.ndarray:
    """Float32 weights with a mean of one, so that a penalty means the same whatever their scale."""
    if weights is None:
        return np.ones(len(labels), np.float32)
    return (weights / np.mean(weights, dtype=np.float64)).astype(np.float32)


def pick_evenly(mask: np.ndarray, count: int) -> np.ndarray:
    """`count` flat indices spread over a mask that is not empty; they repeat if it holds fewer."""
    indices = np.flatnonzero(mask)
    return indices[np.linspace(0, len(indices) - 1, count).astype(int)]
