"""`levelseg boxes`."""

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
from levelseg.settings.boxes import BoxSettings


@with_settings(BoxSettings)
def boxes(
    images: Annotated[list[Path], path_argument("An image file or DICOM folder; several are channels.", "IMAGE")],
    output: Output,
    settings: BoxSettings,
    boxes: BoxFiles = None,
    seeds: Annotated[Path | None, path_option("A label map of strokes, or an earlier segmentation.")] = None,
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

    job = BoxJob(images, boxes or (), seeds, settings, model, series or (), channels, frame)
    run_and_show(job, Outputs(output, report or (), {"probability": probability}), truth)
