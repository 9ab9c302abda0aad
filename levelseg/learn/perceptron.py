"""A small multilayer perceptron with several yes-or-no outputs, trained by Adam."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Self

import numpy as np

from levelseg.kernels.dense import dense
from levelseg.kernels.runtime import each
from levelseg.kernels.vectors import LANES
from levelseg.learn.classifier import sigmoid

_BATCH = 256
_BLOCK = 1000  # Not a power of two, whose strides would collide in the cache.
_NOISE_ROWS = 4096
_WARM_UP = 0.03


@dataclass(frozen=True, eq=False)
class Perceptron:
    """Each layer is (inputs + 1, outputs), with the bias last. Outputs are padded to a multiple of `LANES`."""

    layers: tuple[np.ndarray, ...]

    def logits(self, features: np.ndarray, outputs: int) -> np.ndarray:
        """Float32 log-odds of shape (output, sample), for `features` (feature, sample)."""
        result = np.empty((outputs, features.shape[1]), np.float32)

        def predict(start: int) -> None:
            block = np.ascontiguousarray(features[:, start : start + _BLOCK]).T
            result[:, start : start + _BLOCK] = _forward(self.layers, block)[-1][:, :outputs].T

        each(predict, range(0, features.shape[1], _BLOCK))
        return result

    def to_arrays(self) -> dict[str, np.ndarray]:
        return {str(number): layer for number, layer in enumerate(self.layers)}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray]) -> Self:
        return cls(tuple(arrays[str(number)] for number in range(len(arrays))))


def fit_perceptron(
    rows: np.ndarray,
    targets: np.ndarray,
    weights: np.ndarray,
    *,
    hidden: Sequence[int],
    epochs: float,
    rate: float = 4e-3,
    decay: float = 0.05,
    noise: float = 0.1,
    seed: int = 0,
) -> Perceptron:
    """Minimise the weighted cross-entropy. `rows` is (sample, feature); `targets` and `weights` are (sample, output).

    `decay` shrinks the weights, and `noise` is added to the standardised features; both hold off overfitting.
    """
    random = np.random.default_rng(seed)
    some = rows[:: len(rows) // 50_000 + 1]
    centre, spread = some.mean(axis=0, dtype=float).astype(np.float32), some.std(axis=0, dtype=float)
    # A feature that never varied is ignored, whatever it later holds.
    scale = np.where(spread > 1e-6, 1 / np.maximum(spread, 1e-2), 0).astype(np.float32)
    shifts = noise * random.standard_normal((_NOISE_ROWS + _BATCH, rows.shape[1]), np.float32) - centre * scale
    shapes = [(a + 1, b) for a, b in pairwise([rows.shape[1], *hidden, LANES])]
    values, slopes, momentum, power = np.zeros((4, sum(a * b for a, b in shapes)), np.float32)
    layers, gradients = _carve(values, shapes), _carve(slopes, shapes)
    for layer in layers:
        layer[:-1] = random.standard_normal(layer[:-1].shape) / np.sqrt(len(layer))
    outputs, steps = targets.shape[1], int(np.ceil(epochs * len(rows) / _BATCH))
    for step in range(steps):
        picked = random.integers(len(rows), size=_BATCH)
        batch = rows.take(picked, axis=0)
        batch *= scale
        batch += shifts[random.integers(_NOISE_ROWS) :][:_BATCH]
        *inputs, logits = _forward(layers, batch)
        error = np.zeros_like(logits)
        error[:, :outputs] = (sigmoid(logits[:, :outputs]) - targets.take(picked, 0)) * weights.take(picked, 0)
        _backward(layers, inputs, error, gradients)
        momentum += 0.1 * (slopes - momentum)
        # The small constant keeps the sums of idle units from sinking into slow, subnormal numbers.
        power += 0.01 * (slopes * slopes + 1e-12 - power)
        pace = rate * min((step + 1) / (_WARM_UP * steps), 1 - step / steps, 1)
        values -= pace * (momentum / np.sqrt(power / (1 - 0.99 ** (step + 1))) + decay * values)
        if step % 64 == 0:
            momentum[np.abs(momentum) < 1e-20] = values[np.abs(values) < 1e-12] = 0
    layers[0][:-1] *= scale[:, None]
    layers[0][-1] -= np.einsum("f,fo->o", centre, layers[0][:-1])
    return Perceptron(tuple(layers))


def _carve(flat: np.ndarray, shapes: Sequence[tuple[int, int]]) -> list[np.ndarray]:
    parts = np.split(flat, np.cumsum([a * b for a, b in shapes[:-1]]))
    return [part.reshape(shape) for part, shape in zip(parts, shapes, strict=True)]


def _forward(layers: Sequence[np.ndarray], rows: np.ndarray) -> list[np.ndarray]:
    """The rows, then every layer's output."""
    values = [rows]
    for layer in layers:
        values.append(dense(values[-1], layer[:-1], layer[-1], rectify=layer is not layers[-1]))
    return values


def _backward(
    layers: Sequence[np.ndarray], inputs: Sequence[np.ndarray], error: np.ndarray, gradients: Sequence[np.ndarray]
) -> None:
    for number in reversed(range(len(layers))):
        gradients[number][:-1] = dense(inputs[number].T, error)
        gradients[number][-1] = error.sum(axis=0)
        if number:
            error = dense(error, layers[number][:-1].T)
            error *= inputs[number] > 0
