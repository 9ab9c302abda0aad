"""The default evidence: find the object in a coarse window that grows, then look again closely."""

from collections.abc import Callable
from functools import cache, lru_cache, partial

import numpy as np

from levelseg.boxes import windows
from levelseg.boxes.cues import Appearance, compute_cues, weigh_by_rule
from levelseg.boxes.evidence import Estimate
from levelseg.boxes.weigher import Weigher
from levelseg.kernels.components import keep_touching
from levelseg.kernels.edges import canny, edge_field, to_grey
from levelseg.kernels.runtime import each
from levelseg.learn.classifier import sigmoid
from levelseg.marks import Marks
from levelseg.progress import Progress, Step
from levelseg.volume import Volume, Window, lengths

_MOST_GROWTHS = 6
_MOST_ALIKE = 0.3
_ENCLOSING_MARKS = 3
_EDGE_REACH = 0.15


class LearnedEvidence:
    def __init__(self, image: Volume, weigher: Weigher, grey: str) -> None:
        self._look, self._weigher, self._grey = _viewer(image), weigher, grey

    def estimate(self, marks: Marks, previous: Estimate | None, progress: Progress) -> Estimate:
        if previous is None:
            window, side = self._with_surroundings(marks, windows.first_window(marks)), windows.COARSE_SIDE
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

    def _with_surroundings(self, marks: Marks, window: Window) -> Window:
        """Widen a window that is largely alike, as around one small box in a large organ: it shows no surface."""
        for _ in range(_MOST_GROWTHS):
            wider = windows.wider_window(marks, window)
            if wider == window or marks.count_against(window) >= _ENCLOSING_MARKS:
                break
            shape = windows.working_shape(window, marks.grid, windows.COARSE_SIDE)
            if Appearance(self._look(window, shape), windows.paint(marks, window, shape)).alike_share() < _MOST_ALIKE:
                break
            window = wider
        return window

    def _judge(self, marks: Marks, window: Window, side: float, previous: Estimate | None) -> Estimate:
        shape = windows.working_shape(window, marks.grid, side)
        channels, painted = self._look(window, shape), windows.paint(marks, window, shape)
        earlier = previous.carried_to(marks.grid, window, shape) if previous else None
        cues = compute_cues(Appearance(channels, painted), earlier)
        probability = sigmoid(weigh_by_rule(cues)) if windows.is_sheet(window, marks.grid) else self.weigh(cues, window)
        return Estimate(window, probability, painted, cache(partial(_edge_field, channels, self._grey, marks, window)))

    def weigh(self, cues: np.ndarray, window: Window) -> np.ndarray:
        """The mean of two looks, one of them in a mirror."""
        mirrors = np.s_[:, :, :], np.s_[::-1, ::-1, ::-1]
        plain, mirrored = each(lambda mirror: self._weigher.logit(cues[:, *mirror])[mirror], mirrors)
        return sigmoid((plain + mirrored) / 2)


def _viewer(image: Volume) -> Callable[[Window, tuple[int, ...]], np.ndarray]:
    """`windows.look`, remembering the last few: most edits of the boxes leave some windows as they were."""

    @lru_cache(maxsize=16)
    def look(ends: tuple[tuple[int, int], ...], shape: tuple[int, ...]) -> np.ndarray:
        return windows.look(image, tuple(slice(*pair) for pair in ends), shape)

    return lambda window, shape: look(tuple((s.start, s.stop) for s in window), shape)


def _edge_field(channels: np.ndarray, grey: str, marks: Marks, window: Window) -> np.ndarray:
    """Its reach follows the boxes. The paper's follows the image, and so changes with cropping."""
    spacing = marks.grid.crop(window).resized(channels.shape[1:]).spacing
    reach = max(_EDGE_REACH * (lengths(marks.extent) * marks.grid.spacing).max(), 2 * marks.grid.spacing.min())
    edges = canny(to_grey(np.moveaxis(channels, 0, 3) if len(channels) > 1 else channels[0], grey), spacing)
    return edge_field(edges, spacing, reach)
