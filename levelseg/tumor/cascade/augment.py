"""Altered copies of a training case: other scanners, thick slices, further lesions, and no lesion."""

from dataclasses import replace
from functools import cache

import numpy as np
from numpy.random import Generator

from levelseg.kernels.filters import gaussian
from levelseg.kernels.resample import resample
from levelseg.kernels.window import resize
from levelseg.tumor.study import Study
from levelseg.volume import Volume, bounds

_HEALED, _FADED, _GRAFTED, _DEGRADED, _CUT = 0.1, 0.7, 0.2, 0.35, 0.04


def altered(study: Study, truth: Volume, random: Generator) -> tuple[Study, Volume]:
    """A random copy of a study of 1 or 2 mm, and of its ranks at 1 mm. It takes over the arrays of both."""
    if extent := bounds(truth.array):
        donor = replace(study, sequences={n: scan.copy() for n, scan in study.sequences.items()})
        lesion = truth.crop(extent).with_array(truth.array[extent].copy())
        if random.random() < _HEALED:
            _transplant(study, truth, donor, lesion, study.mirror, healing=True)
        elif random.random() < _FADED:
            _fade(study, lesion, random)
        if random.random() < _GRAFTED:
            _transplant(study, truth, donor, lesion, _graft_site(study, lesion, random), healing=False)
    degraded = random.random() < _DEGRADED
    sequences = {name: _rescanned(scan, study, degraded, random) for name, scan in study.sequences.items()}
    return replace(study, sequences=sequences), truth


def _fade(study: Study, lesion: Volume, random: Generator) -> None:
    """Weaken or strengthen the lesion in each sequence, but keep the anatomy and the noise within it."""
    coarse = study.atlas["depth"].grid
    near = gaussian(resample(lesion.with_array(lesion.array > 0), coarse).array, 1.5)
    if extent := bounds(near > 0.02):
        window = tuple(slice(s.start * 2 // study.spacing, s.stop * 2 // study.spacing) for s in extent)
        shape = study.brain[window].shape
        weight, shared = resize((3 * near[extent]).clip(0, 1), shape), random.normal(-0.1, 0.25)
        for scan in study.sequences.values():
            part, normal = scan[window], np.float32(np.median(scan[::4, ::4, ::4][scan[::4, ::4, ::4] > 0]))
            departure = gaussian((part - normal) * (part > 0), 1.5 / study.spacing)
            change = np.float32(np.expm1(shared + random.normal(0, 0.25)))
            part[:] = np.maximum(part + change * weight * departure, 1e-3) * (part > 0)


def _graft_site(study: Study, lesion: Volume, random: Generator) -> np.ndarray:
    """A transform that takes a random place in the brain to the lesion, which so appears turned and smaller."""
    depth = study.atlas["depth"]
    site = depth.grid.to_world(random.choice(np.argwhere(depth.array > 10)))
    transform = np.eye(4)
    transform[:3, :3] = np.linalg.qr(random.standard_normal((3, 3)))[0] * random.uniform(1.5, 3.5)
    transform[:3, 3] = lesion.grid.to_world((np.array(lesion.shape) - 1) / 2) - transform[:3, :3] @ site
    return transform


def _transplant(
    study: Study, truth: Volume, donor: Study, lesion: Volume, transform: np.ndarray, healing: bool
) -> None:
    """Blend in the donor, seen through `transform`: over the lesion to heal it, or else where it shows the lesion."""
    coarse = study.atlas["depth"].grid
    mask = resample(lesion.with_array(lesion.array > 0), coarse, transform=None if healing else transform).array
    blend = Volume((gaussian(mask, 2.5 if healing else 0.8) * (12 if healing else 3)).clip(0, 1), coarse.affine)
    extent = bounds(blend.array > 0.01, 1)
    if extent is None:
        return
    window = tuple(slice(s.start * 2 // study.spacing, s.stop * 2 // study.spacing) for s in extent)
    grid = study.grid.crop(window)
    weight, shown = resample(blend, grid).array, study.brain[window].copy()
    for name, scan in study.sequences.items():
        tissue = resample(Volume(donor.sequences[name], donor.grid.affine), grid, transform=transform).array
        tissue = np.where(tissue > 0.1, tissue, scan[window])
        scan[window] += weight * (tissue - scan[window]) * (scan[window] > 0)
    ranks = truth.crop(tuple(slice(2 * s.start, 2 * s.stop) for s in extent))
    taken = resample(blend, ranks.grid).array > 0.5
    in_brain = resample(Volume(shown, grid.affine), ranks.grid, nearest=True).array
    np.copyto(
        ranks.array, resample(lesion, ranks.grid, nearest=True, transform=transform).array * in_brain, where=taken
    )


def _rescanned(scan: np.ndarray, study: Study, degraded: bool, random: Generator) -> np.ndarray:
    shown, millimetres = scan > 0, np.multiply(scan.shape, study.spacing)

    def field(length_mm: float) -> np.ndarray:
        return resize(random.standard_normal(np.ceil(millimetres / length_mm).astype(int)), scan.shape)

    scan = scan ** np.float32(np.exp(random.normal(0, 0.25)))
    scan *= 1 + random.uniform(0, 0.06) * field(50)
    if degraded:
        # What a brain mask that is too generous lets in: dura, vessels and fat.
        rim = resize((1 - study.atlas["depth"].array / 3).clip(0, 1), scan.shape)
        scan += random.uniform(0, 1) * rim * shown * (field(15) - 0.5).clip(0, None)
        slices = np.array(scan.shape)
        axis = random.choice(3, p=(0.7, 0.15, 0.15))
        slices[axis] = millimetres[axis] / random.uniform(2.5, 7)
        moved = np.eye(4)
        moved[:3, 3] = random.normal(0, 0.5, 3)
        thick = Volume(resize(scan, slices), study.grid.resized(slices).affine)
        scan = resample(thick, study.grid, transform=moved, fill=None).array
    start = random.integers(scan.size)
    scan += (
        random.uniform(0, 0.05 if degraded else 0.02)
        / study.spacing
        * np.roll(_noise(scan.size), start).reshape(scan.shape)
    )
    if len(study.sequences) > 1 and random.random() < _CUT:
        cut = int(random.uniform(0.1, 0.4) * len(shown))
        shown[slice(cut) if random.random() < 0.5 else slice(-cut, None)] = False
    return np.maximum(scan, 1e-3) * shown


def _noise(count: int) -> np.ndarray:
    return np.resize(_noise_table(), count)


@cache
def _noise_table() -> np.ndarray:
    return np.random.default_rng(0).standard_normal(1_000_003, np.float32)
