"""`levelseg fibers`."""

from pathlib import Path
from typing import Annotated

import typer

from levelseg.cli.console import run_and_show
from levelseg.cli.options import (
    BoxFiles,
    Output,
    Probability,
    Reports,
    Truth,
    path_argument,
    path_option,
    with_settings,
)
from levelseg.settings.fibers import TENSOR_FRAMES, TENSOR_ORDERS, FiberSettings

Order = Annotated[
    str | None, typer.Option(metavar="|".join(TENSOR_ORDERS), help="The components' order, if the file leaves it open.")
]
Axes = Annotated[
    str | None,
    typer.Option(
        metavar="|".join(TENSOR_FRAMES), help="The tensors' or gradients' axes, if the file leaves them open."
    ),
]


@with_settings(FiberSettings)
def fibers(
    tensor: Annotated[Path, path_argument("Tensors as NRRD or NIfTI, or a diffusion-weighted NIfTI.", "TENSOR")],
    output: Output,
    settings: FiberSettings,
    boxes: BoxFiles = None,
    report: Reports = None,
    anisotropy: Annotated[Path | None, path_option("Also write the fractional anisotropy map.")] = None,
    streamlines: Annotated[Path | None, path_option("Also write the bundles' streamlines (.vtk).")] = None,
    probability: Probability = None,
    truth: Truth = None,
    bval: Annotated[Path | None, path_option("The b-values, if they are not beside the image.")] = None,
    bvec: Annotated[Path | None, path_option("The gradient directions, if they are not beside the image.")] = None,
    tensor_order: Order = None,
    tensor_frame: Axes = None,
) -> None:
    """Segment the fibre bundles that pass through a few boxes.

    A box is named after its bundle, or 'background', or 'limit' for where to look. A background box off the
    bundles' slices leaves out the fibres that pass through it.
    """
    from levelseg.runs.fibers import FiberJob, streamline_output
    from levelseg.runs.run import Outputs

    job = FiberJob(tensor, boxes or (), settings, tensor_order, tensor_frame, bval, bvec)
    maps = {"anisotropy": anisotropy, "probability": probability}
    run_and_show(job, Outputs(output, report or (), maps, [streamline_output(streamlines)]), truth)
