"""Training, from case folders to a model file and its scores."""

import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from levelseg.io.cases import find_case
from levelseg.io.outputs import check_outputs, staged
from levelseg.report.writing import write_json
from levelseg.runs.run import Watcher, files_of
from levelseg.settings.tumor import TrainSettings


def write_trained(
    folders: Sequence[Path],
    output: Path,
    report: Path | None,
    settings: TrainSettings,
    sequences: Sequence[str] | None,
    cache: Path | None,
    watcher: Watcher,
) -> Mapping[str, Any]:
    """Write the model and the report, both or neither, and return the scores."""
    inputs = [file for case in map(find_case, folders) for file in files_of(*case.scans.values(), case.seg)]
    check_outputs([(output, None), (report, [".json"])], inputs)
    from levelseg.kernels.runtime import stopwatch
    from levelseg.tumor.train import train

    # Staging starts only at the end: other runs clear away a stage that is hours old.
    with TemporaryDirectory() as scratch:
        with stopwatch(watcher.compiling):
            scores = train(folders, Path(scratch, "model"), settings, watcher.progress, sequences, cache)
        with staged() as stage:
            shutil.copyfile(Path(scratch, "model"), stage(output))
            if report:
                write_json(stage(report), scores)
    return scores
