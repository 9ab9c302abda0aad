"""Rebuild the embedded atlas: `python -m training.atlas FOLDER`.

The folder holds ICBM152 2009a symmetric at 1 mm in 8 bits, as t1, t2, gm, wm, csf and mask (.nii.gz).
"""

import argparse
from pathlib import Path

import numpy as np
from scipy import ndimage
from scipy.cluster.vq import kmeans2, vq

from levelseg.io.images import read_volume
from levelseg.kernels.resample import resample
from levelseg.tumor.atlas import ATLAS_FILE, DEPTH_OF_SURFACE, DEPTH_STEPS_PER_MM
from levelseg.volume import Grid, Volume

SPACING_MM = 1.5
# Landmarks by level: their spacing, the blur, the number of kinds, and how far they reach beyond a head's
# brain and beyond a stripped one. Lengths are millimetres.
LEVELS = {"coarse": (9.0, 4.0, 14, 27, 18), "medium": (6.0, 2.0, 20, 18, 10), "fine": (3.0, 1.0, 24, 10, 5)}


def symmetric_grid(source: Grid, spacing: float) -> Grid:
    """A grid over `source`, in standard axis order, whose middle column lies on x = 0."""
    shape = (np.array(source.shape) - 1) // (2 * spacing) * 2 + 1
    affine = source.affine @ np.diag([spacing, spacing, spacing, 1.0])
    affine[0, 3] = spacing * (shape[2] - 1) / 2
    return Grid(tuple(map(int, shape)), affine)


def landmark_kinds(layers: dict[str, Volume], level: str, stripped: bool) -> Volume:
    """Points in and around the brain, grouped by how they look; 0 where there is no point."""
    spacing, blur, count, *reaches = LEVELS[level]
    source = layers["depth"]
    grid = symmetric_grid(source.grid, spacing)
    depth = (source.array - DEPTH_OF_SURFACE) / DEPTH_STEPS_PER_MM
    brain = depth > 0

    def at_points(array: np.ndarray) -> np.ndarray:
        return resample(source.with_array(array), grid, antialias=False).array

    looks = [layers[name].array * (brain if stripped else 1) for name in ("t1", "t2")]
    looks += [0.4 * layers[name].array for name in ("gm", "wm", "csf")]
    looks += [100.0 * brain] if stripped else [60.0 * brain, 8 * np.minimum(depth, 0)]
    used = at_points(depth) > -reaches[stripped]
    features = np.stack([at_points(ndimage.gaussian_filter(look, blur))[used] for look in looks], axis=1)
    centres, _ = kmeans2(features[:: 1 + len(features) // 20000], count, iter=30, minit="++", seed=0)
    kinds = np.zeros(grid.shape, np.uint8)
    kinds[used] = 1 + vq(features, centres)[0]
    return Volume(kinds, grid.affine)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    layers = {n: read_volume(folder / f"{n}.nii.gz").standard() for n in ("t1", "t2", "gm", "wm", "csf", "mask")}
    mask = layers.pop("mask")
    brain = mask.array > 0
    depth = np.where(brain, ndimage.distance_transform_edt(brain) - 0.5, 0.5 - ndimage.distance_transform_edt(~brain))
    layers["depth"] = mask.with_array(np.clip(depth * DEPTH_STEPS_PER_MM + DEPTH_OF_SURFACE, 0, 255))
    for name in ("t1", "t2"):
        # The templates' air is grey.
        air = np.median(layers[name].array[-8:, :8, :8])
        layers[name] = mask.with_array(np.maximum(layers[name].array - air, 0) * 255 / (255 - air))
    layers = {name: layer.with_array(layer.array.astype(np.float32)) for name, layer in layers.items()}

    grid = symmetric_grid(mask.grid, SPACING_MM)
    stored = {name: resample(layer, grid) for name, layer in layers.items()}
    for level in LEVELS:
        stored[f"head_{level}"] = landmark_kinds(layers, level, stripped=False)
        stored[f"brain_{level}"] = landmark_kinds(layers, level, stripped=True)
    arrays = {}
    for name, layer in stored.items():
        half = np.round(layer.array[..., : layer.shape[2] // 2 + 1]).astype(np.uint8)
        arrays[name] = np.diff(half, axis=0, prepend=np.uint8(0))
        arrays[f"{name}_affine"] = layer.affine
    np.savez_compressed(ATLAS_FILE, allow_pickle=False, **arrays)


if __name__ == "__main__":
    main()
