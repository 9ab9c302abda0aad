"""One case of a batch: its task, its files, and whether it is finished."""

import hashlib
import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from levelseg.batch.receipt import Receipt, digest, read_json
from levelseg.errors import LevelSegError
from levelseg.io.cases import CHOICE_FILE, find_box_case
from levelseg.runs.boxes import BoxJob
from levelseg.runs.run import Job, Outputs, files_of, output_folder, run
from levelseg.runs.tumor import Scans, TumorJob
from levelseg.settings.boxes import BoxSettings
from levelseg.settings.tumor import TumorSettings
from levelseg.version import __version__


@dataclass(frozen=True)
class Method:
    """What is done to every case. The kind of `settings` chooses the job; `channels` and `frame` are for boxes."""

    settings: BoxSettings | TumorSettings
    model: Path | None = None
    suffix: str = "nii.gz"
    channels: bool = False
    frame: int | None = None

    @property
    def job(self) -> str:
        return BoxJob.name if isinstance(self.settings, BoxSettings) else TumorJob.name

    @property
    def result_name(self) -> str:
        return f"segmentation.{self.suffix.lower().removeprefix('.')}"

    def job_and_truth(self, folder: Path) -> tuple[Job, Path | None]:
        if isinstance(self.settings, TumorSettings):
            scans = Scans(folder)
            return TumorJob(scans, self.settings, self.model), scans.case.seg
        case = find_box_case(folder)
        job = BoxJob([case.image], case.boxes, None, self.settings, self.model, (), self.channels, self.frame)
        return job, case.reference


@dataclass(frozen=True)
class Task:
    """Paths are absolute, because another process, perhaps on another computer, does the work."""

    name: str
    source: Path
    target: Path
    method: Method
    version: str = __version__


@dataclass(frozen=True)
class Outcome:
    """A case's JSON report or, if it failed, the cause. `peak_bytes` is the most memory that its process has held."""

    name: str
    record: Mapping[str, Any] = field(default_factory=dict)
    error: str = ""
    skipped: bool = False
    killed: bool = False
    peak_bytes: int = 0


def process(task: Task) -> Outcome:
    """Segment a case, unless its outputs were made from the same inputs in the same way."""
    if task.version != __version__:
        raise LevelSegError(f"This worker has LevelSeg {__version__}, not {task.version}. Install the same on all.")
    if not task.target.parent.is_dir():
        raise LevelSegError(f"This worker cannot see '{task.target.parent}'. Use a file system that all share.")
    job, truth = task.method.job_and_truth(task.source)
    labels, receipt = task.target / task.method.result_name, Receipt.read(task.target)
    reports = [task.target / name for name in ("report.json", "report.html", "picture.png")]
    fingerprint = _fingerprint(task, [*job.files(), *files_of(truth)])
    finished = receipt.fingerprint == fingerprint and all(map(Path.exists, [labels, *reports]))
    if finished and (record := read_json(reports[0])):
        if receipt.was_edited(labels):
            record["doubts"].append("The segmentation was edited later. The figures and pictures are from before.")
        return Outcome(task.name, record, skipped=True)

    with output_folder(task.target):
        kept = receipt.withdraw(labels)
        record = run(job, Outputs(labels, reports, title=task.name), truth)
        receipt.issue(fingerprint, labels)
    if kept:
        record["doubts"].append(f"The case was done again. Your edited segmentation is kept as {kept.name}.")
    return Outcome(task.name, record)


def _fingerprint(task: Task, files: Iterable[Path]) -> str:
    """A file's place in the case counts, because a folder's name says which sequence its slices are."""
    method = task.method
    recipe = [task.version, method.settings.to_dict(), method.result_name, method.channels, method.frame]
    for path in (*files, *filter(Path.is_file, [task.source / CHOICE_FILE])):
        place = path.relative_to(task.source).as_posix() if path.is_relative_to(task.source) else path.name
        recipe += [place, digest(path)]
    return hashlib.sha256(json.dumps(recipe).encode()).hexdigest()
