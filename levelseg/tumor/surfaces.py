"""From probabilities to nested surfaces, by the region level set."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from levelseg.box import Box
from levelseg.kernels.components import label_components
from levelseg.kernels.levelset import evolve_region
from levelseg.progress import Progress, Step
from levelseg.tumor.belief import Belief
from levelseg.tumor.corrections import pins
from levelseg.tumor.parts import LABEL_OF_RANK
from levelseg.tumor.study import WHOLE
from levelseg.volume import Volume

_SURE = 1e-6


def fit_surfaces(
    belief: Belief, alphas: Sequence[float], boxes: Sequence[Box], progress: Progress, start: np.ndarray | None = None
) -> Belief:
    """Maps that pass one half at each region's surface, one for each of `alphas`, each inside the one before.

    The outermost surface begins at the mask `start`; otherwise each begins where its probability is one half.
    """
    pinned, levels = pins(boxes, belief.grid, len(alphas)), np.zeros((len(alphas), *belief.grid.shape), np.float32)
    ranks = np.zeros(belief.grid.shape, np.uint8)

    def report(region: int, done: float, mask: Callable[[], np.ndarray]) -> None:
        preview = lambda: Volume(LABEL_OF_RANK[ranks + mask()], belief.grid.affine)  # noqa: E731
        progress(Step((region + done) / len(alphas), "Evolving the surface", preview))

    for region, alpha in enumerate(alphas):
        pinned[region][ranks < region] = -1
        probability = belief.maps[region].clip(_SURE, 1 - _SURE)
        first = start if region == WHOLE and start is not None else probability > 0.5
        evolution = evolve_region(
            np.log(probability / (1 - probability)),
            first,
            belief.grid.spacing,
            alpha,
            pinned=pinned[region],
            tolerance=0.02,
            on_step=partial(report, region),
        )
        levels[region] = evolution.probability
        ranks += evolution.mask
    return Belief(belief.grid, levels)


def drop_small_pieces(surfaces: Belief, boxes: Sequence[Box], *, share: float = 0, ml: float = 0) -> Belief:
    """Remove each piece under a `share` of the largest or under a volume, unless a box asks for it."""
    pieces, sizes = label_components(surfaces.maps[WHOLE] > 0.5)
    dropped = (sizes < max(share * sizes.max(), ml / surfaces.grid.voxel_ml)) & (sizes > 0)
    dropped[pieces[pins(boxes, surfaces.grid, 1)[WHOLE] > 0]] = False
    return Belief(surfaces.grid, surfaces.maps * ~dropped[pieces])
