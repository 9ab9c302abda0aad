"""From the last two stages to the probabilities that are reported. The constants come from cross-validation."""

import numpy as np

from levelseg.tumor.belief import Belief
from levelseg.tumor.study import ENHANCING

# Training shows weakened lesions and none at all, which leaves the networks too doubtful of real ones.
_ODDS = np.array([1.75, 1.3, 1.1], np.float32)[:, None, None, None]
_SURE, _MIN_SURE_SHARE = 0.8, 0.05
_JUST_OUTSIDE = 0.45


def settle(first: Belief, second: Belief, fine: Belief) -> Belief:
    """Weigh the middle stage's two passes against the last stage. They see further, and err in other places."""
    mean = 0.2 * first.on(fine.grid).maps + 0.3 * second.on(fine.grid).maps + 0.5 * fine.maps
    maps = _ODDS * mean / ((_ODDS - 1) * mean + 1)
    enhancing = maps[ENHANCING]
    # Enhancement of which hardly a voxel is sure is vessels or noise in a tumour that does not enhance.
    if np.count_nonzero(enhancing > _SURE) < _MIN_SURE_SHARE * np.count_nonzero(enhancing > 0.5):
        enhancing *= _JUST_OUTSIDE
    return Belief(fine.grid, maps).without_shell()
