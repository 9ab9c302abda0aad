"""The one callback through which a job reports progress and is cancelled."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from levelseg.volume import Volume


@dataclass(frozen=True)
class Step:
    """How far a job has come. `preview`, if set, gives the labels so far, on any grid, during the callback."""

    fraction: float
    message: str
    preview: Callable[[], Volume] | None = None


Progress = Callable[[Step], None]
"""Called often, from the job's own thread. It cancels the job by raising `Cancelled`."""


def silent(step: Step) -> None:
    """The callback of a caller who does not care."""


def portion(progress: Progress, start: float, stop: float) -> Progress:
    """A callback for a part of a job, whose 0 to 1 is the job's `start` to `stop`."""
    return lambda step: progress(replace(step, fraction=start + step.fraction * (stop - start)))
