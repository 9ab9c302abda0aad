"""What a fibre run returns."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from levelseg.fibers.tracker import Tracker
from levelseg.io.streamlines import Streamlines
from levelseg.kernels.tracking import Fibers
from levelseg.progress import Progress, portion, silent
from levelseg.result import Result

MOST_STREAMLINES = 20_000
"""For each bundle: more only slow a viewer down."""


@dataclass(frozen=True, eq=False)
class FiberResult(Result):
    """A result that can track its bundles' fibres again, from each segment's `seeds`, rather than keep them."""

    tracker: Tracker = field(kw_only=True, repr=False)
    seeds: Sequence[np.ndarray] = field(kw_only=True, repr=False)

    def streamlines(self, progress: Progress = silent) -> Streamlines:
        """The fibres of each segment's voxels that cross its section, evenly thinned to `MOST_STREAMLINES`."""
        grid = self.labels.standard().grid
        lines: list[np.ndarray] = []
        labels: list[int] = []

        def in_world(voxels: np.ndarray, fibers: Fibers) -> list[np.ndarray]:
            placed = Fibers(grid.to_world(fibers.points).astype(np.float32), fibers.starts, fibers.stops)
            return [placed[n] for n in np.flatnonzero(fibers.stops - fibers.starts > 1).tolist()]

        for label, seeds in enumerate(self.seeds, 1):
            chosen = seeds[np.linspace(0, len(seeds), min(len(seeds), MOST_STREAMLINES), endpoint=False, dtype=int)]
            part = portion(progress, (label - 1) / len(self.seeds), label / len(self.seeds))
            for batch in self.tracker.each_batch(chosen, in_world, part):
                lines += batch
                labels += [label] * len(batch)
        return Streamlines(lines, labels)
