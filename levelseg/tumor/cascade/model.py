"""The trained stages."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np

from levelseg.kernels.vectors import LANES
from levelseg.learn.perceptron import Perceptron
from levelseg.progress import Progress
from levelseg.tumor.belief import Belief
from levelseg.tumor.cascade.features import feature_count
from levelseg.tumor.cascade.stages import SPACINGS, run_stages
from levelseg.tumor.study import Study
from levelseg.volume import Volume

_MAX_WIDTH = 1024


@dataclass(frozen=True, eq=False)
class Cascade:
    networks: tuple[Perceptron, ...]

    def believe(self, study: Study, progress: Progress, whole: Volume | None = None) -> Belief:
        """Given the probabilities of the `whole` tumour, it only divides that into parts."""
        belief = run_stages(study, self.networks, progress, whole)
        assert belief
        return belief

    def to_groups(self) -> dict[str, dict[str, np.ndarray]]:
        return {f"stage{number}": network.to_arrays() for number, network in enumerate(self.networks)}

    @classmethod
    def from_groups(cls, groups: Mapping[str, Mapping[str, np.ndarray]]) -> Self:
        """Raises ValueError or KeyError if the arrays are not such a model."""
        networks = tuple(Perceptron.from_arrays(groups[f"stage{number}"]) for number in range(len(SPACINGS)))
        for number, network in enumerate(networks):
            width = feature_count(guided=number > 0)
            for layer in network.layers:
                rows, columns = layer.shape
                if rows != width + 1 or columns % LANES or not 0 < columns <= _MAX_WIDTH:
                    raise ValueError("The layers do not fit the features.")
                width = columns
        return cls(networks)
