"""What the commands print: results on standard output, progress and errors on standard error."""

import re
import signal
import sys
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, TextIO

if TYPE_CHECKING:
    from levelseg.box import Box
    from levelseg.progress import Step
    from levelseg.runs.run import Job, Outputs

STOP_REQUESTED = threading.Event()

# Control characters, line separators, and the marks that reorder text.
_NOT_TEXT = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]")


def as_text(line: str) -> str:
    """A line in which a user's names can neither steer the terminal nor start another line."""
    return _NOT_TEXT.sub(lambda match: match[0].encode("unicode_escape").decode(), line)


def say(line: str) -> None:
    _print(line, sys.stdout)


def warn(message: str) -> None:
    """Print a message, in which only an indented list may take further lines."""
    for line in re.split(r"\n(?=  )", message):
        _print(line, sys.stderr)


def _print(line: str, stream: TextIO) -> None:
    encoding = stream.encoding or "utf-8"
    print(as_text(line).encode(encoding, "backslashreplace").decode(encoding), file=stream, flush=True)


def say_table(rows: Sequence[Sequence[str]]) -> None:
    cells = [[as_text(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for name, *values in cells:
        say("  ".join([name.ljust(widths[0]), *map(str.rjust, values, widths[1:])]))


@contextmanager
def stop_on_signals() -> Iterator[None]:
    """Treat a request to terminate like Ctrl-C, and remember both: a library may swallow the exception."""

    def stop(*_: object) -> None:
        STOP_REQUESTED.set()
        raise KeyboardInterrupt

    STOP_REQUESTED.clear()
    with ExitStack() as restore:
        for number in (signal.SIGINT, signal.SIGTERM):
            restore.callback(signal.signal, number, signal.signal(number, stop))
        yield


class Display(ExitStack):
    """Shows a run as it goes: with a bar on a terminal, and with a line now and then in a log."""

    def __init__(self) -> None:
        super().__init__()
        self._bar: Any = None
        self._logged = (-1, "")
        self._told_of_compiling = False

    def progress(self, step: "Step") -> None:
        if STOP_REQUESTED.is_set():
            raise KeyboardInterrupt
        if sys.stderr.isatty():
            self._bar = self._bar or self._start_bar()
            self._bar.update(self._bar.task_ids[0], completed=step.fraction, description=as_text(step.message))
        elif (tenth := int(step.fraction * 10)) > self._logged[0] and step.message != self._logged[1]:
            self._logged = tenth, step.message
            warn(f"{step.fraction:4.0%} {step.message}")

    def loaded(self, notes: Sequence[str], boxes: Sequence["Box"]) -> None:
        for note in notes:
            say(note)
        for number, box in enumerate(boxes, 1):
            say(f"Box {number} '{box.name}': {box.role}")

    def compiling(self) -> None:
        if not self._told_of_compiling:
            self._told_of_compiling = True
            warn("Compiling for this computer. That happens once, and can take a minute.")

    def _start_bar(self) -> Any:
        from rich import progress
        from rich.console import Console

        bar = progress.Progress(
            progress.BarColumn(),
            progress.TaskProgressColumn(),
            progress.TimeElapsedColumn(),
            progress.TextColumn("{task.description}", markup=False),
            console=Console(file=sys.stderr, markup=False, emoji=False, highlight=False),
            transient=True,
            redirect_stdout=sys.stdout.isatty(),
        )
        bar.add_task("", total=1)
        return self.enter_context(bar)


def run_and_show(job: "Job", outputs: "Outputs", truth: Path | None = None) -> None:
    from levelseg.runs.run import run

    with Display() as display:
        record = run(job, outputs, truth, display)
    show_record(record)
    say(f"Wrote {outputs.labels} ({record['seconds']:.2f} s of computing)")


def show_record(record: Mapping[str, Any]) -> None:
    from levelseg.report.tables import millilitres, score_table

    for segment in record["segments"]:
        say(f"{segment['name']} (label {segment['label']}): {millilitres(segment['volume_ml'])} mL")
    for number, lesion in enumerate(record["details"].get("lesions", ()), 1):
        volume = millilitres(lesion["volume_ml"])
        say(f"Lesion {number}: {volume} mL, longest diameter {lesion['diameter_mm']:.0f} mm")
    if record["scores"]:
        say_table(score_table(record["scores"]))
    for note in record["notes"]:
        say(note)
    for doubt in record["doubts"]:
        say(f"Check by eye: {doubt}")
