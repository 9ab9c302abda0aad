"""Synthetic heads: the atlas, bent into a person of its own, with a lesion."""

from functools import cache

import numpy as np

from levelseg.kernels.filters import gaussian
from levelseg.kernels.resample import resample
from levelseg.tumor.atlas import load_atlas
from levelseg.tumor.simulate import Case
from levelseg.volume import Volume

LESION_CENTRE = np.array([28.0, 5.0, 30.0])


@cache
def head(person=0, stripped=False, lesion_mm=16):
    """Four aligned sequences at 2 mm. People differ in their folds and in their texture."""
    random, atlas = np.random.default_rng(person), load_atlas()
    grid = atlas.t1.grid.resized((94, 116, 98))
    world = grid.to_world(np.moveaxis(np.indices(grid.shape), 0, -1))
    away = world - LESION_CENTRE
    distance = np.linalg.norm(away, axis=3)
    folds = np.stack([gaussian(random.normal(size=grid.shape), 4) for _ in range(3)], axis=3)
    # The lesion pushes its surroundings, and the midline, aside.
    push = 0.5 * away * np.exp(-0.5 * (distance[..., None] / lesion_mm) ** 2)
    bend = Volume(1.5 * folds / folds.std() - push, grid.affine)
    t1, t2, gm, wm, csf, depth = (
        resample(layer, grid, displacement=bend, fill=None).array for layer in vars(atlas).values()
    )
    brain, lesion = depth > 0, (distance < lesion_mm) & (depth > 2)
    texture = gaussian(random.normal(size=grid.shape), 1.2)
    texture *= 0.07 * brain / texture.std()
    arrays = {
        "t1": np.where(lesion, 0.45, t1) + texture,
        "t1c": np.where(lesion, np.where(distance > lesion_mm - 4, 1.5, 0.4), t1) + texture,
        "t2": np.where(lesion, 0.9, t2) - texture,
        "flair": np.where(lesion, 1.1, np.where(brain, 0.72 * gm + 0.55 * wm + 0.15 * csf, 0.8 * t1)) + texture,
    }
    scans = {
        name: Volume(900 * np.maximum(a, 0.01) * (brain if stripped else 1), grid.affine) for name, a in arrays.items()
    }
    return Case(scans, Volume(lesion.astype(np.uint8), grid.affine), Volume(brain, grid.affine))


def some(case, *names):
    return Case({name: case.scans[name] for name in names}, case.labels, case.brain)


def dice(first, second):
    return 2 * np.count_nonzero(first & second) / (np.count_nonzero(first) + np.count_nonzero(second))
