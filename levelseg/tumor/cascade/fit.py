"""Train the stages one after another, each on fresh copies of the cases."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from levelseg.errors import LevelSegError
from levelseg.io.names import SEQUENCES
from levelseg.kernels.runtime import each, thread_count
from levelseg.learn.perceptron import Perceptron, fit_perceptron
from levelseg.progress import Progress, Step, portion
from levelseg.tumor.cascade.augment import altered
from levelseg.tumor.cascade.features import IMAGE_FEATURES
from levelseg.tumor.cascade.model import Cascade
from levelseg.tumor.cascade.stages import SPACINGS, Task, pose_task, run_stages
from levelseg.tumor.cases import Case
from levelseg.tumor.study import REGIONS, subsets
from levelseg.volume import Volume

_MAX_ROWS = 700_000
_ROWS_PER_COPY = 3000
_HIDDEN = (64, 64)
_EPOCHS = 6
_MIN_SAMPLES_SEEN = 200_000
# The sets that clinics most often have get a larger share of the copies; any other set has a weight of one.
_COMMON_SETS = {SEQUENCES: 7, ("t1", "t1c", "t2"): 4, ("t1c", "flair"): 3, ("t1",): 2}


class Examples(NamedTuple):
    rows: np.ndarray
    targets: np.ndarray
    weights: np.ndarray


def fit_cascade(cases: Sequence[Case], copies: int, progress: Progress) -> Cascade:
    networks: list[Perceptron] = []
    for number in range(len(SPACINGS)):
        share = portion(progress, (number / len(SPACINGS)) ** 2, ((number + 1) / len(SPACINGS)) ** 2)
        examples = gather_examples(cases, copies, networks, portion(share, 0, 0.9))
        networks.append(fit_stage(examples, portion(share, 0.9, 1)))
    return Cascade(tuple(networks))


def fit_stage(examples: Examples, progress: Progress) -> Perceptron:
    return fit_perceptron(
        *examples,
        hidden=_HIDDEN,
        epochs=max(_EPOCHS, _MIN_SAMPLES_SEEN / len(examples.rows)),
        report=lambda share: progress(Step(share, "Training a network")),
    )


def gather_examples(cases: Sequence[Case], copies: int, networks: Sequence[Perceptron], progress: Progress) -> Examples:
    """Examples for the stage after `networks`. Each copy gives as many, so small tumours count like large ones."""
    jobs = [(case, number) for number, case in enumerate(list(cases) * copies)]
    count = min(_ROWS_PER_COPY, _MAX_ROWS // len(jobs) + 1)
    parts = []
    for start in range(0, len(jobs), thread_count()):
        progress(Step(start / len(jobs), f"Collecting examples for stage {len(networks) + 1} of {len(SPACINGS)}"))
        parts += each(lambda job: copy_examples(*job, networks, count), jobs[start : start + thread_count()])
    if not any(parts):
        raise LevelSegError("The model finds no tumour in its own training cases. Check that each seg fits its scans.")
    return Examples(*map(np.concatenate, zip(*filter(None, parts), strict=True)))


def copy_examples(case: Case, number: int, networks: Sequence[Perceptron], count: int) -> Examples | None:
    random, spacing = np.random.default_rng([len(networks), number]), SPACINGS[len(networks)]
    # The first stage's features are each of one sequence, so its examples can lose sequences afterwards.
    sequences = _draw_sets(case.sequences, 1, random)[0] if networks else case.sequences
    truth, divided = case.truth()
    study, truth = altered(case.study(min(spacing, 2), sequences), truth, random)
    task = pose_task(study, spacing, run_stages(study, networks))
    if task is None:
        return None
    points = random.permutation(task.points)
    if not networks:
        inside = _shares(task, truth, points)[:, 0] > 0
        points = np.concatenate([random.permutation(np.tile(points[inside], 4))[: count // 5], points])
    points = np.sort(points[:count])
    rows, shares = np.ascontiguousarray(task.scene.features(points).T), _shares(task, truth, points)
    if not networks:
        kept = np.array([[name in drawn for name in SEQUENCES] for drawn in _draw_sets(sequences, len(rows), random)])
        rows[:, : len(SEQUENCES) * IMAGE_FEATURES] *= kept.repeat(IMAGE_FEATURES, axis=1)
    around = np.column_stack([np.ones(len(shares), np.float32), shares[:, :-1]])
    return Examples(rows, shares / np.maximum(around, 1e-6), around * np.float32([1, divided, divided]))


def _draw_sets(sequences: Sequence[str], count: int, random: Generator) -> list[tuple[str, ...]]:
    sets = subsets(sequences)
    weights = np.array([_COMMON_SETS.get(SEQUENCES if len(s) == len(sequences) else s, 1) for s in sets])
    return [sets[index] for index in random.choice(len(sets), count, p=weights / weights.sum())]


def _shares(task: Task, truth: Volume, points: np.ndarray) -> np.ndarray:
    """The share of each voxel that lies in each region: (point, region)."""
    scene, size = task.scene, task.scene.study.spacing
    corners = size * (np.array(np.unravel_index(points, scene.grid.shape)).T + [s.start for s in scene.window])
    first, steps = (np.ravel_multi_index(i, truth.shape) for i in (corners.T, np.indices((size,) * 3).reshape(3, -1)))
    ranks = truth.array.take(first[:, None] + steps)
    return np.column_stack([(ranks > region).mean(axis=1, dtype=np.float32) for region in range(len(REGIONS))])
