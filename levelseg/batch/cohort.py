"""A batch from start to end."""

import os
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing
from dataclasses import replace
from pathlib import Path

from levelseg.batch.case import Method, Outcome, Task
from levelseg.batch.cluster import connect, run_on_cluster
from levelseg.batch.folder import CASES, INDEX, SUMMARY, register
from levelseg.batch.local import run_locally
from levelseg.batch.summary import write_summary
from levelseg.errors import LevelSegError
from levelseg.io.cases import bids_cases
from levelseg.io.formats import SEGMENTATION_SUFFIXES
from levelseg.io.outputs import staged
from levelseg.io.voxels import reading
from levelseg.progress import Progress, Step, silent
from levelseg.report.pages import Entry, write_index
from levelseg.runs.run import output_folder


def run_batch(
    cases: Sequence[str | Path],
    output: str | Path,
    method: Method,
    jobs: int | None = None,
    scheduler: str | None = None,
    progress: Progress = silent,
    on_outcome: Callable[[Outcome], object] | None = None,
) -> list[Outcome]:
    """Segment what is not finished yet, and write the summary and the index. Outcomes are in the cases' order."""
    if method.result_name.removeprefix("segmentation") not in SEGMENTATION_SUFFIXES:
        raise LevelSegError(f"'{method.suffix}' is no format. Choose from {', '.join(SEGMENTATION_SUFFIXES)}.")
    if method.model:
        with reading(method.model), method.model.open("rb"):
            method = replace(method, model=method.model.absolute())
    folder = Path(os.path.realpath(output))
    sources = _sources(cases, folder, bids=method.job == "tumor")
    finished: dict[str, Outcome] = {}
    with ExitStack() as stack:
        client = stack.enter_context(connect(scheduler)) if scheduler else None
        with output_folder(folder):
            names = register(folder, method.job, sources)
        tasks = [Task(name, source, folder / CASES / name, method) for name, source in zip(names, sources, strict=True)]
        progress(Step(0, "Waiting for the cluster" if client else "Starting; a first run also compiles"))
        coming = stack.enter_context(closing(run_on_cluster(tasks, client) if client else run_locally(tasks, jobs)))
        for outcome in coming:
            finished[outcome.name] = outcome
            if on_outcome:
                on_outcome(outcome)
            progress(Step(len(finished) / len(tasks), f"{len(finished)} of {len(tasks)} cases"))
    outcomes = [finished[name] for name in names]
    with staged() as stage:
        write_summary(stage(folder / SUMMARY), tasks, outcomes)
        entries = [Entry(each.name, Path(CASES, each.name), each.record, each.error) for each in outcomes]
        write_index(stage(folder / INDEX), folder, method.job, entries)
    return outcomes


def _sources(cases: Sequence[str | Path], folder: Path, bids: bool) -> list[Path]:
    """Each case's folder, once. A pattern such as data/* also matches loose files and the batch itself."""
    given = [Path(os.path.abspath(case)) for case in cases if not os.path.isfile(case)]
    found = [source for path in given for source in (bids and bids_cases(path)) or [path]]
    sources = {Path(os.path.realpath(source)): source for source in found}
    if len(sources) > 1:
        sources.pop(folder, None)
    if not any(map(os.path.isdir, sources)):
        raise LevelSegError("None of the cases is a folder. Give one folder for each case.")
    for real, source in sources.items():
        if folder.is_relative_to(real) or real.is_relative_to(folder / CASES):
            raise LevelSegError(f"The results would mix with the case '{source}'. Choose a folder apart from it.")
    return list(sources.values())
