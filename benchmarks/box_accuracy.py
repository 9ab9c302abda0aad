"""Dice under each way of drawing, and against the number of boxes, beside Grow from seeds.

Each case is scored by the fold model that never saw it. A stopped run goes on from the scores file.
"""

import argparse
import json
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.box_tasks import Task, box_tasks, dice, grow_from_seeds, seeds_for_peer
from levelseg.box import Box
from levelseg.boxes.session import segment_boxes
from levelseg.boxes.weigher import KIND
from levelseg.io.models import read_model
from levelseg.kernels.distance import distance_to
from levelseg.marks import Marks, Stroke
from levelseg.result import Segment, Segmentation
from training.boxes.drawing import HABITS, OBJECT, User

Method = Callable[[Task, Sequence[Box], Sequence[Stroke]], np.ndarray]
Scores = dict[str, list[float]]

_FEWER = {2: (1, 1), 4: (2, 2), 7: (3, 4)}
_CORRECTIONS = 5
_FAR = 0.25  # of the structure's diagonal


def _ours(folds: Sequence[Path], task: Task, boxes: Sequence[Box], strokes: Sequence[Stroke]) -> np.ndarray:
    model = next(path for path in folds if task.folder.name in read_model(path, KIND)[0]["left_out"])
    painted = np.zeros(task.image.shape, np.uint8)
    for stroke in strokes:
        painted[stroke.window][stroke.mask] = 1 if stroke.name == OBJECT else 2
    names = Segment(1, OBJECT, (1, 0, 0)), Segment(2, "background", (0, 0, 1))
    seeds = Segmentation(task.image.with_array(painted), names) if strokes else None
    return np.asarray(segment_boxes(task.image, boxes, seeds, model=model).labels.array > 0)


def _peer(task: Task, boxes: Sequence[Box], strokes: Sequence[Stroke]) -> np.ndarray:
    return grow_from_seeds(task.image, seeds_for_peer(Marks(OBJECT, task.image.grid, boxes, strokes)))


def _score(task: Task, method: Method) -> Scores:
    user, scores = User(task.truth, task.image.grid, np.random.default_rng(0)), {}
    fewer = {f"{n} boxes": replace(HABITS["spread boxes"], objects=a, backgrounds=b) for n, (a, b) in _FEWER.items()}
    for name, habit in (HABITS | fewer).items():
        user.rng = np.random.default_rng([*f"{task.title} {name}".encode()])
        scores[name] = [dice(method(task, *user.draw(habit)), task.truth)]
    boxes = [replace(box, name=OBJECT) if box.role == "object" else box for box in task.boxes]
    found = method(task, boxes, ())
    scores |= {"corrected": [dice(found, task.truth)], "spoilt far away": []}
    for _ in range(_CORRECTIONS):
        was_right, far = found == task.truth, np.zeros_like(found)
        if box := user.correct(found):
            boxes.append(box)
            window, inside = box.cover(task.image.grid)
            far[window] = inside
            far = distance_to(far, task.image.spacing) > _FAR * np.linalg.norm(user.extent)
            found = method(task, boxes, ())
        scores["corrected"].append(dice(found, task.truth))
        scores["spoilt far away"].append(float((far & was_right & (found != task.truth)).sum() / task.truth.sum()))
    return scores


def _show(by_method: dict[str, dict[str, Scores]], picture: Path) -> None:
    from matplotlib.figure import Figure

    columns = {
        method: {name: np.array([scores[name] for scores in tasks.values()]) for name in next(iter(tasks.values()))}
        for method, tasks in by_method.items()
    }
    print("| Way of drawing |", " | ".join(columns), "| Lead |\n|---|---|---|---|")
    for name in HABITS:
        ours, peer = (column[name].mean() for column in columns.values())
        print(f"| {name} | {ours:.3f} | {peer:.3f} | {ours - peer:.3f} |")
    figure = Figure(figsize=(6, 3.6), layout="constrained")
    axes = figure.subplots()
    counts = [*_FEWER, *range(10, 11 + _CORRECTIONS)]
    for method, column in columns.items():
        curve = [*(column[f"{n} boxes"].mean() for n in _FEWER), *column["corrected"].mean(axis=0)]
        changes = np.diff(column["corrected"])
        print(
            f"{method}: Dice {np.round(curve, 3)} at {counts} boxes; of {changes.size} corrections, "
            f"{(changes < 0).sum()} lower Dice and {(changes < -0.01).sum()} by over 0.01; "
            f"far away they spoil {column['spoilt far away'].mean():.2%} of the structure's volume"
        )
        axes.plot(counts, curve, marker="o", label=method)
    axes.axvspan(10, counts[-1] + 0.4, color="0.93", zorder=0, label="Corrective boxes")
    axes.set(xlabel="Boxes drawn", ylabel="Mean Dice", xticks=counts, xlim=(1.6, counts[-1] + 0.4), ylim=(0.3, 1))
    axes.grid(axis="y", alpha=0.4)
    axes.legend(loc="lower right")
    figure.savefig(picture, dpi=110)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.box_accuracy", description=__doc__)
    parser.add_argument("data", type=Path, help="the box tasks")
    parser.add_argument("folds", type=Path, nargs="+", help="the fold models from `python -m training.boxes`")
    parser.add_argument("--scores", type=Path, default=Path("build/box_accuracy.json"))
    parser.add_argument("--picture", type=Path, default=Path("docs/images/dice-by-boxes.png"))
    arguments = parser.parse_args()
    methods: dict[str, Method] = {"LevelSeg": partial(_ours, arguments.folds), "Grow from seeds": _peer}
    known = json.loads(arguments.scores.read_text(encoding="utf-8")) if arguments.scores.exists() else {}
    known = {name: known.get(name, {}) for name in methods}
    arguments.scores.parent.mkdir(parents=True, exist_ok=True)
    for task in box_tasks(arguments.data):
        for name, method in methods.items():
            if task.title not in known[name]:
                known[name][task.title] = _score(task, method)
                arguments.scores.write_text(json.dumps(known), encoding="utf-8")
    _show(known, arguments.picture)


if __name__ == "__main__":
    main()
