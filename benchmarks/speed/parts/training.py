"""Training on all patients."""

from collections.abc import Iterator

from benchmarks.speed.bench import Bench
from benchmarks.speed.inputs import training_job
from benchmarks.speed.jobs import COMMAND, job_rows
from benchmarks.speed.tables import Row


def rows(bench: Bench) -> Iterator[Row]:
    assert bench.patients
    yield from job_rows(bench, training_job(bench.patients), [COMMAND], "600 s and 4 GiB for 58")
