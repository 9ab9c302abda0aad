"""One more box in a warm session, from the logic call to the updated segment, beside Grow from seeds run again.

python -m benchmarks.warm_session DATA/boxes [--only chaos_ct]
"""

import argparse
import time
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.box_tasks import Task, box_tasks, dice, grow_from_seeds, seeds_for_peer
from benchmarks.slicer_scene import HeadlessSlicer, headless_slicer
from levelseg.marks import Marks
from levelseg.volume import Volume
from training.boxes.drawing import User


def measure(scene: HeadlessSlicer, task: Task) -> dict[str, float]:
    """Seconds of the first run, of the correction and of the peer's, and the Dice before and after it."""
    import slicer

    volume = scene.add_volume(task.image)
    segmentation = scene.boxes.new_segmentation(volume)

    def run() -> tuple[float, Any]:
        start = time.perf_counter()
        segment_id = scene.boxes.run(volume, segmentation=segmentation).segment_ids[task.name]
        seconds = time.perf_counter() - start
        return seconds, slicer.util.arrayFromSegmentBinaryLabelmap(segmentation, segment_id, volume) != 0

    scene.add_boxes(segmentation, task.boxes)
    first, before = run()
    box = User(task.truth, task.image.grid, np.random.default_rng(0)).correct(before)
    if box is None:
        raise SystemExit(f"{task.title} leaves nothing to correct.")
    box = replace(box, name=task.name) if box.role == "object" else box
    scene.add_boxes(segmentation, [box])
    again, after = run()
    scene.clear()

    seeds = seeds_for_peer(Marks(task.name, task.image.grid, [*task.boxes, box]))
    start = time.perf_counter()
    grow_from_seeds(task.image, seeds)
    seconds = {"first": first, "one more box": again, "Grow from seeds": time.perf_counter() - start}
    return seconds | {"Dice before": dice(before, task.truth), "Dice after": dice(after, task.truth)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--only", default="*", help="a pattern for case folders")
    arguments = parser.parse_args()

    # Imports and the loading of kernels stay out of the timings, on both sides.
    scene, ramp = headless_slicer(), np.arange(16.0**3).reshape(16, 16, 16)
    volume, segmentation = scene.boxes.load_demo().wait()
    scene.boxes.run(volume, segmentation=segmentation)
    grow_from_seeds(Volume(ramp, np.eye(4)), ((ramp < 256) + 2 * (ramp >= 3840)).astype(np.uint8))

    def show(title: str, row: dict[str, float]) -> None:
        print(f"{title:36}", *(f"{key}={value:.3f}" for key, value in row.items()), sep="  ", flush=True)

    rows = []
    for task in box_tasks(arguments.data, arguments.only):
        rows.append(measure(scene, task))
        show(task.title, rows[-1])
    if not rows:
        parser.error("no task found")
    for name, summary in (("median", np.median), ("maximum", np.max)):
        show(f"{name} of {len(rows)}", {key: float(summary([row[key] for row in rows])) for key in rows[0]})


if __name__ == "__main__":
    main()
