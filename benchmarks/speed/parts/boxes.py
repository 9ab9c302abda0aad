"""The box tasks, one correction of each, and two scans that are new to the method, beside Grow from seeds."""

from collections.abc import Iterator, Sequence
from statistics import fmean, median

from benchmarks.speed import inputs
from benchmarks.speed.bench import Bench
from benchmarks.speed.jobs import COMMAND, INTERFACES, PYTHON, SLICER, Job, job_rows
from benchmarks.speed.peers import GROW, grow
from benchmarks.speed.tables import Row, beside, rounded

_NOTICEABLE = 0.5
_SPEED_GOAL = f"5 times; slower on no task over {_NOTICEABLE} s"
_CORRECTION_GOAL = "0.25 s; 1 s on `chaos_ct`"


def rows(bench: Bench) -> Iterator[Row]:
    jobs = inputs.task_jobs(bench)
    measured = {name: bench.measure("Box tasks", through, *jobs) for name, through in INTERFACES.items()}
    peer, work = bench.measure("Box tasks", grow, *jobs), f"Boxes, mean of {len(jobs)} tasks"
    for name, figures in measured.items():
        mean = fmean(figures["seconds"])
        notes = f"{beside(mean, fmean(peer['seconds']), GROW)}; {_worst(jobs, figures['seconds'], peer['seconds'])}"
        notes += f"; {rounded(fmean(figures['wall']))} s in all" if name == COMMAND else ""
        yield Row(work, name, mean, figures["peak"], notes, _SPEED_GOAL if name == COMMAND else "")
    yield Row(work, GROW, fmean(peer["seconds"]), peer["peak"])

    liver = next(number for number, job in enumerate(jobs) if job.source.parent == bench.data / inputs.LIVER)
    for name, figures in {PYTHON: measured[PYTHON], SLICER: measured[SLICER], GROW: peer}.items():
        seconds, goal = figures["correction"], _CORRECTION_GOAL if name == SLICER else ""
        notes = f"{rounded(seconds[liver])} s on `chaos_ct`; slowest {rounded(max(seconds))} s"
        yield Row(f"One more box, median of {len(jobs)} tasks", name, median(seconds), figures["peak"], notes, goal)

    for job in inputs.unseen_jobs(bench):
        peer = bench.measure(job.title, grow, job)
        yield from job_rows(bench, job, peers={GROW: peer | {"seconds": peer["seconds"][0]}})


def _worst(jobs: Sequence[Job], ours: Sequence[float], theirs: Sequence[float]) -> str:
    ratios = [(b / a, job.title) for job, a, b in zip(jobs, ours, theirs, strict=True) if b > _NOTICEABLE]
    if not ratios:
        return f"no task takes it over {_NOTICEABLE} s"
    ratio, title = min(ratios)
    return f"at least {rounded(ratio)} times (`{title}`) on the {len(ratios)} tasks that take it over {_NOTICEABLE} s"
