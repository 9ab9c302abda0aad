"""`levelseg batch tumor` and `batch boxes`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from levelseg.cli.console import Display, say, warn
from levelseg.cli.options import Channels, Frame, Model, OutputFolder, path_argument, with_settings
from levelseg.settings.boxes import BoxSettings
from levelseg.settings.tumor import TumorSettings

if TYPE_CHECKING:
    from levelseg.batch.case import Method, Outcome

Format = Annotated[
    str, typer.Option("--format", metavar="SUFFIX", help="The results' format: nii.gz, seg.nrrd, nrrd, mha or dcm.")
]
Jobs = Annotated[
    int | None, typer.Option("--jobs", "-j", metavar="N", min=1, help="Run at most this many cases at once.")
]
Scheduler = Annotated[
    str | None, typer.Option("--scheduler", metavar="ADDRESS", help="Run on the Dask cluster at this address.")
]


@with_settings(TumorSettings)
def tumor(
    cases: Annotated[list[Path], path_argument("Case folders, DICOM studies or BIDS data sets.", "CASE_DIR")],
    output: OutputFolder,
    settings: TumorSettings,
    model: Model = None,
    suffix: Format = "nii.gz",
    jobs: Jobs = None,
    scheduler: Scheduler = None,
) -> None:
    """Segment the tumour of each case, and score it where there is a seg."""
    from levelseg.batch.case import Method

    _run(cases, output, Method(settings, model, suffix), jobs, scheduler)


@with_settings(BoxSettings)
def boxes(
    cases: Annotated[list[Path], path_argument("Folders that each hold an image and .mrk.json files.", "CASE_DIR")],
    output: OutputFolder,
    settings: BoxSettings,
    model: Model = None,
    suffix: Format = "nii.gz",
    jobs: Jobs = None,
    scheduler: Scheduler = None,
    channels: Channels = False,
    frame: Frame = None,
) -> None:
    """Segment each case from its boxes, and score it where there is a reference."""
    from levelseg.batch.case import Method

    _run(cases, output, Method(settings, model, suffix, channels, frame), jobs, scheduler)


def _run(cases: list[Path], output: Path, method: "Method", jobs: int | None, scheduler: str | None) -> None:
    from levelseg.batch.cohort import run_batch

    def show(outcome: "Outcome") -> None:
        if outcome.error:
            warn(f"{outcome.name}: failed. {outcome.error}")
        else:
            say(f"{outcome.name}: {'already done' if outcome.skipped else 'done'}")

    with Display() as display:
        outcomes = run_batch(cases, output, method, jobs, scheduler, display.progress, show)
    failures = sum(bool(outcome.error) for outcome in outcomes)
    say(f"{len(outcomes) - failures} done, {failures} failed. See {output / 'index.html'} and {output / 'summary.csv'}")
    if failures:
        raise typer.Exit(1)
