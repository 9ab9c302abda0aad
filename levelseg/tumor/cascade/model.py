"""The trained stages."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import count, takewhile
from typing import Self

import numpy as np

from levelseg.kernels.vectors import LANES
from levelseg.learn.logistic import Logistic
from levelseg.learn.perceptron import Perceptron
from levelseg.progress import Progress, portion
from levelseg.tumor.belief import Belief
from levelseg.tumor.cascade.features import feature_count
from levelseg.tumor.cascade.lesions import LESION_FEATURES, find_lesions
from levelseg.tumor.cascade.settle import settle
from levelseg.tumor.cascade.stages import SPACINGS, pose_task, run_stages
from levelseg.tumor.study import Study
from levelseg.volume import Volume

_MAX_NETWORKS, _MAX_LAYERS, _MAX_WIDTH = 16, 8, 512


@dataclass(frozen=True, eq=False)
class Cascade:
    """Each stage's networks, and the judge that sifts lesions before the last stage."""

    stages: tuple[tuple[Perceptron, ...], ...]
    judge: Logistic

    def believe(self, study: Study, progress: Progress, whole: Volume | None = None) -> Belief:
        """Given the probabilities of the `whole` tumour, it only divides that into parts."""
        belief = run_stages(study, self.stages[:-1], portion(progress, 0, 0.3), whole)
        assert belief
        if whole is None:
            belief = find_lesions(belief, study).sift(self.judge)
        again, fine = (pose_task(study, spacing, belief) for spacing in SPACINGS[-2:])
        if again is None or fine is None:
            return belief
        second = again.solve(self.stages[-2], whole, portion(progress, 0.3, 0.5))
        return settle(belief, second, fine.solve(self.stages[-1], whole, portion(progress, 0.5, 1)))

    def to_groups(self) -> dict[str, dict[str, np.ndarray]]:
        groups = {"judge": self.judge.to_arrays()}
        for stage, networks in enumerate(self.stages):
            groups |= {f"stage{stage}.{number}": network.to_arrays() for number, network in enumerate(networks)}
        return groups

    @classmethod
    def from_groups(cls, groups: Mapping[str, Mapping[str, np.ndarray]]) -> Self:
        """Raises ValueError, KeyError or TypeError if the arrays are not such a model."""
        judge, stages = Logistic(**groups["judge"]), []
        for stage in range(len(SPACINGS)):
            names = takewhile(groups.__contains__, (f"stage{stage}.{number}" for number in count()))
            stages.append(tuple(Perceptron.from_arrays(groups[name]) for name in names))
            if not 0 < len(stages[-1]) <= _MAX_NETWORKS or not all(_fits(n, stage) for n in stages[-1]):
                raise ValueError("The networks do not fit the features.")
        if (judge.slopes.shape, judge.intercept.shape) != ((LESION_FEATURES,), ()):
            raise ValueError("The judge does not fit the features.")
        return cls(tuple(stages), judge)


def _fits(network: Perceptron, stage: int) -> bool:
    widths = [columns for _, columns in (layer.shape for layer in network.layers)]
    chained = [len(layer) - 1 for layer in network.layers] == [feature_count(guided=stage > 0), *widths[:-1]]
    sized = len(widths) <= _MAX_LAYERS and all(0 < width <= _MAX_WIDTH and width % LANES == 0 for width in widths)
    return chained and sized and widths[-1] == LANES
