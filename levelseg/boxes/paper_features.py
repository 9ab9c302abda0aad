"""What Liu and Yu's method sees of an image: intensities, Gabor responses and the edge field."""

from functools import cached_property

import numpy as np

from levelseg.kernels.edges import canny, edge_field, to_grey
from levelseg.kernels.gabor import COLOUR_BANK, GREY_BANK, block_shape, gabor_features
from levelseg.kernels.runtime import each, thread_count
from levelseg.learn.classifier import Classifier, sigmoid
from levelseg.progress import Progress, Step
from levelseg.volume import Volume

_LEVELS = 2**16
_SAMPLES_FOR_RANGE = 1_000_000
_OUTLIER_SPANS = 16


class PaperFeatures:
    """The features of `image`, and its edge field clamped at `d_max` millimetres. Voxels go by their flat index."""

    def __init__(self, image: Volume, grey: str, d_max: float, progress: Progress) -> None:
        self._spacing, self._grey, self._d_max = image.spacing, grey, d_max
        channels = np.moveaxis(image.array if image.array.ndim == 4 else image.array[..., None], 3, 0)
        self._levels: np.ndarray = np.empty(channels.shape, np.uint16)
        self._steps = np.array(each(lambda pair: _to_levels(*pair), zip(channels, self._levels, strict=True)))
        self._block = block_shape(self._spacing)
        self._textures = gabor_features(
            self._levels,
            self._spacing,
            GREY_BANK if image.channels == 1 else COLOUR_BANK,
            _LEVELS,
            lambda done: progress(Step(done, "Measuring textures")),
        )

    @cached_property
    def edge_field(self) -> np.ndarray:
        colours = np.multiply(self._levels, (self._steps / self._steps.max())[:, None, None, None], dtype=np.float32)
        grey = to_grey(np.moveaxis(colours, 0, 3), self._grey)
        del colours
        return edge_field(canny(grey, self._spacing), self._spacing, self._d_max)

    def intensities(self, voxels: np.ndarray) -> np.ndarray:
        """Uint16 (channel, voxel)."""
        return self._levels.reshape(len(self._levels), -1)[:, voxels]

    def intensity_codes(self, voxels: np.ndarray) -> np.ndarray:
        """For each channel, a table from intensities to bytes that is finest where these voxels' values lie."""
        cuts = np.quantile(self.intensities(voxels), np.arange(1, 256) / 256, axis=1).T
        return np.array([np.searchsorted(channel, np.arange(_LEVELS)) for channel in cuts], np.uint8)

    def at(self, voxels: np.ndarray, codes: np.ndarray) -> np.ndarray:
        """Uint8 (feature, voxel): the intensities through `codes`, then the textures."""
        places = np.array(np.unravel_index(voxels, self._levels.shape[1:])) // self._block[:, None]
        blocks = np.ravel_multi_index(tuple(places), self._textures.shape[1:])
        textures = self._textures.reshape(len(self._textures), -1).take(blocks, axis=1)
        return np.concatenate([np.take_along_axis(codes, self.intensities(voxels), axis=1), textures])

    def classify(self, classifier: Classifier, codes: np.ndarray, progress: Progress) -> np.ndarray:
        """Every voxel's probability. Features exist at full size for one plane at a time."""
        count, depth, height, width = self._levels.shape
        probability = np.empty((depth, height, width), np.float32)

        def classify_layer(layer: int) -> None:
            textures = self._textures[:, layer]
            if self._block[2] == 2:
                textures = (textures * np.uint16(0x0101)).view(np.uint8)  # Each byte twice, far faster than repeat.
            features = np.empty((count + len(textures), height, width), np.uint8)
            for row in range(self._block[1]):
                rows = features[count:, row :: self._block[1]]
                rows[:] = textures[:, : rows.shape[1], :width]
            for plane in range(layer * self._block[0], min((layer + 1) * self._block[0], depth)):
                for channel, table in enumerate(codes):
                    features[channel] = table.take(self._levels[channel, plane])
                logit = classifier.logit(features.reshape(len(features), -1))
                probability[plane] = sigmoid(logit).reshape(height, width)

        layers, batch = range(self._textures.shape[1]), 8 * thread_count()
        for first in layers[::batch]:
            progress(Step(first / len(layers), "Classifying voxels"))
            each(classify_layer, layers[first : first + batch])
        return probability


def _to_levels(channel: np.ndarray, levels: np.ndarray) -> float:
    """Spread a channel over `levels`, and return one level's intensity. Missing values read as the darkest."""
    stride = max(1, round((channel.size / _SAMPLES_FOR_RANGE) ** (1 / 3)))
    sample = channel[::stride, ::stride, ::stride].astype(float)
    sample = sample[np.isfinite(sample)]
    finite = np.isfinite(channel) if channel.dtype.kind == "f" else True
    if not sample.size:
        sample = channel[finite][:1].astype(float) if np.any(finite) else np.zeros(1)
    low, high = (float(extreme(channel, initial=sample[0], where=finite)) for extreme in (np.min, np.max))
    bottom, top = np.quantile(sample, [0.001, 0.999])
    if bottom < top:  # A few wild voxels must not squeeze all others into one level.
        low, high = max(low, bottom - _OUTLIER_SPANS * (top - bottom)), min(high, top + _OUTLIER_SPANS * (top - bottom))
    step = max(high - low, float(np.finfo(np.float32).tiny)) / (_LEVELS - 1)
    for plane, target in zip(channel, levels, strict=True):
        scaled = (plane.astype(float) - low) / step + 0.5
        if finite is not True:
            scaled[~np.isfinite(scaled)] = 0
        target[:] = scaled.clip(0, _LEVELS - 1)
    return step
