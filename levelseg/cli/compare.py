"""`levelseg compare`."""

from pathlib import Path
from typing import Annotated

import typer

from levelseg.cli.console import Display, say, say_table
from levelseg.cli.options import path_argument, path_option


def compare(
    result: Annotated[Path, path_argument("A label map or segmentation.", "RESULT")],
    reference: Annotated[Path, path_argument("What it should be.", "REFERENCE")],
    tumor: Annotated[
        bool, typer.Option("--tumor", help="Score the whole tumour, the core and the enhancing part, as BraTS does.")
    ] = False,
    report: Annotated[Path | None, path_option("Also write the scores, as .json.")] = None,
) -> None:
    """Score each label: overlap, surface distances and volumes."""
    from levelseg.io.outputs import check_outputs, staged
    from levelseg.io.segmentations import read_segmentation
    from levelseg.report.record import FORMAT, score
    from levelseg.report.tables import score_table
    from levelseg.report.writing import write_json
    from levelseg.runs.run import files_of

    check_outputs([(report, [".json"])], files_of(result, reference))
    found, expected = read_segmentation(result), read_segmentation(reference)
    from levelseg.kernels.runtime import stopwatch

    with stopwatch(Display().compiling) as timing:
        scores = score(found, expected, tumor)
    if report:
        with staged() as stage:
            write_json(stage(report), {"format": FORMAT, "job": "compare", "seconds": timing.seconds, "scores": scores})
    if scores:
        say_table(score_table(scores))
    else:
        say("Both are empty.")
