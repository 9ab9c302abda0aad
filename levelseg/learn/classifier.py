"""The interface that every two-class model offers."""

from typing import Protocol

import numpy as np


class Classifier(Protocol):
    def logit(self, features: np.ndarray) -> np.ndarray:
        """Float32 log-odds of the positive class, for features of shape (feature, sample)."""

    def to_arrays(self) -> dict[str, np.ndarray]:
        """The keyword arguments that rebuild the model through its constructor."""
