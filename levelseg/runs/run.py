"""The steps that every job goes through between its input files and its output files."""

import os
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar, Protocol

from levelseg.box import Box
from levelseg.errors import LevelSegError
from levelseg.io.formats import SEGMENTATION_SUFFIXES, VOLUME_SUFFIXES, stem_of
from levelseg.io.images import Source, check_grid, source_files, write_volume
from levelseg.io.outputs import check_outputs, staged
from levelseg.io.segmentations import check_source, read_segmentation, write_segmentation
from levelseg.progress import Progress, Step, portion, silent
from levelseg.report.record import describe
from levelseg.report.writing import REPORT_SUFFIXES, Report, write_report
from levelseg.result import Result
from levelseg.volume import Volume


@dataclass(frozen=True, eq=False)
class Loaded:
    """A job with its voxels in memory and its code imported, so that `compute` does nothing but compute.

    The result will lie on the grid of `image`, which is `frame` of `source`. `notes` say what was picked.
    """

    compute: Callable[[Progress], Result]
    image: Volume
    source: Source | None = None
    boxes: Sequence[Box] = ()
    notes: Sequence[str] = ()
    frame: int | None = None


class Job(Protocol):
    name: ClassVar[str]

    def files(self) -> list[Path]:
        """Every file that the job reads."""

    def load(self) -> Loaded: ...


@dataclass(frozen=True)
class Extra:
    """One more output file, which `write(path, result)` makes."""

    path: Path | None
    suffixes: Sequence[str] | None
    write: Callable[[Path, Result], object]


@dataclass(frozen=True)
class Outputs:
    """Where a run writes. `maps` is keyed like a result's; a path of None is not wanted. `title` heads the reports."""

    labels: Path
    reports: Sequence[Path] = ()
    maps: Mapping[str, Path | None] = field(default_factory=dict)
    extras: Sequence[Extra] = ()
    title: str = ""


class Watcher(Protocol):
    """Hears how a run goes."""

    def progress(self, step: Step) -> None: ...

    def loaded(self, notes: Sequence[str], boxes: Sequence[Box]) -> None:
        """The inputs were read, and the work is about to start."""

    def compiling(self) -> None:
        """Kernels are about to compile, which is slow."""


def run(job: Job, outputs: Outputs, truth: Path | None = None, watcher: Watcher | None = None) -> dict[str, Any]:
    """Run a job, write all of its outputs or none, and return the report's record. `truth` is scored against."""
    progress = watcher.progress if watcher else silent
    extras = [*(_map_output(name, path) for name, path in outputs.maps.items()), *outputs.extras]
    check_outputs(
        [
            (outputs.labels, SEGMENTATION_SUFFIXES),
            *((path, REPORT_SUFFIXES) for path in outputs.reports),
            *((extra.path, extra.suffixes) for extra in extras),
        ],
        inputs=[*job.files(), *files_of(truth)],
    )
    timings: dict[str, float] = {}
    with _timed(timings, "reading_and_imports"):
        loaded = job.load()
        check_source(outputs.labels, loaded.source)
        for path in (outputs.labels, *filter(None, outputs.maps.values())):
            check_grid(path, loaded.image)
        reference = read_segmentation(truth) if truth else None
        from levelseg.kernels.runtime import stopwatch
    if watcher:
        watcher.loaded(loaded.notes, loaded.boxes)
    with stopwatch(watcher.compiling if watcher else None) as timing:
        result = loaded.compute(portion(progress, 0, 0.95))
    timings |= {"computing": timing.seconds, "loading_kernels": timing.loading_kernels}

    progress(Step(0.95, "Writing"))
    with staged() as stage:
        with _timed(timings, "writing"):
            automatic = job.name == "tumor" and not loaded.boxes
            write_segmentation(stage(outputs.labels), result, loaded.source, frame=loaded.frame, automatic=automatic)
            for extra in extras:
                if extra.path:
                    extra.write(stage(extra.path), result)
        record = describe(job.name, result, loaded.boxes, loaded.notes, reference, timings)
        report = Report(outputs.title or stem_of(outputs.labels), record, result, loaded.image, reference)
        for path in outputs.reports:
            write_report(stage(path), report)
        progress(Step(1, "Writing"))  # The last chance to cancel.
    return record


def files_of(*sources: Source | None) -> list[Path]:
    return [file for source in sources if source is not None for file in source_files(source)]


@contextmanager
def output_folder(path: Path) -> Iterator[None]:
    """Make a folder for outputs. If the block fails and leaves it empty, what was made goes again."""
    missing = [folder for folder in (path, *path.parents) if not os.path.exists(folder)]
    try:
        try:
            path.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise LevelSegError(f"Cannot make the folder '{path}': {error.strerror}. Choose another.") from None
        yield
    except BaseException:
        with suppress(OSError):
            for folder in missing:
                folder.rmdir()
        raise


def _map_output(name: str, path: Path | None) -> Extra:
    return Extra(path, VOLUME_SUFFIXES, lambda target, result: write_volume(target, result.maps[name]()))


@contextmanager
def _timed(timings: dict[str, float], name: str) -> Iterator[None]:
    start = time.perf_counter()
    yield
    timings[name] = time.perf_counter() - start
