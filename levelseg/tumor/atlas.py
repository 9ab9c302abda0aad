"""The embedded ICBM152 2009a symmetric atlas, whose midplane is x = 0. `training/atlas.py` builds its file."""

from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np

from levelseg.volume import Volume

ATLAS_FILE = Path(__file__).parents[1] / "data" / "atlas" / "icbm152.npz"
DEPTH_STEPS_PER_MM = 4
DEPTH_OF_SURFACE = 128


@dataclass(frozen=True, eq=False)
class Atlas:
    """float32 volumes on one grid: two templates with the skull on, and three tissue priors, all from 0 to 1.

    `depth` is the distance below the brain's surface in millimetres, negative outside and limited to about 30.
    """

    t1: Volume
    t2: Volume
    gm: Volume
    wm: Volume
    csf: Volume
    depth: Volume

    @property
    def mask(self) -> Volume:
        return self.depth.with_array(self.depth.array > 0)


@cache
def read_layer(name: str) -> Volume:
    """One read-only uint8 layer. The file holds one half of each, as differences between planes, which pack well."""
    with np.load(ATLAS_FILE) as layers:
        half, affine = layers[name], layers[f"{name}_affine"]
    for plane in range(1, len(half)):
        half[plane] += half[plane - 1]
    array = np.concatenate([half, half[..., -2::-1]], axis=2)
    array.flags.writeable = False
    return Volume(array, affine)


def decode(name: str, layer: Volume) -> Volume:
    """A stored layer, or a resampled copy of it, in the units of `Atlas`."""
    values = layer.array.astype(np.float32)
    return layer.with_array((values - DEPTH_OF_SURFACE) / DEPTH_STEPS_PER_MM if name == "depth" else values / 255)


def load_atlas() -> Atlas:
    """The atlas in its own space, with voxels of 1.5 mm."""
    return Atlas(**{name: decode(name, read_layer(name)) for name in Atlas.__annotations__})
