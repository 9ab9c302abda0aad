"""`levelseg boxes`."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

import typer

from levelseg.cli.console import run_and_show
from levelseg.cli.options import (
    BoxFiles,
    Channels,
    Frame,
    Model,
    Output,
    Probability,
    Reports,
    Truth,
    path_argument,
    path_option,
    with_settings,
)
from levelseg.errors import LevelSegError
from levelseg.settings.boxes import BoxSettings


@with_settings(BoxSettings)
def boxes(
    images: Annotated[list[Path], path_argument("An image file or DICOM folder; several are channels.", "IMAGE")],
    output: Output,
    settings: BoxSettings,
    boxes: BoxFiles = None,
    seeds: Annotated[Path | None, path_option("A label map of strokes, or an earlier segmentation.")] = None,
    seed_names: Annotated[
        list[str] | None, typer.Option(metavar="VALUE=NAME...", help="What the seeds mean, as in 1=liver 2=background.")
    ] = None,
    report: Reports = None,
    probability: Probability = None,
    truth: Truth = None,
    model: Model = None,
    series: Annotated[list[int] | None, typer.Option(metavar="N", help="The DICOM series, from 1.")] = None,
    channels: Channels = False,
    frame: Frame = None,
) -> None:
    """Segment what a few boxes point at.

    A box is named after its segment, or 'background', or 'limit' for where to look.
    """
    from levelseg.runs.boxes import BoxJob
    from levelseg.runs.run import Outputs

    job = BoxJob(images, boxes or (), seeds, settings, model, series or (), channels, frame, _by_value(seed_names))
    run_and_show(job, Outputs(output, report or (), {"probability": probability}), truth)


def _by_value(words: Sequence[str] | None) -> dict[int, str]:
    names = {}
    for word in words or ():
        if not (match := re.fullmatch(r"([0-9]{1,10})=\s*(\S.*)", word.strip())):
            raise LevelSegError(f"'--seed-names {word}' does not give a value and a name. Write it as 2=background.")
        names[int(match[1])] = match[2]
    return names
