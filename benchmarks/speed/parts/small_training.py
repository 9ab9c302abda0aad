"""Training on the data folder's few patients, through each interface."""

from collections.abc import Iterator

from benchmarks.speed.bench import Bench
from benchmarks.speed.inputs import training_job
from benchmarks.speed.jobs import job_rows
from benchmarks.speed.tables import Row


def rows(bench: Bench) -> Iterator[Row]:
    yield from job_rows(bench, training_job(bench.data / "tumor"))
