"""LogitBoost (Friedman, Hastie and Tibshirani 2000, algorithm 3) on oblivious trees."""

from dataclasses import asdict, dataclass

import numpy as np

from levelseg.kernels.trees import MAX_DEPTH, grow_tree, sum_trees
from levelseg.learn.classifier import sample_weights, sigmoid

_BINS = 64
_SAMPLES_FOR_BINS = 20_000
_MAX_RESPONSE = 4.0
_MIN_VARIANCE = 1e-6
_RIDGE = 1.0


@dataclass(frozen=True, eq=False)
class LogitBoost:
    """`features` and `thresholds` are (tree, level); `values` is (tree, leaf), in log-odds."""

    features: np.ndarray
    thresholds: np.ndarray
    values: np.ndarray

    def logit(self, features: np.ndarray) -> np.ndarray:
        if self.features.max(initial=0) >= len(features):
            raise ValueError(f"The trees need more than {len(features)} features.")
        exact = features.dtype == self.thresholds.dtype == np.uint8
        samples, thresholds = (
            np.require(a, np.uint8 if exact else np.float32, ["C", "W"]) for a in (features, self.thresholds)
        )
        return sum_trees(samples, self.features, thresholds, self.values)

    def to_arrays(self) -> dict[str, np.ndarray]:
        return asdict(self)


def fit_logitboost(
    features: np.ndarray,
    labels: np.ndarray,
    weights: np.ndarray | None = None,
    *,
    rounds: int = 20,
    depth: int = 4,
    shrinkage: float = 0.5,
) -> LogitBoost:
    """Each round fits one tree to the Newton step of the log-likelihood, from even odds.

    `features` is (feature, sample). uint8 is taken as it is; other types are cut at quantiles.
    """
    if not 1 <= depth <= MAX_DEPTH:
        raise ValueError(f"A tree's depth must lie from 1 to {MAX_DEPTH}.")
    codes, edges = _quantise(features)
    truth, importance = np.asarray(labels, bool).astype(np.float32), sample_weights(labels, weights)
    logit = np.zeros(len(truth), np.float32)
    model = LogitBoost(
        np.zeros((rounds, depth), np.int32),
        np.zeros((rounds, depth), edges.dtype),
        np.zeros((rounds, 1 << depth), np.float32),
    )
    for tree in range(rounds):
        probability = sigmoid(logit)
        variance = np.maximum(probability * (1 - probability), _MIN_VARIANCE)
        response = ((truth - probability) / variance).clip(-_MAX_RESPONSE, _MAX_RESPONSE)
        chosen, cuts, values, leaves = grow_tree(codes, edges.shape[1], importance * variance, response, depth, _RIDGE)
        model.features[tree], model.thresholds[tree] = chosen, edges[chosen, cuts]
        model.values[tree] = shrinkage * values
        logit += model.values[tree].take(leaves)
    return model


def _quantise(features: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Codes, and each code's upper edge: a value lies above `edges[feature, cut]` just when its code is above `cut`."""
    if features.dtype == np.uint8:
        return np.require(features, requirements=["C", "W"]), np.tile(
            np.arange(256, dtype=np.uint8), (len(features), 1)
        )
    values = np.asarray(features, np.float32)
    ranked = np.sort(values[:, :: -(-values.shape[1] // _SAMPLES_FOR_BINS)], axis=1)
    edges = np.full((len(values), _BINS), np.inf, np.float32)
    codes = np.empty(values.shape, np.uint8)
    for index, (row, sample, edge) in enumerate(zip(values, ranked, edges, strict=True)):
        # Halfway to the next distinct value, so that a cut between two clusters lies in the gap.
        lower = sample[np.arange(1, _BINS) * len(sample) // _BINS]
        upper = sample[np.minimum(np.searchsorted(sample, lower, "right"), len(sample) - 1)]
        edge[:-1] = lower / 2 + upper / 2
        codes[index] = np.searchsorted(edge[:-1], row)
    return codes, edges
