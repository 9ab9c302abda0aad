"""What a command costs besides computing, and its first run after installing."""

import tempfile
from collections.abc import Iterator
from statistics import median

from benchmarks.speed import inputs
from benchmarks.speed.bench import Bench
from benchmarks.speed.child import command
from benchmarks.speed.jobs import COMMAND, through_command
from benchmarks.speed.tables import Row

_RUNS = 3


def rows(bench: Bench) -> Iterator[Row]:
    helps = [bench.measure(f"--help {run}", command, "--help") for run in range(_RUNS)]
    yield Row("`--help`", COMMAND, median(run["wall"] for run in helps), helps[0]["peak"], goal="0.3 s")
    small = inputs.small_job(bench)
    runs = bench.measure(small.title, through_command, *[small] * _RUNS)
    outside = median(wall - seconds for wall, seconds in zip(runs["wall"], runs["seconds"], strict=True))
    yield Row("Time outside `seconds`, on a small image", COMMAND, outside, runs["peak"], goal="1.5 s")

    jobs = {
        "boxes": small,
        "tumour": inputs.raw_job(bench),
        "fibres": inputs.fiber_job(bench),
        "compare": inputs.compare_job(bench, inputs.SMALL),
    }
    for name, job in jobs.items():
        work = f"First run, with compilation: {name}"
        with tempfile.TemporaryDirectory() as empty:
            first = bench.measure(work, through_command, job, environment={"NUMBA_CACHE_DIR": empty}, cold=True)
        notes = "says that it compiles" if first["compiled"] else "prints no message"
        yield Row(work, COMMAND, first["wall"][0], first["peak"], notes, "60 s, with a message")
