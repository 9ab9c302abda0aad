"""The default method's last step, on voxels finer than the network's."""

from dataclasses import dataclass

import numpy as np

from levelseg.boxes import windows
from levelseg.boxes.cues import Appearance, pick, squash
from levelseg.boxes.evidence import Estimate, Evidence
from levelseg.kernels.filters import gaussian
from levelseg.learn.classifier import sigmoid
from levelseg.marks import Marks
from levelseg.progress import Progress, Step
from levelseg.volume import Volume

_WHOLE_IMAGE_SIDE, _DETAIL_SIDE = 160, 104
_COARSENESS = 1.5
"""How many of the image's voxels wide the network's must be before they hide detail."""
_POSSIBLE = 0.03
_BINS = 24


def finishing_evidence(image: Volume, result: Estimate, reach: str) -> Evidence | None:
    if reach == "everywhere":
        return _Lookalikes(image)
    return _Detail(image) if result.grid_in(image.grid).voxel_ml > _COARSENESS**3 * image.grid.voxel_ml else None


@dataclass(frozen=True, eq=False)
class _Lookalikes:
    """Adds to a result whatever looks like it, anywhere in the image."""

    image: Volume

    def estimate(self, marks: Marks, previous: Estimate | None, progress: Progress) -> Estimate:
        assert previous is not None
        progress(Step(0, f"Looking for tissue like {marks.name}"))
        window = windows.allowed_window(marks)
        shape = windows.native_shape(window, marks.grid, _WHOLE_IMAGE_SIDE)
        painted, earlier = windows.paint(marks, window, shape), previous.carried_to(marks.grid, window, shape)
        appearance = Appearance(windows.look(self.image, window, shape), painted)
        beside = (earlier > _POSSIBLE) & (earlier < 0.3) | (painted < 0)
        others = np.r_[pick(beside)[::2], pick(earlier < 0.3)[::2]]
        alike = sigmoid(appearance.classify(pick((earlier > 0.7) | (painted > 0)), others))
        return Estimate(window, np.maximum(alike * (painted >= 0), earlier), painted, lambda: None)


@dataclass(frozen=True, eq=False)
class _Detail:
    """Adds what intensity says at scales below the network's voxels, such as folds and thin branches."""

    image: Volume

    def estimate(self, marks: Marks, previous: Estimate | None, progress: Progress) -> Estimate:
        assert previous is not None
        progress(Step(0, f"Adding detail to {marks.name}"))
        window = windows.holding_window(marks, previous.window, previous.probability > _POSSIBLE, margin=1)
        shape = windows.native_shape(window, marks.grid, _DETAIL_SIDE)
        painted, earlier = windows.paint(marks, window, shape), previous.carried_to(marks.grid, window, shape)
        grey = gaussian(Appearance(windows.look(self.image, window, shape), painted).grey, 0.5)
        log_ratio = _intensity_log_ratio(grey, earlier)
        sigmas = previous.grid_in(marks.grid).spacing / marks.grid.crop(window).resized(shape).spacing
        odds = earlier * np.exp(log_ratio - gaussian(log_ratio, sigmas))
        return Estimate(
            window, np.where(earlier > _POSSIBLE, odds / (odds + 1 - earlier), earlier), painted, lambda: None
        )


def _intensity_log_ratio(grey: np.ndarray, probability: np.ndarray) -> np.ndarray:
    """How much more usual each voxel's intensity is inside the result than just around it."""
    near = pick(probability > _POSSIBLE, 20_000)
    if not len(near):
        return np.zeros_like(grey)
    spread = float(np.quantile(np.abs(grey.ravel()[near]), 0.7)) or 1
    bins = ((squash(grey, spread) + 1) * np.float32(0.499 * _BINS)).astype(np.uint8)
    shares = probability.ravel()[near].clip(0, 1)
    inside, outside = (np.bincount(bins.ravel()[near], weights, _BINS) + 1 for weights in (shares, 1 - shares))
    return np.log(inside / outside).astype(np.float32).take(bins)
