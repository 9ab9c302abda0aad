"""Training samples: the cues that the real pipeline computes for a simulated user, with the truth."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import cast

import numpy as np

from levelseg.boxes.cues import PAINTED_CUE
from levelseg.boxes.evidence import Estimate
from levelseg.boxes.learned import LearnedEvidence
from levelseg.boxes.passes import drop_detached
from levelseg.boxes.weigher import Weigher
from levelseg.kernels.window import resize
from levelseg.marks import Marks
from levelseg.progress import silent
from levelseg.volume import Window, lengths
from training.boxes.drawing import OBJECT, User, random_habit
from training.boxes.fields import Random
from training.boxes.scenes import Scene

STORED_SCALE = 127
_SCENES_PER_SEED = 30


class _Recorder(LearnedEvidence):
    """Keeps what the network is shown. Before there is a network, the truth stands in for its answer."""

    def __init__(self, scene: Scene, weigher: Weigher | None) -> None:
        super().__init__(scene.image, cast(Weigher, weigher), "pca")
        self.truth, self.has_network, self.samples = scene.truth, weigher is not None, list[np.ndarray]()

    def weigh(self, cues: np.ndarray, window: Window) -> np.ndarray:
        truth = resize(self.truth[window], cues.shape[1:])
        truth = np.where(cues[PAINTED_CUE] == -1, 0, truth)  # A limit may cut through the structure.
        if not self.has_network:
            cues[-1] = 0  # A classifier retrained on the truth would give it away.
        sample = np.rint(np.concatenate([cues, truth[None]]) * STORED_SCALE).astype(np.int8)
        self.samples.append(np.moveaxis(sample, 0, -1).copy())
        return super().weigh(cues, window) if self.has_network else truth

    def run_pass(self, marks: Marks, previous: Estimate | None, rng: Random) -> Estimate:
        """Keeps the last window's sample, and sometimes one from before it had grown."""
        kept = len(self.samples)
        estimate = self.estimate(marks, previous, silent)
        grown, last = self.samples[kept:-1], self.samples[kept:][-1:]
        self.samples[kept:] = last + ([grown[rng.integers(len(grown))]] if grown and rng.random() < 0.5 else [])
        return drop_detached(estimate)


def _moved(estimate: Estimate, shape: tuple[int, ...], rng: Random) -> Estimate:
    """The truth with a wrong extent, so that the next window's edges say as little as they will in use."""
    ends = (
        np.array([(s.start, s.stop) for s in estimate.window])
        + rng.normal(0, 0.13, (2, 3)).T * lengths(estimate.window)[:, None]
    )
    window = tuple(
        slice(int(np.clip(low, 0, n - 2)), int(np.clip(high, max(low, 0) + 2, n)))
        for (low, high), n in zip(ends, shape, strict=True)
    )
    return replace(estimate, window=window)


def scene_samples(scene: Scene, weigher: Weigher | None, rng: Random) -> list[np.ndarray]:
    """Int8 arrays of shape (z, y, x, cues + truth): a first attempt, then often a corrected one."""
    truth, grid = scene.truth > 0.5, scene.image.grid
    if truth.sum() < 40:
        return []
    user, recorder = User(truth, grid, rng), _Recorder(scene, weigher)
    boxes, strokes = user.draw(random_habit(rng))
    marks = Marks(OBJECT, grid, boxes, strokes)
    if not marks.is_visible:
        return []
    first = recorder.run_pass(marks, None, rng)
    second = recorder.run_pass(marks, first if weigher else _moved(first, grid.shape, rng), rng)
    if weigher and rng.random() < 0.55:
        result = np.zeros_like(truth)
        result[second.window] = resize(second.probability, lengths(second.window)) > 0.5
        for _ in range(rng.integers(1, 6)):
            if box := user.correct(result):
                boxes.append(box)
                # Take the error around the box as mended, so that the next one goes elsewhere.
                around = replace(box, size=2.5 * box.size).cover(grid)[0]
                result[around] = truth[around]
        marks = Marks(OBJECT, grid, boxes, strokes)
        if marks.is_visible:
            recorder.run_pass(marks, recorder.run_pass(marks, None, rng), rng)
    return recorder.samples


def make_samples(
    folder: Path, scenes: Callable[[Random], Iterator[Scene]], count: int, weigher: Weigher | None
) -> None:
    """Fill `folder` from about `count` scenes. A stopped run goes on where it was."""
    folder.mkdir(parents=True, exist_ok=True)
    for seed in range(-(-count // _SCENES_PER_SEED)):
        if (done := folder / f"{seed}.done").exists():
            continue
        rng, made = np.random.default_rng([seed, *f"{folder.parent.name}/{folder.name}".encode()]), 0
        while made < min(_SCENES_PER_SEED, count - seed * _SCENES_PER_SEED):
            for scene in scenes(rng):
                made += 1
                for number, sample in enumerate(scene_samples(scene.framed(rng), weigher, rng)):
                    sides = "x".join(map(str, sorted(sample.shape[:3])))
                    np.save(folder / f"{seed}-{made}-{number}_{sides}.npy", sample)
        done.touch()
