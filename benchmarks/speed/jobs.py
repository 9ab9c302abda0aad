"""A piece of work as files describe it, and its time through Python, the command line and Slicer's logic."""

import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import levelseg
from benchmarks.speed.bench import Bench
from benchmarks.speed.child import Figures, command, peak_bytes, repeated, seconds_of
from benchmarks.speed.tables import Row, beside, rounded
from levelseg.io.names import SEQUENCES

if TYPE_CHECKING:
    from benchmarks.speed.scene import HeadlessSlicer

PYTHON, COMMAND, SLICER = "Python", "Command line", "Slicer logic"

Trial = Callable[[], Mapping[str, float]]


@dataclass(frozen=True)
class Job:
    """`kind` names the command. `source` is its image, case folder or labels; `other` its boxes or reference.

    `correction` holds one more box. A `slow` job is timed without a run to warm up.
    """

    title: str
    kind: Literal["boxes", "fibers", "tumor", "prepare", "compare", "train"]
    source: Path
    other: Path | None = None
    correction: Path | None = None
    preset: str = "default"
    slow: bool = False

    def read(self) -> Any:
        if self.kind in ("tumor", "prepare"):
            return {name: levelseg.read_volume(next(self.source.glob(f"{name}.nii*"))) for name in SEQUENCES}
        if self.kind == "compare":
            return [levelseg.read_segmentation(path) for path in (self.source, self.other)]
        return (levelseg.read_tensors if self.kind == "fibers" else levelseg.read_volume)(self.source)

    def boxes(self) -> tuple[list[Any], list[Any]]:
        """The first boxes, and the correction."""
        read = levelseg.read_boxes
        return read(self.other) if self.other else [], read(self.correction) if self.correction else []

    def settings(self) -> Any:
        name = {"boxes": "BoxSettings", "fibers": "FiberSettings", "tumor": "TumorSettings"}[self.kind]
        return getattr(levelseg, name)(preset=self.preset)

    def cases(self) -> list[Path]:
        return sorted(path for path in self.source.iterdir() if path.is_dir())

    def words(self, folder: Path) -> list[str | Path]:
        """The command, which writes into `folder`."""
        report: list[str | Path] = ["--report", folder / "report.json"]
        if self.kind == "train":
            return ["train", *self.cases(), "-o", folder / "own.model"]
        if self.kind == "prepare":
            return ["prepare", self.source, "-o", folder / "prepared"]
        if self.kind == "compare":
            return ["compare", self.source, str(self.other), *report]
        boxes = ["--boxes", str(self.other)] if self.other else []
        return [self.kind, self.source, *boxes, "-o", folder / "result.nii.gz", "--preset", self.preset, *report]


def python_trial(job: Job, folder: Path) -> Trial:
    """Reads the inputs, and returns the work from voxels in memory to labels in memory."""
    from levelseg.kernels.runtime import stopwatch

    def computing(work: Callable[[], object]) -> float:
        with stopwatch() as timing:
            work()
        return timing.seconds

    if job.kind == "train":
        return lambda: {"seconds": computing(partial(levelseg.train, job.cases(), folder / "own.model"))}
    inputs = job.read()
    if job.kind in ("prepare", "compare"):
        work = partial(levelseg.prepare, inputs) if job.kind == "prepare" else partial(levelseg.compare, *inputs)
        return lambda: {"seconds": computing(work)}
    opened = getattr(levelseg, {"boxes": "BoxSession", "fibers": "FiberSession", "tumor": "TumorSession"}[job.kind])
    (boxes, more), settings = job.boxes(), job.settings()

    def trial() -> dict[str, float]:
        with stopwatch() as first:
            session = opened(inputs)
            labels = session.segment(boxes, settings=settings).labels.array
        if not labels.any():
            raise RuntimeError(f"{job.title} found nothing, so its time would mean nothing.")
        del labels
        again = {"correction": computing(partial(session.segment, boxes + more, settings=settings))} if more else {}
        return {"seconds": first.seconds} | again

    return trial


def slicer_trial(scene: "HeadlessSlicer", job: Job, folder: Path) -> Trial:
    """Returns the work from the logic call, on nodes that the worker has not seen, to the updated scene."""
    if job.kind == "train":
        return lambda: {"seconds": seconds_of(lambda: scene.tumor.train(job.source, folder / "own.model").wait())}
    inputs = job.read()

    def compare() -> dict[str, float]:
        scene.clear()
        nodes = [scene.add_segmentation(side) for side in inputs]
        return {"seconds": seconds_of(lambda: scene.boxes.compare(*nodes).wait())}

    def segment() -> dict[str, float]:
        scene.clear()
        if job.kind == "tumor":
            logic, nodes = scene.tumor, {name: scene.add_volume(scan, name) for name, scan in inputs.items()}
            segmentation = logic.new_segmentation(nodes["t1c"])
        else:
            logic, nodes = scene.boxes, scene.add_volume(inputs)
            segmentation = logic.new_segmentation(nodes)
        run, (boxes, more) = partial(logic.run, nodes, segmentation=segmentation, settings=job.settings()), job.boxes()
        scene.add_boxes(segmentation, boxes)
        first = seconds_of(run)
        scene.add_boxes(segmentation, more)
        return {"seconds": first} | ({"correction": seconds_of(run)} if more else {})

    return compare if job.kind == "compare" else segment


def each_timed(jobs: Sequence[Job], make: Callable[[Job, Path], Trial]) -> Figures:
    """Lists of `seconds` and, where there is one, of the `correction`'s. The first job also warms up."""
    timings: list[Figures] = []
    with tempfile.TemporaryDirectory() as folder:
        for job in jobs:
            trial = make(job, Path(folder))
            if not timings and not job.slow:
                trial()
            timings.append(repeated(trial))
    return {key: [timing[key] for timing in timings] for key in timings[0]}


def through_python(*jobs: Job) -> Figures:
    from levelseg.kernels.runtime import stopwatch

    figures: Figures = {}
    with stopwatch(partial(figures.update, compiled=True)):
        figures.update(each_timed(jobs, python_trial))
    return figures


def through_slicer(*jobs: Job) -> Figures:
    """The peak is the sum of the scene's process and the worker."""
    import psutil

    from benchmarks.speed.scene import headless_slicer

    figures = each_timed(jobs, partial(slicer_trial, headless_slicer()))
    return figures | {"peak": peak_bytes() + sum(peak_bytes(worker.pid) for worker in psutil.Process().children())}


def through_command(*jobs: Job) -> Figures:
    with tempfile.TemporaryDirectory() as folder:
        runs = [command(*job.words(Path(folder))) for job in jobs]
    lists: Figures = {key: [run[key] for run in runs] for key in ("seconds", "wall")}
    return lists | {key: max(run[key] for run in runs) for key in ("peak", "compiled")}


INTERFACES = {PYTHON: through_python, COMMAND: through_command, SLICER: through_slicer}


def job_rows(
    bench: Bench,
    job: Job,
    interfaces: Sequence[str] = tuple(INTERFACES),
    goal: str = "",
    peers: Mapping[str, Figures] | None = None,
) -> Iterator[Row]:
    """A row for each interface, and one for each peer's `seconds` and `peak`."""
    for name in interfaces:
        figures = bench.measure(job.title, INTERFACES[name], job)
        seconds, wall, correction = (figures.get(key, [None])[0] for key in ("seconds", "wall", "correction"))
        notes = [beside(seconds, peer["seconds"], peer_name) for peer_name, peer in (peers or {}).items()]
        if wall:
            notes.append("with start, reading and writing" if wall == seconds else f"{rounded(wall)} s in all")
        if correction:
            notes.append(f"one more box {rounded(correction)} s")
        yield Row(job.title, name, seconds, figures["peak"], "; ".join(notes), goal if name == interfaces[0] else "")
    for name, peer in (peers or {}).items():
        yield Row(job.title, name, peer["seconds"], peer["peak"])
