"""From scans as acquired to aligned, stripped and normalised sequences with a registered atlas (Cobzas 3.1)."""

import threading
from collections.abc import Callable, Mapping
from dataclasses import replace

import numpy as np

from levelseg.errors import LevelSegError
from levelseg.kernels.resample import resample
from levelseg.kernels.runtime import each
from levelseg.progress import Progress, Step, silent
from levelseg.tumor.preprocessing.brain import carry_mask, surrounding_grid, tight_grid
from levelseg.tumor.preprocessing.intensity import correct, fit_template, white_level
from levelseg.tumor.preprocessing.prepared import Prepared as Prepared
from levelseg.tumor.preprocessing.scan import TITLES, Scan, clean
from levelseg.tumor.preprocessing.search import Pose, locate, refine
from levelseg.tumor.preprocessing.sequences import align
from levelseg.tumor.preprocessing.warp import fit_warp
from levelseg.volume import Volume

REFERENCE_ORDER = ("t1c", "t1", "flair", "t2")


def prepare(scans: Mapping[str, Volume], progress: Progress = silent, originals: bool = False) -> Prepared:
    """Prepare any of "t1", "t1c", "t2" and "flair" of one head, or refuse them with a `LevelSegError`."""
    if not scans or set(scans) - set(TITLES):
        raise LevelSegError(f"Give one or more of the sequences {', '.join(TITLES)}, not {sorted(scans) or 'none'}.")
    names = [name for name in TITLES if name in scans]
    reference = next(name for name in REFERENCE_ORDER if name in scans)
    owner = threading.get_ident()

    def stage(fraction: float, message: str) -> Callable[[], None]:
        def tick() -> None:
            if threading.get_ident() == owner:
                progress(Step(fraction, message))

        tick()
        return tick

    tick = stage(0, "Finding the brain")

    def study(name: str) -> tuple[Scan, Pose, Scan]:
        raw = clean(name, scans[name])
        pose = locate(raw, tick)
        scan = correct(raw, pose.matrix)
        return scan, refine(scan, pose.matrix, pose.stripped), raw

    studied = dict(zip(names, each(study, names), strict=True))
    anchor = max(names, key=lambda name: studied[name][1].overlap - 0.03 * names.index(name))
    grids = {name: scans[name].standard().grid for name in names}

    def aligned(name: str) -> np.ndarray:
        if name == anchor:
            return np.eye(4)
        return align(*studied[anchor][:2], *studied[name][:2], grids[name].matches(grids[anchor]))

    from_anchor = dict(zip(names, each(aligned, names), strict=True))
    transforms = {name: from_anchor[name] @ np.linalg.inv(from_anchor[reference]) for name in names}
    transforms[reference] = np.eye(4)
    matrix = from_anchor[reference] @ studied[anchor][1].matrix
    views = [(studied[name][0], replace(studied[name][1], matrix=transforms[name] @ matrix)) for name in names]
    warp = fit_warp(views, matrix, tick)

    wide = surrounding_grid(studied[reference][0].volume.grid, warp)
    supports = {n: studied[n][2].support() for n in names if studied[n][1].stripped}
    seen = {
        n: carry_mask(
            supports.get(n) or studied[n][2].volume.with_array(np.ones(studied[n][2].volume.shape, bool)),
            wide,
            transforms[n],
        )
        for n in names
    }
    if studied[anchor][1].stripped:
        mask = np.any([seen[n] for n in supports], axis=0)
    else:
        mask = resample(warp.atlas_on(wide.resized(np.array(wide.shape) // 2)).depth, wide, fill=None).array > 0
        mask &= np.any(list(seen.values()), axis=0)
    grid = tight_grid(Volume(mask, wide.affine))
    brain = resample(Volume(mask, wide.affine), grid, nearest=True).array
    coverage = {n: resample(Volume(seen[n], wide.affine), grid, nearest=True).array & brain for n in names}
    sequences = {n: resample(studied[n][0].volume, grid, transform=transforms[n]).array * coverage[n] for n in names}
    atlas = warp.atlas_on(grid.resized(np.array(grid.shape) // 2))
    plain, templates = {}, {}
    for n in names if originals else ():
        raw = studied[n][2]
        level = white_level(raw.small, transforms[n] @ matrix)
        plain[n] = resample(raw.volume, grid, transform=transforms[n]).array * coverage[n] / level
        templates[n] = fit_template(n, Volume(plain[n], grid.affine), coverage[n], atlas)
    plane = np.linalg.inv(matrix)[0]
    plane = plane / np.linalg.norm(plane[:3])
    mirror = np.eye(4) - 2 * np.outer([*plane[:3], 0], plane)
    details = {
        n: (
            round(studied[n][1].nats, 3),
            round(studied[n][1].overlap, 2),
            studied[n][1].stripped,
            bool(np.allclose(transforms[n], np.eye(4))),
        )
        for n in names
    }
    return Prepared(
        grid, reference, sequences, coverage, brain, atlas, mirror, matrix, transforms, plain, templates, details, ()
    )
