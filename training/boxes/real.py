"""Labelled scans as a source of scenes: every structure, turned, bent and given other contrasts."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from levelseg.boxes.windows import look, native_shape, widen
from levelseg.io.images import read_volume
from levelseg.kernels.components import label_components
from levelseg.kernels.distance import distance_to
from levelseg.kernels.filters import gaussian
from levelseg.kernels.window import resize
from levelseg.volume import Volume, bounds, lengths
from training.boxes.fields import Random, random_turn
from training.boxes.scenes import Scene, acquire
from training.boxes.warping import bent_positions, warp

_SIDE = 96
_LEAST_STRUCTURE = 150


@dataclass(frozen=True, eq=False)
class Structure:
    """One structure with its surroundings. Tissues differ by about 1 in `channels`."""

    channels: np.ndarray
    truth: np.ndarray
    spacing: np.ndarray
    weight: float

    @classmethod
    def cut(cls, image: Volume, mask: np.ndarray, weight: float) -> "Structure":
        window = widen(bounds(mask) or (), image.grid, 0.25, 0.4, least_voxels=10)
        shape = native_shape(window, image.grid, _SIDE)
        channels, truth = look(image, window, shape), resize(mask[window], shape)
        channels -= np.median(channels[:, truth > 0.3], axis=1)[:, None, None, None]
        near = np.abs(channels[:, gaussian(truth, (3.0,) * 3) > 0.02])
        channels /= max(np.quantile(near, 0.8), 0.5 * near.mean())
        return cls(
            np.clip(channels, -30, 30).astype(np.float16),
            truth.astype(np.float16),
            lengths(window) * image.spacing / shape,
            weight,
        )

    def scene(self, rng: Random) -> Scene:
        both = np.concatenate([self.channels, self.truth[None]], dtype=np.float32)
        if rng.random() < 0.7:
            is_cubic = self.spacing.max() < 2 * self.spacing.min()
            turn = random_turn(rng, float(rng.choice([8, 40])) if is_cubic else 5) * rng.uniform(0.85, 1.18, 3)
            matrix = turn * self.spacing / self.spacing[:, None]
            middle = (np.array(self.truth.shape) - 1) / 2
            both = warp(both, bent_positions(rng, self.truth.shape, matrix, middle, rng.uniform(0, 1.2) * is_cubic))
        channels, truth = both[:-1], both[-1]
        if len(channels) > 1 and rng.random() < 0.4:
            channels = channels[rng.integers(len(channels))][None]
        if rng.random() < 0.4:  # Another sequence: intensities map through a curve that need not rise.
            knots = np.array([-30, -3, -1, -0.3, 0.3, 1, 3, 30])
            levels = np.clip(knots, -4, 4) + rng.normal(0, 0.5, 8) * np.minimum(np.abs(knots), 2)
            channels = np.interp(channels, knots, levels).astype(np.float32)
        if rng.random() < 0.25:  # Another phase of contrast.
            channels = channels + np.float32(rng.normal(0, 0.4)) * gaussian(truth, (0.6,) * 3)
        return acquire(rng, channels * rng.choice([-1, 1], p=[0.3, 0.7]).astype(np.float32), truth, self.spacing, 0.5)


def case_structures(folder: Path) -> list[Structure]:
    """The structures of a folder with `image`, `labels` and `targets.json`: the targets, and every other label."""
    image = read_volume(next(folder.glob("image.*")))
    labels = read_volume(next(folder.glob("labels.n*"))).array
    targets = [tuple(values) for values in json.loads((folder / "targets.json").read_text(encoding="utf-8")).values()]
    counts = np.bincount(labels.ravel().astype(np.intp))
    others = [(v,) for v in np.flatnonzero(counts >= _LEAST_STRUCTURE).tolist() if v and (v,) not in targets]
    # A scan with many labels counts for more than a scan with one, but not in proportion.
    weights = dict.fromkeys(targets, 1.0) | dict.fromkeys(others, min(0.5, 1.3 / max(len(others), 1) ** 0.5))
    return [Structure.cut(image, np.isin(labels, values), weight) for values, weight in weights.items()]


def glioma_structures(folder: Path, rng: Random) -> Iterator[Structure]:
    """The whole tumour on FLAIR or T2, and its core on T1c."""
    labels = read_volume(folder / "seg.nii.gz").array
    for sequence, mask in ((rng.choice(["flair", "flair", "t2"]), labels > 0), ("t1c", (labels > 0) & (labels != 2))):
        if mask.sum() > 10 * _LEAST_STRUCTURE and (sequence != "t1c" or (labels > 2).sum() > 0.3 * mask.sum()):
            yield Structure.cut(read_volume(folder / f"{sequence}.nii.gz"), mask, 1.0)


def atlas_structures(folder: Path) -> Iterator[Structure]:
    """The atlas's tissues, brain and ventricles on T1 and T2: folded and thin, which few other labels are."""
    white, grey, fluid, brain = (read_volume(folder / f"{n}.nii.gz").array for n in ("wm", "gm", "csf", "mask"))
    pieces, sizes = label_components((fluid > 127) & (distance_to(brain == 0, 1) > 25))
    for sequence in ("t1", "t2"):
        image = read_volume(folder / f"{sequence}.nii.gz")
        for mask, weight in ((white > 127, 5), (grey > 127, 1.5), (brain > 0, 1.5), (sizes[pieces] > 3000, 2)):
            yield Structure.cut(image, mask, weight)
