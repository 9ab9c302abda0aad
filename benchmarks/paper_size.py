"""Time and peak memory of the paper preset's three passes, on a colour volume of the paper's size."""

import argparse
import resource
import sys
import time
from pathlib import Path

import numpy as np

from benchmarks.liu_yu_claims import Task, read_task, texture_task
from levelseg.kernels.resample import resample
from levelseg.kernels.runtime import stopwatch, thread_count

PAPER_SHAPE = (190, 344, 425)


def enlarged(task: Task) -> Task:
    """The task with the paper's number of voxels, the most of them along its longest axis."""
    grid = task.image.grid.resized(np.take(PAPER_SHAPE, np.argsort(np.argsort(task.image.shape))).tolist())
    colours = resample(task.image, grid, fill=None).array.astype(task.image.array.dtype, order="C")
    truth = resample(task.image.with_array(task.truth), grid, nearest=True)
    return Task(truth.with_array(colours), task.boxes, truth.array)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scans", type=Path, help="the folder that holds boxes/frog")
    task = enlarged(read_task(parser.parse_args().scans / "boxes" / "frog", "liver"))
    texture_task().run(passes=1)  # Compiles the kernels.
    processor = time.process_time()
    with stopwatch() as timing:
        result = task.run()
    processor = time.process_time() - processor
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (2**30 if sys.platform == "darwin" else 2**20)
    print(f"{task.image.array.shape} on {thread_count()} threads: {timing.seconds:.1f} s, {processor:.1f} CPU s")
    print(f"peak memory {peak:.2f} GiB, Dice {task.dice(result.labels.array > 0):.3f}")


if __name__ == "__main__":
    main()
