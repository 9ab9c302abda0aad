"""Which commands there are, and how each one ends."""

import atexit
import gc
import signal
from collections.abc import Sequence
from typing import Annotated, Any

import typer
from typer.core import TyperCommand

from levelseg.cli import batch, boxes, compare, demo, fibers, tumor
from levelseg.cli.console import STOP_REQUESTED, stop_on_signals, warn
from levelseg.cli.options import one_value_each
from levelseg.errors import LevelSegError
from levelseg.version import __version__


class Command(TyperCommand):
    """Takes several words after a list option, and ends a refusal or a Ctrl-C with one line."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        return super().parse_args(ctx, one_value_each(args))

    def invoke(self, ctx: Any) -> None:
        try:
            with stop_on_signals():
                super().invoke(ctx)
        except BaseException as error:
            # An interrupt inside a library can come out as any exception.
            if isinstance(error, KeyboardInterrupt) or STOP_REQUESTED.is_set():
                warn("Stopped. Nothing unfinished was written.")
                raise typer.Exit(128 + signal.SIGINT) from None
            if isinstance(error, MemoryError):
                warn("Error: There is not enough memory. Crop the image, or close other programs.")
            elif isinstance(error, LevelSegError):
                warn(f"Error: {error}")
            elif isinstance(error, OSError) and error.filename:
                warn(f"Error: Cannot use '{error.filename}': {error.strerror}. Check the path and its permissions.")
            else:
                raise
            raise typer.Exit(1) from None


def _group(help: str) -> typer.Typer:
    return typer.Typer(
        help=help,
        no_args_is_help=True,
        add_completion=False,
        rich_markup_mode=None,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
    )


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"levelseg {__version__}")
        raise typer.Exit


app = _group("Organs from a few boxes, brain tumours from MRI as acquired, and fibre bundles. Research software.")
for command in (demo.demo, boxes.boxes, fibers.fibers, tumor.tumor, tumor.prepare, tumor.train, compare.compare):
    app.command(cls=Command)(command)
cohorts = _group("Segment many cases, and go on where an earlier run stopped.")
for command in (batch.tumor, batch.boxes):
    cohorts.command(cls=Command)(command)
app.add_typer(cohorts, name="batch")


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version and exit.")
    ] = False,
) -> None:
    pass


def main(arguments: Sequence[str] | None = None) -> None:
    """Run a command, by default the process's own, and exit with its status."""
    atexit.register(gc.freeze)  # Spares the search through all of numba's objects for garbage at the exit.
    app(arguments, prog_name="levelseg")
