"""`levelseg tumor`, `prepare` and `train`."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from levelseg.cli.console import Display, run_and_show, say, say_table
from levelseg.cli.options import (
    BoxFiles,
    Model,
    Output,
    OutputFolder,
    Probability,
    Reports,
    Truth,
    path_argument,
    path_option,
    with_settings,
)
from levelseg.errors import LevelSegError
from levelseg.io.names import SEQUENCES
from levelseg.settings.tumor import TrainSettings, TumorSettings

if TYPE_CHECKING:
    from levelseg.runs.tumor import Scans

Study = Annotated[Path | None, path_argument("A DICOM study, or a folder with t1, t1c, t2 or flair.", "STUDY_DIR")]
T1 = Annotated[Path | None, path_option("T1 before contrast: a file or a DICOM folder.", "--t1")]
T1c = Annotated[Path | None, path_option("T1 after contrast.", "--t1c")]
T2 = Annotated[Path | None, path_option("T2.", "--t2")]
Flair = Annotated[Path | None, path_option("FLAIR.", "--flair")]
Series = Annotated[
    list[str] | None, typer.Option("--series", metavar="NAME=N...", help="DICOM series, as in t1c=3; 0 for none.")
]
Frames = Annotated[
    list[str] | None, typer.Option("--frame", metavar="NAME=N...", help="The volume of a 4D scan, as in t2=1, from 0.")
]


@with_settings(TumorSettings)
def tumor(
    output: Output,
    settings: TumorSettings,
    study: Study = None,
    t1: T1 = None,
    t1c: T1c = None,
    t2: T2 = None,
    flair: Flair = None,
    reference: Annotated[
        str | None, typer.Option(metavar="NAME|FILE", help="The sequence or registered image whose grid to use.")
    ] = None,
    boxes: BoxFiles = None,
    model: Model = None,
    report: Reports = None,
    probability: Probability = None,
    truth: Truth = None,
    series: Series = None,
    frame: Frames = None,
) -> None:
    """Segment a brain tumour in MRI as the scanner wrote it.

    Any of the four sequences will do. The shipped model knows adult gliomas before surgery.
    This is research software, not a medical device.
    """
    from levelseg.runs.run import Outputs
    from levelseg.runs.tumor import TumorJob

    grid: str | Path | None = None
    if reference:
        grid = reference.lower() if reference.lower() in SEQUENCES else Path(reference)
    job = TumorJob(_scans(study, (t1, t1c, t2, flair), series, frame), settings, model, boxes or (), grid)
    run_and_show(job, Outputs(output, report or (), {"probability": probability}), truth)


def prepare(
    output: OutputFolder,
    study: Study = None,
    t1: T1 = None,
    t1c: T1c = None,
    t2: T2 = None,
    flair: Flair = None,
    series: Series = None,
    frame: Frames = None,
) -> None:
    """Write aligned sequences, the brain mask and the registered atlas."""
    from levelseg.runs.tumor import write_prepared

    with Display() as display:
        doubts = write_prepared(_scans(study, (t1, t1c, t2, flair), series, frame), output, display)
    for doubt in doubts:
        say(f"Check by eye: {doubt}")
    say(f"Wrote {output}")


@with_settings(TrainSettings)
def train(
    cases: Annotated[list[Path], path_argument("Folders that each hold the sequences and seg.", "CASE_DIR")],
    output: Annotated[Path, path_option("The model file to write.", "--output", "-o")],
    settings: TrainSettings,
    sequences: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME...", help="Any of t1 t1c t2 flair.  [default: those that all cases have]"),
    ] = None,
    report: Annotated[Path | None, path_option("Also write the scores, as .json.")] = None,
    cache: Annotated[Path | None, path_option("Keep prepared cases here, for later runs.", metavar="DIR")] = None,
) -> None:
    """Train a tumour model on your own labelled cases."""
    from levelseg.runs.training import write_trained

    with Display() as display:
        names = [name.lower() for name in sequences] if sequences else None
        scores = write_trained(cases, output, report, settings, names, cache, display)
    say(f"Trained on {scores['cases']} cases, with {', '.join(scores['sequences'])}")
    for note in scores["notes"]:
        say(note)
    if scores["scores"]:
        _say_scores([*scores["scores"], {"case": "Mean", **scores["mean"]}])
    say(f"Wrote {output}")


def _scans(
    study: Path | None, paths: Sequence[Path | None], series: Sequence[str] | None, frames: Sequence[str] | None
) -> "Scans":
    from levelseg.runs.tumor import Scans

    named = {name: path for name, path in zip(SEQUENCES, paths, strict=True) if path}
    only = next(iter(named)) if len(named) == 1 and not study else None
    return Scans(study, named, _by_sequence("--series", series, only), _by_sequence("--frame", frames, only))


def _by_sequence(option: str, words: Sequence[str] | None, only: str | None) -> dict[str, int]:
    """Read choices such as `t1c=3`. With `only` one scan, the number is enough."""
    choices = {}
    for word in words or ():
        match = re.fullmatch(rf"(?:({'|'.join(SEQUENCES)}|reference)=)?([0-9]{{1,9}})", word.lower())
        if not match or not (name := match[1] or only):
            raise LevelSegError(f"'{option} {word}' does not name a scan and a number. Write it as {option} t1c=2.")
        choices[name] = int(match[2])
    return choices


def _say_scores(rows: Sequence[Mapping[str, Any]]) -> None:
    keys = [key for key in rows[-1] if key not in ("case", "fold")]
    lines = [[row["case"], *("-" if row.get(key) is None else f"{row[key]:.3f}" for key in keys)] for row in rows]
    say_table([["Case left out", *keys], *lines])
