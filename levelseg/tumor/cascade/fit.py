"""Train the stages one after another, each on fresh copies of the cases.

The cases are dealt into groups, and each of a stage's networks leaves one group out. A case is then passed through
the networks that never saw it, so that the next stage learns to mend the errors that a new patient would bring.
"""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple, TypeVar

import numpy as np
from numpy.random import Generator

from levelseg.errors import LevelSegError
from levelseg.io.names import SEQUENCES
from levelseg.kernels.runtime import each, thread_count
from levelseg.learn.perceptron import Perceptron, fit_perceptron
from levelseg.progress import Progress, Step, portion
from levelseg.tumor.cascade.augment import altered
from levelseg.tumor.cascade.features import IMAGE_FEATURES
from levelseg.tumor.cascade.lesions import find_lesions, fit_judge
from levelseg.tumor.cascade.model import Cascade
from levelseg.tumor.cascade.stages import SPACINGS, Task, pose_task, run_stages
from levelseg.tumor.cases import Case
from levelseg.tumor.study import REGIONS, subsets
from levelseg.volume import Volume

Value = TypeVar("Value")


class _Recipe(NamedTuple):
    """A stage's multiple of the copies asked for, its rows from each copy, its regularisation and its share of time."""

    copies: float
    rows: int
    decay: float
    noise: float
    time: float


_RECIPES = (
    _Recipe(1, 2000, 0.2, 0.15, 0.15),
    _Recipe(2, 1200, 0.8, 0.4, 0.4),
    _Recipe(0.75, 3000, 0.6, 0.3, 0.45),
)
_GROUPS, _MIN_CASES_FOR_GROUPS = 4, 8
_MAX_ROWS = 500_000
_MAX_WORKERS = 4  # Each holds a copy of the rows, or a case.
_HIDDEN = (64, 64, 64)
_EPOCHS = 6
_MIN_ROWS_SEEN = 200_000
# The sets that clinics most often have get a larger share of the copies; any other set has a weight of one.
_COMMON_SETS = {SEQUENCES: 7, ("t1", "t1c", "t2"): 5, ("t1c", "flair"): 3, ("t1",): 2}


class _Examples(NamedTuple):
    """What one copy gives: voxels for the stage, and before the last stage, lesions for the judge."""

    group: int
    voxels: tuple[np.ndarray, np.ndarray, np.ndarray] | None
    lesions: tuple[np.ndarray, np.ndarray] | None


def fit_cascade(cases: Sequence[Case], copies: int, progress: Progress) -> Cascade:
    groups = _GROUPS if len(cases) >= _MIN_CASES_FOR_GROUPS else 1
    stages: list[tuple[Perceptron, ...]] = []
    start = 0.0
    for recipe in _RECIPES:
        share, start = portion(progress, start, start + recipe.time), start + recipe.time
        title = f"Stage {len(stages) + 1} of {len(_RECIPES)}"
        count = math.ceil(copies * recipe.copies) * len(cases)
        draw = partial(_draw_examples, cases, groups, stages, min(recipe.rows, _MAX_ROWS // count + 1))
        examples = _in_turns(draw, count, portion(share, 0, 0.8), f"{title}: collecting examples")
        fit = partial(_fit_network, examples, recipe, groups)
        stages.append(tuple(_in_turns(fit, groups, portion(share, 0.8, 1), f"{title}: training networks")))
    return Cascade(tuple(stages), fit_judge([copy.lesions for copy in examples if copy.lesions]))


def _in_turns(work: Callable[[int], Value], count: int, progress: Progress, message: str) -> list[Value]:
    """`work` for each number below `count`, on all cores, with a chance to cancel between turns."""
    values: list[Value] = []
    workers = min(thread_count(), _MAX_WORKERS)
    for start in range(0, count, workers):
        progress(Step(start / count, message))
        values += each(work, range(start, min(start + workers, count)))
    return values


def _fit_network(examples: Sequence[_Examples], recipe: _Recipe, groups: int, left_out: int) -> Perceptron:
    parts = [copy.voxels for copy in examples if copy.voxels and (groups == 1 or copy.group != left_out)]
    if not parts:
        raise LevelSegError("The model finds no tumour in its own training cases. Check that each seg fits its scans.")
    rows, targets, weights = map(np.concatenate, zip(*parts, strict=True))
    epochs = max(_EPOCHS, _MIN_ROWS_SEEN / len(rows))
    return fit_perceptron(
        rows, targets, weights, hidden=_HIDDEN, epochs=epochs, decay=recipe.decay, noise=recipe.noise, seed=left_out
    )


def _draw_examples(
    cases: Sequence[Case], groups: int, stages: Sequence[Sequence[Perceptron]], count: int, number: int
) -> _Examples:
    """Every copy gives `count` voxels, so that small tumours matter as much as large ones."""
    case, group = cases[number % len(cases)], number % len(cases) % groups
    random, spacing = np.random.default_rng([len(stages), number]), SPACINGS[len(stages)]
    # The first stage's features are each of one sequence, so its examples can lose sequences afterwards.
    sequences = _draw_sets(case.sequences, 1, random)[0] if stages else case.sequences
    truth, divided = case.truth()
    study, truth = altered(case.study(min(spacing, 2), sequences), truth, random)
    belief, lesions = run_stages(study, [[networks[group]] for networks in stages]), None
    if belief and len(stages) == len(SPACINGS) - 1:
        found = find_lesions(belief, study)
        belief, lesions = found.near(np.ones(found.features.shape[1], bool)), (found.features, found.are_true(truth))
    task = pose_task(study, spacing, belief)
    if task is None:
        return _Examples(group, None, lesions)
    points = random.permutation(task.points)
    if not stages:
        inside = _shares(task, truth, points)[:, 0] > 0
        points = np.concatenate([random.permutation(np.tile(points[inside], 4))[: count // 5], points])
    points = np.sort(points[:count])
    rows, shares = np.ascontiguousarray(task.scene.features(points).T), _shares(task, truth, points)
    if not stages:
        kept = np.array([[name in drawn for name in SEQUENCES] for drawn in _draw_sets(sequences, len(rows), random)])
        rows[:, : len(SEQUENCES) * IMAGE_FEATURES] *= kept.repeat(IMAGE_FEATURES, axis=1)
    around = np.column_stack([np.ones(len(shares), np.float32), shares[:, :-1]])
    weights = around * np.array([1, divided, divided], np.float32)
    return _Examples(group, (rows, shares / np.maximum(around, 1e-6), weights), lesions)


def _draw_sets(sequences: Sequence[str], count: int, random: Generator) -> list[tuple[str, ...]]:
    sets = subsets(sequences)
    weights = np.array([_COMMON_SETS.get(SEQUENCES if len(s) == len(sequences) else s, 1) for s in sets])
    return [sets[index] for index in random.choice(len(sets), count, p=weights / weights.sum())]


def _shares(task: Task, truth: Volume, points: np.ndarray) -> np.ndarray:
    """The share of each voxel that lies in each region: (point, region)."""
    scene, size = task.scene, task.scene.study.spacing
    corners = size * (np.array(np.unravel_index(points, scene.grid.shape)).T + [s.start for s in scene.window])
    first, steps = (np.ravel_multi_index(i, truth.shape) for i in (corners.T, np.indices((size,) * 3).reshape(3, -1)))
    ranks = truth.array.take(np.add.outer(first, steps))
    return np.column_stack([(ranks > region).mean(axis=1, dtype=np.float32) for region in range(len(REGIONS))])
