"""Run the stages, each on the voxels that the one before it could not rule out."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from levelseg.kernels.filters import gaussian
from levelseg.kernels.resample import resample
from levelseg.learn.classifier import sigmoid
from levelseg.learn.perceptron import Perceptron
from levelseg.progress import Progress, Step, portion, silent
from levelseg.tumor.belief import Belief
from levelseg.tumor.cascade.contrast import measure_contrasts
from levelseg.tumor.cascade.features import Scene
from levelseg.tumor.study import REGIONS, WHOLE, Study
from levelseg.volume import Volume, bounds

SPACINGS = (4, 2, 1)
"""Each stage's voxels, in millimetres."""
_RULED_OUT = {2: 0.02, 1: 0.05}
_MARGIN = 4


@dataclass(frozen=True, eq=False)
class Task:
    """A stage's scene, and the flat indices of the voxels that it must judge."""

    scene: Scene
    points: np.ndarray

    def solve(self, networks: Sequence[Perceptron], whole: Volume | None = None, progress: Progress = silent) -> Belief:
        """The mean of the networks, which give each region's odds within the one around it."""
        maps = np.zeros((len(REGIONS), *self.scene.grid.shape), np.float32)
        message = f"Looking for tumour at {self.scene.study.spacing} mm"
        progress(Step(0, message))
        features, shares = self.scene.features(self.points), np.zeros((len(REGIONS), len(self.points)), np.float32)
        for number, network in enumerate(networks):
            progress(Step(0.5 + number / len(networks) / 2, message))
            shares += sigmoid(network.logits(features, len(REGIONS)))
        shares /= len(networks)
        if whole:
            shares[WHOLE] = resample(whole, self.scene.grid).array.take(self.points)
        for region, values in zip(maps, np.cumprod(shares, axis=0), strict=True):
            region.put(self.points, values)
        return Belief(self.scene.grid, maps)


def pose_task(study: Study, spacing: int, belief: Belief | None) -> Task | None:
    """None if nothing is left to judge."""
    contrasts, study = measure_contrasts(study.at(2), belief), study.at(spacing)
    if belief is None:
        scene = Scene(study, contrasts, tuple(slice(0, length) for length in study.grid.shape), None)
        return Task(scene, np.flatnonzero(scene.brain))
    possible = belief.region(WHOLE).with_array(gaussian(belief.maps[WHOLE], 0.8))
    found = bounds(possible.array > _RULED_OUT[spacing])
    if found is None:
        return None
    ends = study.grid.to_index(belief.grid.to_world([[s.start - 0.5 for s in found], [s.stop - 0.5 for s in found]]))
    low, high = np.rint(ends + 0.5 + np.array([[-_MARGIN], [_MARGIN]])).astype(int).clip(0, study.grid.shape) // 2 * 2
    window = tuple(map(slice, low.tolist(), high.tolist()))
    scene = Scene(study, contrasts, window, belief.on(study.grid.crop(window)))
    points = np.flatnonzero(scene.brain & (resample(possible, scene.grid).array > _RULED_OUT[spacing]))
    return Task(scene, points) if points.size else None


def run_stages(
    study: Study, stages: Sequence[Sequence[Perceptron]], progress: Progress = silent, whole: Volume | None = None
) -> Belief | None:
    """The belief after the given stages, from the first; None if there are none.

    Given the probabilities of the `whole` tumour, the stages only divide it.
    """
    belief = None
    for number, networks in enumerate(stages):
        if task := pose_task(study, SPACINGS[number], belief):
            belief = task.solve(networks, whole, portion(progress, number / len(stages), (number + 1) / len(stages)))
    return belief
