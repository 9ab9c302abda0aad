"""What a client can ask for. Each task imports its own part of the core, and returns only what Slicer can unpickle."""

from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from levelseg.box import Box
from levelseg.errors import LevelSegError
from levelseg.progress import Step
from levelseg.settings.boxes import BoxSettings
from levelseg.settings.tumor import TrainSettings, TumorSettings
from levelseg.volume import Volume, bounds
from levelseg.worker import install
from levelseg.worker.protocol import Found, Inputs, Kind, Region, Run
from levelseg.worker.reporter import Reporter
from levelseg.worker.sessions import Held, paint

_FAINT = 0.01
_NOTHING = np.s_[:1, :1, :1]


def segment(reporter: Reporter, held: Held, run: Run, watch: bool = False) -> Found:
    from levelseg.kernels.runtime import stopwatch

    reporter.watch = watch
    with stopwatch(reporter.announce_compiling):
        result = held.result(run, reporter)
    window = bounds(result.labels.array) or _NOTHING
    labels, start = result.labels.array[window], [part.start or 0 for part in window]
    regions = tuple(Region.of(segment, labels, result.labels.affine, start) for segment in result.segments)
    return Found(regions, tuple(result.maps), result.energies, result.notes, result.doubts, dict(result.details))


def make_map(reporter: Reporter, held: Held, run: Run, name: str) -> Volume:
    """One of a run's maps, without its empty margin. A run that this worker does not remember is repeated."""
    volume = held.result(run, reporter).maps[name]()
    used = volume.crop(bounds(volume.array > _FAINT, 2) or _NOTHING)
    return used.with_array(np.ascontiguousarray(used.array, np.uint8 if used.array.dtype == bool else None))


def compare(
    reporter: Reporter, result: Sequence[Region], reference: Sequence[Region]
) -> tuple[list[dict[str, Any]], Volume, Volume]:
    """The scores, all of the result as one mask, and the distance of its surface from the reference's."""
    from levelseg import metrics

    reporter(Step(0.0, "Comparing"))
    ours, theirs = paint(result), paint(reference)
    scores = [asdict(score) for score in metrics.compare(ours, theirs)]
    reporter(Step(0.6, "Comparing"))
    mask = ours.labels.with_array((ours.labels.array != 0).view(np.uint8))
    return scores, mask, metrics.surface_distances(ours, theirs)


def train(reporter: Reporter, folder: Path, output: Path, settings: TrainSettings) -> Any:
    from levelseg.tumor import train as training

    try:
        cases = sorted(path for path in folder.iterdir() if path.is_dir() and not path.name.startswith("."))
    except OSError as error:
        raise LevelSegError(f"Cannot read '{folder}': {error.strerror}. Check the path.") from None
    if not cases:
        raise LevelSegError(f"'{folder}' holds no case folders. Choose the folder that holds one folder per case.")
    return training.train(cases, output, settings, reporter)


def box_demo(reporter: Reporter) -> tuple[Volume, list[Box]]:
    from levelseg import demo

    return demo.box_inputs()


def tumor_demo(reporter: Reporter) -> tuple[dict[str, Volume], list[Region]]:
    from levelseg import demo

    scans, truth = demo.tumor_inputs()
    return scans, [Region.of(segment, truth.labels.array, truth.labels.affine) for segment in truth.segments]


def warm(reporter: Reporter, kind: Kind) -> None:
    """Run the demo, so that the user's first run finds its imports and kernels ready."""
    if kind == "tumor":
        values = {"scans": tumor_demo(reporter)[0], "sequence": "t1c", "grid": None}
        segment(reporter, Held(Inputs(kind, None, values)), Run((), TumorSettings()))
    else:
        image, boxes = box_demo(reporter)
        # Most scans are int16, and numba compiles the first kernels once for each voxel type.
        image = image.with_array(image.array.astype(np.int16))
        segment(reporter, Held(Inputs("boxes", None, {"image": image})), Run(tuple(boxes), BoxSettings()))


def install_packages(reporter: Reporter, requirements: Sequence[str], folder: Path, wheels: Path | None) -> None:
    install.install(requirements, folder, wheels, reporter)
