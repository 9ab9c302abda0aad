"""The small shipped network that turns cues into log-odds. `training/boxes` trains it."""

from collections.abc import Callable, Mapping
from functools import lru_cache
from pathlib import Path
from typing import TypeVar

import numpy as np

from levelseg.boxes.cues import CUE_COUNT
from levelseg.errors import LevelSegError
from levelseg.io.models import read_model
from levelseg.kernels import network

Map = TypeVar("Map")

SHIPPED = Path(__file__).parents[1] / "data" / "models" / "boxes.model"
KIND = "boxes"

_WIDTHS, _DOWN_DEPTHS, _UP_DEPTHS = (32, 48, 96), (1, 2, 3), (1, 2)
LAYERS: dict[str, tuple[int, int, int]] = {"head": (16, _WIDTHS[0], 1)}
"""Each layer's output channels, input channels and window."""
for _level, _width in enumerate(_WIDTHS):
    LAYERS[f"halve{_level}"] = _width, (CUE_COUNT, *_WIDTHS)[_level], 2
    LAYERS |= {f"down{_level}_{n}": (_width, _width, 3) for n in range(_DOWN_DEPTHS[_level])}
for _level, _depth in enumerate(_UP_DEPTHS):
    LAYERS[f"narrow{_level}"] = _WIDTHS[_level], _WIDTHS[_level + 1], 1
    LAYERS |= {f"up{_level}_{n}": (_WIDTHS[_level], _WIDTHS[_level], 3) for n in range(_depth)}


def run_layers(cues: Map, layer: Callable[[str, Map, bool], Map], merge: Callable[[Map, Map], Map]) -> Map:
    """The U-shaped wiring, for training and for use alike. `layer`'s flag asks for a rectifier."""
    features, skipped = cues, []
    for level, depth in enumerate(_DOWN_DEPTHS):
        for name in (f"halve{level}", *(f"down{level}_{n}" for n in range(depth))):
            features = layer(name, features, True)
        skipped.append(features)
    for level in reversed(range(len(_UP_DEPTHS))):
        features = merge(skipped[level], layer(f"narrow{level}", features, False))
        for n in range(_UP_DEPTHS[level]):
            features = layer(f"up{level}_{n}", features, True)
    return layer("head", features, False)


class Weigher:
    def __init__(self, arrays: Mapping[str, np.ndarray]) -> None:
        self._layers = {}
        for name, (outputs, inputs, size) in LAYERS.items():
            weights, bias = (np.asarray(arrays.get(key, []), np.float32) for key in (name, f"{name}_bias"))
            fits = weights.shape == (outputs, inputs, size, size, size) and bias.shape == (outputs,)
            if not (fits and np.isfinite(weights).all() and np.isfinite(bias).all()):
                raise LevelSegError(f"The boxes model is damaged in layer '{name}'. Copy or train it again.")
            self._layers[name] = network.pack_weights(weights), bias

    def logit(self, cues: np.ndarray) -> np.ndarray:
        """Log-odds for cues of shape (cue, z, y, x), whose sides are multiples of 8."""
        framed = network.empty_map(cues.shape[1:], CUE_COUNT)
        framed[network.INSIDE] = np.moveaxis(cues, 0, -1)
        logit = np.empty(cues.shape[1:], np.float32)
        network.weigh(framed, run_layers(framed, self._layer, self._merge), logit)
        return logit

    def _layer(self, name: str, features: np.ndarray, rectify: bool) -> np.ndarray:
        return network.convolve(features, *self._layers[name], rectify)

    @staticmethod
    def _merge(fine: np.ndarray, coarse: np.ndarray) -> np.ndarray:
        network.add_doubled(fine, coarse)
        return fine


def load_weigher(path: Path | None = None) -> Weigher:
    return Weigher(read_model(path, KIND)[1]) if path else _shipped()


@lru_cache(maxsize=1)
def _shipped() -> Weigher:
    return load_weigher(SHIPPED)
