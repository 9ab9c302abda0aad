"""The default evidence: find the object in a coarse window that grows, then look again closely."""

from collections.abc import Callable
from functools import cache, lru_cache, partial

import numpy as np

from levelseg.boxes import windows
from levelseg.boxes.cues import Appearance, compute_cues, pick
from levelseg.boxes.evidence import Estimate
from levelseg.boxes.weigher import Weigher
from levelseg.kernels.components import keep_touching
from levelseg.kernels.edges import canny, edge_field, to_grey
from levelseg.kernels.resample import resample
from levelseg.kernels.window import resize
from levelseg.learn.classifier import sigmoid
from levelseg.marks import BINDING, Marks
from levelseg.progress import Progress, Step
from levelseg.volume import Volume, Window, lengths

_MOST_GROWTHS = 6
_WHOLE_IMAGE_SIDE = 160
_EDGE_REACH = 0.15


class LearnedEvidence:
    def __init__(self, image: Volume, weigher: Weigher, grey: str) -> None:
        self._look, self._weigher, self._grey = _viewer(image), weigher, grey

    def estimate(self, marks: Marks, previous: Estimate | None, progress: Progress) -> Estimate:
        if previous is None:
            window, side = windows.first_window(marks), windows.COARSE_SIDE
        else:
            window = windows.fitted_window(marks, previous.window, previous.probability > 0.5)
            side = windows.FINE_SIDE
        for growth in range(_MOST_GROWTHS + 1):
            progress(Step(growth / (_MOST_GROWTHS + 1), f"Looking for {marks.name}"))
            estimate = self._judge(marks, window, side, previous)
            inside = keep_touching(estimate.probability > 0.5, estimate.painted > 0, diagonal=True)
            window = windows.grown_window(marks, window, inside)
            if window == estimate.window:
                break
        return estimate

    def _judge(self, marks: Marks, window: Window, side: float, previous: Estimate | None) -> Estimate:
        shape = windows.working_shape(window, marks.grid, side)
        channels, painted = self._look(window, shape), _paint(marks, window, shape)
        earlier = _carried(previous, marks, window, shape) if previous else None
        probability = self.weigh(compute_cues(Appearance(channels, painted), earlier), window)
        return Estimate(window, probability, painted, cache(partial(_edge_field, channels, self._grey, marks, window)))

    def weigh(self, cues: np.ndarray, window: Window) -> np.ndarray:
        return sigmoid(self._weigher.logit(cues))


class LookalikeEvidence:
    """Adds to an earlier result whatever looks like it, anywhere in the image."""

    def __init__(self, image: Volume, grey: str) -> None:
        self._image, self._grey = image, grey

    def estimate(self, marks: Marks, previous: Estimate | None, progress: Progress) -> Estimate:
        assert previous is not None
        progress(Step(0, f"Looking for tissue like {marks.name}"))
        window = windows.allowed_window(marks)
        shape = windows.native_shape(window, marks.grid, _WHOLE_IMAGE_SIDE)
        channels, painted = windows.look(self._image, window, shape), _paint(marks, window, shape)
        earlier = _carried(previous, marks, window, shape)
        appearance = Appearance(channels, painted)
        beside = (earlier > 0.02) & (earlier < 0.3) | (painted < 0)
        others = np.r_[pick(beside)[::2], pick(earlier < 0.3)[::2]]
        alike = sigmoid(appearance.classify(pick((earlier > 0.7) | (painted > 0)), others))
        probability = np.maximum(alike * (painted >= 0), earlier)
        return Estimate(window, probability, painted, cache(partial(_edge_field, channels, self._grey, marks, window)))


def _viewer(image: Volume) -> Callable[[Window, tuple[int, ...]], np.ndarray]:
    """`windows.look`, remembering the last few: most edits of the boxes leave some windows as they were."""

    @lru_cache(maxsize=16)
    def look(ends: tuple[tuple[int, int], ...], shape: tuple[int, ...]) -> np.ndarray:
        return windows.look(image, tuple(slice(*pair) for pair in ends), shape)

    return lambda window, shape: look(tuple((s.start, s.stop) for s in window), shape)


def _paint(marks: Marks, window: Window, shape: tuple[int, ...]) -> np.ndarray:
    painted = marks.paint(window, shape)
    if not (painted > 0).any():  # On voxels this coarse, a later box hides all of a small one.
        painted[resize(marks.paint(window) > 0, shape) > 0] = BINDING
    return painted


def _carried(estimate: Estimate, marks: Marks, window: Window, shape: tuple[int, ...]) -> np.ndarray:
    before = Volume(estimate.probability, estimate.grid_in(marks.grid).affine)
    return resample(before, marks.grid.crop(window).resized(shape)).array


def _edge_field(channels: np.ndarray, grey: str, marks: Marks, window: Window) -> np.ndarray:
    """Its reach follows the boxes. The paper's follows the image, and so changes with cropping."""
    spacing = marks.grid.crop(window).resized(channels.shape[1:]).spacing
    reach = max(_EDGE_REACH * (lengths(marks.extent) * marks.grid.spacing).max(), 2 * marks.grid.spacing.min())
    edges = canny(to_grey(np.moveaxis(channels, 0, 3) if len(channels) > 1 else channels[0], grey), spacing)
    return edge_field(edges, spacing, reach)
