"""What a stage's network sees of each voxel. Every feature is the same for a mirrored head."""

from collections.abc import Iterator, Mapping

import numpy as np

from levelseg.io.names import SEQUENCES
from levelseg.kernels.components import label_components
from levelseg.kernels.distance import distance_to
from levelseg.kernels.filters import gaussian
from levelseg.kernels.resample import resample
from levelseg.kernels.runtime import each
from levelseg.learn.classifier import pick_evenly
from levelseg.learn.logitboost import fit_logitboost
from levelseg.tumor.belief import Belief
from levelseg.tumor.cascade.contrast import LAYERS, Contrast
from levelseg.tumor.cascade.probe import Probe
from levelseg.tumor.study import CORE, ENHANCING, WHOLE, Study
from levelseg.volume import Volume, Window

IMAGE_FEATURES = 20
"""Per sequence. They come first, in the order of `SEQUENCES`, and are zero for a sequence that is missing."""
_GUIDED_FEATURES = 10
_ATLAS_FEATURES = 9
_BELIEF_FEATURES = 33
_RETRAINING_VOXELS = 3000
_PROFILE_STEPS = (-3, -1.5, 1.5, 3)


def feature_count(guided: bool) -> int:
    unguided = len(SEQUENCES) * IMAGE_FEATURES + _ATLAS_FEATURES
    return unguided + guided * (len(SEQUENCES) * _GUIDED_FEATURES + _BELIEF_FEATURES)


class Scene:
    """A window of a study, with the last stage's `belief` on the window's grid, or None for the first stage."""

    def __init__(self, study: Study, contrasts: Mapping[str, Contrast], window: Window, belief: Belief | None) -> None:
        self.study, self.contrasts, self.window, self.belief = study, contrasts, window, belief
        self.grid = study.grid.crop(window)
        self.brain = np.ascontiguousarray(study.brain[window])

    def features(self, points: np.ndarray) -> np.ndarray:
        """Float32 (feature, point) at flat indices of the window."""
        probe = Probe(self.grid.shape, self.study.spacing, points)
        table = np.zeros((feature_count(self.belief is not None), len(points)), np.float32)
        image, atlas, guided, context = np.split(
            table, np.cumsum([len(SEQUENCES) * IMAGE_FEATURES, _ATLAS_FEATURES, len(SEQUENCES) * _GUIDED_FEATURES])
        )
        _fill(atlas, self._atlas_features(probe))
        guide = self.belief and _Guide(self.belief, self.brain, probe)

        def describe(name: str) -> list[np.ndarray]:
            slot = SEQUENCES.index(name)
            scores = self.contrasts[name].scores(self.study.sequences[name][self.window])
            smooth, half = gaussian(scores, 1), probe.halve(scores)
            own = self._image_features(name, probe, scores, smooth, half, atlas[: len(LAYERS)])
            _fill(np.split(image, len(SEQUENCES))[slot], own)
            if guide:
                _fill(np.split(guided, len(SEQUENCES))[slot], guide.compare(scores))
            return [scores, smooth]

        looks = [array for pair in each(describe, sorted(self.study.sequences)) for array in pair]
        if guide:
            _fill(context, guide.context(looks))
        return table

    def _atlas_features(self, probe: Probe) -> Iterator[np.ndarray]:
        for name in (*LAYERS, "depth"):
            layer = probe.at(resample(self.study.atlas[name], self.grid, fill=None).array)
            yield _squash(layer / 4) if name == "depth" else layer
        across = (np.eye(4) - self.study.mirror)[:3] @ self.grid.affine
        from_midplane = np.linalg.norm(np.einsum("ij,jn->in", across[:, :3], probe.indices) + across[:, 3:], axis=0) / 2
        yield np.minimum(from_midplane, 20) / 10
        yield probe.at(gaussian(self.brain, 1))
        yield probe.wide(probe.halve(self.brain), 3)

    def _image_features(
        self, name: str, probe: Probe, scores: np.ndarray, smooth: np.ndarray, half: np.ndarray, layers: np.ndarray
    ) -> Iterator[np.ndarray]:
        contrast, scan = self.contrasts[name], self.study.sequences[name]
        here, near, middle = probe.at(scores), probe.at(smooth), probe.wide(half, 2)
        yield probe.at(scan[self.window] > 0)
        yield np.array(np.log(contrast.spread / contrast.centre / 0.1), np.float32)
        yield from map(_squash, (here, near, middle, probe.wide(half, 5)))
        sides = probe.around(scores)
        yield _squash(sides.max(axis=(0, 1)))
        yield _squash(sides.min(axis=(0, 1)))
        yield _squash(np.linalg.norm(probe.gradient(smooth), axis=0))
        bends = probe.around(smooth).sum(axis=1) - 2 * near
        yield _squash(4 * bends.max(axis=0))
        yield _squash(4 * bends.min(axis=0))
        yield _squash(4 * probe.wide(probe.halve(np.abs(scores - smooth)), 2))
        yield _squash(near - np.einsum("l,ln->n", contrast.slopes, layers) - contrast.offset)
        whole_scan = Volume(scan, self.study.grid.affine)
        half_grid = self.grid.resized(half.shape)
        # Each voxel of the halved grid falls between eight of the scan, so there is little to alias.
        other = resample(whole_scan, half_grid, transform=self.study.mirror, antialias=False).array
        other = contrast.scores(other * (other > 0.25 * contrast.centre))
        yield _squash(near - probe.wide(other, 1.2))
        yield _squash(probe.wide(half - other, 3))
        yield _squash(probe.wide(np.abs(half - other), 5))
        yield _squash(probe.wide(np.maximum(half - 2, 0), 4))
        yield from map(_squash, probe.enclosed(half))


class _Guide:
    """Features that rest on the last stage's belief."""

    def __init__(self, belief: Belief, brain: np.ndarray, probe: Probe) -> None:
        self.probe, self.brain = probe, brain
        self.maps = belief.maps * brain
        whole, core, enhancing = self.maps
        self.halves = [probe.halve(region) for region in self.maps]
        self.smooth = [gaussian(region, 1.2) for region in self.maps]
        # Squares favour the voxels whose side is sure.
        self.sides = [(side, probe.wide(probe.halve(side), 4) + 1e-3) for side in (whole**2, (brain - whole) ** 2)]
        self.tumour = np.flatnonzero(whole > 0.3)
        self.tumour = self.tumour[:: len(self.tumour) // 20_000 + 1]
        whole, core, enhancing = (region.take(self.tumour) for region in self.maps)
        self.parts = np.stack([whole - core, core - enhancing, enhancing]) ** 2
        slope = probe.gradient(self.smooth[WHOLE])
        inward = slope / (np.linalg.norm(slope, axis=0) + 1e-4)
        self.profile = [probe.shifted(np.rint(step * inward).astype(int)) for step in _PROFILE_STEPS]

    def compare(self, scores: np.ndarray) -> Iterator[np.ndarray]:
        """A sequence inside and outside the tumour nearby, across its surface, and in each of its parts."""
        probe, here = self.probe, self.probe.at(scores)
        inside, outside = (probe.wide(probe.halve(side * scores), 4) / mass for side, mass in self.sides)
        yield _squash(inside)
        yield _squash(outside)
        yield _squash(4 * (here - (inside + outside) / 2) * (inside - outside) / ((inside - outside) ** 2 + 1))
        yield from (_squash(scores.take(points)) for points in self.profile)
        means = (self.parts * scores.take(self.tumour)).sum(axis=1) / (self.parts.sum(axis=1) + 1)
        yield from (_squash(here - mean) for mean in means)

    def context(self, looks: list[np.ndarray]) -> Iterator[np.ndarray]:
        probe = self.probe
        for region in each(self._region_features, (WHOLE, CORE, ENHANCING)):
            yield from region
        pieces, sizes = label_components(self.halves[WHOLE] > 0.3)
        own, voxel_ml = pieces.take(probe.half_points), (2 * probe.spacing) ** 3 / 1000
        whole, core, enhancing = (np.bincount(pieces.ravel(), half.ravel()) * (sizes > 0) for half in self.halves)
        yield np.log1p(whole * voxel_ml)[own]
        yield (whole / max(whole.max(), 1))[own]
        yield (np.bincount(pieces.ravel(), self.halves[WHOLE].ravel() ** 2) * (sizes > 0) / (whole + 1))[own]
        yield (core / (whole + 1))[own]
        yield np.array(np.log1p(enhancing.sum() * voxel_ml), np.float32)
        yield np.array(enhancing.sum() / (core.sum() + 1), np.float32)
        rows = np.stack([probe.at(look) for look in looks])
        yield from each(lambda region: self._retrained(region, looks, rows), (WHOLE, CORE, ENHANCING))

    def _region_features(self, region: int) -> list[np.ndarray]:
        probe, half = self.probe, self.halves[region]
        here = probe.at(self.maps[region]).clip(1e-3, 1 - 1e-3)
        signed = (distance_to(half < 0.5, 1) - distance_to(half >= 0.5, 1)).clip(-20, 20)
        blurs = [probe.at(self.smooth[region]), probe.wide(half, 3), probe.wide(half, 6)]
        return [np.log(here / (1 - here)) / 3, *blurs, _squash(signed.take(probe.half_points)), *probe.enclosed(half)]

    def _retrained(self, region: int, looks: list[np.ndarray], rows: np.ndarray) -> np.ndarray:
        """The log-odds of trees that learn, from this patient alone, how a region differs from what surrounds it."""
        around = self.maps[region - 1] > 0.5 if region else self.brain
        sides = self.maps[region] > 0.7, around & (self.maps[region] < 0.3)
        if min(map(np.count_nonzero, sides)) < 10:
            return np.zeros(rows.shape[1], np.float32)
        picks = np.concatenate([pick_evenly(side, _RETRAINING_VOXELS // 2) for side in sides])
        samples = np.stack([look.take(picks) for look in looks])
        labels = np.arange(_RETRAINING_VOXELS) < _RETRAINING_VOXELS // 2
        return fit_logitboost(samples, labels, rounds=12, depth=3).logit(rows) / 3


def _fill(rows: np.ndarray, features: Iterator[np.ndarray]) -> None:
    for row, values in zip(rows, features, strict=True):
        row[:] = values


def _squash(scores: np.ndarray) -> np.ndarray:
    """Linear near zero and slow beyond, so that a very bright lesion stays within what training saw."""
    return scores / np.sqrt(4 + 2 * np.abs(scores))
