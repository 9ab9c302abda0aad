"""Options that several commands share, and those that derive from a job's settings."""

import inspect
import re
from collections.abc import Callable, Sequence
from functools import wraps
from pathlib import Path
from typing import Annotated, Any

import typer

from levelseg.io.names import SEQUENCES
from levelseg.settings.base import Option, Settings


def path_option(help: str, *names: str, metavar: str = "FILE") -> Any:
    """An option whose path the readers check, because their messages say more than the parser's."""
    return typer.Option(*names, help=help, metavar=metavar, readable=False, show_default=False)


def path_argument(help: str, metavar: str) -> Any:
    return typer.Argument(help=help, metavar=metavar, readable=False, show_default=False)


Output = Annotated[
    Path, path_option("The result: .seg.nrrd, .nii.gz, .nii, .nrrd, .mha, or .dcm for DICOM SEG.", "--output", "-o")
]
OutputFolder = Annotated[Path, path_option("The folder to write into.", "--output", "-o", metavar="DIR")]
BoxFiles = Annotated[list[Path] | None, path_option("Slicer's ROI markups (.mrk.json).", "--boxes", metavar="FILE...")]
Reports = Annotated[list[Path] | None, path_option("A report: .json, .html or .png. May be repeated.", "--report")]
Truth = Annotated[Path | None, path_option("Reference labels to score the result against.", "--truth")]
Model = Annotated[Path | None, path_option("A model file to use in place of the shipped one.", "--model")]
Probability = Annotated[Path | None, path_option("Also write the probability map.", "--probability")]
Channels = Annotated[bool, typer.Option("--channels", help="A 4D file's volumes are channels of one image.")]
Frame = Annotated[int | None, typer.Option("--frame", metavar="N", help="The volume of a 4D file to use, from 0.")]

# A further word belongs to a list option only if it looks like its value, so that arguments may follow the list.
_LIST_VALUES = {
    "--boxes": r"(?is)[^-].*\.json",
    "--sequences": "(?i)" + "|".join(SEQUENCES),
    "--series": r"\w+=\d+",
    "--frame": r"\w+=\d+",
    "--seed-names": r"\d+=.*",
}


def one_value_each(words: Sequence[str]) -> list[str]:
    """Spell `--sequences t1 t2` as the parser needs it: `--sequences t1 --sequences t2`."""
    spelled: list[str] = []
    for word in words:
        if len(spelled) > 1 and spelled[-2] in _LIST_VALUES and re.fullmatch(_LIST_VALUES[spelled[-2]], word):
            spelled.append(spelled[-2])
        spelled.append(word)
    return spelled


def with_settings(kind: type[Settings]) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """Give a command one option for each setting, and pass it their values as its `settings` argument."""

    def decorate(function: Callable[..., None]) -> Callable[..., None]:
        @wraps(function)
        def command(**values: Any) -> None:
            settings = kind(**{name: values.pop(name) for name in kind.options()})
            function(**values, settings=settings)

        own = [p for p in inspect.signature(function).parameters.values() if p.name != "settings"]
        parameters = [*own, *(_parameter(name, option) for name, option in kind.options().items())]
        command.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        command.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
        return command

    return decorate


def _parameter(name: str, option: Option) -> inspect.Parameter:
    limits = "{:g}..{:g}".format(*option.range) if option.range else None
    presets = option.by_preset or {}
    defaults = f"  [default: {presets['default']}; paper: {presets['paper']}]" if presets else ""
    declared = typer.Option(help=option.help + defaults, metavar="|".join(option.choices) or limits)
    kind: Any = option.kind
    return inspect.Parameter(
        name, inspect.Parameter.KEYWORD_ONLY, default=option.default, annotation=Annotated[kind | None, declared]
    )
